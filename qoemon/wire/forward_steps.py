"""Finds where a capture's clock was set forward, as NTP does.

That looks like a silence of all traffic. But after a stall the packets catch up, and after an
outage or a pause their timestamps have gone on. Only after a step of the clock does every sender go
on where it left off, later by just the length of the silence.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from qoemon.wire.columns import Floats, Ints
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.demux import Content, demultiplex
from qoemon.wire.rtp import Rtp, parse_rtp

_LEAST_SILENCE_SECONDS = 0.1
"""A shorter step is like jitter, and freezes no picture."""
_UNUSUAL_FACTOR = 3
_COMPARED_SECONDS, _MOST_BEFORE, _MOST_AFTER = 2.0, 10_000, 500_000
_FEWEST_PACKETS, _MOST_TRACKS = 10, 64
_TOLERANCE_SECONDS = 0.04
"""Senders pace their packets, so that even on a clean link they stray this far."""
_MOST_SHIFT_SECONDS = 3.0


class ForwardSteps:
    def __init__(self) -> None:
        self.seconds = 0.0
        """Of all that were found."""

    def mended(self, timeline: Iterable[Datagrams]) -> Iterator[tuple[Datagrams, bool]]:
        """Moves later times back. If they would be far off, a batch begins a new timeline."""
        batches, behind, ahead = iter(timeline), deque[Datagrams](), deque[Datagrams]()
        silences, shift, is_new = _Silences(), 0.0, False
        while batch := ahead.popleft() if ahead else next(batches, None):
            start = 0
            for row, since, until in silences.unusual_in(batch.time):
                after = [batch.select(slice(row, None)), *ahead]
                while not _covers(after, until) and (more := next(batches, None)):
                    ahead.append(more)
                    after.append(more)
                if step := _step([*behind, batch.select(slice(row))], after, since, until):
                    self.seconds += step
                    if row > start:
                        yield _earlier(batch.select(slice(start, row)), shift), is_new
                    start, is_new = row, shift + step > _MOST_SHIFT_SECONDS
                    shift = 0 if is_new else shift + step
            yield _earlier(batch.select(slice(start, None)), shift), is_new
            behind.append(batch)
            is_new, count = False, sum(map(len, behind))
            while count - len(behind[0]) >= _MOST_BEFORE or (
                behind[0].time[-1] < batch.time[-1] - _COMPARED_SECONDS
            ):
                count -= len(behind.popleft())


class _Silences:
    def __init__(self) -> None:
        self._now, self._last_end, self._last_seconds = math.nan, -math.inf, 0.0

    def unusual_in(self, times: Floats) -> Iterator[tuple[int, float, float]]:
        """For each that is much longer than the one just before: the next row, and its span."""
        lengths, self._now = np.diff(times, prepend=self._now), times.item(-1)
        rows = np.flatnonzero(lengths >= _LEAST_SILENCE_SECONDS)
        for row, seconds, end in np.stack([rows, lengths[rows], times[rows]], 1).tolist():
            is_first = end - seconds > self._last_end + _COMPARED_SECONDS
            if is_first or seconds > _UNUSUAL_FACTOR * self._last_seconds:
                yield int(row), end - seconds, end
            self._last_end, self._last_seconds = end, seconds


def _covers(batches: list[Datagrams], start: float) -> bool:
    is_long = batches[-1].time.item(-1) > start + _COMPARED_SECONDS
    return is_long or sum(map(len, batches)) >= _MOST_AFTER


def _earlier(batch: Datagrams, seconds: float) -> Datagrams:
    return replace(batch, time=batch.time - seconds) if seconds else batch


def _step(before: list[Datagrams], after: list[Datagrams], since: float, until: float) -> float:
    """By how much the clock stepped in that silence, or 0."""
    earlier = _between(before, since - _COMPARED_SECONDS, until)
    if sum(map(len, earlier)) < 2 * _FEWEST_PACKETS:
        return 0.0
    later = _between(after, since, until + _COMPARED_SECONDS)
    count = sum(map(len, earlier))
    kept = slice(max(count - _MOST_BEFORE, 0), count + _MOST_AFTER)
    times = np.concatenate([part.time for part in earlier + later])[kept] - until
    hosts, tracks, stamps = np.concatenate([_headers(part) for part in earlier + later], 1)[:, kept]
    earlier_rtp = (times < 0) & (tracks != 0)
    # One sender alone may have stopped for a while, or its link may have grown slower.
    if len(np.unique(hosts[earlier_rtp])) < 2:
        return 0.0
    lags = []
    for track, _ in Counter(tracks[earlier_rtp].tolist()).most_common(_MOST_TRACKS):
        rows = np.flatnonzero(tracks == track)
        if (times[rows] >= 0).sum() >= _FEWEST_PACKETS:
            lags.append(_lag(times[rows], stamps[rows]))
    # The silence also takes in the usual time between two packets.
    usual = max(np.diff(times[times < 0]).max(), _TOLERANCE_SECONDS)
    least, most = max(until - since - usual, _LEAST_SILENCE_SECONDS), until - since
    agreeing = [lag for lag in lags if least < lag < most + _TOLERANCE_SECONDS]
    if 2 * len(agreeing) <= len(lags):
        return 0.0
    return min(float(np.median(agreeing)), most - 1e-6)


def _between(batches: list[Datagrams], start: float, end: float) -> list[Datagrams]:
    parts = (batch.select(slice(*np.searchsorted(batch.time, (start, end)))) for batch in batches)
    return [part for part in parts if part]


def _headers(batch: Datagrams) -> Ints:
    """Rows of source hosts, of hashes of tracks (0 for what is not RTP), and of timestamps."""
    batch, content = demultiplex(batch)
    headers = parse_rtp(batch, content)
    ends = batch.destination_low * 65_599 + batch.destination_port
    tracks = ((ends << 32) + ends + headers[:, Rtp.SSRC]) * (content == Content.RTP)
    return np.stack([batch.source_low, tracks, headers[:, Rtp.TIMESTAMP]])


def _lag(times: Floats, timestamps: Ints) -> float:
    """How much later, for their timestamps, the packets from time 0 on came than those before.

    NaN if they are not on time otherwise.
    """
    ticks = (timestamps - timestamps[0]).astype(np.int32)
    terms = np.stack([times >= 0, ticks, np.ones(len(times))], 1)
    fitted = np.linalg.lstsq(terms, times)[0]
    is_steady = np.std(terms @ fitted - times) < _TOLERANCE_SECONDS
    return float(fitted[0]) if is_steady else math.nan
