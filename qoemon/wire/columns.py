"""Batches of records as arrays, and reads at many offsets of one buffer at once."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from qoemon.wire.pieces import gather as gather

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Rows = Ints | Flags | slice

NO_BYTES: Bytes = np.zeros(0, np.uint8)
_GOLDEN_RATIO = np.int64(0x9E3779B97F4A7C15 - 2**64)


def read(data: Bytes, offsets: Ints, width: int, order: str = ">") -> Ints:
    """The unsigned integer of `width` bytes at each offset (signed, if 8 wide).

    An offset outside the buffer reads some other bytes of it: callers check lengths themselves.
    """
    count = len(data) - width + 1
    if count < 1:
        return np.zeros(len(offsets), np.int64)
    words = np.ndarray((count,), f"{order}u{width}", data, strides=(1,))
    return words[np.minimum(offsets, count - 1)].astype(np.int64)


def mix(first: Ints, *others: Ints | int) -> Ints:
    """A 64-bit hash of each row of some columns."""
    mixed = first * _GOLDEN_RATIO
    for column in others:
        mixed = ((mixed >> 29) ^ mixed ^ column) * _GOLDEN_RATIO
    return mixed


def changes(column: NDArray[Any]) -> Flags:
    """True on the first row, and on each that differs from the row before."""
    changed = np.ones(len(column), np.bool_)
    np.not_equal(column[1:], column[:-1], out=changed[1:])
    return changed


def group(keys: Ints) -> tuple[Ints, Ints]:
    """An order of rows that puts equal keys together, each in its first order; and group starts."""
    # Plain sorting is several times faster than a stable argsort, so rows ride in the low bits.
    # Keys that differ only there may come out in several groups, each still in order.
    bits = len(keys).bit_length()
    order = np.sort((keys >> bits << bits) | np.arange(len(keys))) & ((1 << bits) - 1)
    return order, np.flatnonzero(changes(keys[order]))


@dataclass(slots=True)
class Columns:
    """A batch of records, an array a field. `data` is the buffer that all rows point into."""

    data: Bytes
    time: Floats

    def __len__(self) -> int:
        return len(self.time)

    def _names(self) -> list[str]:
        return [field.name for field in fields(self)[1:]]

    def select(self, rows: Rows) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            rows = slice(None) if rows.all() else np.flatnonzero(rows)
        return replace(self, **{name: getattr(self, name)[rows] for name in self._names()})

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
