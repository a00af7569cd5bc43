"""Tables from 64-bit hashes to track numbers, each read with one visit to memory."""

import numpy as np

from qoemon.native import IntTable, IntView, prefetch

_NUMBER_BITS = 24


class Index:
    """Open addressing. Key 0 marks a free place."""

    _entries: IntTable
    _mask: int
    _address: int
    _count: int
    changes: int
    """Rises whenever a key stops meaning what it did."""

    def __init__(self) -> None:
        self._allocate(256)

    def _allocate(self, size: int) -> None:
        entries = np.zeros((size, 2), np.int64)
        self._entries, self._mask, self._address = entries, size - 1, entries.ctypes.data
        self._count = 0

    def fetch(self, key: int) -> None:
        prefetch(self._address + 16 * (key >> 32 & self._mask))

    def _place(self, key: int) -> int:
        place = key >> 32 & self._mask
        while self._entries[place, 0] != key and self._entries[place, 0] != 0:
            place = (place + 1) & self._mask
        return place

    def get(self, key: int) -> int:
        """0 if there is none."""
        return int(self._entries[self._place(key), 1])

    def put(self, key: int, number: int) -> None:
        place = self._place(key)
        self._count += self._entries[place, 0] == 0
        self.changes += self._entries[place, 0] != 0
        self._entries[place, 0], self._entries[place, 1] = key, number
        if 3 * self._count > 2 * self._mask:
            old: IntTable = self._entries
            self._allocate(2 * len(old))
            for row in range(len(old)):
                if old[row, 0]:
                    self.put(old[row, 0], old[row, 1])

    def remove(self, key: int, number: int) -> None:
        hole = self._place(key)
        if self._entries[hole, 1] != number:
            return
        self._count, self.changes = self._count - 1, self.changes + 1
        # Entries that were pushed past the hole move back, so that no search ends early.
        place = (hole + 1) & self._mask
        while (moved := self._entries[place, 0]) != 0:
            if (place - (moved >> 32)) & self._mask >= (place - hole) & self._mask:
                self._entries[hole, 0], self._entries[hole, 1] = moved, self._entries[place, 1]
                hole = place
            place = (place + 1) & self._mask
        self._entries[hole, 0] = self._entries[hole, 1] = 0


class Recent:
    """Of a fixed size: each new entry pushes out whichever had its place."""

    _entries: IntView
    _mask: int

    def __init__(self, bits: int) -> None:
        self._entries, self._mask = np.zeros(1 << bits, np.int64), (1 << bits) - 1

    def get(self, key: int) -> int:
        entry: int = self._entries[key >> _NUMBER_BITS & self._mask]
        return entry & (1 << _NUMBER_BITS) - 1 if (entry ^ key) >> _NUMBER_BITS == 0 else 0

    def put(self, key: int, number: int) -> None:
        place = key >> _NUMBER_BITS & self._mask
        self._entries[place] = key >> _NUMBER_BITS << _NUMBER_BITS | number
