"""Who is decoded: a share of a core, divided among tracks. Time is an argument.

Decoding can start only at a keyframe, so that is where each choice is made:

1. The track is followed (decoded from then on) if its cost fits beside those that are.
2. Otherwise that keyframe alone is scored, at most once a window, if credit is left. Credit
   grows at the budget's rate, and shrinks by what the decoder spent.
3. For both, those who have waited longest go first. A followed track that sends regular
   keyframes, and so can come back, makes way for them after a turn.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

from qoemon.pictures.messages import window_of
from qoemon.pictures.meter import SECONDS_PER_SCORE
from qoemon.windows import WINDOW_SECONDS

_TURN_SECONDS = 20.0  # Also how long a keyframe is remembered, and a debt has to be paid.
_BURST_SECONDS = 2.0  # Credit that can be saved up, in seconds of the budget.
_KEYFRAME_SHARE = 0.4  # The most that followed tracks give up for the keyframes of the rest.
_NEARLY = 0.85  # The slack in every comparison, since costs and waits are never exact.
_UNKNOWN_CORES = 0.025  # Low, since a track that is refused may never send another keyframe.


class Grant(Enum):
    FOLLOW = auto()
    KEYFRAME = auto()


@dataclass(slots=True)
class _Claim:
    last_keyframe: float
    changed_at: float
    """When it began or ceased to be followed."""
    scored_at: float
    cores: float = _UNKNOWN_CORES
    measured_until: float = -math.inf


class Budget:
    def __init__(self, cores: float) -> None:
        self._cores = 0.95 * cores  # So that bursts do not take the average above it.
        self._credit = cores * _BURST_SECONDS
        self._now = self._reviewed = -math.inf
        self._claims: dict[int, _Claim] = {}
        self._followed: dict[int, _Claim] = {}
        self._waiting: dict[int, _Claim] = {}  # Not followed, though they send keyframes.
        self._followed_cores = 0.0
        self._longest_unfollowed = self._longest_unscored = 0.0
        self._opening_seconds = SECONDS_PER_SCORE  # What a keyframe and its score cost of late.
        self._unpaid: set[int] = set()

    def offer(self, track: int) -> Grant | None:
        """What to start at this keyframe. A followed track's `KEYFRAME` ends its turn."""
        now, new = self._now, track not in self._claims
        claim = self._claims.setdefault(track, _Claim(now, now, now - WINDOW_SECONDS))
        before, claim.last_keyframe = claim.last_keyframe, now
        if track in self._unpaid:
            return None
        if track in self._followed:
            regular = before > max(claim.changed_at, now - _TURN_SECONDS)
            if not regular or min(now - claim.changed_at, self._longest_unfollowed) < _TURN_SECONDS:
                return None
            self.release(track)
            self._waiting[track] = claim
            return self._grant(track, Grant.KEYFRAME)
        first_in_line = new or now - claim.changed_at >= _NEARLY * self._longest_unfollowed
        if first_in_line and claim.cores <= self._free_cores():
            self._followed[track] = claim
            self._followed_cores += claim.cores
            self._waiting.pop(track, None)
            claim.changed_at = claim.measured_until = now
            return self._grant(track, Grant.FOLLOW)
        self._waiting[track] = claim
        if (
            window_of(claim.scored_at) < window_of(now)
            and now - claim.scored_at >= _NEARLY * self._longest_unscored
            and self._credit > len(self._unpaid) * self._opening_seconds
        ):
            claim.cores *= 0.995  # So that a track measured at a bad moment is tried again.
            return self._grant(track, Grant.KEYFRAME)
        return None

    @property
    def spare_cores(self) -> float:
        """What would be left if every track were followed. It may be negative."""
        return self._cores - self._followed_cores - sum(c.cores for c in self._waiting.values())

    def is_waiting(self, track: int) -> bool:
        return track in self._waiting

    def charge(self, seconds: float) -> None:
        self._credit -= seconds

    def opened(self, track: int, seconds: float) -> None:
        """A turn's first picture was scored at this cost."""
        self._unpaid.discard(track)
        self._opening_seconds += (seconds - self._opening_seconds) / 5

    def measured(self, track: int, seconds: float, until: float, least_cores: float = 0) -> None:
        """A followed track's packets up to a time were decoded at this cost."""
        if claim := self._followed.get(track):
            # The estimate that it came with weighs as much as a quarter second of measurement.
            weight = min(0.25 + claim.measured_until - claim.changed_at, _TURN_SECONDS / 2)
            span = max(until - claim.measured_until, 0)
            claim.cores = max((claim.cores * weight + seconds) / (weight + span), least_cores)
            claim.measured_until += span

    def release(self, track: int) -> None:
        """The track's turn is over."""
        self._unpaid.discard(track)
        if claim := self._followed.pop(track, None):
            claim.changed_at = claim.scored_at = self._now
            self._followed_cores = sum(each.cores for each in self._followed.values())

    def forget(self, track: int) -> None:
        self.release(track)
        self._waiting.pop(track, None)
        self._claims.pop(track, None)

    def advance(self, now: float, behind: bool = False) -> list[int]:
        """Gives the tracks that are followed no more. `behind`: a busy host grants less CPU."""
        if now > self._now > -math.inf:
            earned = (now - self._now) * self._cores
            self._credit = min(self._credit + earned, self._cores * _BURST_SECONDS)
        self._now = max(self._now, now)
        if self._now < self._reviewed + 0.5:
            return []
        self._reviewed, recent = self._now, self._now - _TURN_SECONDS
        self._waiting = {
            t: each for t, each in self._waiting.items() if each.last_keyframe > recent
        }
        waiting, room = self._waiting.values(), self._room()
        movable = sum(c.cores for c in self._followed.values() if c.last_keyframe > recent)
        most = self._free_cores() + movable
        fitting = [each for each in waiting if each.cores <= most]
        self._longest_unfollowed = max((c.last_keyframe - c.changed_at for c in fitting), default=0)
        self._longest_unscored = max((c.last_keyframe - c.scored_at for c in waiting), default=0)

        # First go those that could never fit, then those that came last or can come back.
        self._followed_cores = sum(each.cores for each in self._followed.values())
        order = sorted((c.cores > room, c.last_keyframe, t) for t, c in self._followed.items())
        ended: list[int] = []
        while order and (self._followed_cores > room or (behind and len(order) > 1 > len(ended))):
            ended.append(order.pop()[-1])
            self.release(ended[-1])
        return ended

    def _free_cores(self) -> float:
        return _NEARLY * self._room() - self._followed_cores

    def _room(self) -> float:
        """The cores that followed tracks may take."""
        wanted = len(self._waiting) * self._opening_seconds / WINDOW_SECONDS
        debt = max(-self._credit, 0)
        return self._cores - min(wanted, _KEYFRAME_SHARE * self._cores) - debt / _TURN_SECONDS

    def _grant(self, track: int, grant: Grant) -> Grant:
        self._claims[track].scored_at = self._now
        self._unpaid.add(track)
        return grant
