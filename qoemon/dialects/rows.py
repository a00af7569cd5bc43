"""What all dialects share: the rows of one post, and bounds on what others write."""

import msgspec
import numpy as np

from qoemon.inputs import Reading, Readings, Vantage

LONGEST_TEXT = 128
UNREADABLE = (msgspec.MsgspecError, UnicodeError, RecursionError)
_LARGEST = 2.0**53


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
        table[np.abs(table) > _LARGEST] = np.nan
        return [Readings(*self._head, table[:, 0].astype(np.int64), table[:, 1], table[:, 2:])]


def short(text: str | None) -> str | None:
    # JSON can spell half a surrogate pair, which no output could encode.
    return text[:LONGEST_TEXT].encode(errors="replace").decode() if text else None
