"""Whose link or device hurt a window: compares each uplink with all who receive it.

It is compiled as one module.
"""

from qoemon.blame.verdict import Blame
from qoemon.blame.words import BLAMES, DETAILS
from qoemon.native import ByteView  # noqa: F401

__all__ = ["BLAMES", "DETAILS", "Blame"]
