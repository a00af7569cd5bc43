"""The two kinds of training data, as arrays of patches that are kept on disk between runs."""

import hashlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from qoemon.errors import UserError
from qoemon.pictures.patches import MIN_SIDE, PATCH, Pixels, as_watched, patches_at
from qoemon.pictures.stills import as_frame, open_picture
from qoemon.training.picture.rated import RatedPicture
from qoemon.training.picture.splits import TRAINING, VALIDATION, split_of
from qoemon.training.picture.synthetic import SCENE, Damages, Source, labelled_scenes

_PATCHES_A_PHOTO = 48
# 3 GB: a set as large as KonIQ-10k gets fewer patches a photo.
_MOST_PHOTO_PATCHES = 64_000
# The best rated photos also serve as sources of scenes. There they are seen at their own size and
# not enlarged, which is worth a little.
_SOURCE_FROM_MOS = 3.9
_UNENLARGED_BONUS = 0.3


@dataclass(frozen=True)
class PatchSet:
    name: str
    patches: NDArray[Any]
    """[scene, version, patch, ...]: pixels or descriptions. A photo is a scene of one version."""
    mos: NDArray[np.float32]
    """[scene, version]"""


def photo_set(pictures: list[RatedPicture], cache: Path) -> PatchSet:
    """Patches from random places in each photo, at the size at which the model sees it."""
    count = int(np.clip(_MOST_PHOTO_PATCHES // len(pictures), 8, _PATCHES_A_PHOTO))
    record = np.dtype([("patches", "u1", (1, count, 3, PATCH, PATCH)), ("mos", "f4", (1,))])
    rng = np.random.default_rng(0)
    records = ((_random_patches(each.path, count, rng), each.mos) for each in pictures)
    recipe = [(each.fingerprint(), each.mos) for each in pictures]
    return _cached(cache, "photos", recipe, record, records, len(pictures))


def scene_set(
    sources: list[Source], damages: Damages, count: int, seed: int, cache: Path
) -> PatchSet:
    recipe = [(source.path.name, source.path.stat().st_size, source.mos) for source in sources]
    records = labelled_scenes(sources, damages, count, seed)
    return _cached(cache, "scenes", (recipe, seed), SCENE, records, count)


def described(
    source: PatchSet, describe: Callable[[Pixels], NDArray[np.float32]], cache: Path
) -> PatchSet:
    """The set with each patch replaced by what a fixed network makes of it."""
    # The first scene's descriptions tell one network from another.
    first = describe(source.patches[0])
    record = np.dtype([("patches", "f4", first.shape), ("mos", "f4", source.mos.shape[1:])])
    records = zip(map(describe, source.patches), source.mos, strict=True)
    recipe = source.name, hashlib.sha256(first.tobytes()).hexdigest()
    return _cached(cache, "descriptions", recipe, record, records, len(source.mos))


def scene_sources(clean: Path, rated: list[RatedPicture]) -> dict[str, list[Source]]:
    """The sources for training and for validation. No picture is in both."""
    suffixes = Image.registered_extensions()
    paths = [
        path
        for path in sorted(clean.rglob("*"))
        if suffixes.get(path.suffix.lower()) in Image.OPEN and not path.name.startswith(".")
    ]
    if not paths:
        raise UserError(f"{clean}: no pictures here")
    sources: dict[str, list[Source]] = {TRAINING: [], VALIDATION: []}
    for path in paths:
        sources[VALIDATION if split_of(path.name) == VALIDATION else TRAINING].append(Source(path))
    for each in rated:
        if each.split in sources and each.mos >= _SOURCE_FROM_MOS:
            mos = min(each.mos + _UNENLARGED_BONUS, Source.mos)
            sources[each.split].append(Source(each.path, mos))
    return sources


def _random_patches(path: Path, count: int, rng: np.random.Generator) -> Pixels:
    picture = open_picture(path)
    frame = as_watched(as_frame(picture))
    if min(picture.size) < MIN_SIDE or min(frame.width, frame.height) < PATCH:
        raise UserError(f"{path}: {picture.width}×{picture.height} is too small to train on")
    room = [(frame.height - PATCH) // 2 + 1, (frame.width - PATCH) // 2 + 1]
    return patches_at(frame, (2 * rng.integers(room, size=(count, 2))).tolist())


def _cached(
    cache: Path,
    name: str,
    recipe: object,
    record: np.dtype[np.void],
    records: Iterable[tuple[Any, Any]],
    count: int,
) -> PatchSet:
    """Maps the set from its file, which is first written from `records` if it is not there."""
    digest = hashlib.sha256(repr((recipe, record, count)).encode()).hexdigest()[:16]
    path = cache / f"{name}-{digest}.bin"
    if not path.exists():
        partial = path.with_suffix(".partial")
        with (
            partial.open("wb") as file,
            click.progressbar(
                records, count, f"Preparing {count} {name}", file=sys.stderr
            ) as progress,
        ):
            for values in progress:
                file.write(np.array(values, record).tobytes())
        partial.rename(path)
    table = np.memmap(path, record, "r")
    return PatchSet(path.stem, table["patches"], np.array(table["mos"]))
