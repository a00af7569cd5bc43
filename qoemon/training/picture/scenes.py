"""Makes short clips of 720 lines out of still pictures, as a camera would hand them to a coder."""

from dataclasses import dataclass

import av
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from qoemon.pictures.frames import planes, to_video
from qoemon.pictures.stills import as_frame

LINES = 720
FRAMES = 6
_MOST_ZOOM = 2.4

Size = tuple[int, int]


@dataclass(frozen=True)
class Scene:
    frames: list[av.VideoFrame]
    mos: float
    """The score of the clip before any damage."""


@dataclass(frozen=True)
class Stage:
    """What stands before the camera."""

    front: Image.Image
    back: Image.Image
    outline: Image.Image
    """Of the part of `front` that moves."""
    mos: float


def staged(
    subject: Image.Image, backdrop: Image.Image, mos: float, size: Size, rng: np.random.Generator
) -> Stage:
    """A subject before a backdrop, which is sometimes blurred as callers blur theirs."""
    # Video cameras resolve less than a downsized photo does, and viewers hardly mind.
    zoom = _MOST_ZOOM ** rng.random() if rng.random() < 0.8 else 1.0
    front = back = filling(subject, size, zoom, rng)
    if rng.random() < 0.5:
        back = filling(backdrop, size, zoom, rng)
        if rng.random() < 0.75:
            back = back.filter(ImageFilter.GaussianBlur(8 ** rng.random()))
            back = ImageEnhance.Contrast(back).enhance(rng.uniform(0.4, 1))
    return Stage(front, back, _outline(size, rng), mos - 0.2 * (zoom - 1))


def as_rated(photo: Image.Image, mos: float, rng: np.random.Generator) -> Stage:
    """A photo whose last frame is the one that people rated."""
    scale = min(LINES / min(photo.size), LINES * 16 / 9 / max(photo.size))
    width, height = (4 * round(side * scale / 4) for side in photo.size)
    shown = photo.resize((width, height), Image.Resampling.BICUBIC)
    return Stage(shown, shown, _outline(shown.size, rng), mos)


def good_camera(stage: Stage, rng: np.random.Generator) -> Scene:
    return Scene(_filmed(stage, 0, 1, 2.5 * rng.random() ** 2, rng), stage.mos)


def poor_camera(stage: Stage, rng: np.random.Generator) -> Scene:
    """Poor light, a soft lens, a noisy sensor, or several of them. Its label is a rule of thumb."""
    dim, soft, noisy = int(rng.integers(1, 8)) >> np.arange(3) & 1
    gain = 0.7 * 0.2 ** rng.random() if dim else 1.0
    blur = 0.8 * 5 ** rng.random() if soft else 0.0
    noise = 2 * (4 if dim else 12) ** rng.random() if noisy else rng.random()
    share = gain**0.4 / (1 + (blur / 2.2) ** 2) / (1 + (noise / 18) ** 2)
    return Scene(_filmed(stage, blur, gain, noise, rng), 1 + (stage.mos - 1) * share)


def _filmed(
    stage: Stage, blur: float, gain: float, noise: float, rng: np.random.Generator
) -> list[av.VideoFrame]:
    """The subject sways, and comes to rest in the last frame."""
    lens = ImageFilter.GaussianBlur(blur)
    front, back = (
        planes(from_picture(ImageEnhance.Brightness(each.filter(lens)).enhance(gain)))
        for each in (stage.front, stage.back)
    )
    outline = stage.outline.filter(ImageFilter.GaussianBlur(1.2 + blur))
    masks = [outline, *[outline.reduce(2)] * 2]
    speed = 12 ** rng.random()
    steps = rng.normal(0, speed, 2) + rng.normal(0, speed * 0.7, (FRAMES, 2))
    grain = (noise * rng.standard_normal(2 * front[0].size, np.float32)).round().astype(np.int16)
    frames = []
    for shift in steps.cumsum(0) - steps.sum(0):
        frames.append(av.VideoFrame(*outline.size, "yuv420p"))
        for target, moving, still, mask in zip(planes(frames[-1]), front, back, masks, strict=True):
            picture, scale = Image.fromarray(still).copy(), mask.width / outline.width
            left, top = (round(each * scale) for each in shift)
            picture.paste(Image.fromarray(moving), (left, top), mask)
            start = rng.integers(target.size)
            speckle = grain[start : start + target.size].reshape(target.shape)
            speckle = speckle if scale == 1 else (speckle + 1) // 3
            target[:] = np.clip(np.asarray(picture) + speckle, 0, 255)
    return frames


def screen_scene(page: Image.Image, mos: float, rng: np.random.Generator) -> Scene:
    """A shared screen that stands still or scrolls."""
    scroll, pixels = int(rng.choice([0, 4, 12])), np.asarray(page)
    pages = (np.roll(pixels, (FRAMES - 1 - index) * scroll, 0) for index in range(FRAMES))
    return Scene([from_picture(Image.fromarray(each)) for each in pages], mos)


def from_picture(picture: Image.Image) -> av.VideoFrame:
    return to_video(as_frame(picture), *picture.size)


def filling(picture: Image.Image, size: Size, zoom: float, rng: np.random.Generator) -> Image.Image:
    """A random part of the picture, enlarged by `zoom`, and mirrored where it does not reach."""
    width, height = (round(side / zoom) for side in size)
    lacks = max(height - picture.height, 0), max(width - picture.width, 0), 0
    pixels = np.pad(np.asarray(picture), [(n // 2, n - n // 2) for n in lacks], "reflect")
    top, left = rng.integers([pixels.shape[0] - height + 1, pixels.shape[1] - width + 1])
    part = Image.fromarray(pixels[top : top + height, left : left + width])
    return part.resize(size, Image.Resampling.LANCZOS)


def _outline(size: Size, rng: np.random.Generator) -> Image.Image:
    mask = Image.new("L", size)
    centre, radii = rng.uniform(0.3, 0.7, 2) * size, rng.uniform(0.3, 0.6, 2) * min(size)
    ImageDraw.Draw(mask).ellipse([*(centre - radii), *(centre + radii)], fill=255)
    return mask
