"""Finds the segment, of one key or two, whose harm is least likely to be chance.

Each person, or each call, counts once in a segment. Its mean harm is weighed against the harm of
all such units, by a likelihood ratio that assumes no distribution (Cramér's rate function). A
segment must beat a bar that rises with the number of segments which were tried (Bonferroni).
"""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.history.daily_sums import Coded, Codes
from qoemon.history.dimensions import OTHER, UNKNOWN
from qoemon.wire.columns import Floats

Flags = NDArray[np.bool_]
LEAST_HURT = 3
_FALSE_ALARM = 0.02
"""At most this chance, for each kind of harm, that a segment is named where none differs."""
_PAIR_PENALTY = 1.0
"""A pair must explain this much more than one key does, as a log of odds."""
_LEVELS, _MOST_TRIED = 64, 50
_TILTS = np.concatenate([-np.geomspace(0.01, 300, 40), np.geomspace(0.01, 300, 40)])
_MOMENTS = np.exp(np.outer(_TILTS, np.arange(_LEVELS + 1) / _LEVELS))


class Segment(NamedTuple):
    where: dict[str, str]
    rows: Flags
    evidence: float


class _Grouping(NamedTuple):
    keys: tuple[str, ...]
    unit: Codes
    """Of each row: one person, or one call, in one segment."""
    segment: Codes
    """Of each unit."""
    row: Codes
    """One of each segment's."""


class Segments:
    def __init__(self, keys: Mapping[str, Coded], units: Codes) -> None:
        """Of keys that fit equally well, the first is named."""
        self._keys = {key: it for key, it in keys.items() if len(it[0]) > 1}
        self._groupings = []
        for names in (*combinations(self._keys, 1), *combinations(self._keys, 2)):
            segment = np.zeros(len(units), np.int64)
            for values, codes in map(self._keys.__getitem__, names):
                segment = segment * len(values) + codes
            _, firsts, unit = np.unique(segment * len(units) + units, True, True)
            begins = np.diff(segment[firsts], prepend=-1) > 0
            self._groupings.append(_Grouping(names, unit, begins.cumsum() - 1, firsts[begins]))

    def best(
        self, harm: Floats, counted: Flags, fits: Callable[[Segment], bool], without: str = ""
    ) -> Segment | None:
        """Harm is from 0 to 1 for each row. Only the rows that are counted take part."""
        groupings = [each for each in self._groupings if without not in each.keys]
        sizes = [len(each.keys) for each in groupings]
        found = []
        for order, each in enumerate(groupings):
            # Single keys share one half of the chance, and pairs the other.
            bar = math.log(2 * sizes.count(len(each.keys)) / _FALSE_ALARM)
            penalty = _PAIR_PENALTY * (len(each.keys) - 1)
            for segment, evidence in _unlikely(each, harm, counted, bar):
                found.append((round(penalty - evidence, 6), order, segment))
        for cost, order, segment in sorted(found)[:_MOST_TRIED]:
            each = groupings[order]
            row = each.row[segment]
            where = {key: self._keys[key][0][self._keys[key][1][row]] for key in each.keys}
            it = Segment(where, counted & (each.segment[each.unit] == segment), -cost)
            if {None, UNKNOWN, OTHER}.isdisjoint(where.values()) and fits(it):
                return it
        return None


def _unlikely(
    it: _Grouping, harm: Floats, counted: Flags, bar: float
) -> Iterator[tuple[int, float]]:
    rows = np.bincount(it.unit, counted)
    present = rows > 0
    levels = np.ceil(_LEVELS * np.bincount(it.unit, harm * counted)[present] / rows[present] - 1e-9)
    segment, everybody = it.segment[present], len(levels)
    size, total, hurt = (
        np.bincount(segment, each).astype(float) for each in (None, levels, levels > 0)
    )
    above = total * everybody > size * levels.sum()
    if not len(
        chosen := np.flatnonzero(above & (hurt >= LEAST_HURT) & (size <= everybody - LEAST_HURT))
    ):
        return
    cumulants = np.log(
        _MOMENTS @ np.bincount(levels.astype(np.int64), minlength=_LEVELS + 1) / everybody
    )

    def surprise(count: Floats, sums: Floats) -> Floats:
        found: Floats = (np.outer(sums / _LEVELS, _TILTS) - np.outer(count, cumulants)).max(axis=1)
        return found.clip(0)

    inside, sums = size[chosen], total[chosen]
    evidence = surprise(inside, sums) + surprise(everybody - inside, levels.sum() - sums)
    evidence -= math.log((size >= LEAST_HURT).sum())
    yield from zip(chosen[evidence > bar].tolist(), evidence[evidence > bar].tolist(), strict=True)
