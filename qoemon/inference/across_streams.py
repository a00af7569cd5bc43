"""Rules that need a whole window, or another stream or way in. They work on columns."""

import numpy as np

from qoemon.ledger.window_counters import Counted, Seen
from qoemon.readings import Reading, Vantage
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Flags, Floats

_NACK_TRIES = 3
"""A packet stays lost only if it and two retransmissions are. Fitted to `downloss5`."""
_FEWEST_VIDEO_PACKETS = 50
"""With no loss among so many, a link loses under 6% at odds of 20 to 1."""
_SLACK_SECONDS = 0.5
"""A downlink's and its uplink's counts of one window may be this far apart (`blackout-up`)."""


def inherited_outage(upstream_outage: Floats, flowing_seconds: Floats) -> Floats:
    """A viewer cannot get what never reached the gateway, but what it was seen to get stands."""
    return np.minimum(upstream_outage, WINDOW_SECONDS - flowing_seconds + _SLACK_SECONDS)


def inherited_freeze(upstream_frozen: Floats, flowing_seconds: Floats) -> Floats:
    """An SFU sends on nothing of a video whose frames do not reach it whole."""
    idle = WINDOW_SECONDS - flowing_seconds
    return np.where(idle > flowing_seconds, np.minimum(upstream_frozen, idle), np.nan)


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
    so it is taken to lose the same share as the video beside it. A NACK that gets no answer shows
    no loss by itself, since it may be for a probe.
    """
    seen = table.T
    gaps, resent = seen[Seen.ALL_MISSING], seen[Seen.ALL_RESENT]
    share = np.minimum(resent / np.maximum(seen[Seen.ALL_PACKETS] + gaps + resent, 1), 1)
    # With gaps we may be at the receiver, where they are the truth.
    telling = (seen[Seen.ANSWERED] > 0) & (downlink | ((gaps == 0) & (seen[Seen.ALL_PACKETS] > 0)))
    share = np.where(telling, share, np.nan)
    return share, share**_NACK_TRIES if video else share


def discount_relayed_loss(audio: Floats, video: Floats | None, has_viewers: Flags) -> None:
    """mediasoup reports its worst viewer's loss of audio to the sender, so that Opus adds FEC.

    So such loss is in doubt, as far as the same sender's video does not show it. Where the viewers
    themselves tell what they got, it is dropped.
    """
    most = np.zeros(len(audio))
    has_video = np.zeros(len(audio), np.bool_)
    if video is not None:
        lost, asked = (video[:, Counted.READINGS + it] for it in (Reading.LOST, Reading.NACKS))
        sent = video[:, Counted.EXPECTED]
        has_video = (sent >= _FEWEST_VIDEO_PACKETS) & (lost >= 0)
        share = np.where(has_video, np.fmax(lost, asked) / np.maximum(sent, 1), 0)
        most = 2 * share * audio[:, Counted.EXPECTED]
    in_doubt = (audio[:, Counted.VANTAGE] == Vantage.SENDER) & (audio[:, Counted.GAPS] > most)
    dropped = in_doubt & has_video & has_viewers
    for column in (Counted.GAPS, Counted.LOST):
        audio[dropped, column] = np.minimum(audio[:, column], np.floor(most))[dropped]
    audio[:, Counted.MAY_BE_RELAYED] = in_doubt & ~dropped & (most < audio[:, Counted.GAPS] / 2)
