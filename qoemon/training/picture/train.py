"""From folders of pictures to an ONNX file."""

from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import torch

from qoemon.errors import UserError
from qoemon.scoring.patches import Pixels, cut_patches
from qoemon.scoring.picture_files import sampled_frames
from qoemon.scoring.stills import as_frame, open_picture
from qoemon.training.picture.datasets import photo_set, scene_set, scene_sources
from qoemon.training.picture.export import export
from qoemon.training.picture.fit import fit_head, fit_whole
from qoemon.training.picture.metrics import agreement, figure
from qoemon.training.picture.networks import Anchored, Network, PaperNetwork, SmallNetwork
from qoemon.training.picture.rated import RatedPicture
from qoemon.training.picture.splits import TEST, TRAINING, VALIDATION

# Progress reports need no more than this to show a trend.
_MOST_VALIDATION_PHOTOS = 200
_SCENES_A_VALIDATION_SCENE = 20
# What a clean, well-coded webcam picture scores.
_ANCHOR_MOS = 4.1

Examples = list[tuple[Pixels, float]]


@dataclass(frozen=True)
class Recipe:
    network: str
    pretrained: bool
    scenes: int
    steps: int
    seed: int
    anchor: Path | None


def train(
    rated: list[RatedPicture], clean: Path | None, recipe: Recipe, cache: Path, out: Path
) -> None:
    """Writes the model to `out`, and a checkpoint to `cache` at each report on the way."""
    training = [each for each in rated if each.split == TRAINING]
    if not training:
        raise UserError(f"none of the {len(rated)} rated pictures falls in the training set")
    anchor = _anchor_patches(recipe.anchor) if recipe.anchor else None
    torch.manual_seed(recipe.seed)
    network = SmallNetwork(recipe.pretrained) if recipe.network == "small" else PaperNetwork()
    network.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    validation = {"photos": _photo_examples([each for each in rated if each.split == VALIDATION])}
    sets = [photo_set(training, cache)]
    if clean:
        sources = scene_sources(clean, rated)
        sets.append(scene_set(sources[TRAINING], recipe.scenes, 0, cache))
        count = -(-recipe.scenes // _SCENES_A_VALIDATION_SCENE)
        held = scene_set(sources[VALIDATION], count, 1, cache)
        validation["scenes"] = [
            (held.patches[index], float(mos)) for index, mos in np.ndenumerate(held.mos)
        ]
    seen = " ".join(each.fingerprint() for each in rated if each.split != TEST)

    def report(progress: str) -> None:
        figures = "".join(
            f", validation {name} SRCC {figure(_srcc(network, examples))}"
            for name, examples in validation.items()
            if examples
        )
        click.echo(progress + figures, err=True)
        export(network, cache / "checkpoint.onnx", network=network.name, seen=seen)

    rng = np.random.default_rng(recipe.seed)
    if isinstance(network, SmallNetwork):
        fit_head(network, sets, cache, rng, report)
    fit_whole(network, sets, recipe.steps, rng, report)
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
