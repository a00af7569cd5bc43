"""Cuts from a frame the few patches that the picture model looks at."""

import re
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Plane = NDArray[np.unsignedinteger[Any]]

PATCH = 128
GRID = 4
# A smaller frame is enlarged to fill this window, as a viewer's screen enlarges it.
WINDOW = (1280, 720)
MIN_SIDE = 32
# Patches start on a macroblock's corner, so block edges always fall in the same places.
_MACROBLOCK = 16
# Luma levels between the darkest and lightest part of a patch, once noise is averaged out.
_VISIBLE_CONTRAST = 8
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
    patches = patches_at(frame, _busiest_corners(planes(frame)[0]))
    luma = patches[:, 0]
    coarse = luma.reshape(len(luma), PATCH // 4, 4, PATCH).sum(2, dtype=np.uint16)
    coarse = sum(coarse[..., column::4] for column in range(4)) // 16
    if np.ptp(coarse, axis=(1, 2)).max() < _VISIBLE_CONTRAST:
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


def to_video(frame: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
    """The frame at this size, as 8-bit 4:2:0 in video range."""
    return frame.reformat(
        width,
        height,
        "yuv420p",
        src_colorspace="ITU601",
        dst_colorspace="ITU601",
        interpolation="BICUBIC",
        src_color_range=ColorRange.JPEG if _is_full_range(frame) else ColorRange.MPEG,
        dst_color_range=ColorRange.MPEG,
        threads=1,
    )


def planes(frame: av.VideoFrame) -> list[Plane]:
    """Y, Cb and Cr of a planar frame, without a copy."""
    sample = "u1" if frame.format.components[0].bits == 8 else "<u2"
    return [
        np.frombuffer(memoryview(plane), sample).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes[:3]
    ]


def patches_at(frame: av.VideoFrame, corners: list[tuple[int, int]]) -> Pixels:
    """The patches of a planar frame at these even (top, left) corners."""
    patches = np.empty((len(corners), 3, PATCH, PATCH), np.uint8)
    extra_bits = frame.format.components[0].bits - 8
    for channel, plane in enumerate(planes(frame)):
        down, across = round(frame.height / plane.shape[0]), round(frame.width / plane.shape[1])
        cuts = np.stack(
            [
                plane[
                    top // down : (top + PATCH) // down, left // across : (left + PATCH) // across
                ]
                for top, left in corners
            ]
        )
        cuts = cuts >> extra_bits
        if _is_full_range(frame):
            cuts = np.rint(16 + cuts * ((224 if channel else 219) / 255))
        patches[:, channel] = cuts.repeat(across, 2).repeat(down, 1)
    return patches


def _is_full_range(frame: av.VideoFrame) -> bool:
    if frame.format.name.startswith(("yuvj", "gray")):
        return True
    return frame.color_range == ColorRange.JPEG


def _busiest_corners(luma: Plane) -> list[tuple[int, int]]:
    """In each cell of a grid, the place with most contrast: that is where flaws are seen."""
    height, width = luma.shape
    # Sparse samples keep the search as cheap at 8K as at 1080p.
    step = 8 if height * width < 3e6 else _MACROBLOCK
    sparse = luma[step // 2 :: step, step // 2 :: step].astype(np.int32)
    change = np.abs(np.diff(sparse, axis=0, append=sparse[-1:]))
    change += np.abs(np.diff(sparse, axis=1, append=sparse[:, -1:]))
    total = np.pad(change.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    span, stride = PATCH // step, _MACROBLOCK // step
    total = total[span:] - total[:-span]
    busy = (total[:, span:] - total[:, :-span])[::stride, ::stride]

    corners = []
    for rows in _cells(height):
        for columns in _cells(width):
            cell = busy[rows, columns]
            row, column = divmod(int(cell.argmax()), cell.shape[1])
            corners.append(
                ((rows.start + row) * _MACROBLOCK, (columns.start + column) * _MACROBLOCK)
            )
    return corners


def _cells(side: int) -> list[slice]:
    """For each cell along one side, the macroblocks at which its patch may start."""
    count = min(GRID, side // PATCH)
    edges = [side // _MACROBLOCK * index // count for index in range(count + 1)]
    return [
        slice(edges[index], edges[index + 1] - PATCH // _MACROBLOCK + 1) for index in range(count)
    ]
