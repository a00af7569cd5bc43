"""Chooses each window's model, or the reason why it gets no score."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from qoemon.scoring.emodel import audio_mos
from qoemon.scoring.features import FEATURE_NAMES, audio_loss_ratio, features_of
from qoemon.scoring.narx import NARX_CAUSES, Narx
from qoemon.scoring.score import Score, main_cause
from qoemon.scoring.usable import audio_problem, is_idle, video_problem
from qoemon.tracking.windows import NO_MEDIA, StreamWindow, TrackWindow


class Usable(NamedTuple):
    """The tracks that a window is scored by, or why there are none."""

    video: TrackWindow | None = None
    audio: TrackWindow | None = None
    problem: str = NO_MEDIA


def usable_tracks(window: StreamWindow) -> Usable:
    of_video = video_problem(window.video) if window.video else NO_MEDIA
    of_audio = audio_problem(window.audio) if window.audio else NO_MEDIA
    audio = window.audio if of_audio is None else None
    if of_video is None:
        return Usable(window.video, audio)
    # Good audio says nothing for a video that is being sent and cannot be judged.
    if audio is not None and is_idle(of_video):
        return Usable(None, audio)
    return Usable(problem=of_audio if of_video == NO_MEDIA and of_audio else of_video)


def score_windows(windows: Sequence[StreamWindow], narx: Narx) -> list[Score]:
    scores, waiting, videos, audios = [], [], [], []
    for window in windows:
        video, audio, problem = usable_tracks(window)
        score = Score(window, problem)
        scores.append(score)
        if video is not None:
            waiting.append(score)
            videos.append(video)
            audios.append(audio)
            continue
        narx.forget(window.stream)  # its past is no longer the last three windows
        if audio is not None:
            loss_ratio = audio_loss_ratio(audio)
            mos, costs = audio_mos(loss_ratio, audio.codec, audio.rtt_seconds, audio.jitter_seconds)
            score.mos, score.model, score.costs = mos, "emodel", costs
            score.reason = main_cause(mos, costs)
    if waiting:
        features = features_of(videos, audios)
        predictions = narx.step([score.window.stream for score in waiting], features)
        masks = predictions.outside_training @ (1 << np.arange(len(FEATURE_NAMES)))
        columns = (column.tolist() for column in (predictions.mos, predictions.costs, masks))
        for score, values, mos, cost_row, outside in zip(waiting, features, *columns, strict=True):
            score.mos, score.model, score.features = mos, "narx", values
            score.costs = dict(zip(NARX_CAUSES, cost_row, strict=True))
            score.reason = main_cause(mos, score.costs)
            score.outside_training = _features_in(outside)
    return scores


@cache
def _features_in(mask: int) -> tuple[str, ...]:
    return tuple(name for bit, name in enumerate(FEATURE_NAMES) if mask >> bit & 1)
