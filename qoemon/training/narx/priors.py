"""What the model should do where the ratings are silent. These hold no ratings: they are beliefs.

INRS always lost audio and video together, at a steady rate of at most 6%.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qoemon.scoring.emodel import audio_mos
from qoemon.training.narx.fit import Target
from qoemon.training.narx.runs import EVIDENCE, Run, replay_calls
from qoemon.training.narx.traffic import Call, audio_track, video_track
from qoemon.wire.columns import Flags, Floats

_SECONDS = 30
_FRAME_RATE = 25
_KEYFRAME_SECONDS = 10
_KEYFRAME_SIZE_FACTOR = 10
_WELL_CODED_BITRATES = (400_000, 1_000_000)
_AUDIO_LOSS_RATIOS = (0.01, 0.03, 0.05, 0.1, 0.2, 0.5)
_VIDEO_LOSS_RATIOS = (0.01, 0.03, 0.05)
_EMODEL_TOLERANCE = 0.1
_LEAST_SHARE_OF_VIDEO = 0.85
_HOPELESS_LOSS_RATIO, _HOPELESS_MOS = 0.5, 1.25


class _Scene(NamedTuple):
    bitrate: int
    video_loss_ratio: float = 0.0
    audio_loss_ratio: float = 0.0


def priors(rng: np.random.Generator) -> list[Target]:
    beliefs = [belief for bitrate in _WELL_CODED_BITRATES for belief in _beliefs(bitrate)]
    scenes = list(dict.fromkeys(scene for shares, _, _ in beliefs for scene in shares))
    calls = [_call(scene) for scene in scenes]
    targets = []
    for evidence in EVIDENCE:
        runs = dict(zip(scenes, replay_calls(calls, evidence, rng), strict=True))
        for shares, low, high in beliefs:
            terms = [_mean(runs[scene][0], share) for scene, share in shares.items()]
            targets.append(Target(terms, low, high))
    return targets


def _beliefs(bitrate: int) -> Iterator[tuple[dict[_Scene, float], float, float]]:
    """Each is a weighted sum of the mean scores of some calls, and its bounds."""
    clean = _Scene(bitrate)
    # Audio loss alone costs what the E-model says.
    for ratio in _AUDIO_LOSS_RATIOS:
        cost = audio_mos(0.0)[0] - audio_mos(ratio)[0]
        shares = {clean: 1.0, _Scene(bitrate, 0.0, ratio): -1.0}
        yield shares, cost * (1 - _EMODEL_TOLERANCE), cost * (1 + _EMODEL_TOLERANCE)
    # Video loss alone costs most of what loss of both does.
    for ratio in _VIDEO_LOSS_RATIOS:
        alone, both = _Scene(bitrate, ratio), _Scene(bitrate, ratio, ratio)
        yield (
            {clean: 1 - _LEAST_SHARE_OF_VIDEO, alone: -1.0, both: _LEAST_SHARE_OF_VIDEO},
            0,
            np.inf,
        )
    # Nobody can use a video that loses half its packets.
    yield {_Scene(bitrate, _HOPELESS_LOSS_RATIO): 1.0}, 1.0, _HOPELESS_MOS


def _mean(run: Run, share: float) -> tuple[Run, Floats]:
    return run, np.full(len(run.ends), share / len(run.ends))


def _call(scene: _Scene) -> Call:
    frames = np.arange(_SECONDS * _FRAME_RATE)
    sizes = np.where(frames % (_KEYFRAME_SECONDS * _FRAME_RATE), 1, _KEYFRAME_SIZE_FACTOR)
    frame_bytes = (sizes * scene.bitrate / 8 * _SECONDS / sizes.sum()).astype(np.int64)
    video, _ = video_track(frames / _FRAME_RATE, frame_bytes, 1200, delimited=False)
    audio = audio_track(_SECONDS)
    return Call(
        video._replace(lost=_scattered(len(video.lost), scene.video_loss_ratio)),
        audio._replace(lost=_scattered(len(audio.lost), scene.audio_loss_ratio)),
    )


def _scattered(count: int, ratio: float) -> Flags:
    """Looks random, but every stretch loses close to this share, so that no luck is learnt."""
    return np.arange(1, count + 1) * (5**0.5 - 1) / 2 % 1 < ratio
