"""From folders of pictures to an ONNX file."""

import math
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import torch

from qoemon.errors import UserError
from qoemon.pictures.files import sampled_frames
from qoemon.pictures.patches import Pixels, cut_patches
from qoemon.pictures.stills import as_frame, open_picture
from qoemon.text import figure
from qoemon.training.picture.datasets import photo_set, scene_set, scene_sources
from qoemon.training.picture.export import export
from qoemon.training.picture.fit import fit_paper, fit_small
from qoemon.training.picture.metrics import agreement
from qoemon.training.picture.networks import Anchored, Network, PaperNetwork, SmallNetwork
from qoemon.training.picture.rated import RatedPicture
from qoemon.training.picture.splits import TEST, TRAINING, VALIDATION
from qoemon.training.picture.synthetic import EVERYDAY, RUINOUS

# Progress reports need no more than this to show a trend.
_MOST_VALIDATION_PHOTOS = 200
_VALIDATION_SHARE = 1 / 20
_RUINED_SHARE = 1 / 16
# What a clean, well-coded webcam picture scores.
_ANCHOR_MOS = 4.1

Examples = list[tuple[Pixels, float]]


@dataclass(frozen=True)
class Recipe:
    network: str
    scenes: int
    steps: int | None
    seed: int
    anchor: Path | None


def train(
    rated: list[RatedPicture], clean: Path | None, recipe: Recipe, cache: Path, out: Path
) -> None:
    """Writes the model to `out`. Prepared data stays in `cache`, where a second run finds it."""
    training = [each for each in rated if each.split == TRAINING]
    if not training:
        raise UserError(f"none of the {len(rated)} rated pictures falls in the training set")
    anchor = _anchor_patches(recipe.anchor) if recipe.anchor else None
    torch.manual_seed(recipe.seed)
    network = SmallNetwork() if recipe.network == "small" else PaperNetwork()
    if isinstance(network, SmallNetwork):
        network.backbone.load_imagenet_weights()
    network.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    validation = {"photos": _photo_examples([each for each in rated if each.split == VALIDATION])}
    sets = [(photo_set(training, cache), 1.0)]
    if clean:
        sources = scene_sources(clean, rated)
        sets.append((scene_set(sources[TRAINING], EVERYDAY, recipe.scenes, 0, cache), 1))
        count = math.ceil(recipe.scenes * _RUINED_SHARE)
        sets.append((scene_set(sources[TRAINING], RUINOUS, count, 2, cache), _RUINED_SHARE))
        count = math.ceil(recipe.scenes * _VALIDATION_SHARE)
        held = scene_set(sources[VALIDATION], EVERYDAY, count, 1, cache)
        validation["scenes"] = [
            (held.patches[index], float(mos)) for index, mos in np.ndenumerate(held.mos)
        ]
    seen = " ".join(each.fingerprint() for each in rated if each.split != TEST)

    rng = np.random.default_rng(recipe.seed)
    if isinstance(network, SmallNetwork):
        fitting = fit_small(network, sets, recipe.steps, rng, cache)
    else:
        fitting = fit_paper(network, sets, recipe.steps, rng)
    for progress in fitting:
        figures = [
            f"validation {name} SRCC {figure(_srcc(network, examples), 3)}"
            for name, examples in validation.items()
            if examples
        ]
        click.echo(", ".join([progress, *figures]), err=True)
    export(_anchored(network, anchor) if anchor else network, out, network=network.name, seen=seen)


def _anchor_patches(clip: Path) -> list[Pixels]:
    cuts = (cut_patches(frame) for _, frame in sampled_frames(clip, 1))
    frames = [patches for patches in cuts if patches is not None]
    if not frames:
        raise UserError(f"{clip}: too small or too empty to be an anchor")
    return frames


def _anchored(network: Network, frames: list[Pixels]) -> Anchored:
    with torch.no_grad():
        raw = float(np.mean([network(torch.from_numpy(patches)).item() for patches in frames]))
    click.echo(f"anchor: {raw:.2f} now reads as {_ANCHOR_MOS}", err=True)
    # A network that puts the anchor at an end of its scale leaves nothing there to stretch.
    return Anchored(network, min(max(raw, 1.1), 4.9), _ANCHOR_MOS)


def _photo_examples(pictures: list[RatedPicture]) -> Examples:
    return [
        (patches, each.mos)
        for each in pictures[:_MOST_VALIDATION_PHOTOS]
        if (patches := cut_patches(as_frame(open_picture(each.path)))) is not None
    ]


def _srcc(network: Network, examples: Examples) -> float | None:
    square = slice(network.training_side)
    with torch.no_grad():
        scores = [
            network(torch.tensor(patches[..., square, square])).item() for patches, _ in examples
        ]
    return agreement(scores, [mos for _, mos in examples]).srcc
