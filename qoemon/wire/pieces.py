"""Copies many pieces of a buffer at once."""

import numpy as np
from numpy.typing import NDArray

from qoemon.native import ByteBuffer, ByteView, IntView, copy_bytes


def gather(
    data: NDArray[np.uint8], offsets: NDArray[np.int64], sizes: NDArray[np.int64]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Copies pieces end to end. Returns the copy and each piece's new offset."""
    copy, places = np.empty(sizes.sum(), np.uint8), np.cumsum(sizes) - sizes
    source: ByteView = data
    target: ByteBuffer = copy
    starts: IntView = offsets
    counts: IntView = sizes
    place: int = 0
    for row in range(len(starts)):
        place = copy_bytes(target, place, source, starts[row], counts[row])
    return copy, places
