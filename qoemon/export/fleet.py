"""Totals over every window of every stream, whether or not the stream has series of its own."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import get_args

from qoemon.scoring.score import CAUSES, NO_IMPAIRMENT, Score
from qoemon.tracking.origin import Direction
from qoemon.tracking.windows import NO_MEDIA

BOUNDS = tuple(step / 4 for step in range(5, 21))


@dataclass(slots=True)
class Histogram:
    counts: list[int] = field(default_factory=lambda: [0] * len(BOUNDS))
    sum: float = 0.0

    def observe(self, mos: float) -> None:
        self.counts[min(bisect_left(BOUNDS, mos), len(BOUNDS) - 1)] += 1
        self.sum += mos


@dataclass(slots=True)
class Totals:
    """Of one source and direction."""

    mos_by_model: dict[str, Histogram] = field(
        default_factory=lambda: {model: Histogram() for model in ("narx", "emodel")}
    )
    """Apart, because a change in the mix of video and audio alone is no change in quality."""
    frame_mos: Histogram = field(default_factory=Histogram)
    windows_by_cause: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys((*CAUSES, NO_IMPAIRMENT), 0)
    )
    cost_by_cause: dict[str, float] = field(default_factory=lambda: dict.fromkeys(CAUSES, 0.0))
    unscored_by_reason: Counter[str] = field(default_factory=lambda: Counter({NO_MEDIA: 0}))


class Fleet:
    def __init__(self, sources: Iterable[str]) -> None:
        # A counter that first appears above zero hides its first rise from rate().
        self.totals: defaultdict[tuple[str, str], Totals] = defaultdict(
            Totals, {(source, way): Totals() for source in sources for way in get_args(Direction)}
        )

    def observe(self, scores: Iterable[Score]) -> None:
        for score in scores:
            totals = self.totals[score.window.source, score.window.direction]
            if (frame_mos := score.frame_mos) is not None:
                totals.frame_mos.observe(frame_mos)
            if score.mos is None or score.model is None:
                totals.unscored_by_reason[score.reason] += 1
                continue
            totals.mos_by_model[score.model].observe(score.mos)
            totals.windows_by_cause[score.reason] += 1
            for cause, cost in (score.costs or {}).items():
                totals.cost_by_cause[cause] += cost
