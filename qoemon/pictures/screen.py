"""What the picture model is shown of a frame: how it looks when it fills a 3840×2160 screen.

Every view is defined on the screen and not on the frame, so the size at which a picture was sent
changes nothing but the detail that it holds. The screen turns with a portrait frame.
"""

from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.Image import Resampling

from qoemon.pictures.frames import MIN_SIDE, Pixels, is_full_range, to_video

SCREEN = (3840, 2160)
SHRINK = 3
"""The network sees patches at 720 lines. What is finer is measured in `detail.py`."""
OVERVIEW, PATCH = 256, 96
_GRID = 2
PATCHES = _GRID**2
_SPAN = PATCH * SHRINK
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
    close_ups: Pixels
    """The luma of each patch, in the screen's own pixels."""
    lines: float
    """The height of a 16:9 frame with pixels as large as this one's."""


def look_at(frame: av.VideoFrame, sample: int = 0) -> Views | None:
    """None for a frame that is too small or too narrow. The patches move with `sample`."""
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
    overview = _joined(_whole(luma, OVERVIEW), [_whole(each, OVERVIEW // 2) for each in chroma])
    shown = np.array(sides) * zoom
    patches, close_ups = [], []
    for corner in _corners(overview[0], shown, sample):
        box = np.minimum(np.array([corner, corner + _SPAN]) / shown, 1)
        close_up = _part(luma, box, _SPAN, Resampling.BICUBIC)
        colours = [_part(each, box, PATCH // 2, Resampling.BILINEAR) for each in chroma]
        patches.append(_joined(close_up.reduce(SHRINK), colours))
        close_ups.append(np.asarray(close_up))
    pictures = [overview, np.stack(patches)]
    if is_full_range(frame):
        scale = np.array([219, 224, 224], np.float32)[:, None, None] / 255
        pictures = [(each * scale + 16.5).astype(np.uint8) for each in pictures]
    return Views(pictures[0], pictures[1], np.stack(close_ups), SCREEN[1] / zoom)


def _whole(plane: Image.Image, side: int) -> Image.Image:
    if min(plane.size) > 6 * side:  # To read all of a 4K frame would take too long.
        return plane.resize((3 * side, 2 * side), Resampling.NEAREST).reduce((3, 2))
    return plane.resize((3 * side, 3 * side), Resampling.BICUBIC).reduce(3)


def _part(plane: Image.Image, box: NDArray[np.float64], side: int, method: int) -> Image.Image:
    """`box` is two corners, in shares of the plane's width and height."""
    (left, top), (right, bottom) = (box * plane.size).round(3).tolist()
    return plane.resize((side, side), method, (left, top, right, bottom))


def _joined(luma: Image.Image, chroma: list[Image.Image]) -> Pixels:
    return np.array([luma, *(each.resize(luma.size, Resampling.NEAREST) for each in chroma)])


def _corners(luma: Pixels, shown: NDArray[np.float64], sample: int) -> list[NDArray[np.int64]]:
    """In each cell of a grid, a place near this sample's point with contrast, where flaws show."""
    levels = luma.astype(np.float32)
    change = np.abs(np.diff(levels, axis=0)[:, 1:]) + np.abs(np.diff(levels, axis=1)[1:])
    columns, rows = ((shown + 0.5) // _STEP).astype(int).tolist()
    coarse = np.asarray(Image.fromarray(change).resize((columns, rows), Resampling.BOX))
    total, span = np.pad(coarse.cumsum(0).cumsum(1), ((1, 0), (1, 0))), _SPAN // _STEP
    bands = total[span:] - total[:-span]
    contrast = bands[:, span:] - bands[:, :-span] + 1
    x, y = (0.5 + sample * _STRIDES) % 1
    corners = []
    for tops, near_y in _cells(contrast.shape[0], y):
        for lefts, near_x in _cells(contrast.shape[1], x):
            appeal = contrast[tops][:, lefts] * near_y[:, None] * near_x
            row, column = divmod(int(appeal.argmax()), len(lefts))
            corners.append(_STEP * np.array([lefts[column], tops[row]]))
    return corners


def _cells(places: int, point: float) -> list[tuple[NDArray[np.int64], NDArray[np.float64]]]:
    """Along one side: each cell's places, and how near each is to the point."""
    cells = np.array_split(np.minimum(np.arange(max(places, _GRID)), places - 1), _GRID)
    return [
        (cell, np.exp(-(((np.linspace(0, 1, len(cell)) - point) / _REACH) ** 2))) for cell in cells
    ]
