"""The pcap and pcapng file formats, a buffer at a time. `records` draws their layouts."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qoemon.wire.columns import Bytes, Floats
from qoemon.wire.frames import Frames
from qoemon.wire.records import LARGEST_RECORD, SECTION, Walk

FILE_HEADER_SIZE = 24
_MOST_INTERFACES = 4096
# Magic number: ticks in a second, and the size of a record's header.
_PCAP_KINDS = {0xA1B2C3D4: (1e6, 16), 0xA1B23C4D: (1e9, 16), 0xA1B2CD34: (1e6, 24)}
_SECTION_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_TIME_RESOLUTION, _TIME_OFFSET = 9, 14


class Records(NamedTuple):
    frames: Frames
    used: int
    """Bytes of the buffer that were read. The rest begins the next buffer."""
    damaged: bool
    """What follows cannot be a record, so nothing more can be read."""


@dataclass(slots=True)
class Pcap:
    order: str
    ticks_per_second: float
    record_header_size: int
    link_type: int
    header_size: int = FILE_HEADER_SIZE

    def records(self, buffer: Bytes) -> Records:
        walk = Walk(buffer)
        walk.pcap(self.order == ">", self.ticks_per_second, self.link_type, self.record_header_size)
        return Records(walk.frames(), walk.position, walk.damaged)


class _Interface(NamedTuple):
    link_type: int
    ticks_per_second: float = 1e6
    offset_seconds: int = 0


@dataclass(slots=True)
class Pcapng:
    order: str
    header_size: int = 0
    interfaces: list[_Interface] = field(default_factory=list)

    def records(self, buffer: Bytes) -> Records:
        walk, table = Walk(buffer), self._table()
        while walk.pcapng(self.order == ">", table):
            start = buffer[walk.position : walk.position + 12].tobytes()
            section = start.startswith(SECTION.to_bytes(4))
            if section:
                self.order, self.interfaces = _SECTION_ORDERS.get(start[8:], self.order), []
                table = self._table()
            (length,) = struct.unpack_from(self.order + "4xI", start)
            walk.damaged = not 12 <= length <= LARGEST_RECORD
            if walk.damaged or walk.position + length > len(buffer):
                break
            if not section and length >= 20 and len(self.interfaces) < _MOST_INTERFACES:
                body = buffer[walk.position + 8 : walk.position + length - 4].tobytes()
                self.interfaces.append(self._interface(body))
                table = np.insert(table, -1, self.interfaces[-1], axis=0)
            walk.position += length
        return Records(walk.frames(), walk.position, walk.damaged)

    def _table(self) -> Floats:
        """The last row stands for interfaces that were never described."""
        return np.array([*self.interfaces, _Interface(link_type=-1)], np.float64)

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


def capture_format(header: bytes) -> Pcap | Pcapng | None:
    """The format of a file that begins with these bytes."""
    if len(header) < FILE_HEADER_SIZE:
        return None
    if header.startswith(SECTION.to_bytes(4)) and header[8:12] in _SECTION_ORDERS:
        return Pcapng(_SECTION_ORDERS[header[8:12]])
    for order in "<>":
        magic, link_type = struct.unpack_from(order + "I16xI", header)
        if magic in _PCAP_KINDS:
            return Pcap(order, *_PCAP_KINDS[magic], link_type & 0xFFFF)
    return None
