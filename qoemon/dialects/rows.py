"""Gathers the readings of one post."""

import numpy as np

from qoemon.inputs import Reading, Readings, Vantage

LONGEST_TEXT = 128


class Rows:
    def __init__(self, source: str, vantage: Vantage, *columns: Reading) -> None:
        self._head = source, vantage, columns
        self.cells: list[float] = []
        """For each reading its track, its time, and a value for each column."""

    def take(self) -> list[Readings]:
        if not self.cells:
            return []
        table = np.fromiter(self.cells, np.float64).reshape(-1, len(self._head[2]) + 2)
        self.cells.clear()
        return [Readings(*self._head, table[:, 0].astype(np.int64), table[:, 1], table[:, 2:])]


def short(text: str | None) -> str | None:
    return text[:LONGEST_TEXT] if text else None
