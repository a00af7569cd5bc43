"""The RTP payload formats of video, and which one a track follows.

H.264 (RFC 6184)  |F|NRI| type |           24: aggregate; 28: fragment, then |S|E|R| type |
H.265 (RFC 7798)  |F| type | layer | TID | 48: aggregate; 49: fragment, then |S|E| type |
VP8 (RFC 7741)    |X|R|N|S|R| PID |        if X: |I|L|T|K| RSV |, then the fields that those name
VP9 (RFC 9628)    |I|P|L|F|B|E|V|Z|        then the fields that I, L, F and V name
AV1 (AOMedia)     |Z|Y| W |N| RSV |        then OBU elements, each but the Wth with a length

The readers of single payloads raise one of `MALFORMED`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qoemon.wire.columns import Ints, read
from qoemon.wire.rtp import RtpPackets

VIDEO_CODECS = ("h264", "h265", "vp8", "vp9", "av1")
MALFORMED = (ValueError, IndexError)

_FEWEST_PACKETS = 8
_PACKETS_PER_FAULT = 16  # Real senders have flaws, and one of them must not hide the codec.
_MOST_AGGREGATED = 12  # Units read of one aggregate: a keyframe's first slice is among them.


@dataclass(frozen=True, slots=True)
class NalFormat:
    """What differs between H.264 and H.265. Sets of unit types have a bit for each type."""

    header_size: int
    shift: int
    mask: int
    aggregate: int
    fragment: int
    keys: int
    slices: int
    parameter_sets: int
    others: int

    def kind(self, unit: bytes) -> int:
        return unit[0] >> self.shift & self.mask

    def is_slice(self, unit: bytes) -> bool:
        return bool(self.slices >> self.kind(unit) & 1)

    def units(self, payload: bytes, size: int) -> list[bytes]:
        """The units of an unfragmented payload of `size` bytes, as far as `payload` holds them."""
        if self.kind(payload) != self.aggregate:
            return [payload]
        units, at = [], self.header_size
        while at < len(payload):
            end = at + 2 + (payload[at] << 8 | payload[at + 1])
            _require(at + 2 + self.header_size <= end <= size)
            units.append(payload[at + 2 : end])
            at = end
        return units

    def kinds(self, packets: RtpPackets) -> Ints:
        """The set of unit types in each packet."""
        start, end = packets.payload_offset, packets.payload_offset + packets.payload_captured
        at = start + self.header_size
        outer = read(packets.data, start, 1) >> self.shift & self.mask
        inner = read(packets.data, at, 1) & self.mask
        kinds: Ints = (at < end).astype(np.int64) << np.where(outer == self.fragment, inner, outer)
        rows = np.flatnonzero(outer == self.aggregate)
        at = at[rows]
        for _ in range(_MOST_AGGREGATED):
            inside = at + 2 < end[rows]
            rows, at = rows[inside], at[inside]
            if not len(rows):
                break
            kinds[rows] |= 1 << (read(packets.data, at + 2, 1) >> self.shift & self.mask)
            at += 2 + read(packets.data, at, 2)
        return kinds


def _bits(*kinds: int) -> int:
    return sum(1 << kind for kind in kinds)


NAL_FORMATS = {
    "h264": NalFormat(
        header_size=1,
        shift=0,
        mask=31,
        aggregate=24,
        fragment=28,
        keys=_bits(5),
        slices=_bits(1, 5),
        parameter_sets=_bits(7, 8),
        others=_bits(*range(6, 16), 20),
    ),
    "h265": NalFormat(
        header_size=2,
        shift=1,
        mask=63,
        aggregate=48,
        fragment=49,
        keys=_bits(*range(16, 22)),
        slices=_bits(*range(10), *range(16, 22)),
        parameter_sets=_bits(32, 33, 34),
        others=_bits(*range(32, 41)),
    ),
}


def vp9_data_offset(payload: bytes) -> int:
    """Where the descriptor ends."""
    flags, at = payload[0], 1
    if flags & 0x80:
        at += 1 + (payload[at] >> 7)
    if flags & 0x20:
        at += 1 if flags & 0x10 else 2
    if flags & 0x50 == 0x50:  # Up to three references, each saying whether another follows.
        for _ in range(3):
            at += 1
            if not payload[at - 1] & 1:
                break
    if flags & 0x02:
        structure = payload[at]
        at += 1 + (4 * ((structure >> 5) + 1) if structure & 0x10 else 0)
        if structure & 0x08:
            pictures, at = payload[at], at + 1
            for _ in range(pictures):
                at += 1 + (payload[at] >> 2 & 3)
    return at


def leb128(data: bytes, at: int) -> tuple[int, int]:
    """AV1's variable-length integer, and the offset after it."""
    value = 0
    for index in range(8):
        value |= (data[at + index] & 0x7F) << 7 * index
        if data[at + index] < 0x80:
            return value, at + index + 1
    raise ValueError("overlong integer")


