"""The pixels of decoded frames."""

from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Plane = NDArray[np.unsignedinteger[Any]]

MIN_SIDE = 32


def to_video(frame: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
    """The frame at this size, as 8-bit 4:2:0 in video range."""
    return frame.reformat(
        width,
        height,
        "yuv420p",
        src_colorspace="ITU601",
        dst_colorspace="ITU601",
        interpolation="BICUBIC",
        src_color_range=ColorRange.JPEG if is_full_range(frame) else ColorRange.MPEG,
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


def is_full_range(frame: av.VideoFrame) -> bool:
    if frame.format.name.startswith(("yuvj", "gray")):
        return True
    return frame.color_range == ColorRange.JPEG
