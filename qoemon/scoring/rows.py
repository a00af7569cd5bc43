"""What scoring remembers of each stream, in arrays that a stream's row number indexes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.wire.columns import Flags, Floats, Ints


def with_room(table: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """The table, grown with zeros if it lacks one of these rows."""
    if not len(rows) or rows.max() < len(table):
        return table
    grown = np.zeros((max(2 * len(table), int(rows.max()) + 1), *table.shape[1:]), table.dtype)
    grown[: len(table)] = table
    return grown


class Recalled:
    """One number a stream, from its last window."""

    def __init__(self) -> None:
        self._values = np.zeros(0)

    def get(self, rows: Ints, known: Flags, default: float = 0.0) -> Floats:
        self._values = with_room(self._values, rows)
        return np.where(known, self._values[rows], default)

    def put(self, rows: Ints, values: Floats | Flags) -> None:
        self._values = with_room(self._values, rows)
        self._values[rows] = values