def av1_elements(payload: bytes, size: int) -> Iterator[bytes]:
    """The OBU elements of a payload of `size` bytes, as far as `payload` holds them."""
    count, at, index = payload[0] >> 4 & 3, 1, 1
    while at < len(payload):
        length, at = (size - at, at) if index == count else leb128(payload, at)
        _require(length > 0 and at + length <= size)
        yield payload[at : at + length]
        at, index = at + length, index + 1


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("not this payload format")


class _Piece(NamedTuple):
    """What one packet says of its place in the stream, for its neighbours to confirm."""

    continues: bool
    """It carries on from the packet before, so it cannot begin a frame."""
    unfinished: bool
    """The next packet must carry on from it."""
    proof: bool
    """It holds a sound header of coded picture data."""
    picture_id: bytes = b""
    style: int = 0
    """Header bits that a sender keeps constant."""
    later_slice: bool = False


def _nal_piece(nal: NalFormat, payload: bytes, size: int, marker: bool) -> _Piece:
    kind = nal.kind(payload)
    _require(payload[0] < 0x80)
    if nal.header_size == 2:  # H.265's base layer, and a temporal id, which is never 0.
        _require(not payload[0] & 1 and 0 < payload[1] < 8)
    if kind == nal.fragment:
        header = payload[nal.header_size]
        first, last, kind = bool(header & 0x80), bool(header & 0x40), header & nal.mask
        _require((nal.slices | nal.others) >> kind & 1)
        _require((last or not marker) and not (first and last))
        return _Piece(not first, not last, bool(nal.slices >> kind & 1))
    units = nal.units(payload, size)
    _require(all((nal.slices | nal.others) >> nal.kind(unit) & 1 for unit in units))
    slices = [unit for unit in units if nal.is_slice(unit)]
    if not slices:
        return _Piece(False, False, False)
    starts_picture = slices[0][nal.header_size] >= 0x80
    if starts_picture and nal.header_size == 1:
        _require(_h264_slice_is_plausible(slices[0]))
    return _Piece(False, False, starts_picture, later_slice=not starts_picture)


def _h264_slice_is_plausible(unit: bytes) -> bool:
    """Whether a picture's first slice names a P, B or I type, and then a low parameter set."""
    bits = (unit[1] & 0x7F) << 16 | unit[2] << 8 | unit[3]
    rest = 23 - (2 * (23 - bits.bit_length()) + 1)  # The bits after the type's Exp-Golomb code.
    return rest >= 3 and (bits >> rest) - 1 in (0, 1, 2, 5, 6, 7) and bits >> (rest - 3) & 7 > 0


def _vp8_piece(payload: bytes, size: int, marker: bool) -> _Piece:
    flags, at, picture_id = payload[0], 1, b""
    extension = payload[1] if flags & 0x80 else 0
    _require(not flags & 0x48 and not extension & 0x0F)
    if flags & 0x80:
        picture_id = payload[2 : 3 + (payload[2] >> 7)] if extension & 0x80 else b""
        at = 2 + len(picture_id) + bool(extension & 0x40) + bool(extension & 0x30)
    first = flags & 0x17 == 0x10
    if first:
        tag = payload[at] | payload[at + 1] << 8 | payload[at + 2] << 16
        _require(not tag & 0x08 and 0 < tag >> 5 <= (size - at if marker else 1 << 19))
        _require(tag & 1 or (payload[at + 3], payload[at + 4], payload[at + 5]) == (0x9D, 1, 0x2A))
    return _Piece(not first, not marker, first, picture_id, extension)


def _vp9_piece(payload: bytes, size: int, marker: bool) -> _Piece:
    flags, at = payload[0], vp9_data_offset(payload)
    first, last = bool(flags & 0x08), bool(flags & 0x04)
    _require(at < size and (last or not marker))
    if first:
        _require(payload[at] >> 6 == 2)
        shift = payload[at] & 0x30 == 0x30  # Profile 3 has a reserved bit here.
        if payload[at] << shift & 0x08:  # It shows an earlier frame again.
            _require(size - at <= 2)
        elif not payload[at] << shift & 0x04:  # A keyframe has a sync code.
            _require(shift or (payload[at + 1], payload[at + 2]) == (0x49, 0x83))
    picture_id = payload[1 : 2 + (payload[1] >> 7)] if flags & 0x80 else b""
    return _Piece(not first, not last, first, picture_id, flags & 0xB0)


