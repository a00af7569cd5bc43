"""Array types, and big-endian reads at many offsets of one buffer at once."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Rows = Ints | Flags | slice


def read(data: Bytes, offsets: Ints, width: int) -> Ints:
    """The unsigned big-endian integer of `width` bytes at each offset (signed, if 8 wide).

    An offset outside the buffer reads some other bytes of it: callers check lengths themselves.
    """
    count = len(data) - width + 1
    if count < 1:
        return np.zeros(len(offsets), np.int64)
    words = np.ndarray((count,), f">u{width}", data, strides=(1,))
    return words[np.clip(offsets, 0, count - 1)].astype(np.int64)


@dataclass(slots=True)
class Columns:
    """A batch of records, an array a field. `data` is the buffer that all rows point into."""

    data: Bytes
    time: Floats

    def __len__(self) -> int:
        return len(self.time)

    def select(self, rows: Rows) -> Self:
        names = (field.name for field in fields(self) if field.name != "data")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})
