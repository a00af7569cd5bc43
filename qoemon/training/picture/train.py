"""From folders of pictures to an ONNX file."""

from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import torch
from numpy.typing import NDArray

from qoemon.errors import UserError
from qoemon.pictures.files import sampled_frames
from qoemon.text import figure
from qoemon.training.picture.datasets import ExampleSet, describe, photo_set, scene_sets
from qoemon.training.picture.export import export
from qoemon.training.picture.fit import Draw, fitted, predicted
from qoemon.training.picture.metrics import agreement, srcc_interval
from qoemon.training.picture.networks import Anchored, Network, PaperNetwork, SmallNetwork
from qoemon.training.picture.rated import RatedPicture
from qoemon.training.picture.splits import TEST, TRAINING, fold_of

# What a clean, well-coded webcam picture scores.
_ANCHOR_MOS = 4.1
_WEIGHTS = (2, 1, 0.3)  # Of photos, scenes, and stills with damage in part.


@dataclass(frozen=True)
class Recipe:
    network: str
    scenes: int
    steps: int | None
    seed: int
    anchor: Path | None
    folds: int | None


def train(
    rated: list[RatedPicture], clean: Path | None, recipe: Recipe, cache: Path, out: Path
) -> None:
    """Writes the model to `out`. Prepared data stays in `cache`, where a second run finds it."""
    if not recipe.folds and not any(each.split == TRAINING for each in rated):
        raise UserError(f"none of the {len(rated)} rated pictures falls in the training set")
    rated = [each for each in rated if recipe.folds or each.split != TEST]
    torch.manual_seed(recipe.seed)
    blank = SmallNetwork() if recipe.network == "small" else PaperNetwork()
    if isinstance(blank, SmallNetwork):
        blank.backbone.load_imagenet_weights()
    blank.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    anchor = _anchor_descriptions(blank, recipe.anchor) if recipe.anchor else None
    sets = [photo_set(blank, rated, cache)]
    if clean:
        sets += scene_sets(blank, rated, clean, recipe.scenes, cache)

    scores = np.full(len(rated), np.nan)
    if recipe.folds:
        folds = np.array([fold_of(each.source, recipe.folds) for each in rated])
        if folds.min() == folds.max():
            raise UserError("all pictures fall in one fold: they need more sources")
        for fold in np.unique(folds):
            _fit_without(np.flatnonzero(folds == fold), blank, sets, recipe, scores)
    held = np.flatnonzero([not recipe.folds and each.split != TRAINING for each in rated])
    network = _fit_without(held, blank, sets, recipe, scores)
    _report("cross-validated" if recipe.folds else "validation", scores, rated)
    model = Anchored(network) if anchor is None else _anchored(network, anchor)
    export(model, out, seen=" ".join(each.fingerprint() for each in rated))


def _fit_without(
    held: NDArray[np.int64],
    blank: Network,
    sets: list[ExampleSet],
    recipe: Recipe,
    scores: NDArray[np.float64],
) -> Network:
    """Sees neither the held photos nor the scenes made of them, and writes their `scores`."""
    draws = [
        Draw(each, np.flatnonzero(~np.isin(each.subjects, held)), weight)
        for each, weight in zip(sets, _WEIGHTS, strict=False)
    ]
    network = fitted(blank, [draw for draw in draws if len(draw.scenes)], recipe.steps, recipe.seed)
    if len(held):
        scores[held] = predicted(network, sets[0].descriptions[held, 0])[:, 0]
    return network


def _report(name: str, scores: NDArray[np.float64], rated: list[RatedPicture]) -> None:
    known = np.flatnonzero(np.isfinite(scores))
    if len(known):
        ratings, sources = [rated[at].mos for at in known], [rated[at].source for at in known]
        result = agreement(scores[known], ratings)
        low, high = srcc_interval(scores[known], ratings, sources)
        click.echo(
            f"{name} SRCC {figure(result.srcc, 3)} (95%: {low:.3f} to {high:.3f}),"
            f" PLCC {figure(result.plcc, 3)}, on {len(known)} pictures",
            err=True,
        )


def _anchor_descriptions(network: Network, clip: Path) -> NDArray[np.generic]:
    frames = (each.frame for each in sampled_frames(clip, 1))
    described = (describe(network, frame, sample) for sample, frame in enumerate(frames))
    usable = [each for each in described if each is not None]
    if not usable:
        raise UserError(f"{clip}: too small to be an anchor")
    return np.stack(usable)


def _anchored(network: Network, descriptions: NDArray[np.generic]) -> Anchored:
    raw = float(predicted(network, descriptions)[:, 0].mean())
    click.echo(f"anchor: {raw:.2f} now reads as {_ANCHOR_MOS}", err=True)
    # A network that puts the anchor at an end of its scale leaves nothing there to stretch.
    return Anchored(network, min(max(raw, 1.1), 4.9), _ANCHOR_MOS)
