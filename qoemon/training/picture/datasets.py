"""The two kinds of training data, described by a network's fixed part and kept between runs."""

import hashlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import click
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from qoemon.errors import UserError
from qoemon.pictures.model import model_inputs
from qoemon.pictures.screen import look_at
from qoemon.pictures.stills import as_frame, open_picture
from qoemon.training.picture.networks import Network
from qoemon.training.picture.rated import RatedPicture
from qoemon.training.picture.synthetic import Example, Source, labelled_scene, spotted_scene

_VERSIONS_OF_A_PHOTO = 6
_FORMAT = 2
"""Of the cached files, so that an older release's are not taken for these."""


@dataclass(frozen=True)
class ExampleSet:
    """A photo is a scene too. Its versions are mirrored or not, with patches elsewhere."""

    descriptions: NDArray[Any]
    """[scene, version, ...]"""
    labels: NDArray[np.float32]
    """[scene, version, MOS and loss]"""
    subjects: NDArray[np.int64]
    """Each scene's place among the rated pictures. Negative, or past their end, for others."""


def describe(
    network: Network, frame: av.VideoFrame, sample: int = 0, qp: float | None = None
) -> NDArray[Any] | None:
    if (views := look_at(frame, sample)) is None:
        return None
    inputs = {name: torch.from_numpy(each) for name, each in model_inputs(views, qp).items()}
    description = network.describe(**inputs)
    return (description.half() if description.is_floating_point() else description).numpy()


def photo_set(network: Network, rated: list[RatedPicture], cache: Path) -> ExampleSet:
    def versions(photo: RatedPicture) -> list[Example]:
        picture = open_picture(photo.path)
        if look_at(as_frame(picture)) is None:
            size = f"{picture.width}×{picture.height}"
            raise UserError(f"{photo.path}: {size} is too small to train on")
        both = picture, picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return [Example(as_frame(each), photo.mos, 0) for each in both] * (
            _VERSIONS_OF_A_PHOTO // 2
        )

    recipe = [(each.fingerprint(), each.mos) for each in rated]
    return _cached(network, cache, "photos", recipe, enumerate(map(versions, rated)), len(rated))


def scene_sets(
    network: Network, rated: list[RatedPicture], clean: Path, count: int, cache: Path
) -> list[ExampleSet]:
    """Rated photos serve as subjects too, since they show what poor cameras really make."""
    suffixes = Image.registered_extensions()
    flawless = [
        Source(path)
        for path in sorted(clean.rglob("*"))
        if suffixes.get(path.suffix.lower()) in Image.OPEN and not path.name.startswith(".")
    ]
    if not flawless:
        raise UserError(f"{clean}: no pictures here")
    sources = [Source(each.path, each.mos) for each in rated] + flawless
    recipe = [(each.path.name, each.path.stat().st_size, each.rating) for each in sources]
    scenes = (labelled_scene(sources, np.random.default_rng(index)) for index in range(count))
    spots = 1 + count // 3
    spotted = (spotted_scene(sources, np.random.default_rng([1, index])) for index in range(spots))
    return [
        _cached(network, cache, "scenes", recipe, scenes, count),
        _cached(network, cache, "stills", recipe, spotted, spots),
    ]


def _cached(
    network: Network,
    cache: Path,
    name: str,
    recipe: object,
    scenes: Iterable[tuple[int, list[Example]]],
    count: int,
) -> ExampleSet:
    """Maps the set from its file, which is first written from `scenes` if it is not there."""
    digest = hashlib.sha256(repr((network.name, _FORMAT, recipe, count)).encode()).hexdigest()[:16]
    path = cache / f"{name}-{digest}.npy"
    if not path.exists():
        partial, table = path.with_suffix(".partial"), None
        with click.progressbar(scenes, count, f"Preparing {count} {name}", file=sys.stderr) as bar:
            for index, (subject, versions) in enumerate(bar):
                described = np.array(
                    [describe(network, each.frame, at, each.qp) for at, each in enumerate(versions)]
                )
                if table is None:
                    record = [
                        ("descriptions", described.dtype, described.shape),
                        ("labels", "f4", (len(versions), 2)),
                        ("subject", "i8"),
                    ]
                    table = np.lib.format.open_memmap(partial, "w+", np.dtype(record), (count,))
                table[index] = described, [(each.mos, each.loss) for each in versions], subject
        partial.rename(path)
    table = np.load(path, "r")
    return ExampleSet(table["descriptions"], np.array(table["labels"]), np.array(table["subject"]))
