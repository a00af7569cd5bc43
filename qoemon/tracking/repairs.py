"""Retransmissions on an SSRC of their own (RFC 4588): whose they are, and which gaps they fill.

One keeps the timestamp of the packet that it repeats, and that is readable even under SRTP.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qoemon.tracking.headers import Headers
from qoemon.tracking.sequence import Ordered
from qoemon.wire.columns import Flags, Floats, Ints, changes

_LEAST_SHARE_OF_MATCHES = 0.6
_FEWEST_MATCHES = 3


def originals(log: Headers, could_be_video: Flags, suspects: Headers) -> Ints:
    """For each suspect, the number of the track whose frame it repeats, or 0."""
    frames = np.flatnonzero(could_be_video & (changes(log.timestamp) | changes(log.track)))
    if not len(frames) or not len(suspects):
        return np.zeros(len(suspects), np.int64)
    _, track_index, frame_counts = np.unique(
        log.track[frames], return_inverse=True, return_counts=True
    )
    # Of the tracks that share a timestamp, the one with the most frames is the original.
    frames = frames[np.argsort(-frame_counts[track_index], kind="stable")]
    keys, first = np.unique(_frame_keys(log)[frames], return_index=True)
    wanted = _frame_keys(suspects)
    place = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    row = frames[first[place]]
    # Simulcast layers may share timestamps too, but they share a payload type as well.
    repeats = (keys[place] == wanted) & (log.payload_type[row] != suspects.payload_type)
    return np.where(repeats & (log.track[row] != suspects.track), log.track[row], 0)


def commonest_original(originals_of_track: Ints, timestamps: NDArray[np.uint32]) -> int:
    """The track that most of a suspect's frames repeat, or 0."""
    if not originals_of_track.any():
        return 0
    # By frame, since one large frame may share its timestamp with another track by chance.
    _, frames = np.unique(timestamps, return_index=True)
    numbers, counts = np.unique(originals_of_track[frames], return_counts=True)
    enough = counts.max() >= max(_LEAST_SHARE_OF_MATCHES * len(frames), _FEWEST_MATCHES)
    return int(numbers[counts.argmax()]) if enough else 0


def _frame_keys(rows: Headers) -> Ints:
    return rows.hosts.astype(np.int64) << 32 | rows.timestamp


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
