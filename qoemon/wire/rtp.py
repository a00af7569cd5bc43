"""RTP headers (RFC 3550 §5.1), as columns.

|V=2|P|X|  CC   |M|     PT      |       sequence number         |
|                           timestamp                           |
|                             SSRC                              |
|                     CSRC, CC times                            |
|  if X: profile                |  extension length in words    |
"""

from dataclasses import dataclass

from qoemon.wire.columns import Columns, Flags, Ints


@dataclass(slots=True)
class RtpPackets(Columns):
    datagram: Ints
    """The row of the batch of datagrams that held the packet."""
    ssrc: Ints
    sequence: Ints
    timestamp: Ints
    payload_type: Ints
    marker: Flags
    payload_offset: Ints
    """Where the payload starts in `data`."""
    payload_size: Ints
    """Bytes on the wire, less padding where that can be read."""
    payload_captured: Ints
    """Bytes of the payload that `data` holds: fewer under a short snap length."""

    def payload(self, row: int) -> bytes:
        start = self.payload_offset[row]
        return self.data[start : start + self.payload_captured[row]].tobytes()
