"""Who is decoded: a share of a core, divided among tracks. Time is an argument.

Decoding can start only at a keyframe, so that is where each choice is made:

1. The track is followed (decoded from then on) if its cost fits beside those that are.
2. The first in line is followed too, in place of those that have had a turn and can come back.
3. Otherwise that keyframe alone is scored, once a window, if credit is left for it and for those
   who asked before it. Credit grows at the budget's rate, and shrinks by what the decoder spent.
"""

import math
from dataclasses import dataclass
from itertools import islice

from qoemon.pictures.messages import window_of
from qoemon.pictures.meter import SECONDS_PER_SCORE
from qoemon.windows import WINDOW_SECONDS

_TURN_SECONDS = 20.0  # Also how long a place in line is kept, and a debt has to be paid.
_BURST_SECONDS = 2.0  # Credit that can be saved up, in seconds of the budget.
_KEYFRAME_SHARE = 0.4  # The most that followed tracks give up for the keyframes of the rest.
_FILL = 0.85  # Costs vary, so a track is let in only where it leaves some room.


@dataclass(slots=True, eq=False)
class Claim:
    """One track's standing with the budget."""

    cores: float = 0.025  # Low, since a track that is refused may never send another keyframe.
    keyframes: tuple[float, float] = (-math.inf, -math.inf)  # When the last two came.
    followed_at: float = 0.0
    measured_until: float = 0.0
    scored_window: int | None = None

    def measure(self, seconds: float, until: float, least_cores: float = 0) -> None:
        """Its packets up to a time were decoded at this cost."""
        # The estimate that it came with weighs as much as a quarter second of measurement.
        weight = min(0.25 + self.measured_until - self.followed_at, _TURN_SECONDS / 2)
        span = max(until - self.measured_until, 0)
        self.cores = max((self.cores * weight + seconds) / (weight + span), least_cores)
        self.measured_until += span

    def overstay(self, now: float) -> float:
        """The time past its turn, if it sends keyframes often enough to come back."""
        before, last = self.keyframes
        regular = before > self.followed_at and max(last - before, now - last) < _TURN_SECONDS
        return max(now - self.followed_at - _TURN_SECONDS, 0) if regular else 0


class Budget:
    def __init__(self, cores: float) -> None:
        self._cores = 0.95 * cores  # So that bursts do not take the average above it.
        self.credit = self._cores * _BURST_SECONDS
        self._now = self._reviewed = -math.inf
        self._opening_seconds = SECONDS_PER_SCORE  # What a keyframe and its score cost of late.
        self._opening: set[Claim] = set()  # Granted, and not yet paid for.
        self._first: Claim | None = None
        # Sets that keep the order of arrival.
        self.followed: dict[Claim, None] = {}
        self.waiting: dict[Claim, None] = {}  # To be followed.
        self._asking: dict[Claim, None] = {}  # To have a keyframe scored.

    @property
    def spare_cores(self) -> float:
        """What would be left if every track were followed. It may be negative."""
        return self._cores - sum(each.cores for each in self.followed | self.waiting)

    def offer(self, claim: Claim) -> bool:
        """Whether to start at this keyframe. It is scored alone unless `followed` has the claim."""
        claim.keyframes, window = (claim.keyframes[1], self._now), window_of(self._now)
        if claim in self.followed or claim in self._opening:
            return False
        if claim is self._first or claim.cores <= _FILL * self._room() - self._taken():
            self.followed[claim] = self.waiting.pop(claim, None)
            claim.followed_at = claim.measured_until = self._now
        elif claim.scored_window == window:
            self.waiting[claim] = None
            return False
        else:
            self.waiting[claim] = self._asking[claim] = None
            affordable = math.ceil(self.credit / self._opening_seconds) - len(self._opening)
            if claim not in islice(self._asking, max(affordable, 0)):
                return False
            claim.cores *= 0.995  # So that a track measured at a bad moment is tried again.
        self._asking.pop(claim, None)
        self._opening.add(claim)
        claim.scored_window = window
        return True

    def opened(self, claim: Claim, seconds: float) -> None:
        """A turn's first picture was scored at this cost."""
        self._opening.discard(claim)
        self._opening_seconds += (seconds - self._opening_seconds) / 5

    def release(self, claim: Claim) -> None:
        self._opening.discard(claim)
        self.followed.pop(claim, None)

    def advance(self, now: float, behind: bool = False) -> list[Claim]:
        """Gives those that are followed no more. `behind`: a busy host grants less CPU."""
        earned = min(now - self._now, _TURN_SECONDS) * self._cores
        self.credit, self._now = min(self.credit + earned, self._cores * _BURST_SECONDS), now
        if now < self._reviewed + 0.5:
            return []
        self._reviewed = now
        self.waiting = {c: None for c in self.waiting if now < c.keyframes[1] + _TURN_SECONDS}
        self._asking = {each: None for each in self._asking if each in self.waiting}
        # First go those that could never fit, then those past their turn, then the latest keyed.
        room, ended = self._room(), list[Claim]()
        order = sorted(self.followed, key=lambda c: (c.cores > room, c.overstay(now), c.keyframes))
        while order and (self._taken() > room or (behind and len(order) > 1 and not ended)):
            ended.append(order.pop())
            self.release(ended[-1])
        free = _FILL * room - sum(each.cores for each in order if not each.overstay(now))
        self._first = next((each for each in self.waiting if each.cores <= free), None)
        return ended

    def _taken(self) -> float:
        return sum(each.cores for each in self.followed)

    def _room(self) -> float:
        """The cores that followed tracks may take."""
        wanted = len(self.waiting) * self._opening_seconds / WINDOW_SECONDS
        debt = max(-self.credit, 0)
        return self._cores - min(wanted, _KEYFRAME_SHARE * self._cores) - debt / _TURN_SECONDS
