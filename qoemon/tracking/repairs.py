"""Retransmissions on an SSRC of their own (RFC 4588): whose they are, and which gaps they fill.

One keeps the timestamp of the packet that it repeats, and that is readable even under SRTP.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qoemon.tracking.headers import Headers
from qoemon.tracking.sequence import Ordered
from qoemon.wire.columns import Flags, Floats, Ints, Rows, changes
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

_LEAST_SHARE_OF_MATCHES = 0.6
_LONGEST_GAP = 64


def originals(log: Headers, could_be_video: Flags, suspects: Headers) -> Ints:
    """For each suspect, the number of the track whose frame it repeats, or 0."""
    if not len(suspects):
        return np.zeros(0, np.int64)
    follows = ~changes(log.track)
    frames = np.flatnonzero(could_be_video & (changes(log.timestamp) | ~follows))
    # Of the tracks that share a timestamp, the one that had it first is the original.
    frames = frames[np.argsort(log.time[frames], kind="stable")]
    seen = _holders(log, frames, frames, suspects)
    # A frame that was lost whole left only a gap between the timestamps of its neighbours.
    steps = np.diff(log.sequence, prepend=log.sequence[:1])
    gaps = np.flatnonzero(could_be_video & follows & (steps > 1) & (steps <= _LONGEST_GAP))
    gaps = gaps[log.timestamp[gaps] - log.timestamp[gaps - 1] <= VIDEO_CLOCK_RATE]
    return np.where(seen > 0, seen, _holders(log, gaps - 1, gaps, suspects))


def _holders(log: Headers, starts: Ints, ends: Ints, suspects: Headers) -> Ints:
    """The track of the span of rows whose timestamps hold each suspect's, or 0."""
    if not len(ends):
        return np.zeros(len(suspects), np.int64)
    wanted = _frame_keys(suspects, slice(None))
    highest, first = np.unique(_frame_keys(log, ends), return_index=True)
    place = np.minimum(np.searchsorted(highest, wanted), len(highest) - 1)
    start, row = starts[first[place]], ends[first[place]]
    inside = (_frame_keys(log, start) <= wanted) & (wanted <= highest[place])
    # Simulcast layers may share timestamps too, but they share a payload type as well.
    other = (log.payload_type[row] != suspects.payload_type) & (log.track[row] != suspects.track)
    return np.where(inside & other, log.track[row], 0)


def commonest_original(originals_of_track: Ints, timestamps: NDArray[np.uint32]) -> tuple[int, int]:
    """The track that most of a suspect's frames repeat, and how many do; or 0 and 0."""
    if not originals_of_track.any():
        return 0, 0
    # By frame, since one large frame may share its timestamp with another track by chance.
    _, frames = np.unique(timestamps, return_index=True)
    numbers, counts = np.unique(originals_of_track[frames], return_counts=True)
    number, count = int(numbers[counts.argmax()]), int(counts.max())
    return (number, count) if number and count >= _LEAST_SHARE_OF_MATCHES * len(frames) else (0, 0)


def _frame_keys(log: Headers, rows: Rows) -> Ints:
    return log.hosts[rows].astype(np.int64) << 32 | log.timestamp[rows]


def fill_gaps(
    ordered: Ordered, resent: Headers, track: Ints, readable: Sequence[bool], patience: Floats
) -> tuple[Ints, Flags]:
    """How many packets came in time for each gap, and which retransmissions were for no gap."""
    repaired = np.zeros(len(ordered.rows), np.int64)
    spare = np.ones(len(resent), np.bool_)
    gaps = np.flatnonzero(ordered.missing)
    gap_tracks = ordered.track[gaps]
    for index in np.intersect1d(track, gap_tracks).tolist():
        own_gaps = gaps[slice(*np.searchsorted(gap_tracks, (index, index + 1)))]
        own = np.flatnonzero(track == index)
        low, high, place = _places(ordered.rows, own_gaps, resent.select(own), readable[index])
        by_place = np.argsort(place, kind="stable")
        room, deadline = ordered.missing[own_gaps].tolist(), ordered.due[own_gaps] + patience[index]
        gap, previous = 0, None
        for row, at in zip(own[by_place].tolist(), place[by_place].tolist(), strict=True):
            if readable[index] and at == previous:
                spare[row] = False  # the same packet again
                continue
            previous = at
            while gap < len(room) and (high[gap] < at or not room[gap]):
                gap += 1
            if gap < len(room) and low[gap] <= at:
                room[gap] -= 1
                spare[row] = False
                repaired[own_gaps[gap]] += resent.time[row] <= deadline[gap]
    return repaired, spare


def _places(
    rows: Headers, gaps: Ints, resent: Headers, readable: bool
) -> tuple[list[int], list[int], Ints]:
    """Each gap's bounds and each retransmission's place: by sequence if readable, else by time."""
    if readable:
        base = rows.sequence[gaps[0] - 1]
        low, high = rows.sequence[gaps - 1] - base + 1, rows.sequence[gaps] - base - 1
        return low.tolist(), high.tolist(), (resent.lead - base).astype(np.int64)
    start = rows.timestamp[gaps[0] - 1]
    before, after = ((rows.timestamp[at] - start).view(np.int32) for at in (gaps - 1, gaps))
    # A marker ends its frame, so what is missing after one belongs to a later frame.
    earliest = np.minimum(before + rows.marker[gaps - 1], after)
    place = (resent.timestamp - start).view(np.int32).astype(np.int64)
    return earliest.tolist(), np.maximum(before, after).tolist(), place
