"""What all dialects share: the rows of one post, and bounds on what others write."""

import struct

import msgspec
import numpy as np

from qoemon.readings import Reading, Readings, Vantage

LONGEST_TEXT = 128
UNREADABLE = (msgspec.MsgspecError, UnicodeError, RecursionError)


class Rows:
    def __init__(self, source: str, vantage: Vantage, *columns: Reading) -> None:
        self._head, self._width = (source, vantage, columns), len(columns) + 2
        self._pack, self._rows = struct.Struct(f"{self._width}d").pack, bytearray()

    def add(self, *cells: float) -> None:
        """A reading's track, its time, and a value for each column."""
        self._rows += self._pack(*cells)

    def take(self) -> list[Readings]:
        if not self._rows:
            return []
        table, self._rows = np.frombuffer(self._rows).reshape(-1, self._width), bytearray()
        return [Readings(*self._head, table)]


def short(text: str | None) -> str | None:
    # JSON can spell half a surrogate pair, which no output could encode.
    return text[:LONGEST_TEXT].encode(errors="replace").decode() if text else None
