"""Tells a viewer's own loss from its publisher's, which it reports too, but seconds later."""

import math
from dataclasses import dataclass

_REPORTED_SECONDS = 12.0
"""By then a viewer has reported a gap, if it ever will."""


@dataclass(slots=True)
class Unrepaired:
    """The packets that never reached Janus."""

    count: int = 0
    _settled: int = 0
    _stamp: float = -math.inf

    def note(self, count: int, stamp: float) -> None:
        self._settled = self.settled(stamp)
        self.count, self._stamp = count, stamp

    def settled(self, stamp: float) -> int:
        return self.count if stamp - self._stamp > _REPORTED_SECONDS else self._settled


@dataclass(slots=True)
class Reported:
    """The packets that a viewer misses."""

    own: int = 0
    _count: int = 0
    _explained: int = 0

    def note(self, count: int, above: Unrepaired | None, stamp: float) -> None:
        rise, self._count = count - self._count, count
        if above is not None and rise > 0:
            self._explained = max(self._explained, above.settled(stamp))
            share = min(max(above.count - self._explained, 0), rise)
            self._explained, rise = self._explained + share, rise - share
        self.own += rise
