"""The verdicts of recorded calls, with no store, whose start-up would cost more than most files."""

import math
from collections import defaultdict
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from qoemon.export.ids import CallIds
from qoemon.history import facts
from qoemon.history.batch import YOUNG_SECONDS, Batch
from qoemon.history.call_summary import CallSummary
from qoemon.history.call_view import CallView
from qoemon.history.dimensions import Dimensions
from qoemon.history.moments import COLUMNS_READ, moments
from qoemon.history.names import Namer
from qoemon.history.recorder import Recorder
from qoemon.history.tables import verdicts_text
from qoemon.windows import Update, Windows

_WINDOWS_AT_ONCE, _MOST_VIEWED = 20_000, 20
_COLUMNS = ("end", *COLUMNS_READ)


class Verdicts(Recorder):
    def __init__(self) -> None:
        super().__init__(CallIds(), Dimensions(), "")
        self._namer = Namer(b"", True)
        self._summaries: dict[str, CallSummary] = {}
        self._held: list[tuple[Windows, NDArray[np.object_]]] = []
        self._count, self._due = 0, _WINDOWS_AT_ONCE
        self._moved: dict[str, str] = {}

    def apply(self, update: Update, now: float | None = None) -> None:
        batch = self.take(update, now)
        for call, change in batch.calls.items() if batch else ():
            change.connections = [
                (n, facts.kept(its, self._namer)) for n, its in change.connections
            ]
            self._summaries.setdefault(call, CallSummary(change.time)).learn(change, self._namer)
        if self._count >= self._due:
            self._add(self.time - YOUNG_SECONDS)
            self._due = self._count + _WINDOWS_AT_ONCE

    def text(self) -> str:
        self.apply(Update([]), math.inf)
        self._add(math.inf)
        found = [it for it in self._summaries.items() if it[1].streams or it[1].connections]
        found.sort(key=lambda it: (it[1].scores.poor_seconds, it[0]), reverse=True)
        viewed = [CallView(math.inf, True).summary(*each) for each in found[:_MOST_VIEWED]]
        return verdicts_text([*viewed, *[{}] * len(found[_MOST_VIEWED:])])

    def _keep(self, windows: Windows, moved: dict[str, str], batch: Batch) -> None:
        columns = {name: windows[name] for name in _COLUMNS if name in windows.columns}
        self._held.append((Windows(windows.streams, columns), self._rows["id"][windows["row"]]))
        self._count += len(windows)
        self._moved |= moved

    def _add(self, until: float) -> None:
        """Many updates at once, since each turn through numpy has a price."""
        due = [each for each in self._held if each[0]["end"][0] <= until]
        self._held = [each for each in self._held if each[0]["end"][0] > until]
        for names, alike in groupby(due, lambda each: tuple(each[0].columns)):
            parts, calls = zip(*alike, strict=True)
            streams = [stream for part in parts for stream in part.streams]
            columns = {name: np.concatenate([part[name] for part in parts]) for name in names}
            by_call = defaultdict(list)
            for call, moment in zip(
                np.concatenate(calls), moments(Windows(streams, columns)), strict=True
            ):
                stayed = moment[0] in self._summaries[call].streams
                by_call[call if stayed else self._moved.get(moment[0], call)].append(moment)
            for call, own in by_call.items():
                self._summaries[call].add(own)
