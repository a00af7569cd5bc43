"""Has the CPU fetch a track's state some packets before it is needed.

Thousands of tracks outgrow the cache, and waiting on memory would be most of a packet's cost.
"""

import sys
from typing import Any

import numpy as np

from qoemon.ledger.book import SLOTS, Book, doubled
from qoemon.native import IntTable, prefetch

_PARTS = 7
_LINE_BYTES, _HEAD_BYTES, _SIZE_BITS = 64, 88, 12


class Lookahead:
    _parts: IntTable
    """By track: the address and the size of each object that a packet touches, then its row."""
    _address: int
    _book: Book

    def __init__(self, book: Book) -> None:
        self._parts, self._book = np.zeros((1, _PARTS + 1), np.int64), book

    def remember(self, number: int, row: int, objects: list[Any], heads: list[Any]) -> None:
        """Of `heads`, only the first fields are needed. A stale address costs only time."""
        while number >= len(self._parts):
            self._parts = doubled(self._parts)
            self._address = np.asarray(self._parts).ctypes.data
        self._parts[number, _PARTS] = row
        for place in range(_PARTS):
            self._parts[number, place] = 0
        for place, each in enumerate(objects + heads):
            size = sys.getsizeof(each) if place < len(objects) else _HEAD_BYTES
            self._parts[number, place] = id(each) << _SIZE_BITS | size

    def find(self, number: int) -> None:
        """The first of two steps, each of which takes the memory some packets' time."""
        prefetch(self._address + number * 8 * (_PARTS + 1))

    def fetch(self, number: int, window: int) -> None:
        if not 0 < number < len(self._parts):
            return
        for place in range(_PARTS):
            part: int = self._parts[number, place]
            at = part >> _SIZE_BITS
            end = at + (part & (1 << _SIZE_BITS) - 1)
            at &= -_LINE_BYTES
            while at < end:
                prefetch(at)
                at += _LINE_BYTES
        slot = self._parts[number, _PARTS] * SLOTS + (window & (SLOTS - 1))
        prefetch(self._book.address + slot * self._book.table.strides[0])
        prefetch(self._book.address + slot * self._book.table.strides[0] + 48)
