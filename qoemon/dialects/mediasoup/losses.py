"""Tells a viewer's own loss from the holes that mediasoup passed on, which it reports too."""

from math import inf

from qoemon.dialects.mediasoup.schema import Consumer

_RECOUNT_SECONDS = 6.0
"""mediasoup counts a producer's lost audio every 5 s, so its viewer's report may come first."""
_REPORTED_SECONDS = 12.0
"""By then a viewer has reported a hole, if it ever will."""


class OwnLoss:
    __slots__ = ("_holes", "_holes_at", "_passed_on", "_reported", "_waiting", "_waits_at", "count")

    def __init__(self) -> None:
        self.count = self._holes = self._waiting = 0.0
        self._reported: float | None = None
        self._passed_on = 0
        self._holes_at = self._waits_at = -inf

    def note(self, reported: float, consumer: Consumer, since: float, time: float) -> None:
        """`since` is the time of the reading before."""
        if self._reported is None:
            self._reported, self._passed_on = reported, consumer.holes
        if since - self._holes_at > _REPORTED_SECONDS:
            self._holes = 0
        if consumer.holes > self._passed_on:
            self._holes, self._holes_at = self._holes + consumer.holes - self._passed_on, time
        self._waits_at = self._waits_at if self._waiting > 0 else time
        self._waiting += reported - self._reported
        self._reported, self._passed_on = reported, consumer.holes
        explained = min(max(self._waiting, 0), self._holes)
        self._holes, self._waiting = self._holes - explained, self._waiting - explained
        may_be_the_senders = consumer.sender_loses and time - since < _RECOUNT_SECONDS
        if not may_be_the_senders or time - self._waits_at > _RECOUNT_SECONDS:
            self.count, self._waiting = self.count + self._waiting, 0
