"""A number as 24 bits: its sign, a power of ten, and three or four digits. 0 is unknown."""

import numpy as np
from numpy.typing import NDArray

from qoemon.native import FloatTable, FloatView, IntTable, IntView

_POWERS = np.power(10.0, np.arange(-9, 13))
_ROUNDER = 2.0**52
"""Adding it to a smaller number leaves no fraction, and rounds a half to even."""


def encode(
    numbers: NDArray[np.float64], decimals: NDArray[np.int64], digits: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Each row is rounded to its decimals, and then to its significant digits."""
    result = np.zeros(numbers.shape, np.int64)
    codes: IntTable = result
    values: FloatTable = numbers
    scales: FloatView = np.power(10.0, decimals)
    kept: IntView = digits
    powers: FloatView = _POWERS
    count: int = len(powers)
    rounder: float = _ROUNDER
    for row in range(len(scales)):
        above: int = 0
        last: float = 0.0
        code: int = 1 << 16
        for place in range(values.shape[1]):
            value: float = values[row, place]
            if value - value != 0:
                continue
            if value != last:
                size: float = (abs(value) * scales[row] + rounder - rounder) / scales[row]
                # Neighbours are alike, so the search starts from the last one's power.
                while above < count and powers[above] <= size:
                    above += 1
                while above > 0 and powers[above - 1] > size:
                    above -= 1
                power: int = max(above - kept[row], 0)
                figures: float = min(size / powers[power], 65535.0) + rounder - rounder
                code = (1 << 23 if value < 0 else 0) | (power + 1) << 16 | int(figures)
                last = value
            codes[row, place] = code
    return result


def decode(codes: NDArray[np.uint32]) -> NDArray[np.float64]:
    size = np.round((codes & 0xFFFF) * np.append(np.nan, _POWERS)[codes >> 16 & 0x7F], 9)
    numbers: NDArray[np.float64] = np.where(codes >> 23 > 0, -size, size)
    return numbers
