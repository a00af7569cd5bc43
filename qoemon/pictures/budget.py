"""Who is decoded: a share of a core, divided among tracks. Time is an argument.

Decoding can start only at a keyframe. There a track is followed (decoded from then on) if it
fits, or else that one keyframe is scored if credit is left. Credit grows at the budget's rate,
and shrinks by what the decoder reports that it spent.
"""

import heapq
import math
from dataclasses import dataclass
from enum import Enum, auto

from qoemon.pictures.messages import window_of
from qoemon.pictures.meter import SECONDS_PER_PIXEL, SECONDS_PER_SCORE

_BURST_SECONDS = 2.0  # Credit that can be saved up, in seconds of the budget.
_PAYBACK_SECONDS = 10.0
_AIM = 0.95  # Below the budget, so that a burst does not take a minute's average above it.
_ADMITTED_SHARE = 0.85  # Of the room for followed tracks: the rest absorbs changes in their cost.
_KEYFRAME_SHARE = 0.4  # The most that followed tracks give up for the keyframes of the rest.
_REVISIT_SECONDS = 8.0  # How often those keyframes should be scored.
_TURN_SECONDS = 20.0
_KEYFRAME_PATIENCE_SECONDS = 30.0  # A track with no keyframe for so long is not waited for.
_REVIEW_SECONDS = 0.5
_MEMORY_SECONDS = 10.0
_CUT_SECONDS = 1.0
_RECOVERY_SECONDS = 120.0  # From no room to all of it, after the decoder fell behind.
_UNKNOWN_CORES = 0.025  # Low, since a track that is refused may never send another keyframe.
# A decoder holds memory however few frames come, so no track counts for less than these.
_LEAST_CORES = 0.004
_LEAST_FRAME_RATE = 5


class Grant(Enum):
    FOLLOW = auto()
    KEYFRAME = auto()


@dataclass(slots=True)
class Claim:
    """One track's standing."""

    cores: float = _UNKNOWN_CORES
    pixels: int = 0
    followed_from: float = -math.inf
    followed_until: float = -math.inf
    measured_until: float = -math.inf
    spent_seconds: float = 0.0
    last_keyframe: float = -math.inf
    last_grant_window: int = -1
    last_round: int = -1


