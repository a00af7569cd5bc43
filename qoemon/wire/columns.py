"""Batches of records as arrays, and reads at many offsets of one buffer at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Rows = Ints | Flags | slice

NO_BYTES: Bytes = np.zeros(0, np.uint8)
FETCH_AHEAD = 24
"""A loop has the CPU fetch the bytes of the row so far on, which are seldom cached."""


def read(data: Bytes, offsets: Ints, width: int) -> Ints:
    """The unsigned integer of `width` bytes at each offset (signed, if 8 wide).

    An offset outside the buffer reads some other bytes of it: callers check lengths themselves.
    """
    count = len(data) - width + 1
    if count < 1:
        return np.zeros(len(offsets), np.int64)
    words = np.ndarray((count,), f">u{width}", data, strides=(1,))
    return words[np.minimum(offsets, count - 1)].astype(np.int64)


def changes(column: NDArray[Any]) -> Flags:
    """True on the first row, and on each that differs from the row before."""
    changed = np.ones(len(column), np.bool_)
    np.not_equal(column[1:], column[:-1], out=changed[1:])
    return changed


@dataclass(slots=True)
class Columns:
    """A batch of records, an array a field. `data` is the buffer that all rows point into."""

    data: Bytes
    time: Floats

    def __len__(self) -> int:
        return len(self.time)

    def _names(self) -> list[str]:
        return list(self.__dataclass_fields__)[1:]

    def select(self, rows: Rows) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            rows = slice(None) if rows.all() else np.flatnonzero(rows)
        return type(self)(self.data, *[getattr(self, name)[rows] for name in self._names()])

    @classmethod
    def join(cls, batches: Sequence[Self], offset_field: str | None = None) -> Self:
        """One batch of all. Their buffers are joined too, if a field of offsets is named."""
        first = batches[0]
        if len(batches) == 1:
            return first
        columns = {n: np.concatenate([getattr(b, n) for b in batches]) for n in first._names()}
        if offset_field is not None:
            sizes = np.array([len(batch.data) for batch in batches])
            columns[offset_field] += np.repeat(np.cumsum(sizes) - sizes, [len(b) for b in batches])
            columns["data"] = np.concatenate([batch.data for batch in batches])
        return replace(first, **columns)
