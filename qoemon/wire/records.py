"""Walks the records of a pcap or pcapng buffer, or of a block of Linux's capture ring.

pcap record:   | seconds | fraction | captured length | original length | frame
pcapng block:  | type | total length | body | total length |
  its packet:  | interface | time, high | time, low | captured | original | frame | options
ring block:    | version | private | status | packets | offset of the first | bytes used | ...
  its packet:  | offset of the next | seconds | nanoseconds | captured | length | status | MAC | IP
"""

import sys
from typing import Final

import numpy as np

from qoemon.native import (
    ByteView,
    FloatTable,
    FloatView,
    IntView,
    address_of,
    be16,
    be32,
    le16,
    le32,
    mixed,
    prefetch,
    u8,
)
from qoemon.wire.columns import Bytes, Floats, Ints
from qoemon.wire.frames import BY_ETHER_TYPE, Frames

LARGEST_RECORD = 1 << 20
SECTION, INTERFACE = 0x0A0D0D0A, 1
_OLD_PACKET, _PACKET = 2, 6
_FLAGS_OPTION, _INBOUND, _OUTBOUND = 2, 1, 2
_RING_PROTOCOL, _RING_PACKET_TYPE, _SENT = 50, 58, 4  # in the sockaddr_ll after the header
_LATEST_TIME = 2.0**33
_NUMBERS = 5
_FETCHED_BYTES, _LINE_BYTES = 2048, 64
_NO_LINK_HEADER: Final[int] = BY_ETHER_TYPE


class Walk:
    """Gathers the frames of one buffer."""

    position: int
    damaged: bool
    """What is at `position` cannot be a record."""
    _buffer: object
    _data: ByteView
    _fetched: int
    """The address of the data, and as far on as the CPU is told to fetch."""
    _big: bool
    _count: int
    _times: FloatView
    _numbers: IntView
    """A row of `Frames` for each frame."""

    def __init__(self, buffer: Bytes) -> None:
        self._buffer = self._data = buffer
        self._fetched = address_of(buffer) + _FETCHED_BYTES
        self._times, self._numbers = np.empty(0), np.empty(0, np.int64)
        self._grow(len(buffer) // 128 + 16)

    def frames(self) -> Frames:
        times: Floats = np.asarray(self._times)[: self._count]
        numbers: Ints = np.asarray(self._numbers)[: _NUMBERS * self._count]
        return Frames(np.asarray(self._buffer), times, *numbers.reshape(-1, _NUMBERS).T)

    def pcap(self, big: bool, ticks_per_second: float, link_type: int, header_size: int) -> None:
        """Goes to the first record that is not whole."""
        at, self._big = self.position, big
        size: int = len(self._data)
        while at + header_size <= size:
            captured = self._word(at + 8)
            self.damaged = captured > LARGEST_RECORD
            if self.damaged or at + header_size + captured > size:
                break
            time = self._word(at) + self._word(at + 4) / ticks_per_second
            lane = self._lane(at + header_size, captured, link_type)
            self._add(time, at + header_size, captured, link_type, -1, lane)
            at += header_size + captured
        self.position = at

    def pcapng(self, big: bool, interfaces: FloatTable) -> bool:
        """Goes to the first block that is not whole. True if it stops sooner, at a description.

        An interface is a link type, its ticks in a second, and seconds to add.
        """
        at, self._big = self.position, big
        size: int = len(self._data)
        last: int = len(interfaces) - 1
        while at + 12 <= size:
            kind, length = self._word(at), self._word(at + 4)
            if kind == SECTION:
                return True
            self.damaged = length < 12 or length > LARGEST_RECORD
            if self.damaged or at + length > size:
                break
            if kind == INTERFACE:
                return True
            if kind in (_PACKET, _OLD_PACKET) and length >= 32:
                index = self._word(at + 8) if kind == _PACKET else self._half(at + 8)
                index = min(index, last)
                ticks = self._word(at + 12) * 4294967296.0 + self._word(at + 16)
                time = ticks / interfaces[index, 1] + interfaces[index, 2]
                captured = min(self._word(at + 20), length - 32)
                options = at + 28 + (captured + 3 & ~3)
                outgoing = self._outgoing(options, at + length - 4)
                link_type = int(interfaces[index, 0])
                lane = self._lane(at + 28, captured, link_type) + index
                self._add(time, at + 28, captured, link_type, outgoing, lane)
            self.position = at = at + length
        return False

    def ring_block(self, start: int) -> int:
        """Returns the size of its packets before the filter cut them."""
        size, self._big = 0, sys.byteorder == "big"
        at = start + self._word(start + 16)
        for _ in range(self._word(start + 12)):
            self._add(
                self._word(at + 4) + self._word(at + 8) * 1e-9,
                at + self._half(at + 26),
                self._word(at + 12),
                _NO_LINK_HEADER + be16(self._data, at + _RING_PROTOCOL),
                u8(self._data, at + _RING_PACKET_TYPE) == _SENT,
                0,
            )
            size += self._word(at + 16)
            at += self._word(at)
        return size

    def _outgoing(self, at: int, end: int) -> int:
        while at + 8 <= end:
            if self._half(at) == _FLAGS_OPTION:
                direction = self._word(at + 4) & 3
                return 1 if direction == _OUTBOUND else 0 if direction == _INBOUND else -1
            at += 4 + (self._half(at + 2) + 3 & ~3)
        return -1

    def _add(
        self, time: float, offset: int, captured: int, link_type: int, outgoing: int, lane: int
    ) -> int:
        row = self._count
        # Where the next records begin is not known yet, but short ones fill nearly every line.
        for line in range(4):
            prefetch(self._fetched + offset + _LINE_BYTES * line)
        if 0 <= time < _LATEST_TIME:
            if row == len(self._times):
                self._grow(2 * row)
            self._times[row] = time
            self._numbers[_NUMBERS * row] = offset
            self._numbers[_NUMBERS * row + 1] = captured
            self._numbers[_NUMBERS * row + 2] = link_type
            self._numbers[_NUMBERS * row + 3] = outgoing
            self._numbers[_NUMBERS * row + 4] = lane
            self._count = row + 1
        return row

    def _grow(self, rows: int) -> None:
        times, numbers = np.empty(rows), np.empty(_NUMBERS * rows, np.int64)
        times[: len(self._times)], numbers[: len(self._numbers)] = self._times, self._numbers
        self._times, self._numbers = times, numbers

    def _lane(self, at: int, captured: int, link_type: int) -> int:
        """Hashes what the usual link headers say of the interface, and IPv4's hosts and ports."""
        link = 14 if link_type == 1 else 16 if link_type == 113 else 20 if link_type == 276 else 0
        if link + 24 > captured:
            return 0
        key = self._word(at + 4) << 32 | self._word(at + 8) ^ u8(self._data, at + 1) if link else 0
        hosts = self._word(at + link + 12) << 32 | self._word(at + link + 16)
        return mixed(mixed(key, hosts), self._word(at + link + 20))

    def _half(self, at: int) -> int:
        return be16(self._data, at) if self._big else le16(self._data, at)

    def _word(self, at: int) -> int:
        return be32(self._data, at) if self._big else le32(self._data, at)
