"""The VMAF-labelled set: pictures made into clips by a good and a poor camera, then damaged."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from qoemon.pictures.frames import planes, to_video
from qoemon.pictures.stills import open_picture
from qoemon.training.picture import damage, scenes
from qoemon.training.picture.scenes import LINES, Scene
from qoemon.training.picture.slides import slide
from qoemon.training.picture.vmaf import share_left, vmaf

# The top of the scale: even flawless pictures get a MOS of about 4.7 from a panel.
CLEAN_MOS = 4.7
_SLIDE_SHARE, _SCREEN_SHARE, _RATED_SHARE = 0.24, 0.06, 0.27
_GOOD_CAMERA = (
    damage.untouched,
    damage.well_coded,
    *[damage.compressed] * 3,
    *[damage.rescaled] * 2,
    damage.lossy,
    damage.ruined,
)
_POOR_CAMERA = (damage.untouched, damage.well_coded, damage.compressed, damage.rescaled)


@dataclass(frozen=True)
class Source:
    path: Path
    rating: float | None = None
    """None for a flawless picture."""

    @property
    def is_screen(self) -> bool:
        return self.rating is None and self.path.parent.name == "screens"


class Example(NamedTuple):
    frame: av.VideoFrame
    mos: float
    loss: float
    qp: float | None = None


def labelled_scene(sources: list[Source], rng: np.random.Generator) -> tuple[int, list[Example]]:
    """The place of a scene's subject in `sources`, or -1 for a slide, and its versions."""
    subject, good, poor = _filmed(sources, rng)
    versions = labelled(good, _GOOD_CAMERA, rng)
    versions.append(_in_part(versions[0], versions[-rng.integers(1, 4)], rng))
    return subject, versions + labelled(poor, _POOR_CAMERA, rng)


def spotted_scene(sources: list[Source], rng: np.random.Generator) -> tuple[int, list[Example]]:
    """A flawless still, and versions of it that are ruined in part. It needs no coder."""
    subject = int(rng.choice([at for at, each in enumerate(sources) if each.rating is None]))
    size, zoom = (int(rng.choice([LINES, LINES * 16 // 9])), LINES), 2 ** rng.random()
    frame = scenes.from_picture(scenes.filling(_open(sources[subject], rng), size, zoom, rng))
    versions = [Example(frame, CLEAN_MOS - 0.2 * (zoom - 1), 0)]
    for kind in ("smear", str(rng.choice(["blocks", "streaks"]))):
        ruin = Example(damage.ruined([frame], rng, kind).frame, 1, versions[0].mos - 1)
        versions += [_in_part(versions[0], ruin, rng) for _ in range(2)]
    return subject, versions


def _filmed(sources: list[Source], rng: np.random.Generator) -> tuple[int, Scene, Scene]:
    places = range(len(sources))
    screens = [at for at in places if sources[at].is_screen]
    rated = [at for at in places if sources[at].rating is not None]
    clean = [at for at in places if sources[at].rating is None and not sources[at].is_screen]
    size, kind = (int(rng.choice([LINES, LINES * 16 // 9])), LINES), rng.random()
    if rated and kind > 1 - _RATED_SHARE:
        subject = int(rng.choice(rated))
        source = sources[subject]
        stage = scenes.as_rated(open_picture(source.path), source.rating or CLEAN_MOS, rng)
    elif clean and kind > _SLIDE_SHARE + _SCREEN_SHARE:
        subject, backdrop = rng.choice(clean, 2).tolist()
        front, back = (_open(sources[at], rng) for at in (subject, backdrop))
        stage = scenes.staged(front, back, CLEAN_MOS, size, rng)
    else:
        subject = int(rng.choice(screens)) if screens and kind > _SLIDE_SHARE else -1
        page = slide(size, rng) if subject < 0 else _open(sources[subject], rng)
        scene = scenes.screen_scene(scenes.filling(page, size, 1, rng), CLEAN_MOS, rng)
        return subject, scene, scene
    return subject, scenes.good_camera(stage, rng), scenes.poor_camera(stage, rng)


def _open(source: Source, rng: np.random.Generator) -> Image.Image:
    picture = open_picture(source.path)
    return picture.reduce(2) if min(picture.size) > 1200 and rng.random() < 0.7 else picture


def labelled(
    scene: Scene, damages: tuple[damage.Damage, ...], rng: np.random.Generator
) -> list[Example]:
    """The first of `damages` must leave the scene untouched."""
    versions = [apply(scene.frames, rng) for apply in damages]
    shown = [
        to_video(each.frame, scene.frames[0].width, scene.frames[0].height) for each in versions
    ]
    # After a loss the picture may merely be late, which one frame cannot show. So it is compared
    # with the source frame that it is most like.
    lumas = np.stack([planes(each)[0][::4, ::4] for each in scene.frames]).astype(np.float32)
    likest = np.full(len(damages), len(lumas) - 1)
    for index, apply in enumerate(damages):
        if apply is damage.lossy:
            error = lumas - planes(shown[index])[0][::4, ::4]
            likest[index] = np.square(error).mean(axis=(1, 2)).argmin()
    left = np.ones(len(damages))
    for source in np.unique(likest):
        group = 1 + np.flatnonzero(likest[1:] == source)  # The first is untouched.
        left[group] = share_left(vmaf([shown[index] for index in group], scene.frames[source]))
    losses = ((scene.mos - 1) * (1 - left)).tolist()
    return [
        Example(frame, scene.mos - loss, loss, qp)
        for (frame, qp), loss in zip(versions, losses, strict=True)
    ]


def _in_part(clean: Example, damaged: Example, rng: np.random.Generator) -> Example:
    """Damage in one rectangle, which viewers mind more than its area says."""
    size = clean.frame.width, clean.frame.height
    extent = np.minimum(rng.uniform(0.15, [0.7, 1.4]), 1)
    start = rng.random(2).round(1) * (1 - extent)
    mixed = av.VideoFrame(*size, "yuv420p")
    parts = planes(mixed), planes(clean.frame), planes(to_video(damaged.frame, *size))
    for target, outside, inside in zip(*parts, strict=True):
        (top, left), (bottom, right) = (np.array([start, start + extent]) * target.shape).astype(
            int
        )
        target[:] = outside
        target[top:bottom, left:right] = inside[top:bottom, left:right]
    loss = damaged.loss * float(extent.prod()) ** 0.6
    return Example(mixed, clean.mos - loss, loss)
