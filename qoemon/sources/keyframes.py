"""When to ask a sender for a keyframe. Each one costs every viewer bits, so ask seldom."""

import math

from qoemon.pictures.interface import PictureReading
from qoemon.pictures.messages import Status

SHORTEST_SECONDS = 5.0
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 12.0, 120.0
"""The first is long enough for a keyframe to show in a closed window."""
_BEYOND_HELP = (Status.FEATURELESS, Status.TOO_LARGE, Status.NO_FRAMES)


class KeyframeNeed:
    def __init__(self) -> None:
        self._asked_at = -math.inf
        self._wait_seconds = _FIRST_WAIT_SECONDS

    def note_request(self, now: float) -> None:
        """The gateway has asked for one by itself."""
        self._asked_at = now

    def is_due(self, now: float, pictures: list[PictureReading], damaged_at: float) -> bool:
        """True at first, after loss that was not repaired, and while pictures get no score."""
        waited = now - self._asked_at
        if waited < SHORTEST_SECONDS:
            return False
        lacking = any(p.frame_mos is None and p.status not in _BEYOND_HELP for p in pictures)
        if not lacking:
            self._wait_seconds = _FIRST_WAIT_SECONDS
        if lacking and waited >= self._wait_seconds:
            self._wait_seconds = min(2 * self._wait_seconds, _LONGEST_WAIT_SECONDS)
        elif damaged_at < self._asked_at:
            return False
        self._asked_at = now
        return True
