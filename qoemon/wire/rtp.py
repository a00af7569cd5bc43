"""RTP headers (RFC 3550 §5.1), as columns.

|V=2|P|X|  CC   |M|     PT      |       sequence number         |
|                           timestamp                           |
|                             SSRC                              |
|                     CSRC, CC times                            |
|  if X: profile                |  extension length in words    |
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from qoemon.native import ByteView, IntTable, IntView, address_of, be16, be32, prefetch, u8
from qoemon.wire.columns import FETCH_AHEAD, Bytes, Columns, Flags, Floats, Ints
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.demux import Content

# SRTP hides the count of padding, but probes have 224 or 255 bytes of it, and then the tag.
_SMALLEST_FILLER, _LARGEST_FILLER = 224, 255 + 32
_USUAL_HEADER_BYTES = 16


class Rtp(IntEnum):
    """The columns of a table of headers. See `RtpPackets`."""

    SSRC = 0
    """-1 if the header does not fit the packet."""
    SEQUENCE = 1
    TIMESTAMP = 2
    MARKER_AND_TYPE = 3
    FILLER = 4
    """1 if it seems to be all padding, which senders use to probe for bandwidth."""
    OFFSET = 5
    SIZE = 6
    CAPTURED = 7


@dataclass(slots=True)
class RtpPackets(Columns):
    sequence: Ints
    timestamp: Ints
    payload_type: Ints
    marker: Flags
    keyframe: Flags
    """It shows its frame to be a keyframe."""
    payload_offset: Ints
    """Where the payload starts in `data`."""
    payload_size: Ints
    """Bytes on the wire, less padding where that can be read."""
    payload_captured: Ints
    """Bytes of the payload that `data` holds: fewer under a short snap length."""

    def payload(self, row: int) -> bytes:
        start = self.payload_offset[row]
        return self.data[start : start + self.payload_captured[row]].tobytes()


def packets_of(data: Bytes, time: Floats, headers: Ints, keyframe: Flags) -> RtpPackets:
    _, sequence, timestamp, second, _, offset, size, captured = headers.T
    return RtpPackets(
        data,
        time,
        sequence,
        timestamp,
        second & 127,
        second > 127,
        keyframe,
        offset,
        size,
        captured,
    )


def parse_rtp(datagrams: Datagrams, content: IntView) -> Ints:
    """A row for each datagram. Only those whose `content` is RTP are written."""
    table = np.empty((len(datagrams), Rtp.CAPTURED + 1), np.int64)
    headers: IntTable = table
    data: ByteView = datagrams.data
    offset: IntView = datagrams.offset
    size: IntView = datagrams.size
    captured: IntView = datagrams.captured
    address: int = address_of(datagrams.data)
    for row in range(len(content)):
        ahead = address + offset[min(row + FETCH_AHEAD, len(content) - 1)]
        prefetch(ahead)
        prefetch(ahead + _USUAL_HEADER_BYTES)
        if content[row] == Content.RTP:
            _read_header(headers, row, data, offset[row], size[row], captured[row])
    return table


def _read_header(
    headers: IntTable, row: int, data: ByteView, start: int, size: int, captured: int
) -> None:
    headers[row, Rtp.SSRC] = -1
    if captured < 12:
        return
    first = u8(data, start)
    length = 12 + 4 * (first & 15)
    # A header extension is skipped by its length, whatever it holds.
    if first & 0x10:
        length += 4 + (4 * be16(data, start + length + 2) if length + 4 <= captured else 0)
    payload = size - length
    if payload < 0:
        return
    filler: bool = False
    if first & 0x20:
        padding = u8(data, start + size - 1) if captured == size else 0
        filler = padding == payload or _SMALLEST_FILLER <= payload <= _LARGEST_FILLER
        # Under SRTP the last byte is part of the tag, so a count that cannot be is not a fault.
        if padding <= payload:
            payload -= padding
    headers[row, Rtp.SSRC] = be32(data, start + 8)
    headers[row, Rtp.SEQUENCE] = be16(data, start + 2)
    headers[row, Rtp.TIMESTAMP] = be32(data, start + 4)
    headers[row, Rtp.MARKER_AND_TYPE] = u8(data, start + 1)
    headers[row, Rtp.FILLER] = filler
    headers[row, Rtp.OFFSET] = start + length
    headers[row, Rtp.SIZE] = payload
    headers[row, Rtp.CAPTURED] = max(min(payload, captured - length), 0)
