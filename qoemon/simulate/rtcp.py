"""RTCP packets as tables: a row of bytes for each packet, and a mask of those that are there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.simulate.capture import words
from qoemon.simulate.tracks import Track, Trips
from qoemon.wire.columns import Bytes, Flags, Floats, Ints, changes

_NTP_EPOCH_SECONDS = 2_208_988_800
_MOST_BLOCKS, _NACK_ENTRY_PACKETS, _MOST_NACK_ENTRIES = 31, 17, 64


class Part(NamedTuple):
    data: Bytes
    present: NDArray[np.bool_]

    @classmethod
    def of(cls, data: Bytes, rows: Flags | None = None) -> "Part":
        present = np.ones(data.shape, np.bool_)
        return cls(data, present if rows is None else present & rows[:, None])


def compound(*parts: Part) -> Part:
    return Part(*map(np.hstack, zip(*parts, strict=True)))


def header(kind: int, count: Ints | int, length_words: Ints) -> Ints:
    return (0x80 | count) << 24 | kind << 16 | length_words - 1


def ntp(start: float, seconds: Floats) -> Ints:
    """In 1/65,536 s."""
    return np.rint((start % 1 + seconds) * 2**16).astype(np.int64) + (
        int(start) + _NTP_EPOCH_SECONDS << 16
    )


def sender_reports(track: Track, start: float, times: Floats) -> Part:
    clock, head = ntp(start, times), header(200, 0, np.full(len(times), 7))
    clocks = clock >> 16, clock << 16, track.ticks(times)
    return Part.of(words(head, track.ssrc, *clocks, *track.sent_by(times)))


def blocks(track: Track, start: float, times: Floats, reports: Trips) -> tuple[Bytes, Flags]:
    """About a track, whose sender reports took these trips; and whether any of it has come."""
    counts = track.counts(times)
    expected = counts.received + counts.lost
    lost_lately = np.maximum(np.diff(counts.lost, prepend=0), 0)
    fraction = np.minimum(256 * lost_lately // np.maximum(np.diff(expected, prepend=0), 1), 255)
    order = np.argsort(reports.arrival, kind="stable")
    heard = np.searchsorted(reports.arrival[order], times)
    last = np.append(0, ntp(start, reports.sent[order]))[heard]
    since = np.where(heard > 0, times - np.append(0, reports.arrival[order])[heard], 0)
    jitter = (counts.jitter_seconds * track.clock_rate).astype(np.int64)
    highest = track.first_sequence % 2**16 + counts.highest_row
    fields = fraction << 24 | counts.lost & 0xFFFFFF, highest, jitter, last
    return words(track.ssrc, *fields, (since * 2**16).astype(np.int64)), counts.received > 0


def receiver_reports(reporter: int, rows: int, about: Sequence[tuple[Bytes, Flags]]) -> Part:
    """With more tracks than one report holds, they take turns."""
    present = np.array([flags for _, flags in about], np.bool_).reshape(len(about), rows).T
    count = present.sum(1)
    turn = (present.cumsum(1) - 1 - _MOST_BLOCKS * np.arange(rows)[:, None]) % np.maximum(count, 1)[
        :, None
    ]
    present = present & (turn < _MOST_BLOCKS)
    count = present.sum(1)
    head = Part.of(words(header(201, count, 2 + 6 * count), reporter))
    return compound(head, *(Part.of(data, present[:, n]) for n, (data, _) in enumerate(about)))


def names(ssrc: int, cname: str, rows: int) -> Part:
    item = bytes([1, len(cname.encode())]) + cname.encode()
    item += bytes(4 - len(item) % 4)
    head = words(header(202, 1, np.full(rows, 2 + len(item) // 4)), ssrc)
    return Part.of(np.hstack([head, np.tile(np.frombuffer(item, np.uint8), (rows, 1))]))


def nacks(reporter: int, track: Track) -> tuple[Trips, Part]:
    """What is asked for at one time goes in one packet."""
    order = np.lexsort((track.nacks.row, track.nacks.sent))
    row, sent, arrival = track.nacks.select(order)
    starts = changes(sent)
    packet = np.cumsum(starts) - 1
    entry_starts = starts | changes((row - row[starts][packet]) // _NACK_ENTRY_PACKETS)
    entry = np.cumsum(entry_starts) - 1
    masks = np.bincount(entry, 1 << row - row[entry_starts][entry] >> 1).astype(np.int64)
    place = (entry - entry[starts][packet])[entry_starts]
    table = np.zeros((starts.sum(), min(place.max() + 1, _MOST_NACK_ENTRIES)), ">u4")
    fits = place < _MOST_NACK_ENTRIES
    entries = (track.first_sequence + row[entry_starts] & 0xFFFF) << 16 | masks
    table[packet[entry_starts][fits], place[fits]] = entries[fits]
    count = np.minimum(np.bincount(packet[entry_starts]), _MOST_NACK_ENTRIES)
    head = Part.of(words(header(205, 1, 3 + count), reporter, track.ssrc))
    body = Part(table.view(np.uint8), np.arange(4 * table.shape[1]) < 4 * count[:, None])
    return Trips(row[starts], sent[starts], arrival[starts]), compound(head, body)


def keyframe_requests(reporter: int, track: Track, rows: int) -> Part:
    return Part.of(words(header(206, 1, np.full(rows, 3)), reporter, track.ssrc))


def goodbye(ssrc: int) -> Part:
    return Part.of(words(header(201, 0, np.full(1, 2)), ssrc, header(203, 1, np.full(1, 2)), ssrc))


def opaque(kind: int, count: int, reporter: int, length_words: Ints) -> Part:
    """Feedback of which only the start and the length are made, for SRTCP to hide the rest."""
    data = np.zeros((len(length_words), 4 * length_words.max(initial=2)), np.uint8)
    data[:, :8] = words(header(kind, count, length_words), reporter)
    return Part(data, np.arange(data.shape[1]) < 4 * length_words[:, None])
