"""The one way by which a freeze, an outage, concealment or a pause gets into a window."""

from math import inf
from typing import Annotated, Any

from qoemon.ledger.loss_counter import LossCounter
from qoemon.ledger.stats_deltas import StatsDeltas
from qoemon.ledger.window_counters import LONGEST_SPAN_SECONDS, Counted, Seen, WindowCounters

OUTAGE, FREEZE, CONCEALMENT, PAUSE, SILENCE, COUNTED_OUTAGE, WITHHELD = range(7)
"""Kinds. The last three are outages and a freeze that `experience/` may still overrule."""
KIND_NAMES = ("outage", "freeze", "concealment", "pause", "outage", "outage", "freeze")
"""As users see them."""
_KINDS = WITHHELD + 1
_KEPT_FREEZES, _MOST_SPANS = 8, 64
"""Bounds on memory: the freezes that a new one is compared with, and the spans of open windows."""
_JOINED_SECONDS = 0.25
"""A bound on the length of the list: closer spans of one rule are one. It changes no figure."""


class Span:
    rule: Any
    kind: int
    start: float
    end: float
    seconds: float


class Spans:
    """Of one track, by one way in."""

    open: list[Span]
    """Those of the windows that have not closed."""
    _counters: WindowCounters
    _row: int
    _columns: Annotated[list[int], _KINDS]
    _booked_until: Annotated[list[float], _KINDS]
    _freezes: int
    _freeze_starts: Annotated[list[float], _KEPT_FREEZES]
    _freeze_ends: Annotated[list[float], _KEPT_FREEZES]

    def __init__(self, counters: WindowCounters, row: int, by_packets: bool) -> None:
        self._counters, self._row, self.open = counters, row, []
        for kind in range(_KINDS):
            self._booked_until[kind] = -inf
        self._columns[OUTAGE] = Seen.OUTAGE_SECONDS if by_packets else Counted.LINK_OUTAGE_SECONDS
        self._columns[FREEZE] = Seen.FROZEN_SECONDS if by_packets else Counted.FROZEN_SECONDS
        concealed = Seen.CONCEALED_SECONDS if by_packets else Counted.CONCEALED_SAMPLES
        self._columns[CONCEALMENT], self._columns[SILENCE] = concealed, Counted.SILENCE_SECONDS
        self._columns[COUNTED_OUTAGE] = Counted.OUTAGE_SECONDS
        self._columns[WITHHELD] = Counted.WITHHELD_SECONDS

    def book(
        self, rule: Any, kind: int, start: float, end: float, seconds: float, unit: float = 1.0
    ) -> None:
        """Spreads `seconds` over that time. `unit` is what a second counts for in its column."""
        if not seconds > 0:
            return
        if kind != PAUSE:
            self._counters.share(self._row, start, end, self._columns[kind], seconds * unit, False)
        start = min(start, end - seconds)
        span: Span
        for span in reversed(self.open):
            # Lost packets of audio are many and short, so all of a window's are one span.
            near: bool = start < span.end + _JOINED_SECONDS and end > span.start - _JOINED_SECONDS
            if span.rule is rule and span.kind == kind and (near or kind == CONCEALMENT):
                span.start, span.end = min(span.start, start), max(span.end, end)
                span.seconds += seconds
                return
        span = Span()
        span.rule, span.kind, span.start, span.end, span.seconds = rule, kind, start, end, seconds
        self.open = [*self.open[len(self.open) >= _MOST_SPANS :], span]

    def book_new(self, rule: Any, kind: int, start: float, end: float) -> None:
        """Books what no rule has booked yet of a span, which ends after all before it."""
        start = max(start, self._booked_until[kind])
        if kind != FREEZE:
            self.book(rule, kind, start, end, end - start)
            self._booked_until[kind] = max(start, end)
            return
        # A freeze may turn out to have begun before the last ones, so their gaps are filled too.
        began, count = start, self._freezes
        until = end = max(end, self._freeze_ends[count - 1]) if count else end
        while count and self._freeze_ends[count - 1] > start:
            count -= 1
            self.book(rule, kind, self._freeze_ends[count], until, until - self._freeze_ends[count])
            until = self._freeze_starts[count]
            began = min(start, until)
        self.book(rule, kind, start, until, until - start)
        if count == _KEPT_FREEZES:
            count, self._booked_until[FREEZE] = count - 1, self._freeze_ends[0]
            for place in range(count):
                self._freeze_starts[place] = self._freeze_starts[place + 1]
                self._freeze_ends[place] = self._freeze_ends[place + 1]
        self._freeze_starts[count], self._freeze_ends[count] = began, end
        self._freezes = count + 1

    def booked_until(self, kind: int) -> float:
        return self._booked_until[kind]

    def take_until(self, end: float) -> list[Span]:
        """Removes and returns what lies before the end of a window."""
        taken: list[Span] = []
        kept: list[Span] = []
        for span in self.open:
            if span.start < end < span.end:
                part = Span()
                part.rule, part.kind, part.start, part.end = span.rule, span.kind, span.start, end
                part.seconds = span.seconds * (end - span.start) / (span.end - span.start)
                span.start, span.seconds = end, span.seconds - part.seconds
                taken.append(part)
            (kept if span.start >= end else taken).append(span)
        self.open = kept
        return taken


def spans_of_counts(loss: LossCounter) -> Spans:
    if loss.inferred is None:
        loss.attach(Spans(loss.counters, loss.row, False))
    spans: Spans = loss.inferred
    return spans


def book_reading(
    stats: StatsDeltas | None, rule: Any, kind: int, seconds: float, unit: float
) -> None:
    """Books what the last two readings showed. A stop may reach back past the first of them."""
    if stats is None or stats.restarted or not seconds > 0:
        return
    end = stats.loss.time
    reaches_back: bool = kind in (OUTAGE, FREEZE, WITHHELD)
    start = min(stats.since, end - min(seconds, LONGEST_SPAN_SECONDS) * reaches_back)
    spans_of_counts(stats.loss).book(rule, kind, start, end, seconds, unit)
    if kind in (OUTAGE, SILENCE, WITHHELD):
        stats.loss.keep_alive(end)
