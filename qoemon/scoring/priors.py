"""What no set of ratings covers. These are beliefs, and they hold beside any model."""

import numpy as np

from qoemon.wire.columns import Floats

BEST_MOS = 4.5
"""What people give a flawless call, and the top of the E-model."""

_OUTAGE_SECONDS, _OUTAGE_CEILINGS = (0.0, 1.0, 2.5, 5.0), (5.0, 3.7, 2.3, 1.0)
_SHARE_OF_ENDED_OUTAGE = 0.2
# ITU-R BT.1359's thresholds of notice, and G.1070's slopes beyond them.
_UNNOTICED_PICTURE_LAG_SECONDS, _UNNOTICED_SOUND_LAG_SECONDS = 0.1, 0.185
_SHARE_LOST_A_SECOND, _MOST_LOST_TO_SYNC = 0.35, 0.4


def outage_ceiling(seconds: Floats, seconds_before: Floats) -> Floats:
    """The most that a window can score. An outage that goes on counts from the window before."""
    before = np.where(seconds > 0, seconds_before, _SHARE_OF_ENDED_OUTAGE * seconds_before)
    ceiling: Floats = np.interp(seconds + before, _OUTAGE_SECONDS, _OUTAGE_CEILINGS)
    return ceiling


def share_lost_to_sync(sync_seconds: Floats) -> Floats:
    """Of the score above 1."""
    noticed = np.fmax(
        sync_seconds - _UNNOTICED_PICTURE_LAG_SECONDS, -sync_seconds - _UNNOTICED_SOUND_LAG_SECONDS
    )
    share: Floats = np.clip(np.nan_to_num(noticed) * _SHARE_LOST_A_SECOND, 0, _MOST_LOST_TO_SYNC)
    return share
