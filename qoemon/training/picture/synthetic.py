"""The VMAF-labelled set: clean pictures made into clips, damaged, and cut into patches."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image

from qoemon.pictures.patches import PATCH, Pixels, patches_at, planes
from qoemon.pictures.stills import open_picture
from qoemon.training.picture import damage
from qoemon.training.picture.scenes import SIDE, Scene, camera_scene, screen_scene, slide
from qoemon.training.picture.vmaf import mos_from_vmaf, vmaf

# The anchor of the scale: even flawless pictures get a MOS of about 4.7 from a panel.
CLEAN_MOS = 4.7
_SLIDE_SHARE = 0.07
_SCREEN_SHARE = 0.07
Damages = tuple[damage.Damage, ...]
EVERYDAY: Damages = (
    damage.untouched,
    *[damage.compressed] * 4,
    *[damage.rescaled] * 3,
    *[damage.lossy] * 2,
    damage.filtered,
)
# A model that has not seen a ruined picture takes it for a clean one with a blurred backdrop.
RUINOUS: Damages = (damage.untouched, *[damage.ruined] * (len(EVERYDAY) - 1))
# The last version of each scene is damaged in one quarter only.
VERSIONS = len(EVERYDAY) + 1
SCENE = np.dtype([("patches", "u1", (VERSIONS, 4, 3, PATCH, PATCH)), ("mos", "f4", VERSIONS)])


@dataclass(frozen=True)
class Source:
    path: Path
    mos: float = CLEAN_MOS

    @property
    def is_screen(self) -> bool:
        return self.path.parent.name == "screens"


def labelled_scenes(
    sources: list[Source], damages: Damages, count: int, seed: int
) -> Iterator[tuple[Pixels, list[float]]]:
    """Scene by scene, four patches of each damaged version, and the versions' labels."""
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        yield _versions(_scene(sources, rng), damages, rng)


def _scene(sources: list[Source], rng: np.random.Generator) -> Scene:
    screens = [source for source in sources if source.is_screen]
    photos = [source for source in sources if not source.is_screen]
    kind = rng.random()
    if screens and kind < _SCREEN_SHARE:
        return screen_scene(_open(screens[rng.integers(len(screens))], rng), CLEAN_MOS, rng)
    if not photos or kind > 1 - _SLIDE_SHARE:
        return screen_scene(slide(rng), CLEAN_MOS, rng)
    subject, backdrop = (photos[index] for index in rng.integers(len(photos), size=2))
    return camera_scene(_open(subject, rng), _open(backdrop, rng), subject.mos, rng)


def _open(source: Source, rng: np.random.Generator) -> Image.Image:
    picture = open_picture(source.path)
    return picture.reduce(2) if min(picture.size) > 1200 and rng.random() < 0.5 else picture


def _versions(
    scene: Scene, damages: Damages, rng: np.random.Generator
) -> tuple[Pixels, list[float]]:
    # Block edges mostly line up with the patches, as when a frame comes straight from a decoder.
    top, left = (16, 16) if rng.random() < 0.75 else 2 * rng.integers(SIDE // 2 - PATCH, size=2)
    sources = [_window(frame, top, left) for frame in scene.frames]
    versions = [_window(apply(scene.frames, rng), top, left) for apply in damages]
    versions.append(_with_quarter(versions[0], versions[rng.integers(1, len(versions))], rng))

    # After a loss the picture may merely be late, which one frame cannot show. So it is compared
    # with the source frame that it is most like.
    lumas = np.stack([planes(source)[0][::2, ::2] for source in sources]).astype(np.float32)
    likest = np.full(VERSIONS, len(sources) - 1)
    for index, apply in enumerate(damages):
        if apply is damage.lossy:
            error = lumas - planes(versions[index])[0][::2, ::2]
            likest[index] = np.square(error).mean(axis=(1, 2)).argmin()
    scores = np.empty(VERSIONS)
    for source in np.unique(likest):
        group = np.flatnonzero(likest == source)
        scores[group] = vmaf([versions[index] for index in group], sources[source])

    corners = [(row, column) for row in (0, PATCH) for column in (0, PATCH)]
    patches = np.stack([patches_at(version, corners) for version in versions])
    return patches, [mos_from_vmaf(score, scene.mos) for score in scores]


def _window(frame: av.VideoFrame, top: int, left: int) -> av.VideoFrame:
    """The square of four patches at this corner."""
    window = av.VideoFrame(2 * PATCH, 2 * PATCH, "yuv420p")
    for target, plane, scale in zip(planes(window), planes(frame), (1, 2, 2), strict=True):
        target[:] = plane[top // scale :, left // scale :][: len(target), : len(target)]
    return window


def _with_quarter(
    clean: av.VideoFrame, damaged: av.VideoFrame, rng: np.random.Generator
) -> av.VideoFrame:
    mixed = _window(clean, 0, 0)
    row, column = rng.integers(2, size=2)
    for target, plane in zip(planes(mixed), planes(damaged), strict=True):
        half = len(target) // 2
        quarter = np.s_[row * half : (row + 1) * half, column * half : (column + 1) * half]
        target[quarter] = plane[quarter]
    return mixed
