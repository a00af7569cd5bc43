"""What can hurt a stream, and the rule that names it."""

from enum import IntEnum

from qoemon.native import TableRow
from qoemon.scoring.grades import GOOD_FROM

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

_LEAST_COST_WORTH_NAMING = 0.15
_PAIRS = [[f"{first} and {second}" for second in CAUSES] for first in CAUSES]


class Cause(IntEnum):
    """Their places in `CAUSES`, and so in a row of costs or among the bits of a set."""

    VIDEO_LOSS, AUDIO_LOSS, LOW_BITRATE, LOW_FRAME_RATE, AUDIO_CODEC, DELAY = range(6)
    OUTAGE, FREEZES, LOW_RESOLUTION, LIP_SYNC, LATE_AUDIO, RECOVERY = range(6, 12)


CAUSE_COUNT = 12


def total_cost(costs: TableRow) -> float:
    total = 0.0
    for cause in range(CAUSE_COUNT):
        total += costs.get(cause)
    return total


def scale_costs(costs: TableRow, factor: float) -> None:
    for cause in range(CAUSE_COUNT):
        costs.put(cause, costs.get(cause) * factor)


def _costliest(costs: TableRow, among: int) -> int:
    found = -1
    for cause in range(CAUSE_COUNT):
        if among >> cause & 1 and (found < 0 or costs.get(cause) > costs.get(found)):
            found = cause
    return found


def cause_of(mos: float, costs: TableRow) -> str:
    first = _costliest(costs, -1)
    largest = costs.get(first)
    worth_naming: bool = largest >= _LEAST_COST_WORTH_NAMING or (mos < GOOD_FROM and largest > 0)
    return CAUSES[first] if worth_naming else NO_IMPAIRMENT


def reason_of(cause: str, costs: TableRow, ruinous: int) -> str:
    """The cause, or two that would each ruin the window alone. `ruinous` has a bit for each."""
    first = _costliest(costs, -1) if ruinous else 0
    others = ruinous & ~(1 << first)
    return _PAIRS[first][_costliest(costs, others)] if 0 < others < ruinous else cause
