"""The stars that people gave their calls, beside the windows that history kept of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from qoemon.export.records import Record
from qoemon.history import ratings
from qoemon.scoring.closed_loop import Narx
from qoemon.scoring.inputs import INPUT_NAMES, InputTable
from qoemon.training.narx.columns import Columns
from qoemon.training.narx.rated import Rated, Streams, mean_of
from qoemon.wire.columns import Floats


@dataclass(frozen=True, eq=False)
class _Stored(Streams):
    """Windows with video, of which only the network's inputs and the outages are known."""

    @cached_property
    def inputs(self) -> Floats:
        return InputTable(INPUT_NAMES).read(self.columns).astype(np.float64)

    def scores(self, model: Path) -> Floats:
        narx = Narx(model)

        def score(columns: Columns) -> Floats:
            features = InputTable(narx.features).read(columns)
            return narx.step(columns["row"], columns["starts"], features).mos

        stepped = Streams(self.columns | {"starts": self.starts})
        return np.minimum(stepped.in_steps(score), self.ceilings)


def rated_history(people: Iterable[ratings.Rated]) -> Rated | None:
    """A rating for each person who received video. None if nobody did."""
    stars: list[float] = []
    windows: list[Record] = []
    calls, places = [], []
    stream = 0
    for person in people:
        before = len(windows)
        for records in person.streams.values():
            with_video = [record for record in records if record.get("model") == "narx"]
            places += [(stream, len(stars))] * len(with_video)
            windows += with_video
            stream += bool(with_video)
        if len(windows) > before:
            stars.append(person.rating)
            calls.append(person.call)
    if not stars:
        return None
    row, rating = np.array(places).T
    columns: Columns = {
        f"features.{name}": np.array([each["features"].get(name) for each in windows], float)
        for name in INPUT_NAMES
    }
    columns |= {
        "end": np.array([each["time"] for each in windows], float),
        "outage_seconds": np.array([each.get("outage_seconds") for each in windows], float),
        "video.usable": np.ones(len(row), bool),
        "row": row,
        "fresh": np.diff(row, prepend=-1) != 0,
    }
    mix = mean_of(rating, len(stars))
    return Rated.of(_Stored(columns), mix, np.array(stars), len(stars), calls)
