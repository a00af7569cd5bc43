"""Remembers what input qoemon itself missed, so that no window that rests on it has a score."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from qoemon.inputs import Missed
from qoemon.ledger import IDLE_SECONDS
from qoemon.windows import GRACE_SECONDS, INPUT_DROPPED, WINDOW_SECONDS, Windows
from qoemon.wire.columns import Flags

_MEMORY_SECONDS = 4 * WINDOW_SECONDS
"""A score remembers earlier windows for this long, so it cannot be right any sooner after a gap."""
_FIRST_WINDOW_SECONDS = 4 * WINDOW_SECONDS
"""By then a call that was resumed has had two reports of each track, and its first window."""
_LEARNING_SECONDS = 2 * WINDOW_SECONDS
"""The first windows of a call that is joined midway lack its bit rates and its round trips."""
_LONGEST_MISSED_SECONDS, _MOST_SPANS = 120.0, 8
_FEW_MISSED_RATIO = 0.02
"""Reports count from the start of a call, so the next one makes up for one that was dropped."""
_KEPT = ("end", "source", "direction", "fresh", "present", "ssrc", "codec", "screen")
_WORDS = ("problem", "reason", "cause")


class MissedInput:
    def __init__(self) -> None:
        self._spans: defaultdict[str, list[Missed]] = defaultdict(list)
        self._unsure_until = np.zeros(0)
        """By `Stream.row`."""

    def add(self, item: Missed) -> None:
        # A gap shows only when the packet after it arrives.
        item, spans = item._replace(until=item.until + 1), self._spans[item.source]
        if spans and (last := spans[-1]).time <= item.time <= last.until + WINDOW_SECONDS:
            until, ratio = max(last.until, item.until), max(last.ratio, item.ratio)
            spans[-1] = last._replace(until=until, ratio=ratio)
        else:
            spans[:] = [*spans[1 - _MOST_SPANS :], item]

    def latest(self, source: str) -> tuple[float, float]:
        spans = self._spans.get(source)
        return (spans[-1].time, spans[-1].until) if spans else (math.inf, 0)

    def sources(
        self, end: float, after_seconds: float = WINDOW_SECONDS, ratio: float = 0
    ) -> set[str]:
        """Those that had over that ratio of their input missed in the window that ends then."""
        return {
            span.source
            for spans in self._spans.values()
            for span in spans
            if span.time - GRACE_SECONDS < end < span.until + after_seconds and span.ratio >= ratio
        }

    def is_recent(self, now: float, resumed_at: float) -> bool:
        """Whether some track's absence may still be due to qoemon."""
        return now < resumed_at + _FIRST_WINDOW_SECONDS or bool(self.sources(now, IDLE_SECONDS))

    def may_explain(self, source: str, heard_at: float, now: float) -> bool:
        """Whether a track fell silent as qoemon began to miss input, and has had no time since."""
        return now < heard_at + _LONGEST_MISSED_SECONDS and any(
            span.time - IDLE_SECONDS < heard_at and now < span.until + IDLE_SECONDS
            for span in self._spans.get(source, ())
        )

    def find_unsure(self, windows: Windows, end: float, resumed_at: float) -> Flags | None:
        """Call before scoring. It has the scorer start anew after windows that may be wrong."""
        if not self._spans and resumed_at == -math.inf:
            return None
        rows, fresh = windows["row"], windows["fresh"]
        if rows.max() >= len(self._unsure_until):
            self._unsure_until = np.pad(self._unsure_until, (0, rows.max() + 1))
        until = np.where(fresh, 0, self._unsure_until[rows])
        if end < resumed_at + _FIRST_WINDOW_SECONDS:
            until[fresh] = end + _LEARNING_SECONDS + _MEMORY_SECONDS
        until[windows["problem"] == INPUT_DROPPED] = end + _MEMORY_SECONDS
        for source in self.sources(end, 2 * WINDOW_SECONDS, _FEW_MISSED_RATIO):
            until[windows["source"] == source] = end + _MEMORY_SECONDS
        self._unsure_until[rows] = until
        fresh |= end + _MEMORY_SECONDS <= until + WINDOW_SECONDS
        unsure: Flags = end < until
        return unsure if unsure.any() else None


def withhold(windows: Windows, unsure: Flags) -> None:
    """Call after scoring, which needs these windows to be right again afterwards."""
    for name, values in windows.columns.items():
        if name.rpartition(".")[2] not in _KEPT and values.dtype.kind != "i":
            blank: Any = {"f": np.nan, "b": False}.get(values.dtype.kind)
            windows.columns[name] = np.where(
                unsure, INPUT_DROPPED if name in _WORDS else blank, values
            )
