"""Cuts from a frame the patches that a model in the file format of 0.1.0 was trained on."""

import re
from itertools import pairwise
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from qoemon.pictures.frames import MIN_SIDE, Pixels, Plane, is_full_range, planes, to_video

PATCH = 128
GRID = 4
# The network takes any size, and 4K has least time to spare after decoding.
_PATCH_AT_4K = 96
# A smaller frame is enlarged to fill this window, as a viewer's screen enlarges it.
WINDOW = (1280, 720)
# Patches start on a macroblock's corner, so block edges always fall in the same places.
_MACROBLOCK = 16
# Luma levels between neighbouring 8×8 blocks. Sensor noise and gradients stay under it.
_VISIBLE_EDGE = 6
_PLANAR = re.compile(r"yuv[aj]?4[24][024]p(1[02]le)?")


def cut_patches(frame: av.VideoFrame) -> Pixels | None:
    """Up to 16 patches as [patch, Y Cb Cr, row, column], 8-bit in video range.

    None for a frame that is too small or too empty to be judged.
    """
    if min(frame.width, frame.height) < MIN_SIDE:
        return None
    frame = as_watched(frame)
    if min(frame.width, frame.height) < PATCH:
        return None
    patches = _spread_patches(frame)
    luma = patches[:, 0]
    blocks = _shrunk(luma, 8).astype(np.int16)
    if max(np.abs(np.diff(blocks, axis=axis)).max() for axis in (1, 2)) < _VISIBLE_EDGE:
        return None
    # Black bars and a slide's margins say nothing about quality. The green of zeroed memory,
    # which a decoder leaves where data was lost, does.
    telling = (np.ptp(luma, axis=(1, 2)) > 1) | (patches[:, 1:].max(axis=(1, 2, 3)) == 0)
    return np.compress(telling, patches, axis=0)


def as_watched(frame: av.VideoFrame) -> av.VideoFrame:
    """The frame in planar YCbCr, enlarged if it does not fill the window. Never shrunk."""
    sides = frame.width, frame.height
    zoom = min(WINDOW[0] / max(sides), WINDOW[1] / min(sides))
    if zoom <= 1 and _PLANAR.fullmatch(frame.format.name):
        return frame
    width, height = (round(side * max(zoom, 1)) for side in sides)
    return to_video(frame, width, height)


def patches_at(
    frame: av.VideoFrame, corners: list[tuple[int, int]], shrink: int = 1, size: int = PATCH
) -> Pixels:
    """The patches of a planar frame at these even (top, left) corners.

    With `shrink`, each covers that many times the width and height.
    """
    side = size * shrink
    patches = np.empty((len(corners), 3, size, size), np.uint8)
    extra_bits = frame.format.components[0].bits - 8
    for channel, plane in enumerate(planes(frame)):
        down, across = round(frame.height / plane.shape[0]), round(frame.width / plane.shape[1])
        cuts = np.stack(
            [
                plane[top // down : (top + side) // down, left // across : (left + side) // across]
                for top, left in corners
            ]
        )
        cuts = _shrunk(cuts >> extra_bits, shrink)
        if is_full_range(frame):
            cuts = np.rint(16 + cuts * ((224 if channel else 219) / 255))
        patches[:, channel] = cuts.repeat(across, 2).repeat(down, 1)
    return patches


def _shrunk(squares: NDArray[np.integer[Any]], factor: int) -> Plane:
    """The mean of each block of `factor` by `factor` 8-bit values."""
    rows = np.stack([squares[:, start::factor] for start in range(factor)]).sum(0, np.uint16)
    total: Plane = np.stack([rows[..., start::factor] for start in range(factor)]).sum(0, np.uint32)
    return (total + factor**2 // 2) // factor**2


def _spread_patches(frame: av.VideoFrame) -> Pixels:
    """From each cell of a grid, the place with most contrast: that is where flaws are seen.

    A frame of 1080 lines or more is watched with finer pixels than the model knows, and its
    camera's softness would count as blur. So every other cell, as on a chessboard, is seen at the
    window's scale. The rest stay at native resolution, where coding artefacts show.
    """
    luma = planes(frame)[0]
    overview_shrink = max(round(min(luma.shape) / WINDOW[1]), 1)
    # Sparse samples keep the search cheap.
    step = _MACROBLOCK if overview_shrink > 1 else _MACROBLOCK // 2
    sparse = luma[step // 2 :: step, step // 2 :: step].astype(np.int32)
    change = np.abs(np.diff(sparse, axis=0, append=sparse[-1:]))
    change += np.abs(np.diff(sparse, axis=1, append=sparse[:, -1:]))
    total = np.pad(change.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    total = total[:: _MACROBLOCK // step, :: _MACROBLOCK // step]

    # At 4K a shrunk patch covers nine times the area, so half as many cells span the frame.
    rows, size = (GRID // 2, _PATCH_AT_4K) if overview_shrink >= 3 else (GRID, PATCH)
    corners: dict[int, list[tuple[int, int]]] = {}
    for row, (top, bottom) in enumerate(_cells(frame.height, rows)):
        for column, (left, right) in enumerate(_cells(frame.width, GRID)):
            shrink = overview_shrink if (row + column) % 2 else 1
            span = size * shrink // _MACROBLOCK
            cell = total[top : bottom + 1, left : right + 1]
            cell = cell[span:] - cell[:-span]
            busy = cell[:, span:] - cell[:, :-span]
            down, across = divmod(int(busy.argmax()), busy.shape[1])
            corner = (top + down) * _MACROBLOCK, (left + across) * _MACROBLOCK
            corners.setdefault(shrink, []).append(corner)
    return np.concatenate(
        [patches_at(frame, each, shrink, size) for shrink, each in corners.items()]
    )


def _cells(side: int, most: int) -> list[tuple[int, int]]:
    """Where each cell along one side starts and ends, in macroblocks."""
    count = min(most, side // PATCH)
    return list(pairwise(side // _MACROBLOCK * index // count for index in range(count + 1)))
