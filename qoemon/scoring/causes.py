"""What can hurt a stream, and the rule that names it."""

import numpy as np
from numpy.typing import NDArray

from qoemon.scoring.grades import GOOD_FROM
from qoemon.wire.columns import Floats

VIDEO_LOSS = "video loss"
AUDIO_LOSS = "audio loss"
LOW_BITRATE = "low bit rate"
LOW_FRAME_RATE = "low frame rate"
AUDIO_CODEC = "audio codec"
DELAY = "delay"
OUTAGE = "outage"
FREEZES = "freezes"
LOW_RESOLUTION = "low resolution"
LIP_SYNC = "lip sync"
LATE_AUDIO = "late audio"
"""Sound that arrived, but too late to be played."""
RECOVERY = "recovery"
"""What earlier damage still takes."""
CAUSES = (
    VIDEO_LOSS,
    AUDIO_LOSS,
    LOW_BITRATE,
    LOW_FRAME_RATE,
    AUDIO_CODEC,
    DELAY,
    OUTAGE,
    FREEZES,
    LOW_RESOLUTION,
    LIP_SYNC,
    LATE_AUDIO,
    RECOVERY,
)
NO_IMPAIRMENT = "no impairment"

Words = NDArray[np.object_]

_LEAST_COST_WORTH_NAMING = 0.15
_CAUSE_WORDS = np.array([*CAUSES, NO_IMPAIRMENT], object)
_PAIRS = np.array([[f"{first} and {second}" for second in CAUSES] for first in CAUSES], object)


def named(mos: Floats, costs: Floats, ruinous: NDArray[np.bool_]) -> tuple[Words, Words]:
    """Each row's costliest cause, and its reason: that, or two that would each ruin it alone.

    `costs` and `ruinous` are [cause, row].
    """
    rows = np.arange(len(mos))
    first = costs.argmax(axis=0)
    largest = costs[first, rows]
    worth_naming = (largest >= _LEAST_COST_WORTH_NAMING) | ((mos < GOOD_FROM) & (largest > 0))
    cause = _CAUSE_WORDS[np.where(worth_naming, first, len(CAUSES))]
    reason = cause.copy()
    both = np.flatnonzero(ruinous[first, rows] & (ruinous.sum(axis=0) > 1))
    others = np.where(ruinous[:, both], costs[:, both], -1)
    others[first[both], np.arange(len(both))] = -1
    reason[both] = _PAIRS[first[both], others.argmax(axis=0)]
    return cause, reason
