"""RTP headers (RFC 3550 §5.1), as columns.

|V=2|P|X|  CC   |M|     PT      |       sequence number         |
|                           timestamp                           |
|                             SSRC                              |
|                     CSRC, CC times                            |
|  if X: profile                |  extension length in words    |
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qoemon.wire.columns import Columns, Flags, Ints, gather, read
from qoemon.wire.datagrams import Datagrams

# SRTP hides the count of padding, but WebRTC's probes have one of two lengths, plus the tag.
_FILLER_SIZES = [padding + tag for padding in (224, 255) for tag in (0, 4, 10, 16)]


@dataclass(slots=True)
class RtpPackets(Columns):
    datagram: Ints
    """The row of the batch of datagrams that held the packet."""
    ssrc: Ints
    sequence: Ints
    timestamp: Ints
    payload_type: Ints
    marker: Flags
    filler: Flags
    """It seems to be all padding, which senders use to probe for bandwidth."""
    payload_offset: Ints
    """Where the payload starts in `data`."""
    payload_size: Ints
    """Bytes on the wire, less padding where that can be read."""
    payload_captured: Ints
    """Bytes of the payload that `data` holds: fewer under a short snap length."""

    def payload(self, row: int) -> bytes:
        start = self.payload_offset[row]
        return self.data[start : start + self.payload_captured[row]].tobytes()

    def copy(self) -> Self:
        """The same rows in a buffer of their own."""
        data, offset = gather(self.data, self.payload_offset, self.payload_captured)
        return replace(self, data=data, payload_offset=offset)


def parse_rtp(datagrams: Datagrams) -> RtpPackets:
    """The packets among these datagrams whose headers fit their lengths."""
    data, start = datagrams.data, datagrams.offset
    words = read(data, start, 8)
    header = 12 + (words >> 56 & 15) * 4

    # A header extension is skipped by its length, whatever it holds.
    rows = np.flatnonzero(words >> 60 & 1)
    visible = header[rows] + 4 <= datagrams.captured[rows]
    header[rows] += 4 + 4 * read(data, start[rows] + header[rows] + 2, 2) * visible

    size = datagrams.size - header
    valid = (size >= 0) & (datagrams.captured >= 12)
    filler = words >> 61 & 1 == 1
    if len(rows := np.flatnonzero(filler)):
        whole = datagrams.captured[rows] == datagrams.size[rows]
        padding = read(data, start[rows] + datagrams.size[rows] - 1, 1) * whole
        filler[rows] = np.isin(size[rows], _FILLER_SIZES) | (padding == size[rows])
        # Under SRTP the last byte is part of the tag, so a count that cannot be is not a fault.
        size[rows] -= padding * (padding <= size[rows])

    return RtpPackets(
        data=data,
        time=datagrams.time,
        datagram=np.arange(len(datagrams)),
        ssrc=read(data, start + 8, 4),
        sequence=words >> 32 & 0xFFFF,
        timestamp=words & 0xFFFFFFFF,
        payload_type=words >> 48 & 127,
        marker=words >> 55 & 1 == 1,
        filler=filler,
        payload_offset=start + header,
        payload_size=size,
        payload_captured=np.maximum(np.minimum(size, datagrams.captured - header), 0),
    ).select(valid)
