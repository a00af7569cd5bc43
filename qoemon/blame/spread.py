"""How far damage spreads: over a viewer's feeds, an uplink's viewers, a call or a whole gateway."""

from typing import NamedTuple

import numpy as np

from qoemon.blame.damage import Flags
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Floats, Ints


class Vote(NamedTuple):
    """Of each row: whether its link could be judged, and whether it was bad."""

    judged: Flags
    bad: Flags

    @classmethod
    def on(cls, damage: Floats, eligible: Flags) -> "Vote":
        return cls(eligible & ~np.isnan(damage), eligible & (damage >= 1))


class Count(NamedTuple):
    judged: Floats
    bad: Floats

    @property
    def clean(self) -> Floats:
        return self.judged - self.bad

    def most(self) -> Flags:
        """More than half by a whole vote: 2 of 2, 3 of 3 or of 4, 4 of 5 or of 6."""
        return self.bad >= self.judged / 2 + 1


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
        return Count(count.judged - vote.judged, count.bad - vote.bad)

    def one_vote_each(self, vote: Vote) -> Vote:
        """A person with many streams is still one link."""
        count = self.count(vote)
        speaks = np.zeros(len(self._group), np.bool_)
        speaks[self._first] = True
        judged = speaks & (count.judged > 0)
        return Vote(judged, judged & (2 * count.bad > count.judged))


class Poll:
    """Votes on each gateway, over all its calls, which come in several batches a window."""

    def __init__(self) -> None:
        self._totals: dict[tuple[float, int], Floats] = {}

    def count(self, end: float, server: int, vote: Vote) -> Count:
        total = self._totals.setdefault((end, server), np.zeros(2))
        total += np.count_nonzero(vote, axis=1)
        before = self._totals.get((end - WINDOW_SECONDS, server), total)
        for key in [key for key in self._totals if abs(key[0] - end) > 2 * WINDOW_SECONDS]:
            del self._totals[key]
        # The first batches of a window are too few to speak for all.
        return Count(*(total if 2 * total[0] >= before[0] else before))
