"""How far damage spreads: over a viewer's feeds, an uplink's viewers, a call or a whole gateway."""

from typing import NamedTuple

import numpy as np

from qoemon.blame.damage import Flags
from qoemon.windows import WINDOW_SECONDS, Windows
from qoemon.wire.columns import Floats, Ints
from qoemon.wire.datagrams import host_number

_SPOTLESS_BELOW = 0.2
_CLEARING_SHARE = 0.05


class Vote(NamedTuple):
    """Of each row: whether its link could be judged, and whether it was bad, or had no flaw."""

    judged: Flags
    bad: Flags
    spotless: Flags

    @classmethod
    def on(cls, damage: Floats, eligible: Flags) -> "Vote":
        return cls(~np.isnan(damage), damage >= 1, damage < _SPOTLESS_BELOW).among(eligible)

    def among(self, rows: Flags) -> "Vote":
        return Vote(*(flags & rows for flags in self))


class Count(NamedTuple):
    judged: Floats
    bad: Floats
    spotless: Floats

    @property
    def clean(self) -> Floats:
        return self.judged - self.bad

    def most(self) -> Flags:
        """More than half by a whole vote: 2 of 2, 3 of 3 or of 4, 4 of 5 or of 6."""
        return self.bad >= self.judged / 2 + 1

    def spares_some(self) -> Flags:
        """As a fault in one office does, and a gateway's does not."""
        return self.spotless >= _CLEARING_SHARE * self.judged


class Groups:
    """Rows that share a number. A row whose number is -1 is a group of its own."""

    def __init__(self, numbers: Ints) -> None:
        alone = -1 - np.arange(len(numbers))
        _, self._first, self._group = np.unique(
            np.where(numbers >= 0, numbers, alone), return_index=True, return_inverse=True
        )

    def count(self, vote: Vote) -> Count:
        """Of each row's group."""
        sums = (np.bincount(self._group, flags).astype(np.float64) for flags in vote)
        return Count(*(each[self._group] for each in sums))

    def others(self, vote: Vote) -> Count:
        """Of each row's group, without that row."""
        count = self.count(vote)
        return Count(*(total - own for total, own in zip(count, vote, strict=True)))

    def one_vote_each(self, vote: Vote) -> Vote:
        """A person with many streams is still one link."""
        count = self.count(vote)
        speaks = np.zeros(len(self._group), np.bool_)
        speaks[self._first] = True
        vote = Vote(count.judged > 0, 2 * count.bad > count.judged, count.spotless == count.judged)
        return vote.among(speaks & vote.judged)


class Poll:
    """Votes on each gateway, over all its calls, which come in several batches a window."""

    def __init__(self) -> None:
        self._totals: dict[tuple[float, int], Floats] = {}

    def is_most(self, end: float, server: int, vote: Vote, calls: Ints) -> bool:
        total = self._totals.setdefault((end, server), np.zeros(4))
        total += (*np.count_nonzero(vote, axis=1), len(np.unique(calls[vote.bad])))
        before = self._totals.get((end - WINDOW_SECONDS, server), total)
        for key in [key for key in self._totals if abs(key[0] - end) > 2 * WINDOW_SECONDS]:
            del self._totals[key]
        # The first batches of a window are too few to speak for all.
        *votes, hurt_calls = total if 2 * total[0] >= before[0] else before
        count = Count(*votes)
        return bool(count.most() and (hurt_calls > 1 or not count.spares_some()))


def one_vote_a_site(windows: Windows, vote: Vote, end: str) -> Vote:
    """Hurt people of one call at one address, or IPv6 prefix, share a link."""
    speaks, sites = np.ones(len(windows), np.bool_), set()
    for place in np.flatnonzero(vote.bad).tolist():
        stream = windows.streams[place]
        host = (getattr(stream.identity, end) or "").rpartition(":")[0]
        if host and not host.startswith(("127.", "[::1]")):  # that would be a proxy's
            site = stream.call, host_number(host[1:-1]) >> 64 if host[0] == "[" else host
            speaks[place] = site not in sites
            sites.add(site)
    return vote.among(speaks)
