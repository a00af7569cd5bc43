"""What the picture model is shown of a frame: how it looks when it fills a 3840×2160 screen.

Every view is defined on the screen and not on the frame, so the size at which a picture was sent
changes nothing but the detail that it holds. The screen turns with a portrait frame.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from PIL.Image import Resampling

from qoemon.pictures.frames import MIN_SIDE, Pixels, is_full_range, to_video

SCREEN = (3840, 2160)
SHRINK = 3
"""The network sees patches at 720 lines. What is finer is measured in `detail.py`."""
OVERVIEW, PATCH = 192, 96
_GRID = 2
PATCHES = _GRID**2
_SPAN = PATCH * SHRINK
_CUTS = 24
_STEP = 48  # Screen pixels between the places that a patch can take.
# Roberts' sequence: each sample's point falls far from those before it.
_STRIDES = np.array([0.7548776662, 0.5698402910])
_REACH = 0.3  # How far from that point contrast can draw a patch, as a share of its cell.
_DIRECT_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuv444p")


class Views(NamedTuple):
    """Pictures are [Y Cb Cr, row, column], 8-bit in video range."""

    overview: Pixels
    """The whole frame, squeezed into a square."""
    patches: Pixels
    cuts: Pixels
    """Some rows and columns of the patches' luma, in the screen's own pixels."""
    lines: float
    """The height of a 16:9 frame with pixels as large as this one's."""


def look_at(frame: av.VideoFrame, sample: int = 0, side: int = OVERVIEW) -> Views | None:
    """None if it is too small or narrow. Patches move with `sample`; `side` is the overview's."""
    sides = frame.width, frame.height
    zoom = min(SCREEN[0] / max(sides), SCREEN[1] / min(sides))
    if min(sides) < MIN_SIDE or min(sides) * zoom < _SPAN:
        return None
    if frame.format.name not in _DIRECT_FORMATS:
        frame = to_video(frame, *sides)
    luma, *chroma = (
        Image.frombuffer("L", (each.width, each.height), each, "raw", "L", each.line_size, 1)  # type: ignore[arg-type]
        for each in frame.planes
    )
    overview = _joined(_whole(luma, side), [_whole(each, side // 2) for each in chroma])
    shown = np.array(sides) * zoom
    patches, cuts = [], list[Image.Image]()
    for corner in _corners(overview[0], shown, sample):
        box = np.minimum(np.array([corner, corner + _SPAN]) / shown, 1)
        close_up = _part(luma, box, _SPAN, Resampling.BICUBIC)
        colours = [_part(each, box, PATCH // 2, Resampling.BILINEAR) for each in chroma]
        patches.append(_joined(close_up.reduce(SHRINK), colours))
        rows = close_up.resize((_SPAN, _CUTS), Resampling.NEAREST)
        columns = close_up.resize((_CUTS, _SPAN), Resampling.NEAREST)
        cuts += rows, columns.transpose(Image.Transpose.TRANSPOSE)
    pictures = [overview, np.stack(patches)]
    if is_full_range(frame):
        scale = np.array([219, 224, 224], np.float32)[:, None, None] / 255
        pictures = [(each * scale + 16.5).astype(np.uint8) for each in pictures]
    return Views(pictures[0], pictures[1], np.array(cuts).reshape(-1, _SPAN), SCREEN[1] / zoom)


def _whole(plane: Image.Image, side: int) -> Image.Image:
    large = min(plane.size) > 5 * side  # To read all of it would take too long.
    method = Resampling.NEAREST if large else Resampling.BICUBIC
    return plane.resize((3 * side, 3 * side), method).reduce(3)


def _part(plane: Image.Image, box: NDArray[np.float64], side: int, method: int) -> Image.Image:
    """`box` is two corners, in shares of the plane's width and height."""
    (left, top), (right, bottom) = (box * plane.size).round(3).tolist()
    return plane.resize((side, side), method, (left, top, right, bottom), reducing_gap=1)


def _joined(luma: Image.Image, chroma: list[Image.Image]) -> Pixels:
    """Chroma has half the width and height."""
    picture = np.empty((3, luma.height, luma.width), np.uint8)
    picture[0] = np.asarray(luma)
    # Times 257, a byte becomes two of itself.
    picture[1:].view(np.uint16).reshape(2, -1, 2, luma.width // 2)[:] = (
        np.array(chroma, np.uint16)[:, :, None] * 257
    )
    return picture


def _corners(luma: Pixels, shown: NDArray[np.float64], sample: int) -> list[NDArray[np.int64]]:
    """In each cell of a grid, a place near this sample's point with contrast, where flaws show."""
    levels = luma.astype(np.int16)
    change = np.abs(levels[1:, 1:] - levels[:-1, 1:]) + np.abs(levels[1:, 1:] - levels[1:, :-1])
    columns, rows = ((shown + 0.5) // _STEP).astype(int).tolist()
    down, across = (_under_patches(len(change), steps) for steps in (rows, columns))
    contrast = down @ change.astype(np.float32) @ across.T + 1
    x, y = (0.5 + sample * _STRIDES) % 1
    corners = []
    for (tops, near_y), (lefts, near_x) in product(*map(_cells, contrast.shape, (y, x))):
        appeal = contrast[tops, lefts] * near_y[:, None] * near_x
        row, column = divmod(int(appeal.argmax()), len(near_x))
        corners.append(_STEP * np.array([lefts.start + column, tops.start + row]))
    return corners


@cache
def _under_patches(pixels: int, steps: int) -> NDArray[np.float32]:
    """[place, pixel]: the weights that sum the overview under a patch, along one side."""
    identity = Image.fromarray(np.eye(pixels, dtype=np.float32))
    in_steps = np.asarray(identity.resize((pixels, steps), Resampling.BOX))
    return np.asarray(sliding_window_view(in_steps, _SPAN // _STEP, 0).sum(-1))


def _cells(places: int, point: float) -> Iterator[tuple[slice, NDArray[np.float64]]]:
    """Along one side: each cell's places, and how near each is to the point."""
    for start, end in pairwise(-(-places * cell // _GRID) for cell in range(_GRID + 1)):
        start = min(start, end - 1)
        shares = np.arange(end - start) / max(end - start - 1, 1)
        yield slice(start, end), np.exp(-(((shares - point) / _REACH) ** 2))
