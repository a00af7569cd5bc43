"""The loss that a sender's browser is told of, where a gateway has only passed it on."""

import numpy as np

from qoemon.ledger.window_counters import Counted
from qoemon.readings import Reading, Vantage
from qoemon.wire.columns import Flags, Floats

_FEWEST_VIDEO_PACKETS = 50
"""With no loss among so many, a link loses under 6% at odds of 20 to 1."""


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
