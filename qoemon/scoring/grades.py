"""The words of the rating scale, and what "worst first" sorts by."""

GRADES = ("poor", "fair", "good", "unscored")
POOR_BELOW, GOOD_FROM = 2.5, 3.5
UNSCORED = 6.0
"""Stands for no score, and sorts after every score."""
