"""Whose link or device hurt a window: compares each uplink with all who receive it."""

from qoemon.blame.verdict import Blame
from qoemon.blame.words import BLAMES, DETAILS

__all__ = ["BLAMES", "DETAILS", "Blame"]
