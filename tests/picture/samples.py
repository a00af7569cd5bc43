"""Pictures for the tests, drawn here so that no test depends on another's files."""

import functools
import subprocess

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tests.support import needs


def slide(height=720, ground="white", ink="black"):
    picture = Image.new("RGB", (height * 16 // 9, height), ground)
    draw = ImageDraw.Draw(picture)
    for index, line in enumerate(["Quarterly results", "Revenue is up 12%", "Costs are flat"]):
        font = ImageFont.load_default(height // (20 if index else 11))
        draw.text((height // 9, height // 9 + index * height // 6), line, ink, font)
    return picture


def pebbles(width=1280, height=720, seed=0):
    """Overlapping discs of all sizes, which have the edge statistics of a photo."""
    return _pebbles(width, height, seed).copy()


@functools.cache
def _pebbles(width, height, seed):
    rng = np.random.default_rng(seed)
    picture = Image.new("RGB", (2 * width, 2 * height), "grey")
    draw = ImageDraw.Draw(picture)
    count = width * height // 150
    radii = np.sort(np.minimum(7 / np.sqrt(rng.random(count)), 200))[::-1]
    centres = rng.random((count, 2)) * picture.size
    colours = rng.integers(20, 190, (count, 1)) + rng.integers(0, 50, (count, 3))
    for centre, radius, colour in zip(centres.tolist(), radii, colours.tolist(), strict=True):
        draw.circle(centre, radius, tuple(colour))
    return picture.reduce(2)


def ffmpeg(*arguments):
    command = [needs.program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, timeout=120)
