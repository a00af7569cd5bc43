"""Places another machine's timestamps on the engine's clock. The two need not agree."""

import math

_MEMORY_SECONDS = 30.0


class Timeline:
    """The message that took least time to come shows best how far the two clocks are apart."""

    __slots__ = ("_least", "_since", "offset")

    def __init__(self) -> None:
        self.offset = math.inf
        """What to add to a timestamp."""
        self._least, self._since = math.inf, -math.inf

    def note(self, stamp: float, now: float) -> None:
        if now - self._since > _MEMORY_SECONDS:
            self.offset = self._least if now - self._since < 2 * _MEMORY_SECONDS else math.inf
            self._least, self._since = math.inf, now
        self._least = min(self._least, now - stamp)
        self.offset = min(self.offset, self._least)

    def restart(self, stamp: float, now: float) -> None:
        self._since = -math.inf
        self.note(stamp, now)
