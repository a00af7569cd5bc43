"""Frozen stretches, which are booked once, however often and in whatever order they show."""

from math import inf
from typing import Annotated

from qoemon.ledger.window_counters import Seen, WindowCounters

_KEPT = 8


class Spans:
    _forgotten_until: float = -inf
    _count: int
    _starts: Annotated[list[float], _KEPT]
    _ends: Annotated[list[float], _KEPT]

    def book(self, book: WindowCounters, row: int, since: float, until: float) -> None:
        """Books what is new of a stretch that ends after all before it."""
        began = since = max(since, self._forgotten_until)
        end = until = max(until, self._ends[self._count - 1]) if self._count else until
        while self._count and self._ends[self._count - 1] > since:
            self._count -= 1
            book.add_time(row, self._ends[self._count], end, Seen.FROZEN_SECONDS)
            end = self._starts[self._count]
            began = min(since, end)
        book.add_time(row, since, end, Seen.FROZEN_SECONDS)
        if self._count == _KEPT:
            self._count, self._forgotten_until = _KEPT - 1, self._ends[0]
            for place in range(self._count):
                self._starts[place] = self._starts[place + 1]
                self._ends[place] = self._ends[place + 1]
        self._starts[self._count], self._ends[self._count] = began, until
        self._count += 1
