"""Makes short, clean clips out of still pictures, for real encoders to work on."""

import string
from dataclasses import dataclass

import av
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont

from qoemon.pictures.patches import to_video
from qoemon.pictures.stills import as_frame

SIDE = 288
FRAMES = 12
_CANVAS = SIDE + 64
_MOST_ZOOM = 2.4


@dataclass(frozen=True)
class Scene:
    frames: list[av.VideoFrame]
    mos: float
    """The score of the clip before any damage."""


def camera_scene(
    subject: Image.Image, backdrop: Image.Image, mos: float, rng: np.random.Generator
) -> Scene:
    """A subject that sways before a backdrop, which is sometimes blurred as callers blur theirs."""
    # Video cameras resolve less than a downsized photo does, and viewers hardly mind.
    zoom = _MOST_ZOOM ** rng.random() if rng.random() < 0.75 else 1.0
    front = _busy_crop(subject, zoom, rng)
    back = front if rng.random() < 0.35 else _busy_crop(backdrop, zoom, rng)
    if back is not front and rng.random() < 0.75:
        back = back.filter(ImageFilter.GaussianBlur(6 ** rng.random()))
        back = ImageEnhance.Contrast(back).enhance(rng.uniform(0.4, 1))
    front.putalpha(_outline(rng))
    still = back.crop((32, 32, 32 + SIDE, 32 + SIDE)).convert("RGB")

    speed = np.exp(rng.uniform(np.log(0.3), np.log(3)))
    steps = rng.normal(0, speed, 6) + rng.normal(0, speed * 0.7, (FRAMES, 6))
    path = (steps.cumsum(0) - steps.sum(0)) * [0.002, 0.002, 1, 0.002, 0.002, 1]
    grain = 2.5 * rng.random() ** 2 * rng.standard_normal(SIDE * SIDE * 2, np.float32)
    gain = rng.uniform(0.6, 1) if rng.random() < 0.4 else 1.0
    frames = []
    for pose in path + np.array([1, 0, 32, 0, 1, 32]):
        moved = front.transform(
            (SIDE, SIDE), Image.Transform.AFFINE, tuple(pose), Image.Resampling.BICUBIC
        )
        picture = still.copy()
        picture.paste(moved, mask=moved)
        yuv = from_picture(picture).to_ndarray().copy()
        start = rng.integers(SIDE * SIDE)
        noise = grain[start : start + SIDE * SIDE].reshape(SIDE, SIDE)
        yuv[:SIDE] = np.clip((yuv[:SIDE] - 16.0) * gain + 16.5 + noise, 0, 255)
        frames.append(av.VideoFrame.from_ndarray(yuv, "yuv420p"))
    return Scene(frames, mos - 0.2 * (zoom - 1))


def screen_scene(screen: Image.Image, mos: float, rng: np.random.Generator) -> Scene:
    """A shared screen that stands still or scrolls."""
    page = _busy_crop(screen, 1.0, rng)
    scroll = int(rng.choice([0, 2, 5]))
    tops = [index * scroll for index in range(FRAMES)]
    return Scene([from_picture(page.crop((0, top, SIDE, top + SIDE))) for top in tops], mos)


def slide(rng: np.random.Generator) -> Image.Image:
    """Lines of text and a few shapes on a plain ground, light or dark."""
    dark = rng.random() < 0.35

    def colour(light: bool, spread: int) -> tuple[int, ...]:
        tint = rng.integers(0, spread, 3) * (rng.random() < 0.6)
        return tuple(int(level) for level in (255 - tint if light else tint))

    picture = Image.new("RGB", (640, 640), colour(not dark, 60))
    draw = ImageDraw.Draw(picture)
    for _ in range(rng.integers(3)):
        left, top, width, height = (int(value) for value in rng.integers(4, 400, 4))
        shape = draw.ellipse if rng.random() < 0.4 else draw.rectangle
        shape((left, top, left + width, top + height), fill=colour(not dark, 200))
    letters = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 20)
    top, usual = int(rng.integers(60)), np.exp(rng.uniform(np.log(14), np.log(120)))
    while top < picture.height:
        size = int(usual * rng.uniform(0.8, 1.3))
        draw.text(
            (int(rng.integers(200)), top),
            "".join(rng.choice(letters, rng.integers(4, 50))),
            colour(dark, 110),
            ImageFont.load_default(size),
            stroke_width=int(rng.random() < 0.25) * (size // 30),
        )
        top += int(size * rng.uniform(1.2, 3.5))
    return picture


def from_picture(picture: Image.Image) -> av.VideoFrame:
    return to_video(as_frame(picture), *picture.size)


def _busy_crop(picture: Image.Image, zoom: float, rng: np.random.Generator) -> Image.Image:
    """The liveliest of a few random squares: VMAF means little on an empty one."""
    side = min(round(_CANVAS / zoom), *picture.size)
    crops = []
    for _ in range(6 if min(picture.size) > 3 * side else 2):
        left, top = (int(rng.integers(length - side + 1)) for length in picture.size)
        crops.append(picture.crop((left, top, left + side, top + side)))
    crop = max(crops, key=lambda crop: crop.convert("L").filter(ImageFilter.FIND_EDGES).entropy())
    return crop.resize((_CANVAS, _CANVAS), Image.Resampling.LANCZOS)


def _outline(rng: np.random.Generator) -> Image.Image:
    mask = Image.new("L", (_CANVAS, _CANVAS))
    centre, radii = rng.uniform(0.2, 0.8, 2) * _CANVAS, rng.uniform(0.25, 0.55, 2) * _CANVAS
    ImageDraw.Draw(mask).ellipse([*(centre - radii), *(centre + radii)], fill=255)
    return mask.filter(ImageFilter.GaussianBlur(1.2))
