"""Places Janus's timestamps on qoemon's clock, which need not agree with Janus's."""

import math

_MEMORY_SECONDS = 30.0


class Timeline:
    """The event that took least time to come shows best how far the two clocks are apart."""

    def __init__(self) -> None:
        self._least = self._least_before = math.inf
        self._since = -math.inf

    def note(self, stamp: float, now: float) -> None:
        if now - self._since > _MEMORY_SECONDS:
            fresh = now - self._since < 2 * _MEMORY_SECONDS
            self._least_before = self._least if fresh else math.inf
            self._least, self._since = math.inf, now
        self._least = min(self._least, now - stamp)

    def restart(self, stamp: float, now: float) -> None:
        self._since = -math.inf
        self.note(stamp, now)

    def place(self, stamp: float) -> float:
        return stamp + min(self._least, self._least_before)
