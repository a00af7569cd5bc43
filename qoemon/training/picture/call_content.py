"""Judges `picture_loss` against VMAF on what calls carry: a webcam's clip, and slides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from qoemon.errors import UserError
from qoemon.pictures.files import sampled_frames
from qoemon.pictures.frames import to_video
from qoemon.pictures.model import PictureModel
from qoemon.text import figure, table
from qoemon.training.picture import damage
from qoemon.training.picture.metrics import agreement
from qoemon.training.picture.scenes import FRAMES, LINES, Scene, screen_scene
from qoemon.training.picture.slides import slide
from qoemon.training.picture.synthetic import CLEAN_MOS, Example, labelled

_SIZE = LINES * 16 // 9, LINES
_DAMAGES = (damage.untouched, damage.well_coded, *[damage.compressed] * 4, damage.lossy)
_WEBCAM_MOS = 4.1
_SECONDS_BETWEEN_SCENES = 2
_CLEAN_BELOW, _DAMAGED_FROM = 0.3, 1.0
_SEED = 2
"""Training draws its scenes from other seeds."""


@dataclass(frozen=True)
class Result:
    model: str
    frames: int
    srcc: float | None
    srcc_without_qp: float | None
    clean_frames: int
    clean_as_damaged: float
    clips: dict[str, float]
    """The mean `picture_loss` of each clip as it is."""


def evaluate_calls(clips: Sequence[Path], paths: dict[str, Path], scenes: int) -> list[Result]:
    """The first clip is the source of the webcam's scenes, so it should be the best coded."""
    models = {name: PictureModel(path) for name, path in paths.items()}
    labels = []
    losses: dict[str, list[list[float]]] = {name: [] for name in models}
    for sample, each in enumerate(_examples(clips[0], scenes)):
        labels.append(each.loss)
        for name, model in models.items():
            verdicts = (model.judge(each.frame, sample, qp) for qp in (each.qp, None))
            losses[name].append([np.nan if v is None else v.picture_loss or 0 for v in verdicts])
    of_clips = {clip.name: _mean_losses(clip, list(models.values())) for clip in clips}
    results = []
    for place, (name, found) in enumerate(losses.items()):
        rows = np.column_stack([labels, found])
        label, loss, without_qp = rows[~np.isnan(rows).any(axis=1)].T
        srcc, alone = (agreement(each, label).srcc for each in (loss, without_qp))
        alarms = loss[label < _CLEAN_BELOW] >= _DAMAGED_FROM
        own = {clip: means[place] for clip, means in of_clips.items()}
        results.append(
            Result(name, len(label), srcc, alone, len(alarms), float(alarms.mean()), own)
        )
    return results


def _examples(clip: Path, scenes: int) -> Iterator[Example]:
    rng, frames = np.random.default_rng([_SEED, 0]), sampled_frames(clip, 0)
    for number in range(scenes):
        # Every other scene is the webcam's, while its clip lasts.
        run = list(islice(frames, 25 * _SECONDS_BETWEEN_SCENES * (number % 2)))[-FRAMES:]
        if len(run) == FRAMES:
            scene = Scene([to_video(each.frame, *_SIZE) for each in run], _WEBCAM_MOS)
        else:
            scene = screen_scene(slide(_SIZE, rng), CLEAN_MOS, rng)
        yield from labelled(scene, _DAMAGES, rng)


def _mean_losses(clip: Path, models: Sequence[PictureModel]) -> list[float]:
    rows = [
        [verdict.picture_loss or 0 for model in models if (verdict := model.judge(frame, at, qp))]
        for at, (_, frame, qp) in enumerate(sampled_frames(clip, _SECONDS_BETWEEN_SCENES))
    ]
    if not (rows := [row for row in rows if len(row) == len(models)]):
        raise UserError(f"{clip}: too small or too empty to judge")
    return [float(each) for each in np.mean(rows, axis=0)]


def calls_table(results: list[Result]) -> str:
    rows = [["model", "frames", "SRCC", "without QP", "clean as damaged", *results[0].clips]]
    rows += [
        [
            *(each.model, str(each.frames), figure(each.srcc, 3), figure(each.srcc_without_qp, 3)),
            f"{each.clean_as_damaged:.1%} of {each.clean_frames}",
            *(figure(loss, 2) for loss in each.clips.values()),
        ]
        for each in results
    ]
    return table(rows)
