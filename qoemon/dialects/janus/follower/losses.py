"""Tells a viewer's own loss from its publisher's, which it reports too, but seconds later."""

from math import inf

_REPORTED_SECONDS = 12.0
"""By then a viewer has reported a gap, if it ever will."""


class Unrepaired:
    """The packets that never reached Janus."""

    count: int = 0
    _settled: int = 0
    _stamp: float = -inf

    def note(self, count: int, stamp: float) -> None:
        self._settled = self.settled(stamp)
        self.count, self._stamp = count, stamp

    def is_recent(self, stamp: float) -> bool:
        return stamp - self._stamp <= _REPORTED_SECONDS

    def settled(self, stamp: float) -> int:
        return self._settled if self.is_recent(stamp) else self.count


class Reported:
    """The packets that a viewer misses."""

    own: int = 0
    count: int = 0
    """Its publisher's included."""
    _latest: int = 0
    _explained: int = 0

    def note(self, count: int, above: Unrepaired | None, stamp: float) -> None:
        # A viewer's figures may come before its publisher's of the same second.
        waits: bool = above is not None and above.is_recent(stamp)
        count, self._latest = self._latest if waits else count, count
        rise, self.count = count - self.count, count
        if above is not None and rise > 0:
            self._explained = max(self._explained, above.settled(stamp))
            share = min(max(above.count - self._explained, 0), rise)
            self._explained, rise = self._explained + share, rise - share
        self.own += rise
