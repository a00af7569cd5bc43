"""A rated set's CSV file, as columns."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.training.ratings_csv import read_table
from qoemon.wire.columns import Floats


class Table:
    def __init__(self, path: Path, *names: str, optional: tuple[str, ...] = ()) -> None:
        self._rows = read_table(path, *({n: (n,) for n in each} for each in (names, optional)))

    def words(self, name: str) -> NDArray[Any]:
        return np.array([row.cells[name] for row in self._rows], str)

    def numbers(self, name: str) -> Floats:
        """NaN for an empty cell."""
        return np.array([row.number(name) if row.cells.get(name) else np.nan for row in self._rows])

    def places_in(self, other: "Table") -> NDArray[np.int64]:
        """Of each row's item."""
        places = {item: place for place, item in enumerate(other.words("item"))}
        return np.array([places.get(item, -1) for item in self.words("item")])
