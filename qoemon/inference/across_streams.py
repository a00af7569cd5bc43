"""Rules that need a whole window, or another stream or way in. They work on columns."""

import numpy as np

from qoemon.ledger.window_counters import Seen
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Flags, Floats

_NACK_TRIES = 3
"""A packet stays lost only if it and two retransmissions are. Fitted to `downloss5`."""
_SLACK_SECONDS = 0.5
"""A downlink's and its uplink's counts of one window may be this far apart (`blackout-up`)."""


def inherited_outage(upstream_outage: Floats, flowing_seconds: Floats) -> Floats:
    """A viewer cannot get what never reached the gateway, but what it was seen to get stands."""
    return np.minimum(upstream_outage, WINDOW_SECONDS - flowing_seconds + _SLACK_SECONDS)


def outage_of_statistics(
    by_counts: Floats, by_link: Floats, silence: Floats, silence_counts: Flags, by_viewer: Flags
) -> Floats:
    """Tracks that stop together are an outage, unless a better witness sees none."""
    told = by_link + np.where(silence_counts, silence, 0)
    # A viewer has counted all of an outage, where a gateway's catch-up adds its first second.
    outage = np.where(by_viewer, np.fmax(by_counts, told), by_counts + told)
    return np.minimum(outage, WINDOW_SECONDS)


def loss_behind_feedback(table: Floats, video: bool, downlink: Flags) -> tuple[Floats, Floats]:
    """The share of packets lost further on, before and after repair; NaN with no sign of it.

    A retransmission that fills no gap here was meant for one further on. Audio is not sent again,
    so it is taken to lose the same share as the video beside it.
    """
    seen = table.T
    gaps, resent = seen[Seen.ALL_MISSING], seen[Seen.ALL_RESENT]
    # A receiver also asks, and asks again, for what was late or lost before it reached us.
    unanswered = seen[Seen.ALL_NACKS] - _NACK_TRIES * (gaps + seen[Seen.ALL_LATE])
    lost = np.where(resent > 0, resent, unanswered * (unanswered >= _NACK_TRIES))
    share = np.minimum(lost / np.maximum(seen[Seen.ALL_PACKETS] + gaps + resent, 1), 1)
    # With gaps we may be at the receiver, where they are the truth.
    telling = (seen[Seen.ANSWERED] > 0) & (downlink | ((gaps == 0) & (seen[Seen.ALL_PACKETS] > 0)))
    share = np.where(telling, share, np.nan)
    return share, np.where((resent > 0) & video, share**_NACK_TRIES, share)
