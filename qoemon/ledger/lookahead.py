"""Has the CPU fetch a track's state some packets before it is needed.

Thousands of tracks outgrow the cache, and waiting on memory would be most of a packet's cost.
"""

import sys
from typing import Any

import numpy as np

from qoemon.ledger.window_counters import doubled
from qoemon.native import IntTable, prefetch, use_huge_pages

_LINES, _LINE_BYTES = 15, 64
_MANY_TRACKS = 2048


class Lookahead:
    _lines: IntTable
    """By number: the addresses that its packets touch, and then its row in the window counters."""
    _address: int

    def __init__(self) -> None:
        self._lines = np.zeros((1, _LINES + 1), np.int64)

    def remember(self, number: int, row: int, parts: list[tuple[Any, int]]) -> None:
        """Takes objects, and how many bytes of each are needed. A stale one costs only time."""
        while number >= len(self._lines):
            self._lines = doubled(self._lines)
            self._address = np.asarray(self._lines).ctypes.data
        if number == _MANY_TRACKS:
            use_huge_pages()
        count = 0
        for part, most in parts:
            start: int = id(part)
            end: int = start + min(sys.getsizeof(part), most)
            start &= -_LINE_BYTES
            while start < end and count < _LINES:
                self._lines[number, count] = start
                start, count = start + _LINE_BYTES, count + 1
        for unused in range(count, _LINES):
            self._lines[number, unused] = self._lines[number, 0]
        self._lines[number, _LINES] = row

    def find(self, number: int) -> None:
        """The first of two steps, each of which takes the memory some packets' time."""
        start = self._address + number * 8 * (_LINES + 1)
        prefetch(start)
        prefetch(start + _LINE_BYTES)
        prefetch(start + 8 * _LINES)

    def fetch(self, number: int) -> int:
        """Returns the row."""
        if not 0 < number < len(self._lines):
            return 0
        for line in range(_LINES):
            prefetch(self._lines[number, line])
        return int(self._lines[number, _LINES])
