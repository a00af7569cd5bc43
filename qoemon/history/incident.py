"""The time in which one link or device did damage, and how it grows window by window."""

import math
from collections.abc import Mapping
from typing import Self, TypeVar

from msgspec import Struct, field

from qoemon.history.moments import (
    BASES,
    DAMAGED_PICTURE,
    LEVELS_A_POINT,
    LONG_RTT_SECONDS,
    Moment,
    ScoreSeries,
    Trouble,
    starved,
)
from qoemon.scoring.causes import AUDIO_LOSS, DELAY, FREEZES, LATE_AUDIO, OUTAGE
from qoemon.windows import WINDOW_SECONDS

GAP_WINDOWS = 3
"""Damage that is back within this many windows is the same incident."""
_LONGEST_RECOVERY_WINDOWS = 12
"""After congestion, a sender takes about a minute to reach its old bit rate."""
_CLIMB = 1.25
"""A bit rate that has risen so far above its lowest shows that the link has mended."""
_MOST_STREAMS = 100
_HALF = WINDOW_SECONDS / 2
_LEAST_SHARE, _LEAST_WEIGHT = 0.12, 30
"""For a further cause to be named: its share of all costs, and its cost in hundredths."""
_Number = TypeVar("_Number", int, float)


class Incident(Struct, array_like=True, gc=False):
    """It is stored, so fields may only be appended. Release 0.2.0 wrote those up to `details`."""

    blame: str
    culprit: str | None
    scores: ScoreSeries = field(default_factory=ScoreSeries)
    """Its scores, with their recovery."""
    damaged_until: float = 0.0
    """The end of the last window with damage."""
    lowest: float = math.inf
    hurt: set[str] = set()
    senders: set[str] = set()
    streams: set[str] = set()
    causes: dict[str, int] = {}
    """Their weights, as in `details`."""
    details: dict[str, int] = {}
    head: float = WINDOW_SECONDS
    """Seconds of damage in its first window, as `tail` in its last."""
    tail: float = WINDOW_SECONDS
    harmed_slot: int = 0
    """Of the last window whose damage could be seen or heard."""
    seconds: dict[str, dict[str, float]] = {}
    """By stream: how long it had each of freezes, an outage and lost audio, and each rule fired."""
    bitrates: dict[str, float] = {}
    """The lowest of each stream's video."""
    rtt: float = 0.0
    basis: str | None = None
    """The surest evidence that there was of the blamed leg."""

    @property
    def last_slot(self) -> int:
        return int((self.damaged_until or self.scores.end) // WINDOW_SECONDS) - 1

    @property
    def windows(self) -> int:
        return self.last_slot - self.scores.first + 1

    @property
    def start(self) -> float:
        """A stall is taken to lie against the next window, or in the middle of its only one."""
        calm = WINDOW_SECONDS - self.head
        return self.scores.start + round(calm if self.windows > 1 else calm / 2)

    @property
    def end(self) -> float:
        before = self.last_slot * WINDOW_SECONDS if self.windows > 1 else self.start
        return float(before + max(round(self.tail), self.windows == 1))

    @property
    def harm(self) -> tuple[int, float]:
        return self.scores.poor_seconds, -self.lowest

    def longest(self, what: str) -> float:
        """Seconds of a cause or a rule, on the stream that had most of it."""
        return max((own.get(what, 0.0) for own in self.seconds.values()), default=0.0)

    def main_causes(self) -> list[str]:
        """All that mattered, the costliest first."""
        total, outage = sum(self.causes.values()), self.longest(OUTAGE)
        least = max(_LEAST_SHARE * total, min(_LEAST_WEIGHT, max(self.causes.values(), default=0)))
        named = {cause for cause, weight in self.causes.items() if weight >= least}
        # One cause can take the whole drop, and so hide another that would have been as bad.
        named |= {cause for cause in (OUTAGE, FREEZES, AUDIO_LOSS) if self.longest(cause) >= 1}
        if self.causes.get(LATE_AUDIO, 0) > self.causes.get(AUDIO_LOSS, 0) and AUDIO_LOSS in named:
            named = named - {AUDIO_LOSS} | {LATE_AUDIO}
        named |= {DELAY} if self.rtt >= LONG_RTT_SECONDS else set()
        if outage >= 1:
            named -= {each for each in (FREEZES, AUDIO_LOSS) if self.longest(each) < outage + 3}
        return sorted(named, key=lambda cause: (-self.causes.get(cause, 0), cause))

    def is_near(self, slot: int) -> bool:
        return self.scores.first - GAP_WINDOWS <= slot <= self.last_slot + GAP_WINDOWS

    def reaches(self, slot: int) -> bool:
        """Whether the window follows on from it or from its recovery."""
        return self.is_near(slot) or 0 <= slot - self.scores.first <= len(self.scores.levels) + 1

    def still_starves(self, moment: Moment, trouble: Trouble) -> bool:
        """Whether a low score with no loss or stall is the fault going on, and not its recovery."""
        if trouble.detail == "cpu" or moment.slot > self.last_slot + _LONGEST_RECOVERY_WINDOWS:
            self.bitrates.pop(moment.stream, None)
            return not trouble.recovering
        if not self.harmed_slot:
            return not trouble.recovering
        if heaviest(self.causes) == OUTAGE:
            return False  # A sender starts slowly after an outage, however good the link is.
        lowest = self.bitrates.get(moment.stream, math.inf)
        return starved(trouble) and self.is_near(moment.slot) and trouble.bitrate <= _CLIMB * lowest

    def may_be_strained(self, slot: int) -> bool:
        """Signs that nobody would notice carry an incident on, but not for ever."""
        latest = max(self.harmed_slot, self.scores.first)
        return self.is_near(slot) and slot <= latest + _LONGEST_RECOVERY_WINDOWS

    def add_score(self, moment: Moment) -> None:
        self.scores.put(moment.slot, moment.level)
        by_picture = moment.cause == DAMAGED_PICTURE or math.isnan(moment.mos)
        self.lowest = min(self.lowest, moment.level / LEVELS_A_POINT if by_picture else moment.mos)

    def add_damage(self, moment: Moment) -> None:
        slot, trouble, first = moment.slot, moment.trouble, not self.scores.levels
        extent = _extent(trouble)
        if first or slot <= self.scores.first:
            self.head = extent if first or slot < self.scores.first else max(self.head, extent)
        if first or slot > self.last_slot:
            # After a long stall, a short one is its end. Otherwise it may lie anywhere.
            ends_a_stall = first or (self.tail >= _HALF and slot == self.last_slot + 1)
            self.tail = extent if ends_a_stall else max(extent, _HALF)
            self.damaged_until = (slot + 1) * WINDOW_SECONDS
        elif slot == self.last_slot:
            self.tail = max(self.tail, extent)
        self.add_score(moment)
        if len(self.streams) < _MOST_STREAMS:
            self.streams.add(moment.stream)
        if trouble:
            self._add_trouble(moment, trouble)

    def _add_trouble(self, moment: Moment, trouble: Trouble) -> None:
        if trouble.harmed:
            self.harmed_slot = max(self.harmed_slot, moment.slot)
        self.rtt = max(self.rtt, trouble.rtt)
        _add(self.causes, {cause: round(100 * cost) for cause, cost in trouble.costs.items()})
        _add(self.details, {trouble.detail: 1} if trouble.detail else {})
        if (stream := moment.stream) not in self.streams:
            return
        if trouble.bitrate:
            self.bitrates[stream] = min(self.bitrates.get(stream, math.inf), trouble.bitrate)
        own = self.seconds.setdefault(stream, {})
        amounts = {FREEZES: trouble.frozen, OUTAGE: trouble.outage, AUDIO_LOSS: trouble.concealed}
        amounts |= trouble.seconds_by_rule()
        for what, seconds in amounts.items():
            if seconds:
                own[what] = round(own.get(what, 0.0) + seconds, 2)

    def rest_on(self, basis: str | None) -> None:
        self.basis = max(filter(None, (self.basis, basis)), key=BASES.index, default=None)

    def joined(self, other: Self) -> Self:
        """The two as one, with this one's culprit."""
        first = min(self, other, key=lambda each: each.start)
        last = max(self, other, key=lambda each: (each.last_slot, each.tail))
        seconds = {stream: dict(own) for stream, own in self.seconds.items()}
        for stream, own in other.seconds.items():
            _add(seconds.setdefault(stream, {}), own)
        both = type(self)(
            self.blame,
            self.culprit,
            self.scores.lowest_with(other.scores),
            (last.last_slot + 1) * WINDOW_SECONDS,
            min(self.lowest, other.lowest),
            self.hurt | other.hurt,
            self.senders | other.senders,
            self.streams | other.streams,
            _add(dict(self.causes), other.causes),
            _add(dict(self.details), other.details if other.culprit == self.culprit else {}),
            first.head,
            last.tail,
            max(self.harmed_slot, other.harmed_slot),
            seconds,
            rtt=max(self.rtt, other.rtt),
            basis=self.basis,
        )
        both.rest_on(other.basis if other.culprit == self.culprit else None)
        return both


def _extent(trouble: Trouble | None) -> float:
    """How much of a window was damaged."""
    if trouble and (stalled := max(trouble.frozen, trouble.outage)) and not trouble.delayed:
        return max(stalled, trouble.concealed)
    return WINDOW_SECONDS if trouble and (trouble.harmed or starved(trouble)) else _HALF


def _add(sums: dict[str, _Number], more: Mapping[str, _Number]) -> dict[str, _Number]:
    for key, amount in more.items():
        sums[key] = sums.get(key, 0) + amount
    return sums


def heaviest(weights: Mapping[str, int]) -> str | None:
    return max(weights, key=weights.__getitem__, default=None)
