"""How far damage spreads: over a viewer's feeds, an uplink's viewers, a call or a whole gateway."""

from math import isnan, nan
from typing import Any

from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.datagrams import host_number

_SPOTLESS_BELOW = 0.2
_CLEARING_SHARE = 0.05
LEAST_PEOPLE_OF_A_CALL = 3
"""On a busy gateway, two bad links often meet in one call by chance."""


class Votes:
    """Of some links: how many could be judged, how many were bad, and how many had no flaw."""

    judged: int
    bad: int
    spotless: int
    hurt_calls: int
    """Among a gateway's."""
    _cast: bool

    def add(self, damage: float) -> None:
        """NaN is no vote."""
        self.judged += 0 if isnan(damage) else 1
        self.bad += 1 if damage >= 1 else 0
        self.spotless += 1 if damage < _SPOTLESS_BELOW else 0

    def bad_but(self, damage: float) -> int:
        """Without the link that had this damage."""
        return self.bad - (1 if damage >= 1 else 0)

    def clean_but(self, damage: float) -> int:
        return self.judged - self.bad - (1 if damage < 1 else 0)

    def cast(self) -> float:
        """A person with many streams is still one link: its damage, and NaN if asked again."""
        if self._cast:
            return nan
        self._cast = True
        if 2 * self.bad > self.judged:
            return 1.0
        return 0.0 if self.spotless == self.judged else _SPOTLESS_BELOW

    def most(self) -> bool:
        """More than half by a whole vote: 2 of 2, 3 of 3 or of 4, 4 of 5 or of 6."""
        return 2 * self.bad >= self.judged + 2

    def spares_some(self) -> bool:
        """As a fault in one office does, and a gateway's does not."""
        return self.spotless >= _CLEARING_SHARE * self.judged


class Sites:
    """One call's uplinks, or its downlinks. Hurt people at one address share a link."""

    votes: Votes
    _hurt: set[Any] | None

    def __init__(self) -> None:
        self.votes = Votes()

    def add_hurt(self, address: str | None) -> None:
        host = (address or "").rpartition(":")[0]
        if host and not host.startswith(("127.", "[::1]")):  # that would be a proxy's
            site = host_number(host[1:-1]) >> 64 if host[0] == "[" else host
            self._hurt = self._hurt or set()
            if site in self._hurt:
                return
            self._hurt.add(site)
        self.votes.add(1)


class Poll:
    """Votes on each gateway, over all its calls, which come in several batches a window."""

    _by_end: dict[float, dict[str | None, Votes]]
    _now: dict[str | None, Votes]
    _before: dict[str | None, Votes]

    def __init__(self) -> None:
        self._by_end = {}

    def move_to(self, end: float) -> None:
        for other in list(self._by_end):
            if abs(other - end) > 2 * WINDOW_SECONDS:
                del self._by_end[other]
        self._now = self._by_end.setdefault(end, {})
        self._before = self._by_end.get(end - WINDOW_SECONDS, self._now)

    def add(self, server: str | None, of_call: Votes) -> None:
        total: Votes | None = self._now.get(server)
        if total is None:
            total = self._now[server] = Votes()
        total.judged, total.bad = total.judged + of_call.judged, total.bad + of_call.bad
        total.spotless += of_call.spotless
        total.hurt_calls += min(of_call.bad, 1)

    def most_are_bad(self, server: str | None, of_call: Votes) -> bool:
        """In that call, or on its whole gateway."""
        if of_call.most() and of_call.bad >= LEAST_PEOPLE_OF_A_CALL and not of_call.spares_some():
            return True
        total: Votes = self._now[server]
        before: Votes = self._before.get(server, total)
        if 2 * total.judged < before.judged:  # The first batches are too few to speak for all.
            total = before
        return total.most() and (total.hurt_calls > 1 or not total.spares_some())
