"""One frame's RTP payloads, to what a decoder takes.

A unit that lost a packet is kept up to the gap, for the decoder to conceal the rest. What
follows the gap is of no use until the next unit starts. A malformed payload counts as lost.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from aiortc.codecs.vpx import VpxPayloadDescriptor

from qoemon.pictures.parameter_sets import annex_b
from qoemon.wire.video_payload import (
    MALFORMED,
    NAL_FORMATS,
    NalFormat,
    av1_elements,
    vp9_data_offset,
)

_AV1_TEMPORAL_DELIMITER = b"\x12\x00"
_AV1_PICTURE_TYPES = (3, 6)

_Pieces = list[tuple[bool, bytes]]
"""Runs of coded bytes, each with whether it starts a unit."""


class Coded(NamedTuple):
    chunks: list[bytes]
    """Each is one call of the decoder."""
    has_start: bool
    """Whether they hold the beginning of a picture."""


def depacketise(codec: str, payloads: Sequence[bytes | None]) -> Coded:
    if codec in NAL_FORMATS:
        nal = NAL_FORMATS[codec]
        units = _join(partial(_nal_pieces, nal), payloads)
        units = [unit for unit in units if len(unit) > nal.header_size]
        has_start = any(nal.is_slice(unit) and unit[nal.header_size] >= 0x80 for unit in units)
        return Coded([annex_b(units)] if units else [], has_start)
    if codec == "av1":
        obus = _join(_av1_pieces, payloads)
        chunk = _AV1_TEMPORAL_DELIMITER + b"".join(map(_with_size, obus))
        has_start = any(obu[0] >> 3 in _AV1_PICTURE_TYPES for obu in obus)
        return Coded([chunk] if obus else [], has_start)
    # One timestamp can carry several frames: VP9's spatial layers, or a hidden reference.
    frames = _join(_vp8_pieces if codec == "vp8" else _vp9_pieces, payloads)
    return Coded(frames, bool(frames))


def essentials(codec: str, chunks: list[bytes]) -> list[bytes]:
    """Without SEI, filler and the like, which change no picture."""
    if (nal := NAL_FORMATS.get(codec)) is None:
        return chunks
    units = filter(None, b"".join(chunks).split(annex_b([b""])))
    wanted = nal.slices | nal.parameter_sets
    return [annex_b(unit for unit in units if wanted >> nal.kind(unit) & 1)]


def _join(split: Callable[[bytes], _Pieces], payloads: Iterable[bytes | None]) -> list[bytes]:
    units: list[list[bytes]] = []
    unbroken = False
    for payload in payloads:
        try:
            pieces = split(payload) if payload else []
        except MALFORMED:
            pieces = []
        unbroken &= bool(pieces)
        for starts, data in pieces:
            if starts:
                units.append([])
                unbroken = True
            if unbroken:
                units[-1].append(data)
    return [unit for unit in map(b"".join, units) if unit]


def _nal_pieces(nal: NalFormat, payload: bytes) -> _Pieces:
    if nal.kind(payload) != nal.fragment:
        return [(True, unit) for unit in nal.units(payload, len(payload))]
    flags, data = payload[nal.header_size], payload[nal.header_size + 1 :]
    if not flags & 0x80:
        return [(False, data)]
    first = payload[0] & ~(nal.mask << nal.shift) | (flags & nal.mask) << nal.shift
    return [(True, bytes([first]) + payload[1 : nal.header_size] + data)]


def _vp8_pieces(payload: bytes) -> _Pieces:
    descriptor, data = VpxPayloadDescriptor.parse(payload)
    return [(descriptor.partition_start == 1 and descriptor.partition_id == 0, data)]


def _vp9_pieces(payload: bytes) -> _Pieces:
    return [(bool(payload[0] & 0x08), payload[vp9_data_offset(payload) :])]


def _av1_pieces(payload: bytes) -> _Pieces:
    elements = av1_elements(payload, len(payload))
    return [(index > 0 or payload[0] < 0x80, data) for index, data in enumerate(elements)]


def _with_size(obu: bytes) -> bytes:
    """RTP leaves out each OBU's size field, which a decoder needs."""
    if obu[0] & 0x02:
        return obu
    header_size = 2 if obu[0] & 0x04 else 1
    size, field = max(len(obu) - header_size, 0), bytearray()
    while size > 0x7F:
        field.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([obu[0] | 0x02, *obu[1:header_size], *field, size]) + obu[header_size:]
