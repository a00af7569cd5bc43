"""What one kind of evidence says of one track of each stream, under the same names for all."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from qoemon.wire.columns import Flags, Floats


@dataclass(slots=True)
class Measures:
    """NaN is unknown."""

    known: Floats | Flags
    """1 where this evidence tells of the window."""
    ssrc: Floats
    clock_rate: Floats
    seconds: Floats
    """How much of the window the figures cover."""
    expected: Floats
    gaps: Floats
    """Before repair."""
    placed_lost: Floats
    """Lost packets that showed as gaps, so that their times are known."""
    unplaced_lost: Floats
    carried_lost: Floats
    """Of the lost, those of an outage that earlier windows have been scored for."""
    estimated: Floats
    repairs: Floats
    bitrate: Floats
    jitter_seconds: Floats
    rtt_seconds: Floats
    buffer_seconds: Floats
    outage_seconds: Floats
    worst_second_ratio: Floats
    concealed_ratio: Floats
    frame_rate: Floats
    shown_frame_rate: Floats
    frozen_seconds: Floats
    freezes: Floats
    frame_loss_ratio: Floats
    broken_ratio: Floats
    frame_bytes: Floats
    keyframes: Floats
    idle_frames: Floats
    same_frame_ratio: Floats

    @classmethod
    def of(cls, count: int, **given: Floats | Flags) -> Self:
        unknown = np.full(count, np.nan)
        return cls(*(given.get(name, unknown) for name in _NAMES))  # type: ignore[arg-type]

    def over(self, other: Self) -> Self:
        """Its own figures where it knows the window and has them, and else the other's."""
        knows = self.known == 1
        if not knows.any():
            return other
        ours, theirs = (np.array([getattr(m, name) for name in _NAMES]) for m in (self, other))
        return type(self)(*np.where(knows & ~np.isnan(ours), ours, theirs))


_NAMES = [field.name for field in fields(Measures)]


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN where there is no whole."""
    return part / np.where(whole > 0, whole, np.nan)


def zeroed(values: Floats) -> Floats:
    return np.where(np.isnan(values), 0.0, values)
