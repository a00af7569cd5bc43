"""What the dialects share: the inputs that a follower gathers, and bounds on what others write."""

import itertools
import struct
from collections.abc import Callable

import msgspec
import numpy as np

from qoemon.inputs import Input, Left
from qoemon.readings import Reading, Readings, Vantage
from qoemon.wire.columns import Floats

LONGEST_TEXT = 128
_BACKLOG_SECONDS = 6.0
UNREADABLE = (msgspec.MsgspecError, UnicodeError, RecursionError)

Sheds = Callable[[str | None, str], bool]
"""Says whether the engine has shed a tenant's room, and so would skip its readings."""


class Rows:
    def __init__(self, vantage: Vantage, *columns: Reading) -> None:
        self.vantage, self.columns = vantage, columns
        self.cells: list[object] = []
        """Row after row: a reading's track, its time, and a value for each column."""


class Outbox:
    """Tracks are described before their readings, and end after them."""

    def __init__(self, source: str, *rows: Rows) -> None:
        self.facts: list[Input] = []
        self.ended: list[int] = []
        self.numbers = itertools.count()
        """For new tracks."""
        self._source, self._rows = source, rows

    def take(self, now: float) -> list[Input]:
        inputs, self.facts = self.facts, []
        for rows in self._rows:
            if cells := rows.cells:
                packed = bytearray(struct.Struct(f"{len(cells)}d").pack(*cells))
                table = np.frombuffer(packed).reshape(-1, len(rows.columns) + 2)
                head = self._source, rows.vantage, rows.columns
                inputs += [Readings(*head, part) for part in _in_time(table)]
                cells.clear()
        if self.ended:
            inputs += [Left(now, self._source, track) for track in self.ended]
            self.ended.clear()
        return inputs


def _in_time(table: Floats) -> list[Floats]:
    """The engine takes a table at its latest time, so a backlog is cut into seconds."""
    if np.ptp(times := table[:, 1]) < _BACKLOG_SECONDS:
        return [table]
    order = np.argsort(seconds := times // 1, kind="stable")
    return np.split(table[order], np.flatnonzero(np.diff(seconds[order])) + 1)


def short(text: str | None) -> str | None:
    # JSON can spell half a surrogate pair, which no output could encode.
    return text[:LONGEST_TEXT].encode(errors="replace").decode() if text else None
