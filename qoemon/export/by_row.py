"""Arrays with an entry for each stream, which grow as streams come."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qoemon.people import Stream


class ByRow(dict[str, NDArray[Any]]):
    """Keep no array: another takes its place when it grows."""

    def __init__(self) -> None:
        super().__init__()
        self.size, self._room = 0, 1024
        self._blanks: dict[str, Any] = {}
        self._roomy: dict[str, NDArray[Any]] = {}

    def add(self, name: str, dtype: DTypeLike, blank: Any, *shape: int) -> None:
        self._roomy[name], self._blanks[name] = _untouched((self._room, *shape), dtype), blank
        self[name] = self._roomy[name][: self.size]
        self[name][:] = blank

    def reach(self, rows: NDArray[Any]) -> None:
        old, needed = self.size, int(rows.max(initial=-1)) + 1
        if needed <= old:
            return
        self.size = needed
        self._room = self._room if needed <= self._room else 4 * needed
        for name, array in self.items():
            if len(self._roomy[name]) < needed:
                self._roomy[name] = _untouched((self._room, *array.shape[1:]), array.dtype)
                self._roomy[name][:old] = array
            self[name] = self._roomy[name][:needed]
        self.clear_rows(slice(old, None))

    def rows_of(self, name: str, streams: list[Stream]) -> NDArray[np.int64]:
        """Of those streams that the array of that name still holds."""
        rows = np.array([stream.row for stream in streams], np.int64)
        inside = rows < self.size
        held = self[name][rows[inside]] == np.fromiter(streams, object)[inside]
        own: NDArray[np.int64] = rows[inside][held]
        return own

    def clear_rows(self, rows: NDArray[Any] | slice, *names: str) -> None:
        """In the arrays named, or else in all."""
        for name in names or self:
            self[name][rows] = self._blanks[name]


def _untouched(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """It takes memory only as it is written, and leaves no hole in the heap when it goes."""
    if (kind := np.dtype(dtype)).hasobject:
        return np.empty(shape, kind)
    pages = mmap.mmap(-1, math.prod(shape) * kind.itemsize, mmap.MAP_PRIVATE)
    return np.frombuffer(pages, kind).reshape(shape)
