"""Records and a time in, scores out. No I/O, and no clock of its own."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from qoemon.counters import Counters
from qoemon.pictures.interface import Pictures
from qoemon.scoring.narx import Narx
from qoemon.scoring.per_object import score_windows
from qoemon.scoring.score import Score
from qoemon.tracking.origin import Origin
from qoemon.tracking.tracker import Tracker, TrackerOptions
from qoemon.tracking.windows import StreamWindow
from qoemon.wire.datagrams import Datagrams


class Update(NamedTuple):
    ended: list[str]
    """Streams that are gone. They went before these scores came."""
    scores: list[Score]


class Engine:
    def __init__(
        self,
        narx: Narx,
        options: TrackerOptions,
        counters: Counters,
        pictures: Pictures | None = None,
    ) -> None:
        self.tracker = Tracker(options, counters, pictures)
        """Takes the input."""
        self._narx = narx

    def advance(self, now: float) -> Iterator[Update]:
        """Scores the windows that are complete by now. Input may be added between updates."""
        return self._score(self.tracker.advance(now))

    def replay(self, datagrams: Datagrams, origin: Origin) -> Iterator[Update]:
        """Takes recorded datagrams, whose times are the clock."""
        return self._score(self.tracker.replay(datagrams, origin))

    def finish(self) -> Iterator[Update]:
        """Scores what is left and ends every stream. Time may then start anywhere."""
        return self.advance(math.inf)

    def _score(self, batches: Iterator[list[StreamWindow]]) -> Iterator[Update]:
        for windows in batches:
            yield Update(self._take_ended(), score_windows(windows, self._narx))
        if ended := self._take_ended():
            yield Update(ended, [])

    def _take_ended(self) -> list[str]:
        ended = self.tracker.take_ended()
        for stream in ended:
            self._narx.forget(stream)
        return ended
