"""Holds inputs until their time, and gives them out a step at a time, in one order.

Whatever depends on more than the packet at hand happens between steps. So no result depends on
where a batch was cut, or on which source was read first.
"""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qoemon.inputs import Described, Input, Origin, Traffic
from qoemon.readings import Readings
from qoemon.wire.columns import Ints
from qoemon.wire.datagrams import Datagrams

STEP_SECONDS = 0.25
_LARGEST_PIECE = 16_384
"""Datagrams whose columns stay in the CPU's cache, and take a few milliseconds."""


@dataclass(slots=True)
class Piece:
    origin: Origin
    datagrams: Datagrams
    content: Ints
    has_messages: bool
    """Whether any of it, or of the batch that it was cut from, is SIP or HEP."""
    taken: int = 0
    """Rows that the queue has given out."""

    def rows(self, start: int, stop: int) -> "Piece":
        if stop - start == len(self.content):
            return self
        datagrams = self.datagrams.select(slice(start, stop))
        return Piece(self.origin, datagrams, self.content[start:stop], self.has_messages)


class Queue:
    def __init__(self) -> None:
        self._traffic: defaultdict[Origin, list[Piece]] = defaultdict(list)
        self._others: list[tuple[float, int, Input]] = []
        self._numbers = itertools.count()
        self._described_at: dict[str, float] = {}

    def add_traffic(self, piece: Piece) -> None:
        self._traffic[piece.origin].append(piece)

    def add(self, item: Input) -> None:
        assert not isinstance(item, Traffic)
        # Readings wait for the facts that came with them, which are timed as they arrived.
        time = item.time
        if isinstance(item, Readings):
            time = max(time, self._described_at.get(item.source, -math.inf))
        elif isinstance(item, Described):
            self._described_at[item.source] = time
        heapq.heappush(self._others, (time, next(self._numbers), item))

    def restart(self) -> None:
        self._described_at.clear()

    def next_time(self) -> float:
        first = [
            p.datagrams.time.item(p.taken) for pieces in self._traffic.values() for p in pieces
        ]
        return min([*first, self._others[0][0] if self._others else math.inf])

    def has_one_order(self, time: float) -> bool:
        """Whether all that is due before then is one origin's media, which steps do not reorder."""
        if len(self._traffic) != 1 or (self._others and self._others[0][0] < time):
            return False
        return not any(piece.has_messages for pieces in self._traffic.values() for piece in pieces)

    def others_before(self, time: float) -> Iterator[Input]:
        while self._others and self._others[0][0] < time:
            yield heapq.heappop(self._others)[-1]

    def traffic_before(self, time: float) -> Iterator[Piece]:
        for origin in sorted(
            self._traffic, key=lambda origin: (origin.source, origin.viewer or "")
        ):
            due, later = [], []
            for piece in self._traffic.pop(origin):
                start, cut = piece.taken, int(piece.datagrams.time.searchsorted(time))
                due += [piece.rows(start, cut)] if cut > start else []
                if cut < len(piece.content):
                    piece.taken = max(start, cut)
                    later.append(piece)
            if later:
                self._traffic[origin] = later
            for piece in _in_order(due):
                for start in range(0, count := len(piece.content), _LARGEST_PIECE):
                    yield piece.rows(start, min(start + _LARGEST_PIECE, count))


def _in_order(pieces: list[Piece]) -> list[Piece]:
    """Two interfaces each hand over their own batches."""
    times = [piece.datagrams.time for piece in pieces]
    if all(earlier[-1] <= later[0] for earlier, later in itertools.pairwise(times)):
        return pieces
    order = np.argsort(np.concatenate(times), kind="stable")
    joined = Datagrams.join([piece.datagrams for piece in pieces], "offset").select(order)
    content = np.concatenate([piece.content for piece in pieces])[order]
    return [Piece(pieces[0].origin, joined, content, any(p.has_messages for p in pieces))]
