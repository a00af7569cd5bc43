"""A browser knows what its user saw, so its score can teach each way in that sees less."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qoemon.errors import UserError
from qoemon.training.narx.rated import Rated, Streams, mean_of
from qoemon.training.narx.replay import replayed_file
from qoemon.wire.columns import Flags, Floats, Ints

_WEIGHT_OF_A_RECORDED_WINDOW = 0.5


class Paired(NamedTuple):
    """Windows that both a viewer's browser and a weaker way in have seen."""

    teacher: Streams
    student: Streams
    places: Ints
    """[pair, 2]: its window among the teacher's, and among the student's."""
    group: NDArray[Any]
    """Pairs of one group are held out together."""
    weight: Floats

    @classmethod
    def of(cls, teacher: Streams, student: Streams, groups: NDArray[Any], weight: float) -> Self:
        """By the video's SSRC and the time. `groups` is for each of the teacher's windows."""
        viewed = teacher.columns["direction"] == "downlink"
        taught = _by_key(teacher, viewed)
        seen = _by_key(student, student.columns["direction"] != "uplink")
        # Where a gateway gives several viewers one SSRC, nothing says whose window is whose.
        pairs = [own[:1] + seen[key] for key, own in taught.items() if len(seen[key]) == 1]
        places = np.array(pairs, np.int64).reshape(-1, 2)
        return cls(teacher, student, places, groups[places[:, 0]], np.full(len(places), weight))

    def select(self, pairs: Flags) -> Self:
        return self._replace(
            places=self.places[pairs], group=self.group[pairs], weight=self.weight[pairs]
        )

    def scores(self, model: Path) -> tuple[Floats, Floats]:
        """The teacher's and the student's, for each pair."""
        taught, seen = self.places.T
        return self.teacher.scores(model)[taught], self.student.scores(model)[seen]

    def lessons(self, model: Path) -> tuple[Rated, Rated]:
        """The teacher's scores as ratings: of its own windows, and of the student's."""
        mos = self.teacher.scores(model)[self.places[:, 0]]
        known = ~np.isnan(mos)
        found = []
        for streams, places in zip((self.teacher, self.student), self.places[known].T, strict=True):
            rating = np.full(len(streams), -1)
            rating[places] = np.arange(len(places))
            mix = mean_of(rating, len(places))
            rated = Rated.of(streams, mix, mos[known], 1, self.group[known])
            found.append(rated._replace(weight=self.weight[known]))
        return found[0], found[1]


def _by_key(streams: Streams, chosen: Flags) -> defaultdict[tuple[float, float], list[int]]:
    ssrc, end = streams.columns["video.ssrc"], streams.columns["end"]
    places = defaultdict(list)
    for place in np.flatnonzero(chosen & ~np.isnan(ssrc)).tolist():
        places[ssrc.item(place), end.item(place)].append(place)
    return places


def recorded_pairs(folders: Iterable[Path], warn: Callable[[str], None]) -> dict[str, Paired]:
    """By the weaker evidence, from all the captures, events and statistics under some folders.

    A group is a room, in the statistics of one folder.
    """
    found = defaultdict(list)
    for path, streams in _replays(folders, warn):
        scored = streams.columns["video.usable"]
        if scored.any():
            kinds = set(streams.columns["evidence"][scored].tolist())
            evidence = next(each for each in ("client", "packets", "reports") if each in kinds)
            where = np.full(len(streams), str(path.parent), object)
            found[evidence].append(Streams(streams.columns | {"folder": where}))
    if "client" not in found:
        return {}
    teacher = Streams.join(found.pop("client"))
    groups = teacher.columns["folder"] + "/" + teacher.columns["room"]
    pairs = {
        evidence: Paired.of(teacher, Streams.join(each), groups, _WEIGHT_OF_A_RECORDED_WINDOW)
        for evidence, each in found.items()
    }
    return {evidence: each for evidence, each in pairs.items() if len(each.places)}


def _replays(
    folders: Iterable[Path], warn: Callable[[str], None]
) -> Iterator[tuple[Path, Streams]]:
    for path in sorted(path for folder in folders for path in folder.rglob("[!.]*")):
        if path.is_file():
            try:
                yield path, replayed_file(path, warn)
            except UserError as error:
                warn(f"left out: {error}")
