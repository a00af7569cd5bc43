"""Replays each INRS clip several ways, and ties each replay's scores to the clip's rating."""

import numpy as np

from qoemon.errors import UserError
from qoemon.training.narx.columns import sized
from qoemon.training.narx.inrs import Inrs, call_of
from qoemon.training.narx.rated import Rated, mean_of
from qoemon.training.narx.replay import replayed_traffic
from qoemon.training.narx.traffic import EPOCH, call_of_window, rtcp_reports, rtp_headers
from qoemon.windows import WINDOW_SECONDS

EVIDENCE = ("packets", "reports")
_TRAINING_REPLAYS = 4
_WEIGHT_OF_A_CLIP = 2.0
_READABLE = sized(720.0) | {"video.codec": "h264"}


def training_replays(inrs: Inrs, rng: np.random.Generator) -> dict[str, Rated]:
    """By evidence. `payloads` is `packets` with the size and codec that clear video would show."""
    found = {kind: replay_clips(inrs, kind, rng, _TRAINING_REPLAYS) for kind in EVIDENCE}
    once = np.arange(len(found["packets"].low)) < len(inrs.clips)
    return found | {"payloads": found["packets"].select(once).hiding(_READABLE, 1.0)}


def replay_clips(
    inrs: Inrs, evidence: str, rng: np.random.Generator, count: int, as_sent: bool = False
) -> Rated:
    """A rating for every clip in the first replay, then in the second, and so on."""
    times = np.linspace(0, inrs.rating_seconds.max(), 200)
    # A rating is taken as the mean of what was watched before it. Each clip's own rating times
    # would give away its quality, so all clips share one curve.
    watched = np.minimum(times[:, None] / inrs.rating_seconds, 1).mean(axis=1)

    replays = []
    for _ in range(count):
        calls = [call_of(clip, rng, as_sent) for clip in inrs.clips]
        datagrams = rtp_headers(calls) if evidence == "packets" else rtcp_reports(calls, rng)
        streams = replayed_traffic(datagrams)
        video = streams.columns["video.usable"]
        clip = np.where(video, call_of_window(streams.columns), -1)
        if len(missing := np.setdiff1d(range(len(calls)), clip)):
            name = inrs.clips[missing[0]].source.name
            raise UserError(f"a clip of {name} has no window that can be scored")
        starts = EPOCH + np.array([call.start_seconds for call in calls])
        ends = streams.columns["end"] - starts[clip]
        shares = np.interp(ends, times, watched) - np.interp(ends - WINDOW_SECONDS, times, watched)
        mix, weight = mean_of(clip, len(calls), shares), _WEIGHT_OF_A_CLIP * len(calls) / count
        replays.append(Rated.of(streams, mix, inrs.mos, weight, range(len(calls))))
    return Rated.join(replays)
