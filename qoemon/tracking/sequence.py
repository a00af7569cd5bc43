"""Puts the logged packets of many tracks in order of sequence, and finds the gaps."""

from dataclasses import dataclass

import numpy as np

from qoemon.tracking.clocks import difference
from qoemon.tracking.headers import Headers
from qoemon.wire.columns import Flags, Floats, Ints, changes
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

HOLD_SECONDS = 5.0
"""After a silence this long, a jump in sequence numbers is a fresh start and not loss."""
_LONGEST_PLAIN_STEP = 32
_SAME_PACKET_SECONDS = 0.002
_TRACK_SPACING = 1 << 40


@dataclass(slots=True)
class Ordered:
    """The packets that could be played, once each: by track, then by sequence number."""

    rows: Headers
    track: Ints
    """Counts tracks from 0."""
    first: Flags
    missing: Ints
    """How many packets are missing just before this one."""
    due: Floats
    """When this packet or a later one first arrived. It decides the window."""


@dataclass(slots=True)
class Arrivals:
    """What ordering tells of the log's own rows."""

    advances: Flags
    """The packet had the highest number so far."""
    resent: Ints
    """Rows that repeat a packet, too long after it to be the network's own copy."""


def put_in_order(log: Headers, track: Ints, patience: Floats) -> tuple[Ordered, Arrivals]:
    """`log` is by track, then by arrival. A packet later than its track's `patience` is lost."""
    position = _positions(log, track)
    highest = np.maximum.accumulate(position)
    advances = changes(highest)

    late = np.flatnonzero(~advances)
    overtaken_by = np.searchsorted(highest, position[late])
    delay = log.time[late] - log.time[overtaken_by]
    repeats = highest[overtaken_by] == position[late]
    fills = (
        ~repeats & (delay <= patience[track[late]]) & (position[late] % _TRACK_SPACING < 1 << 39)
    )
    _, once = np.unique(position[late[fills]], return_index=True)

    kept = np.flatnonzero(advances)
    due = log.time[kept]
    if len(once):
        filling, overtaker = late[fills][once], overtaken_by[fills][once]
        places = np.searchsorted(kept, overtaker)
        kept, due = np.insert(kept, places, filling), np.insert(due, places, log.time[overtaker])
    rows = log.select(kept) if len(late) else log
    first = changes(track[kept])
    missing = np.where(first, 0, np.diff(position[kept], prepend=0) - 1)
    resent = late[repeats & (delay > _SAME_PACKET_SECONDS)]
    return Ordered(rows, track[kept], first, missing, due), Arrivals(advances, resent)


def _positions(log: Headers, track: Ints) -> Ints:
    """Sequence numbers that do not wrap or jump, and rise from each track to the next."""
    starts = np.flatnonzero(changes(track))
    steps = np.diff(log.sequence, prepend=log.sequence[:1]).view(np.int16).astype(np.int64)
    steps[starts] = 1
    irregular = np.flatnonzero(steps != 1)
    waited = log.time[irregular] - log.time[irregular - 1]
    jumps = irregular[(np.abs(steps[irregular]) > _LONGEST_PLAIN_STEP) | (waited > HOLD_SECONDS)]

    position = np.cumsum(steps)
    position -= position[starts][track]
    ends = np.append(starts[1:], len(log))
    for run in np.split(jumps, np.flatnonzero(changes(track[jumps]))[1:]) if len(jumps) else ():
        rows = slice(starts[track[run[0]]], ends[track[run[0]]])
        position[rows] = _without_jumps(log.select(rows), position[rows], run - rows.start)
    return position + track * _TRACK_SPACING


def _without_jumps(log: Headers, position: Ints, jumps: Ints) -> Ints:
    """Judges each jump of one track: loss or lateness, a stray packet, or a fresh start."""
    starts = np.append(0, jumps)
    lengths = np.diff(starts, append=len(log))
    rate = max(50.0, len(log) / max(float(log.time[-1] - log.time[0]), 1.0))
    runs = zip(
        position[starts].tolist(),
        np.maximum.reduceat(position, starts).tolist(),
        lengths.tolist(),
        log.time[starts].tolist(),
        log.time[starts + lengths - 1].tolist(),
        log.timestamp[starts].tolist(),
        log.timestamp[starts + lengths - 1].tolist(),
        strict=True,
    )
    _, raw_highest, _, _, time, _, timestamp = next(runs)
    highest, shifts = raw_highest, [0]
    for first, top, length, first_time, last_time, first_timestamp, last_timestamp in runs:
        step, waited = difference(first, raw_highest, 16), first_time - time
        # No more can be lost, or late, than the sender could have sent meanwhile.
        span = 1 + 2 * waited
        plausible = (
            abs(step) <= 16 + rate * span
            and abs(difference(first_timestamp, timestamp)) <= VIDEO_CLOCK_RATE * (span + 4)
            and waited <= HOLD_SECONDS
        )
        if not plausible and length < 3 and waited <= HOLD_SECONDS:
            shifts.append(-1 - top)  # before the track's first packet, where nothing counts
            continue
        shifts.append(highest + (step if plausible else 1) - first)
        if top + shifts[-1] > highest:
            raw_highest, highest = top, top + shifts[-1]
            time, timestamp = last_time, last_timestamp
    return position + np.repeat(np.array(shifts, np.int64), lengths)
