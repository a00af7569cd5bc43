"""RTCP packets as tables: a row of bytes for each packet, and a mask of those that are there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.simulate import layouts
from qoemon.simulate.capture import Capture, words
from qoemon.simulate.scenario import Span
from qoemon.simulate.tracks import SentTrack, Trips
from qoemon.wire.columns import Bytes, Flags, Floats, Ints, changes
from qoemon.wire.datagrams import Flow

_MOST_BLOCKS, _MOST_NACK_ENTRIES = 31, 64


class Part(NamedTuple):
    data: Bytes
    present: NDArray[np.bool_]

    @classmethod
    def of(cls, data: Bytes, rows: Flags | None = None) -> "Part":
        present = np.ones(data.shape, np.bool_)
        return cls(data, present if rows is None else present & rows[:, None])

    @classmethod
    def repeated(cls, packet: layouts.Words, rows: int) -> "Part":
        return cls.of(words(*packet).repeat(rows, 0))

    def captured(self, flow: Flow, time: Floats, back: bool = False) -> Capture:
        """A datagram for each row that has any bytes."""
        sizes = self.present.sum(1)
        return Capture.of(flow, time[sizes > 0], sizes[sizes > 0], self.data[self.present], back)


def compound(*parts: Part) -> Part:
    return Part(*map(np.hstack, zip(*parts, strict=True)))


def report_times(
    span: Span, interval: float, spread: float, rng: np.random.Generator, phase: float | None = None
) -> Floats:
    """At random intervals (RFC 3550, section 6.3). `phase` is the first one's share, or random."""
    count = int(2 * (span[1] - span[0]) / interval) + 2
    steps = interval * rng.uniform(1 - spread, 1 + spread, count)
    steps[0] *= phase or rng.uniform(0.1, 0.9)
    times = span[0] + np.cumsum(steps)
    return times[times < span[1]]


def sender_reports(track: SentTrack, start: float, times: Floats) -> Part:
    counts = track.ticks(times), *track.sent_by(times)
    return Part.of(words(*layouts.sender_report(track.ssrc, start + times, *counts)))


def blocks(track: SentTrack, start: float, times: Floats, reports: Trips) -> tuple[Bytes, Flags]:
    """About a track, whose sender reports took these trips; and whether any of it has come."""
    counts = track.counts(times)
    expected = counts.received + counts.lost
    lost_lately = np.maximum(np.diff(counts.lost, prepend=0), 0)
    fraction = np.minimum(256 * lost_lately // np.maximum(np.diff(expected, prepend=0), 1), 255)
    order = np.argsort(reports.arrival, kind="stable")
    heard = np.searchsorted(reports.arrival[order], times)
    last = np.append(0, layouts.ntp(start + reports.sent[order]) >> 16)[heard]
    since = np.where(heard > 0, times - np.append(0, reports.arrival[order])[heard], 0)
    jitter = (counts.jitter_seconds * track.clock_rate).astype(np.int64)
    highest = track.first_sequence % 2**16 + counts.highest_row
    fields = highest, counts.lost, jitter, last, (since * 2**16).astype(np.int64), fraction
    return words(*layouts.block(track.ssrc, *fields)), counts.received > 0


def receiver_reports(reporter: int, rows: int, about: Sequence[tuple[Bytes, Flags]]) -> Part:
    """With more tracks than one report holds, they take turns."""
    present = np.array([flags for _, flags in about], np.bool_).reshape(len(about), rows).T
    turn = present.cumsum(1) - 1 - _MOST_BLOCKS * np.arange(rows)[:, None]
    present = present & (turn % np.maximum(present.sum(1, keepdims=True), 1) < _MOST_BLOCKS)
    head = Part.of(words(*layouts.receiver_report(reporter, present.sum(1))))
    return compound(head, *(Part.of(data, present[:, n]) for n, (data, _) in enumerate(about)))


def nacks(reporter: int, ssrc: int, rows: int, row: Ints, sequence: Ints) -> Part:
    """Each number is asked for in its row. They must come in order of row, and then of number."""
    in_row = sequence - sequence[np.searchsorted(row, row)]
    starts = changes(row) | changes(in_row // layouts.NACK_ENTRY_PACKETS)
    entry, row, first = np.cumsum(starts) - 1, row[starts], sequence[starts]
    masks = np.bincount(entry, 1 << sequence - first[entry] >> 1).astype(np.int64)
    count = np.bincount(row, minlength=rows)
    table = np.zeros((rows, count.max()), ">u4")
    table[row, np.arange(len(row)) - np.searchsorted(row, row)] = layouts.nack_entry(first, masks)
    count = np.minimum(count, _MOST_NACK_ENTRIES)
    body = Part(table.view(np.uint8), np.arange(4 * table.shape[1]) < 4 * count[:, None])
    return compound(Part.of(words(*layouts.nack(reporter, ssrc, count)), count > 0), body)


def opaque(kind: int, count: int, reporter: int, length_words: Ints) -> Part:
    """Feedback of which only the start and the length are made, for SRTCP to hide the rest."""
    data = np.zeros((len(length_words), 4 * length_words.max(initial=2)), np.uint8)
    data[:, :8] = words(layouts.rtcp(kind, count, length_words), reporter)
    return Part(data, np.arange(data.shape[1]) < 4 * length_words[:, None])
