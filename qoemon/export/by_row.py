"""Arrays with an entry for each stream, which grow as streams come."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class ByRow(dict[str, NDArray[Any]]):
    """Keep no view of an array: it moves when it grows."""

    def __init__(self) -> None:
        super().__init__()
        self.size = 0
        self._blanks: dict[str, Any] = {}

    def add(self, name: str, dtype: DTypeLike, blank: Any, *shape: int) -> None:
        self[name] = np.full((self.size, *shape), blank, dtype)
        self._blanks[name] = blank

    def reach(self, rows: NDArray[Any]) -> None:
        if (needed := int(rows.max(initial=-1)) + 1) > self.size:
            old, self.size = self.size, needed + needed // 16
            for array in self.values():
                # In place, since a copy of them all would stall the loop and double the memory.
                array.resize((self.size, *array.shape[1:]), refcheck=False)
            self.clear_rows(slice(old, None))

    def clear_rows(self, rows: NDArray[Any] | list[int] | slice, *names: str) -> None:
        """In the arrays named, or else in all."""
        for name in names or self:
            self[name][rows] = self._blanks[name]
