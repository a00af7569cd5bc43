"""Stretches of time that are booked once, however often and in whatever order they show."""

from math import inf
from typing import Annotated

from qoemon.ledger.book import Book

_KEPT = 8


class Spans:
    began: float
    """Where the stretch starts that the last one became part of."""
    _forgotten_until: float = -inf
    _count: int
    _starts: Annotated[list[float], _KEPT]
    _ends: Annotated[list[float], _KEPT]

    def book(self, book: Book, row: int, since: float, until: float, column: int) -> float:
        """Books what is new of a stretch that ends after all before it, and gives how much."""
        since, new = max(since, self._forgotten_until), 0.0
        end = until = max(until, self._ends[self._count - 1]) if self._count else until
        self.began = since
        while self._count and self._ends[self._count - 1] > since:
            self._count -= 1
            book.add_time(row, self._ends[self._count], end, column)
            new, end = new + end - self._ends[self._count], self._starts[self._count]
            self.began = min(since, end)
        book.add_time(row, since, end, column)
        if self._count == _KEPT:
            self._count, self._forgotten_until = _KEPT - 1, self._ends[0]
            for place in range(self._count):
                self._starts[place], self._ends[place] = (
                    self._starts[place + 1],
                    self._ends[place + 1],
                )
        self._starts[self._count], self._ends[self._count] = self.began, until
        self._count += 1
        return new + max(end - since, 0.0)
