"""The words of the rating scale, and what "worst first" sorts by."""

from bisect import bisect_right

GRADES = ("poor", "fair", "good", "unscored")
POOR_BELOW, GOOD_FROM = 2.5, 3.5
UNSCORED = 6.0
"""Stands for no score, and sorts after every score."""


def lowest(mos: float | None, frame_mos: float | None) -> float:
    return min(mos or UNSCORED, frame_mos or UNSCORED)


def grade(mos: float | None, frame_mos: float | None) -> str:
    """One of `GRADES`: the word that the lower score rounds to."""
    return GRADES[bisect_right((POOR_BELOW, GOOD_FROM, UNSCORED), lowest(mos, frame_mos))]
