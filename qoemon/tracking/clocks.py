"""Differences of counters that wrap, and RTP clock rates."""

from qoemon.wire.sdp import VIDEO_CLOCK_RATE

_CLOCK_RATES = (8000, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, VIDEO_CLOCK_RATE)
_TOLERANCE = 0.12


def difference(later: int, earlier: int, bits: int = 32) -> int:
    """The signed distance between two readings of a counter that wraps."""
    half = 1 << (bits - 1)
    return ((later - earlier + half) & (2 * half - 1)) - half


def clock_rate_near(ticks_per_second: float) -> int | None:
    nearest = min(_CLOCK_RATES, key=lambda rate: abs(ticks_per_second / rate - 1))
    return nearest if abs(ticks_per_second / nearest - 1) < _TOLERANCE else None
