"""Windows of experience columns, and the ratings that their scores should add up to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qoemon.people import Stream
from qoemon.scoring.inputs import INPUT_NAMES, FurtherInputs, InputTable
from qoemon.scoring.priors import outage_ceiling
from qoemon.scoring.scorer import Scorer
from qoemon.training.narx.columns import Columns, joined
from qoemon.windows import WINDOW_SECONDS, Windows
from qoemon.wire.columns import Flags, Floats, Ints

SHIPPED_SCALE = ""


@dataclass(frozen=True, eq=False)
class Streams:
    """The windows of some streams. `row` numbers the streams, and each one's are in order."""

    columns: Columns

    @classmethod
    def of(cls, columns: Columns, stream: Ints) -> Self:
        """For windows that follow one another with no gap."""
        age = _ages(np.diff(stream, prepend=-1) != 0)
        end = WINDOW_SECONDS * (age + 1.0)
        return cls(columns | {"row": stream, "fresh": age == 0, "end": end})

    @classmethod
    def join(cls, parts: Sequence["Streams"]) -> Self:
        columns = joined([part.columns for part in parts])
        return cls(columns | {"row": np.cumsum(columns["fresh"]) - 1})

    def __len__(self) -> int:
        return len(self.columns["row"])

    def hiding(self, changes: dict[str, Any]) -> Self:
        changed = {name: np.full_like(self.columns[name], v) for name, v in changes.items()}
        return type(self)(self.columns | changed)

    def scores(self, model: Path) -> Floats:
        """As the daemon would score them with this file; NaN where it gives no score."""
        scorer, nobody = Scorer(model), Stream("", 0)

        def score(columns: Columns) -> Floats:
            windows = Windows([nobody] * len(columns["row"]), columns)
            scorer.score(windows)
            return windows["mos"]

        return self.in_steps(score)

    @cached_property
    def inputs(self) -> Floats:
        """[window, input], as the daemon would give them to the NARX."""
        further, table = FurtherInputs(), InputTable(INPUT_NAMES)

        def inputs(columns: Columns) -> NDArray[Any]:
            further.add(columns)
            return table.read(columns)

        return self.in_steps(inputs)

    @cached_property
    def starts(self) -> Flags:
        """Where the NARX would start anew."""
        follows = np.diff(self.columns["end"], prepend=0) == WINDOW_SECONDS
        starts: Flags = self.columns["fresh"] | ~follows | ~np.roll(self.columns["video.usable"], 1)
        return starts

    @cached_property
    def ceilings(self) -> Floats:
        seconds = np.fmax(self.columns["outage_seconds"], 0)
        return np.array([*map(outage_ceiling, seconds, np.roll(seconds, 1) * ~self.starts)])

    def in_steps(self, step: Callable[[Columns], NDArray[Any]]) -> Floats:
        places = list(_by_age(_ages(self.columns["fresh"])))
        found = [step({k: each[rows] for k, each in self.columns.items()}) for rows in places]
        return np.concatenate(found)[np.argsort(np.concatenate(places))].astype(np.float64)


class Rated(NamedTuple):
    """Ratings, each of a weighted mean of windows. Priors are ranges for any weighted sum."""

    streams: Streams
    mix: Any
    """Sparse [rating, window]."""
    low: Floats
    high: Floats
    weight: Floats
    group: NDArray[Any]
    """Ratings of one group are held out together."""
    scale: NDArray[Any]
    """Ratings of one scale share an offset and a gain. `SHIPPED_SCALE` has neither."""

    @classmethod
    def of(
        cls,
        streams: Streams,
        mix: Any,
        mos: Floats,
        total_weight: float,
        group: Sequence[Any] | NDArray[Any],
        scale: str | Sequence[str] = SHIPPED_SCALE,
    ) -> Self:
        weight = np.full(len(mos), total_weight / len(mos))
        return cls(streams, mix, mos, mos, weight, np.array(group), np.full(len(mos), scale))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        streams = Streams.join([part.streams for part in parts])
        mix = sparse.csr_array(sparse.block_diag([part.mix for part in parts]))
        others = zip(*(part[2:] for part in parts), strict=True)
        return cls(streams, mix, *map(np.concatenate, others))

    def select(self, ratings: Flags) -> Self:
        places = np.flatnonzero(ratings)
        return type(self)(self.streams, *(part[places] for part in self[1:]))

    def hiding(self, changes: dict[str, Any], share: float) -> Self:
        return self._replace(streams=self.streams.hiding(changes), weight=share * self.weight)

    def means(self, scores: Floats) -> Floats:
        """For each rating, over those of its windows that have a score; NaN if none has."""
        shares = self.mix @ ~np.isnan(scores)
        means: Floats = self.mix @ np.nan_to_num(scores) / np.where(shares > 0, shares, np.nan)
        return means


def mean_of(rating: Ints, count: int, shares: Floats | None = None) -> Any:
    """The mix in which each window counts toward the rating of this number, if it is not -1."""
    windows = np.flatnonzero(rating >= 0)
    shares = np.ones(len(windows)) if shares is None else shares[windows]
    shares = shares / np.fmax(np.bincount(rating[windows], shares, count), 1e-12)[rating[windows]]
    return sparse.csr_array((shares, (rating[windows], windows)), (count, len(rating)))


def _ages(starts: Flags) -> Ints:
    place = np.arange(len(starts))
    return place - np.maximum.accumulate(place * starts)


def _by_age(ages: Ints) -> Iterator[Ints]:
    yield from np.split(np.argsort(ages, kind="stable"), np.cumsum(np.bincount(ages))[:-1])
