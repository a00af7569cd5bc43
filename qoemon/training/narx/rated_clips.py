"""Replays each INRS clip several ways, and ties each replay's scores to the clip's rating."""

from typing import NamedTuple

import numpy as np

from qoemon.errors import UserError
from qoemon.training.narx.fit import Target
from qoemon.training.narx.inrs import Inrs, call_of
from qoemon.training.narx.runs import EVIDENCE, replay_calls
from qoemon.windows import WINDOW_SECONDS, Evidence
from qoemon.wire.columns import Floats

_TRAINING_REPLAYS = 4


class Replay(NamedTuple):
    """Every clip, sent once, as one kind of evidence shows it."""

    evidence: Evidence
    targets: list[Target]


def replay_clips(
    inrs: Inrs, rng: np.random.Generator, count: int = _TRAINING_REPLAYS, as_sent: bool = False
) -> list[Replay]:
    times = np.linspace(0, inrs.rating_seconds.max(), 200)
    # A rating is taken as the mean of what was watched before it. Each clip's own rating times
    # would give away its quality, so all clips share one curve.
    watched = np.minimum(times[:, None] / inrs.rating_seconds, 1).mean(axis=1)

    def share_of_rating(ends: Floats) -> Floats:
        before = np.interp(ends - WINDOW_SECONDS, times, watched)
        share: Floats = np.interp(ends, times, watched) - before
        return share

    replays = []
    for evidence in EVIDENCE * count:
        calls = [call_of(clip, rng, as_sent) for clip in inrs.clips]
        targets = []
        for clip, runs in zip(inrs.clips, replay_calls(calls, evidence, rng), strict=True):
            if not (total := sum(share_of_rating(run.ends).sum() for run in runs)):
                raise UserError(f"a clip of {clip.source.name} has no window that can be scored")
            terms = [(run, share_of_rating(run.ends) / total) for run in runs]
            targets.append(Target(terms, clip.mos, clip.mos, 1 / (len(EVIDENCE) * count)))
        replays.append(Replay(evidence, targets))
    return replays
