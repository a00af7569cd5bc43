"""One direction of a person's network: delay, loss, stalls and a queue."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from qoemon.simulate.scenario import Span, Trouble
from qoemon.wire.columns import Flags, Floats, Ints

NEVER = 1e9
"""The time of what does not happen. Unlike infinity, it survives subtraction."""
_OVERHEAD_BYTES = 64
_JITTER_SECONDS = 0.001
_QUEUE_SECONDS = 0.4
"""What waits for a capped link; the rest is dropped."""
_BETWEEN_STALLS_SECONDS = (0.2, 1.0)
# An estimator notices a cap in about 2 s, settles below it, and climbs back slowly.
_NOTICE_SECONDS, _HEADROOM, _GROWTH_A_SECOND = 2.0, 0.85, 1.15
_GOLDEN_RATIO = np.int64(0x9E3779B97F4A7C15 - 2**64)


def mix(first: Ints, *others: int) -> Ints:
    """A 64-bit hash of each row, with some more numbers."""
    mixed = first * _GOLDEN_RATIO
    for number in others:
        mixed = ((mixed >> 29) ^ mixed ^ number) * _GOLDEN_RATIO
    return mixed


def chance(ids: Ints, salt: int) -> Floats:
    """From 0 to 1, and always the same for one packet, whatever else is sent."""
    return (mix(ids, salt, 1) >> 32 & 0xFFFFFF) / 2**24


def during(spans: Sequence[Span], time: Floats) -> Flags:
    inside = np.zeros(len(time), np.bool_)
    for start, end in spans:
        inside |= (start <= time) & (time < end)
    return inside


class _Queue(NamedTuple):
    times: Floats
    waits: Floats


class Link:
    """Media fills the queue. Repairs and feedback wait in it, but add nothing to it."""

    def __init__(
        self, troubles: Sequence[tuple[Trouble, int]], delay: float, seconds: float, seed: int
    ) -> None:
        """Links that have a trouble with the same seed stall together."""
        self.delay, self._seed = delay, seed
        self.troubles = [trouble for trouble, _ in troubles]
        self._spans = [_bad_spans(trouble, seconds, its_seed) for trouble, its_seed in troubles]
        self._queue: _Queue | None = None

    @property
    def outages(self) -> list[Span]:
        return [(each.start, each.end) for each in self.troubles if each.loss_ratio == 1]

    def usual_delay(self, time: Floats) -> Floats:
        if not self._queue:
            return np.full(len(time), self.delay)
        waits = self._queue.waits[np.searchsorted(self._queue.times, time)]
        return self.delay + np.minimum(waits, _QUEUE_SECONDS)

    def estimate(self, time: Floats) -> Floats:
        """The bit rate that a sender believes the link to have."""
        rate = np.full(len(time), inf)
        for trouble in self.troubles:
            recovery = _GROWTH_A_SECOND ** np.clip(time - trouble.end, 0, 200)
            noticed = time >= trouble.start + _NOTICE_SECONDS
            rate = np.minimum(rate, np.where(noticed, _HEADROOM * trouble.bitrate * recovery, inf))
        return rate

    def load(self, times: Sequence[Floats], sizes: Sequence[Ints]) -> None:
        """Runs all the media through the queue, before any of it is asked to cross."""
        self._queue = None
        if not times or not (caps := [each for each in self.troubles if each.bitrate < inf]):
            return
        time = np.concatenate(times)
        order = np.argsort(time, kind="stable")
        time, bits = time[order], 8 * (np.concatenate(sizes)[order] + _OVERHEAD_BYTES)
        wait = np.zeros(len(time) + 1)
        for cap in caps:
            free = 0.0
            first, last = np.searchsorted(time, (cap.start, min(cap.end, NEVER))).tolist()
            packets = zip(time[first:last].tolist(), bits[first:last].tolist(), strict=True)
            for row, (now, size) in enumerate(packets, first):
                if free - now > _QUEUE_SECONDS:
                    wait[row] = NEVER
                else:
                    free = max(free, now) + size / cap.bitrate
                    wait[row] = min(free, cap.end) - now
        self._queue = _Queue(time, wait)

    def cross(self, time: Floats, ids: Ints | None = None) -> Floats:
        """When what is sent at these times arrives. With no ids, the time is the id."""
        moved = time
        if self._queue:
            moved = time + self._queue.waits[np.searchsorted(self._queue.times, time)]
        for number, (trouble, spans) in enumerate(zip(self.troubles, self._spans, strict=True)):
            (stalls, bursts), inside = spans, during([(trouble.start, trouble.end)], time)
            moved = moved + 0.999 * _left_of(stalls, moved)
            if trouble.burst_seconds:
                moved[inside & (_left_of(bursts, time) > 0)] = NEVER
            elif trouble.loss_ratio:
                known = (time * 1e6).astype(np.int64) if ids is None else ids
                moved[inside & (chance(known, self._seed + number) < trouble.loss_ratio)] = NEVER
        return np.minimum(moved + self.delay + self._wander(moved), NEVER)

    def _wander(self, time: Floats) -> Floats:
        """A delay that changes too slowly to let one packet pass another."""
        place = time / (_JITTER_SECONDS + 0.01)
        step = place.astype(np.int64)
        before, after = chance(step, ~self._seed), chance(step + 1, ~self._seed)
        return _JITTER_SECONDS * (before + (after - before) * (place - step))


def _bad_spans(trouble: Trouble, seconds: float, seed: int) -> tuple[Floats, Floats]:
    """Stalls and blackouts, each as times that alternate between a start and an end."""
    rng, length = np.random.default_rng(seed), max(0, min(trouble.end, seconds) - trouble.start)
    stalls = bursts = np.zeros((0, 2))
    if trouble.stall_seconds:
        low, high = np.transpose([_BETWEEN_STALLS_SECONDS, trouble.stall_seconds])
        stalls = rng.uniform(low, high, (int(length / low.sum()) + 1, 2))
    if trouble.burst_seconds:
        period = trouble.burst_seconds / trouble.loss_ratio
        means = period - trouble.burst_seconds, trouble.burst_seconds
        bursts = rng.exponential(means, (int(2 * length / period) + 10, 2))
    stalls = np.minimum(trouble.start + np.cumsum(stalls), min(trouble.end, NEVER))
    return stalls, trouble.start + np.cumsum(bursts)


def _left_of(spans: Floats, time: Floats) -> Floats:
    """Of the span that each time falls in, or 0."""
    place = np.searchsorted(spans, time, "right")
    return np.where(place % 2, np.append(spans, 0)[place] - time, 0.0)