def _av1_piece(payload: bytes, size: int, marker: bool) -> _Piece:
    continues, unfinished = bool(payload[0] & 0x80), bool(payload[0] & 0x40)
    _require(not payload[0] & 7 and not (unfinished and marker))
    _require(not (continues and payload[0] & 0x08))
    headers = [element[0] for element in av1_elements(payload, size)][continues:]
    _require(all(not header & 0x81 and header >> 3 in (*range(1, 8), 15) for header in headers))
    return _Piece(continues, unfinished, any(header >> 3 in (3, 6) for header in headers))


_READERS: dict[str, Callable[[bytes, int, bool], _Piece]] = {
    "h264": partial(_nal_piece, NAL_FORMATS["h264"]),
    "h265": partial(_nal_piece, NAL_FORMATS["h265"]),
    "vp8": _vp8_piece,
    "vp9": _vp9_piece,
    "av1": _av1_piece,
}


class _Packet(NamedTuple):
    sequence: int
    timestamp: int
    marker: bool
    size: int
    payload: bytes


def sniff_codec(packets: RtpPackets, declared: str | None = None) -> str | None:
    """The codec whose payload format a run of one track's packets follows; None if in doubt.

    With `declared`, no other codec is tried. Encrypted payload, audio and RTX follow none.
    """
    _, rows = np.unique(_since_first(packets.sequence, 16), return_index=True)
    rows = rows[packets.payload_captured[rows] > 0]
    sample = [
        _Packet(
            int(packets.sequence[row]),
            int(packets.timestamp[row]),
            bool(packets.marker[row]),
            int(packets.payload_size[row]),
            packets.payload(row),
        )
        for row in rows.tolist()
    ]
    codecs = [codec for codec in VIDEO_CODECS if declared in (None, codec)]
    found = [codec for codec in codecs if _follows(_READERS[codec], sample)]
    if found == ["h264"] and _starts_with_sequence_numbers(packets.select(rows)):
        return None
    return found[0] if len(found) == 1 else None


def _since_first(counter: Ints, bits: int) -> Ints:
    half = 1 << bits - 1
    return np.asarray((counter - counter[:1] + half) % (2 * half) - half)


def _follows(reader: Callable[[bytes, int, bool], _Piece], sample: list[_Packet]) -> bool:
    allowed = len(sample) // _PACKETS_PER_FAULT
    faults = 0
    pieces: list[tuple[_Packet, _Piece]] = []
    for packet in sample:
        try:
            pieces.append((packet, reader(packet.payload, packet.size, packet.marker)))
        except MALFORMED as error:
            cut_short = isinstance(error, IndexError) and len(packet.payload) < packet.size
            faults += not cut_short
            if faults > allowed:
                return False
    faults += sum(not _agree(*before, *after) for before, after in pairwise(pieces))
    # Many packets share a frame's timestamp, or a marker ends the frame; audio does neither.
    frames = {packet.timestamp for packet, _ in pieces}
    framed = len(frames) <= 2 * sum(packet.marker for packet, _ in pieces) + len(pieces) // 2
    proved = {packet.timestamp for packet, piece in pieces if piece.proof}
    return (
        len(pieces) >= _FEWEST_PACKETS
        and faults <= len(pieces) // _PACKETS_PER_FAULT
        and framed
        and len({packet.payload for packet, _ in pieces}) > 1  # Not digital silence.
        and 2 * len(proved) >= len(frames)
    )


def _agree(before: _Packet, earlier: _Piece, after: _Packet, later: _Piece) -> bool:
    same_frame = before.timestamp == after.timestamp
    if earlier.style != later.style:
        return False
    if not same_frame and later.picture_id and later.picture_id == earlier.picture_id:
        return False
    if (after.sequence - before.sequence) & 0xFFFF != 1:
        return True
    same_picture = same_frame and later.picture_id == earlier.picture_id
    if (later.continues or later.later_slice) and not same_picture:
        return False
    return earlier.unfinished == later.continues


def _starts_with_sequence_numbers(packets: RtpPackets) -> bool:
    """RTX puts the original sequence number first, and some of those read as H.264 slices."""
    numbers = _since_first(read(packets.data, packets.payload_offset, 2), 16)
    pairs = sorted(set(zip(_since_first(packets.timestamp, 32), numbers, strict=True)))
    return len(pairs) > 4 and all(0 < b - a < 256 for (_, a), (_, b) in pairwise(pairs))