class Budget:
    def __init__(self, cores: float) -> None:
        self._cores = _AIM * cores
        self._credit = self._cores * _BURST_SECONDS
        self._obtainable_cores = self._cores
        self._now = self._reviewed = self._cut_at = -math.inf
        self._opening_seconds = 1.5 * SECONDS_PER_SCORE
        self._claims: dict[int, Claim] = {}
        self._opening: set[int] = set()  # Granted, and not yet paid for.
        self._followed: dict[int, Claim] = {}
        self._followed_cores = 0.0
        self._waiting: dict[int, Claim] = {}  # Not followed, though they send keyframes.
        self._invited: set[int] = set()  # The next to be followed.
        self._owed: set[int] = set()  # Refused in this round, which lasts until they are served.
        self._round = 0

    def offer(self, track: int) -> Grant | None:
        """Decides what to do with a keyframe of a track, and starts to count on it."""
        claim = self._claims.get(track) or self._claims.setdefault(track, Claim())
        claim.last_keyframe = self._now
        if track in self._followed or track in self._opening:
            return None
        in_turn = not self._invited or track in self._invited or claim.followed_until == -math.inf
        if in_turn and self._followed_cores + claim.cores <= _ADMITTED_SHARE * self._room():
            grant = Grant.FOLLOW
            claim.followed_from = claim.measured_until = self._now
            claim.spent_seconds = 0.0
            self._followed[track] = claim
            self._followed_cores += claim.cores
            self._waiting.pop(track, None)
            self._invited.discard(track)
        else:
            self._waiting[track] = claim
            if not self._may_score_keyframe(track, claim):
                return None
            grant = Grant.KEYFRAME
            claim.cores *= 0.99  # So that a track measured at a bad moment is tried again.
        claim.last_round, claim.last_grant_window = self._round, window_of(self._now)
        self._owed.discard(track)
        self._opening.add(track)
        return grant

    def charge(self, seconds: float) -> None:
        self._credit -= seconds

    def fell_behind(self) -> None:
        """A busy host does not grant the whole budget, so fewer tracks are to be followed."""
        if len(self._followed) > 1 and self._now >= self._cut_at + _CUT_SECONDS:
            self._obtainable_cores, self._cut_at = 0.7 * self._followed_cores, self._now

    def opened(self, track: int, seconds: float) -> None:
        """A turn's first picture was scored at this cost."""
        self._opening.discard(track)
        self._opening_seconds += 0.2 * (seconds - self._opening_seconds)

    def sized(self, track: int, pixels: int) -> None:
        claim = self._claims[track]
        if pixels < claim.pixels:
            claim.cores *= pixels / claim.pixels
        claim.pixels = pixels

    def measured(self, track: int, seconds: float, until: float) -> None:
        """A followed track's packets up to a time were decoded at this cost."""
        if (claim := self._followed.get(track)) is None:
            return
        # The estimate that it came with weighs as much as one second of measurement.
        weight = min(1 + claim.measured_until - claim.followed_from, _MEMORY_SECONDS)
        span = max(until - claim.measured_until, 0)
        least = max(_LEAST_CORES, claim.pixels * _LEAST_FRAME_RATE * SECONDS_PER_PIXEL)
        claim.cores = max((claim.cores * weight + seconds) / (weight + span), least)
        claim.measured_until += span
        claim.spent_seconds += seconds

    def release(self, track: int) -> None:
        """The track's turn is over."""
        self._opening.discard(track)
        if claim := self._followed.pop(track, None):
            claim.followed_until = self._now
            # After a short turn, the running estimate is still drawn toward its first guess.
            span = max(claim.measured_until - claim.followed_from, _REVIEW_SECONDS)
            claim.cores = max(claim.cores, claim.spent_seconds / span)
            self._followed_cores = sum(claim.cores for claim in self._followed.values())

    def forget(self, track: int) -> None:
        self.release(track)
        self._stop_waiting(track)
        self._claims.pop(track, None)

    def is_waiting(self, track: int) -> bool:
        return track in self._waiting

    def advance(self, now: float) -> list[int]:
        """Moves the clock on, and gives the followed tracks that have lost their place."""
        if now > self._now > -math.inf:
            earned = (now - self._now) * self._cores
            self._credit = min(self._credit + earned, self._cores * _BURST_SECONDS)
            self._obtainable_cores += earned / _RECOVERY_SECONDS
        self._now = max(self._now, now)
        if self._now < self._reviewed + _REVIEW_SECONDS:
            return []
        self._reviewed = self._now
        recent = self._now - _KEYFRAME_PATIENCE_SECONDS
        for track in [t for t, claim in self._waiting.items() if claim.last_keyframe < recent]:
            self._stop_waiting(track)
        ended = self._shed(recent)
        passed_over = self._invite()
        overdue = (
            track
            for track, claim in self._followed.items()
            if claim.followed_from + _TURN_SECONDS < self._now and _can_return(claim, recent)
        )
        for track in list(overdue)[:passed_over]:
            self.release(track)
            ended.append(track)
        return ended

    def _spare_credit(self) -> float:
        return self._credit - len(self._opening) * self._opening_seconds

    def _room(self) -> float:
        """The cores that followed tracks may take."""
        wanted = len(self._waiting) * self._opening_seconds / _REVISIT_SECONDS
        reserved = min(wanted, _KEYFRAME_SHARE * self._cores)
        debt = max(-self._spare_credit(), 0)
        return min(self._cores - reserved - debt / _PAYBACK_SECONDS, self._obtainable_cores)

    def _may_score_keyframe(self, track: int, claim: Claim) -> bool:
        if claim.last_grant_window == window_of(self._now):
            return False
        if claim.last_round == self._round:
            if self._owed:
                return self._spare_credit() > len(self._owed) * self._opening_seconds
            self._round += 1
        if self._spare_credit() <= 0:
            self._owed.add(track)
        return self._spare_credit() > 0

    def _shed(self, recent: float) -> list[int]:
        """Drops followed tracks until the rest fit: first those that can return, or came last."""
        self._followed_cores = sum(claim.cores for claim in self._followed.values())
        room, ended = self._room(), []

        def dispensable(track: int) -> tuple[bool, bool, float, float]:
            claim = self._followed[track]
            return (
                claim.cores > self._cores,
                _can_return(claim, recent),
                claim.followed_from,
                claim.cores,
            )

        while self._followed and self._followed_cores > room:
            ended.append(max(self._followed, key=dispensable))
            self.release(ended[-1])
        return ended

    def _invite(self) -> int:
        """Keeps the free room for those that have waited longest. Gives how many more would fit."""
        room = _ADMITTED_SHARE * self._room()
        free = room - self._followed_cores
        fitting = [(c.followed_until, t) for t, c in self._waiting.items() if c.cores <= room]
        self._invited = set()
        for _, track in heapq.nsmallest(int(self._cores / _LEAST_CORES), fitting):
            free -= self._waiting[track].cores
            if free < 0 and self._invited:
                break
            self._invited.add(track)
        return len(fitting) - len(self._invited) + (free < 0 and len(fitting) == 1)

    def _stop_waiting(self, track: int) -> None:
        self._waiting.pop(track, None)
        self._invited.discard(track)
        self._owed.discard(track)


def _can_return(claim: Claim, recent: float) -> bool:
    """Whether it sends keyframes. A browser sends a few at first, and then only if asked."""
    return claim.last_keyframe > max(recent, claim.followed_from + 5)
