"""The packet being read, and the batch of datagrams that it adds to."""

from collections import Counter
from typing import Annotated

import numpy as np

from qoemon.native import (
    ByteBuffer,
    ByteView,
    FloatView,
    IntView,
    be16,
    be32,
    copy_bytes,
    mixed,
    u8,
)
from qoemon.wire.columns import NO_BYTES, Bytes
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.unread import UNREAD

# In the order of `UNREAD`.
UNKNOWN_LINK, TURN_TLS, MEDIA_LIKE_TLS, ENCRYPTED, TOO_DEEP, TCP_CUT, TOO_MUCH_TCP = range(7)
_REASONS = 7
_COLUMNS = 10


class Packet:
    data: ByteView
    end: int
    """Of what was captured. Bytes past it read as 0."""
    time: float
    outgoing: int
    source_high: int
    source_low: int
    source_port: int
    destination_high: int
    destination_low: int
    destination_port: int
    borrowed: bool
    """`data` is not the batch's buffer, so that a datagram in it has to be copied."""

    _buffer: object
    _batch: ByteView
    _copies: ByteBuffer
    _copied: int
    _rows: int
    _room: int
    _times: FloatView
    _columns: IntView
    _unread_packets: Annotated[list[int], _REASONS]
    _unread_bytes: Annotated[list[int], _REASONS]

    def byte(self, at: int) -> int:
        return u8(self.data, at) if at < self.end else 0

    def half(self, at: int) -> int:
        return be16(self.data, at) if at + 2 <= self.end else 0

    def word(self, at: int) -> int:
        return be32(self.data, at) if at + 4 <= self.end else 0

    def long(self, at: int) -> int:
        return self.word(at) << 32 | self.word(at + 4)

    def key(self, forward: bool, salt: int) -> int:
        """A hash of the flow, or of the one that answers it."""
        source = mixed(mixed(self.source_high, self.source_low), self.source_port)
        target = mixed(mixed(self.destination_high, self.destination_low), self.destination_port)
        return mixed(mixed(salt, source if forward else target), target if forward else source)

    def turn_round(self, outgoing: int) -> None:
        self.source_high, self.destination_high = self.destination_high, self.source_high
        self.source_low, self.destination_low = self.destination_low, self.source_low
        self.source_port, self.destination_port = self.destination_port, self.source_port
        self.outgoing = outgoing

    def borrow(self, data: ByteView, end: int) -> None:
        self.data, self.end, self.borrowed = data, end, True

    def give_back(self) -> None:
        self.data, self.borrowed = self._batch, False

    def emit(self, at: int, size: int) -> int:
        """Adds a datagram of `size` bytes on the wire. Returns how many of them were captured."""
        captured = min(size, self.end - at)
        if self.borrowed:
            return self.emit_copy(self.data, at, size, captured)
        return self._add(at, size, captured)

    def emit_copy(self, data: ByteView, at: int, size: int, captured: int) -> int:
        return self._add(-1 - self._copy(data, at, max(captured, 0)), size, captured)

    def _add(self, at: int, size: int, captured: int) -> int:
        if captured <= 0:
            return 0
        if self._rows == self._room:
            self._make_room(2 * self._room)
        row, room = self._rows, self._room
        self._rows += 1
        self._times[row] = self.time
        self._columns[row] = at
        self._columns[row + room] = size
        self._columns[row + 2 * room] = captured
        self._columns[row + 3 * room] = self.source_high
        self._columns[row + 4 * room] = self.source_low
        self._columns[row + 5 * room] = self.source_port
        self._columns[row + 6 * room] = self.destination_high
        self._columns[row + 7 * room] = self.destination_low
        self._columns[row + 8 * room] = self.destination_port
        self._columns[row + 9 * room] = self.outgoing
        return captured

    def unread(self, reason: int, packets: int, size: int) -> None:
        self._unread_packets[reason] += packets
        self._unread_bytes[reason] += size

    def take_unread(self) -> tuple[Counter[str], Counter[str]]:
        packets, sizes = Counter[str](), Counter[str]()
        for index, reason in enumerate(UNREAD):
            packets[reason], sizes[reason] = self._unread_packets[index], self._unread_bytes[index]
            self._unread_packets[index] = self._unread_bytes[index] = 0
        return +packets, +sizes

    def begin_batch(self, buffer: Bytes, frames: int) -> None:
        self._buffer = self._batch = buffer
        self.give_back()
        self._rows = self._room = self._copied = 0
        self._copies = NO_BYTES
        self._make_room(frames + 8)

    def end_batch(self) -> Datagrams:
        data = np.asarray(self._buffer)
        if self._copied:
            # A batch has one buffer. Copies are marked by an offset under 0.
            for row in range(self._rows):
                at, count = self._columns[row], self._columns[row + 2 * self._room]
                self._columns[row] = -1 - at if at < 0 else self._copy(self._batch, at, count)
            data = np.asarray(self._copies)[: self._copied]
        columns = np.asarray(self._columns).reshape(_COLUMNS, -1)[:, : self._rows]
        return Datagrams(data, np.asarray(self._times)[: self._rows], *columns)

    def _make_room(self, room: int) -> None:
        times, columns = np.empty(room), np.empty((_COLUMNS, room), np.int64)
        if self._room:
            times[: self._room] = self._times
            columns[:, : self._room] = np.asarray(self._columns).reshape(_COLUMNS, -1)
        self._times, self._columns, self._room = times, columns.reshape(-1), room

    def _copy(self, data: ByteView, at: int, count: int) -> int:
        place = self._copied
        if place + count > len(self._copies):
            self._copies = enlarged(self._copies, max(place + count, len(self._batch)))
        self._copied = copy_bytes(self._copies, place, data, at, count)
        return place


def enlarged(buffer: ByteBuffer, size: int) -> ByteBuffer:
    larger = np.empty(max(size, 2 * len(buffer)), np.uint8)
    larger[: len(buffer)] = buffer
    return larger
