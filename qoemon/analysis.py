"""Scores a capture file, as the daemon would have scored its traffic."""

import heapq
import math
from collections.abc import Iterable, Iterator

from qoemon.counters import Counters
from qoemon.engine import Engine, Update
from qoemon.scoring.score import Score
from qoemon.sources.file import Batch
from qoemon.tracking.origin import Origin

FILE = Origin("file")
_LONGEST_DELAY_SECONDS = 90.0
"""No window is scored later than this after its end, however slow its reports."""


def analyze(capture: Iterable[Batch], engine: Engine, counters: Counters) -> Iterator[Score]:
    """The scores in order of time. Windows in which a stream sent nothing are left out."""
    waiting: list[tuple[float, str, int, Score]] = []

    def in_order(updates: Iterable[Update], until: float) -> Iterator[Score]:
        for update in updates:
            for score in update.scores:
                if not score.window.silent:
                    heapq.heappush(
                        waiting, (score.window.end, score.window.stream, id(score), score)
                    )
        while waiting and waiting[0][0] <= until:
            yield heapq.heappop(waiting)[-1]

    for datagrams, clock_stepped_back in capture:
        if clock_stepped_back:
            yield from in_order(engine.finish(), math.inf)
        counters.inputs[FILE.source] += len(datagrams)
        settled = datagrams.time.item(-1) - _LONGEST_DELAY_SECONDS
        yield from in_order(engine.replay(datagrams, FILE), settled)
    yield from in_order(engine.finish(), math.inf)
