"""What no set of ratings covers. These are beliefs, and they hold beside any model."""

from collections.abc import Sequence

from qoemon.native import clip, known_or

BEST_MOS = 4.5
"""What people give a flawless call, and the top of the E-model."""

_OUTAGE_SECONDS, _OUTAGE_CEILINGS = (0.0, 1.0, 2.5, 5.0), (5.0, 3.7, 2.3, 1.0)
_SHARE_OF_ENDED_OUTAGE = 0.2
# ITU-R BT.1359's thresholds of notice, and G.1070's slopes beyond them.
_UNNOTICED_PICTURE_LAG_SECONDS, _UNNOTICED_SOUND_LAG_SECONDS = 0.1, 0.185
_SHARE_LOST_A_SECOND, _MOST_LOST_TO_SYNC = 0.35, 0.4


def outage_ceiling(seconds: float, seconds_before: float) -> float:
    """The most that a window can score. An outage that goes on counts from the window before."""
    before = seconds_before if seconds > 0 else _SHARE_OF_ENDED_OUTAGE * seconds_before
    return interpolated(seconds + before, _OUTAGE_SECONDS, _OUTAGE_CEILINGS)


def share_lost_to_sync(sync_seconds: float) -> float:
    """Of the score above 1."""
    noticed = max(
        sync_seconds - _UNNOTICED_PICTURE_LAG_SECONDS, -sync_seconds - _UNNOTICED_SOUND_LAG_SECONDS
    )
    return clip(known_or(noticed, 0) * _SHARE_LOST_A_SECOND, 0, _MOST_LOST_TO_SYNC)


def interpolated(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """As `np.interp`, for one number."""
    left: float = xs[0]
    low: float = ys[0]
    if x <= left:
        return low
    for place in range(1, len(xs)):
        right: float = xs[place]
        high: float = ys[place]
        if x < right:
            return low + (high - low) / (right - left) * (x - left)
        left, low = right, high
    return low
