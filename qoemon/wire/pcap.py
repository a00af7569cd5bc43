"""The pcap and pcapng file formats, a buffer at a time.

pcap record:   | seconds | fraction | captured length | original length | frame
pcapng block:  | type | total length | body | total length |
  its packet:  | interface | time, high | time, low | captured length | original length | frame
"""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qoemon.wire.columns import Bytes, Ints, read
from qoemon.wire.link import Frames

FILE_HEADER_SIZE = 24
LARGEST_RECORD = 1 << 20
_SMALLEST_RECORD = 12
_SHORTEST_RUN, _LONGEST_RUN = 100, 4096
_MOST_INTERFACES = 4096
_PCAP_TICKS_PER_SECOND = {0xA1B2C3D4: 1e6, 0xA1B23C4D: 1e9}
_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6
_SECTION_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_TIME_RESOLUTION, _TIME_OFFSET = 9, 14


class Records(NamedTuple):
    frames: Frames
    used: int
    """Bytes of the buffer that were read. The rest begins the next buffer."""
    damaged: bool
    """What follows cannot be a record, so nothing more can be read."""


def _walk(buffer: bytes, order: str, length_offset: int, uncounted: int) -> Ints:
    """Where each record starts, by the length in the one before; and where the last ends."""
    data, last = np.frombuffer(buffer, np.uint8), len(buffer) - _SMALLEST_RECORD
    length_at = struct.Struct(f"{order}{length_offset}xI").unpack_from
    pieces, position, size = [], 0, 0
    while position <= last:
        # A short snap length makes most records the same size, and a run is checked at once.
        run = np.arange(position, min(position + size * _LONGEST_RUN, last + 1), size or 1)
        differs = read(data, run + length_offset, 4, order) != size - uncounted
        pieces.append(run := run[: differs.argmax()] if differs.any() else run)
        position += size * len(run)
        starts = []
        for _ in range(_LONGEST_RUN if size and len(run) < _SHORTEST_RUN else 2):
            if position > last:
                break
            starts.append(position)
            size = uncounted + length_at(buffer, position)[0] or _SMALLEST_RECORD
            position += size
        pieces.append(np.array(starts, np.int64))
    return np.concatenate([*pieces, [position]])


@dataclass(slots=True)
class Pcap:
    order: str
    ticks_per_second: float
    link_type: int
    header_size: int = FILE_HEADER_SIZE

    def records(self, buffer: bytes) -> Records:
        bounds = _walk(buffer, self.order, length_offset=8, uncounted=16)
        captured = np.diff(bounds) - 16
        absurd = captured > LARGEST_RECORD
        unreadable = np.flatnonzero(absurd | (bounds[1:] > len(buffer)))
        count = unreadable[0] if len(unreadable) else len(captured)

        data, at = np.frombuffer(buffer, np.uint8), bounds[:count]
        fraction = read(data, at + 4, 4, self.order) / self.ticks_per_second
        time = read(data, at, 4, self.order) + fraction
        frames = Frames(data, time, at + 16, captured[:count], np.full(count, self.link_type))
        return Records(frames, int(bounds[count]), bool(absurd.any()))


class _Interface(NamedTuple):
    link_type: int
    ticks_per_second: float = 1e6
    offset_seconds: int = 0


@dataclass(slots=True)
class Pcapng:
    order: str
    header_size: int = 0
    interfaces: list[_Interface] = field(default_factory=list)

    def records(self, buffer: bytes) -> Records:
        if buffer.startswith(_SECTION.to_bytes(4)) and buffer[8:12] in _SECTION_ORDERS:
            self.order, self.interfaces = _SECTION_ORDERS[buffer[8:12]], []
        bounds = _walk(buffer, self.order, length_offset=4, uncounted=0)
        data, at = np.frombuffer(buffer, np.uint8), bounds[:-1]
        kind, length = read(data, at, 4, self.order), read(data, at + 4, 4, self.order)
        # A section has its own byte order and interfaces, so it begins a buffer of its own.
        section = (kind == _SECTION) & (at > 0)
        absurd = ~section & ((length < _SMALLEST_RECORD) | (length > LARGEST_RECORD))
        stops = np.flatnonzero(section | absurd | (bounds[1:] > len(buffer)))
        count = stops[0] if len(stops) else len(at)
        for index in np.flatnonzero(((kind == _INTERFACE) & (length >= 20))[:count]):
            if len(self.interfaces) < _MOST_INTERFACES:
                body = buffer[bounds[index] + 8 : bounds[index + 1] - 4]
                self.interfaces.append(self._interface(body))
        frames = self._frames(data, at[:count][kind[:count] == _PACKET])
        return Records(frames, int(bounds[count]), bool(absurd[: count + 1].any()))

    def _interface(self, body: bytes) -> _Interface:
        interface = _Interface(struct.unpack_from(self.order + "H", body)[0])
        position = 8
        while position + 4 <= len(body):
            code, length = struct.unpack_from(self.order + "HH", body, position)
            value = body[position + 4 : position + 4 + length]
            if code == _TIME_RESOLUTION and len(value) == 1:
                base = 2.0 if value[0] & 0x80 else 10.0
                interface = interface._replace(ticks_per_second=base ** (value[0] & 0x7F))
            elif code == _TIME_OFFSET and len(value) == 8:
                (seconds,) = struct.unpack(self.order + "q", value)
                interface = interface._replace(offset_seconds=seconds)
            position += 4 + (length + 3) // 4 * 4
        return interface

    def _frames(self, data: Bytes, at: Ints) -> Frames:
        length, index, high, low, captured = (
            read(data, at + offset, 4, self.order) for offset in range(4, 24, 4)
        )
        known = np.array([*self.interfaces, _Interface(link_type=-1)], np.float64)
        link_type, ticks_per_second, offset = known[np.minimum(index, len(self.interfaces))].T
        time = (high * 2.0**32 + low) / ticks_per_second + offset
        captured = np.clip(length - 32, 0, captured)
        return Frames(data, time, at + 28, captured, link_type.astype(np.int64))


def capture_format(header: bytes) -> Pcap | Pcapng | None:
    """The format of a file that begins with these bytes."""
    if len(header) < FILE_HEADER_SIZE:
        return None
    if header.startswith(_SECTION.to_bytes(4)) and header[8:12] in _SECTION_ORDERS:
        return Pcapng(_SECTION_ORDERS[header[8:12]])
    for order in "<>":
        magic, link_type = struct.unpack_from(order + "I16xI", header)
        if magic in _PCAP_TICKS_PER_SECOND:
            return Pcap(order, _PCAP_TICKS_PER_SECOND[magic], link_type & 0xFFFF)
    return None
