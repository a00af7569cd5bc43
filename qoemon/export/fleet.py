"""Totals over every window of every stream, whether or not the stream has series of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from qoemon.blame import BLAMES
from qoemon.export.fields import FIELDS, column, names_of, poor
from qoemon.export.words import Vocabulary
from qoemon.inputs import Direction
from qoemon.scoring.causes import CAUSES, NO_IMPAIRMENT
from qoemon.windows import NO_MEDIA, WINDOW_SECONDS, Windows
from qoemon.wire.columns import Floats

BOUNDS = tuple(step / 4 for step in range(5, 21))


class Total(NamedTuple):
    meaning: str
    label: str | None = None
    words: tuple[str | None, ...] = (None,)
    """These start at zero: a counter that first appears above it hides that rise from rate()."""


HISTOGRAMS = {
    # By model, because a change in the mix of video and audio alone is no change in quality.
    "mos": Total("Every scored window, in buckets of 0.25", "model", ("narx", "emodel")),
    "frame_mos": Total("Every window with a picture score"),
}
COUNTERS = {
    "windows_total": Total("Scored windows, by what cost most", "cause", (*CAUSES, NO_IMPAIRMENT)),
    "unscored_windows_total": Total("Windows with no score", "reason", (NO_MEDIA,)),
    "poor_seconds_total": Total("Time that streams were poor", "blame", BLAMES),
    "blamed_seconds_total": Total("Time that streams were hurt, poor or not", "blame", BLAMES),
    "concealed_seconds_total": Total("Sound that was lost or too late"),
}
SUMS = {
    field.total: Total(
        field.meaning, *(("cause", CAUSES) if "*" in field.name else ("blame", BLAMES))
    )
    for field in FIELDS
    if field.total
}


class Totals:
    """Of one source and direction: by name, and then by the word of the metric's own label."""

    def __init__(self) -> None:
        self.counters: dict[str, defaultdict[str | None, float]] = {
            name: defaultdict(float, dict.fromkeys(total.words, 0.0))
            for name, total in (COUNTERS | SUMS).items()
        }
        self.histograms = {
            name: {word: np.zeros(len(BOUNDS) + 1) for word in total.words}
            for name, total in HISTOGRAMS.items()
        }
        """The count in each bucket, and last the sum."""

    def observe(self, windows: Windows) -> None:
        mos, reason = column(windows, "mos"), column(windows, "cause", "word")
        model, blame = column(windows, "model", "word"), column(windows, "blame", "word")
        for word, histogram in self.histograms["mos"].items():
            _observe(histogram, mos[model == word])
        _observe(self.histograms["frame_mos"][None], column(windows, "frame_mos"))
        self._count("windows_total", reason[~np.isnan(mos)], 1)
        self._count("unscored_windows_total", reason[np.isnan(mos)], 1)
        self._count("blamed_seconds_total", blame[blame.astype(bool)], WINDOW_SECONDS)
        self._count("poor_seconds_total", blame[poor(windows)], WINDOW_SECONDS)
        concealed = np.nansum(column(windows, "audio.concealed_ratio"))
        self.counters["concealed_seconds_total"][None] += float(concealed) * WINDOW_SECONDS
        for field in FIELDS:
            for name in names_of(field, windows) if field.total else ():
                sums, values = self.counters[field.total or ""], column(windows, name)
                if "*" in field.name:
                    sums[name.partition(".")[2]] += float(np.nansum(values))
                    continue
                for word, value in zip(blame[values > 0], values[values > 0].tolist(), strict=True):
                    sums[word or "unknown"] += value

    def _count(self, name: str, words: NDArray[Any], each: float) -> None:
        for word, count in Counter(words.tolist()).items():
            self.counters[name][word or "unknown"] += count * each


def _observe(histogram: Floats, scores: Floats) -> None:
    scores = scores[~np.isnan(scores)]
    histogram[:-1] += np.bincount(np.searchsorted(BOUNDS[:-1], scores), minlength=len(BOUNDS))
    histogram[-1] += scores.sum()


class Fleet:
    def __init__(self, sources: Iterable[str]) -> None:
        self.totals: defaultdict[tuple[str, str], Totals] = defaultdict(
            Totals, {(source, way): Totals() for source in sources for way in get_args(Direction)}
        )
        self._vocabulary = Vocabulary()

    def observe(self, windows: Windows) -> None:
        source, direction = windows["source"], windows["direction"]
        places = self._vocabulary.codes(source).astype(np.int64) << 16
        places |= self._vocabulary.codes(direction)
        for place, first in zip(*np.unique(places, return_index=True), strict=True):
            self.totals[source[first], direction[first]].observe(windows.select(places == place))
