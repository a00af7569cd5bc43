"""Scores rated pictures that no model has seen, with each model and each baseline."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import av
import click
import numpy as np
from PIL import Image

from qoemon.errors import UserError
from qoemon.pictures.model import PictureModel
from qoemon.pictures.stills import as_frame, open_picture
from qoemon.runtime import SHIPPED_MODELS
from qoemon.text import figure, table
from qoemon.training.picture import brisque
from qoemon.training.picture.metrics import agreement, classes, srcc_interval
from qoemon.training.picture.rated import RatedPicture
from qoemon.training.picture.splits import TEST

SHIPPED = {
    "shipped": SHIPPED_MODELS / "picture.onnx",
    "paper": SHIPPED_MODELS / "picture-paper.onnx",
}


@dataclass(frozen=True)
class Result:
    model: str
    pictures: int
    srcc: float | None
    srcc_interval: tuple[float, float] | None
    plcc: float | None
    accuracy: float
    cpu_seconds: float | None
    """For one picture."""


def evaluate(rated: list[RatedPicture], paths: dict[str, Path], side: int | None) -> list[Result]:
    """With `side`, each picture is first scaled to a square, so that its size tells nothing."""
    models = {name: PictureModel(path) for name, path in paths.items()}
    for name in [name for name, model in models.items() if not held_out(rated, [model])]:
        click.echo(f"{name} is left out: it has no test pictures here that it never saw", err=True)
        del models[name]
    scorers: dict[str, Callable[[av.VideoFrame], float | None]] = {
        name: model.score for name, model in models.items()
    }
    if brisque.PARAMETERS.is_dir():
        scorers["brisque"] = brisque.Brisque().score
    else:
        click.echo("BRISQUE is left out: its parameters come with Debian's opencv-data", err=True)

    ratings: list[float] = []
    sources: list[str] = []
    scores: dict[str, list[float | None]] = {name: [] for name in scorers}
    seconds = dict.fromkeys(scorers, 0.0)
    for each in held_out(rated, list(models.values())):
        picture = open_picture(each.path)
        frame = as_frame(
            picture.resize((side, side), Image.Resampling.BICUBIC) if side else picture
        )
        row = {}
        for name, scorer in scorers.items():
            start = time.process_time()
            row[name] = scorer(frame)
            seconds[name] += time.process_time() - start
            if row[name] is None:
                click.echo(f"{each.path}: left out, as too small or too empty to judge", err=True)
                break
        else:
            ratings.append(each.mos)
            sources.append(each.source)
            for name, score in row.items():
                scores[name].append(score)
    if not ratings:
        raise UserError("no picture is left to evaluate on: all were used in training, or blank")

    scores["majority"] = [np.bincount(classes(ratings)).argmax() + 0.5] * len(ratings)
    return [
        Result(
            name,
            len(ratings),
            **asdict(agreement(np.array(values, float), ratings)),
            srcc_interval=srcc_interval(np.array(values, float), ratings, sources)
            if name in scorers
            else None,
            cpu_seconds=seconds[name] / len(ratings) if name in seconds else None,
        )
        for name, values in scores.items()
    ]


def held_out(rated: list[RatedPicture], models: list[PictureModel]) -> list[RatedPicture]:
    """All of a set that is new to every model; otherwise the unseen part of its test split."""
    seen = {each for model in models for each in model.metadata.get("seen", "").split()}
    unseen = [each for each in rated if each.fingerprint() not in seen]
    return unseen if len(unseen) == len(rated) else [each for each in unseen if each.split == TEST]


def results_table(results: list[Result]) -> str:
    rows = [("model", "pictures", "SRCC", "95% interval", "PLCC", "accuracy", "CPU ms")]
    rows += [
        (
            each.model,
            str(each.pictures),
            figure(each.srcc, 3),
            " to ".join(figure(end, 3) for end in each.srcc_interval or [None]),
            figure(each.plcc, 3),
            f"{each.accuracy:.1%}",
            figure(each.cpu_seconds and each.cpu_seconds * 1000, 0),
        )
        for each in results
    ]
    return table(rows)
