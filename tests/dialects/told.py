"""What a dialect told, track by track."""

import copy
from collections import defaultdict

import numpy as np

from qoemon.counters import Counters
from qoemon.engine.tracker import Options, Tracker
from qoemon.inputs import Connection, Described, Left
from qoemon.readings import Readings

ODD_VALUES = [None, True, -1, 0, 2**31, 2**62, 2**80, 1e300, 1.5, "", "NaN", "\ud800", "x" * 999]
ODD_VALUES += [[], {}, [[]], [{}], {"mid": []}, "video", "joined", "inbound-rtp", "closed"]


class Told:
    """Also checks the contract: readings are of live tracks, and in order of time."""

    def __init__(self, inputs):
        self.tracks, self.left, self.facts = {}, set(), defaultdict(dict)
        self.rows = defaultdict(list)
        self._tracker = Tracker(Options(max_streams=2000), Counters(), None)
        for each in inputs:
            self._tracker.take(each)
            if isinstance(each, Described):
                assert each.track not in self.left
                self.tracks[each.track] = each
            elif isinstance(each, Left):
                assert each.track in self.tracks and each.track not in self.left
                self.left.add(each.track)
            elif isinstance(each, Connection):
                self.facts[each.person.name] |= each.facts
            elif isinstance(each, Readings):
                for track, time, *values in each.table.tolist():
                    rows = self.rows[int(track)]
                    assert track in self.tracks and track not in self.left
                    assert not rows or time > rows[-1]["time"]
                    rows.append(dict(zip(each.columns, values, strict=True)) | {"time": time})

    @property
    def streams(self):
        return {each.stream for each in self.tracks.values()}

    def find(self, **fields):
        """`sender` and `receiver` go by name."""
        return [
            each
            for each in self.tracks.values()
            if all(getattr(it := getattr(each, k), "name", it) == v for k, v in fields.items())
        ]

    def _counts(self, **fields):
        (track,) = self.find(**fields)
        return self._tracker.streams.described.track(track.source, track.track).loss

    def seconds(self, kind, /, **fields):
        """Of all the spans of that kind that the detectors booked."""
        spans = self._counts(**fields).inferred
        return sum(each.seconds for each in spans.open if each.kind == kind) if spans else 0

    def by_window(self, column, **fields):
        """A counter of the last 40 s."""
        counts = self._counts(**fields)
        last = (counts.time // 5 + 1) * 5
        return np.array([counts.counters.value(counts.row, last - 5 * n, column) for n in range(8)])

    def column(self, reading, **fields):
        (track,) = self.find(**fields)
        return np.array([row[reading] for row in self.rows[track.track]])


def spoil(value, chance):
    """Replaces or removes one thing somewhere inside."""
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = chance.choice(keys)
    if value[key] and isinstance(value[key], dict | list) and chance.random() < 0.9:
        spoil(value[key], chance)
    elif chance.random() < 0.2:
        del value[key]
    else:
        value[key] = copy.deepcopy(chance.choice(ODD_VALUES))
