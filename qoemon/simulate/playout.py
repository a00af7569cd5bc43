"""What the viewer's browser makes of what it gets, by libwebrtc's rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qoemon.simulate.links import NEVER
from qoemon.simulate.scenario import Span
from qoemon.simulate.tracks import SentTrack, happened_by
from qoemon.wire.columns import Flags, Floats, Ints, changes

GIVE_UP_SECONDS = 3.0
"""With no frame to decode for this long, it asks for a keyframe."""
_LEAST_BUFFER_SECONDS = {"video": 0.015, "audio": 0.025}
_MOST_BUFFER_SECONDS, _BUFFER_FALL_A_SECOND, _LATENESS_COVERED = 1.0, 0.03, 0.8
_MEAN_OF_GAPS, _FREEZE_FACTOR, _FREEZE_EXTRA_SECONDS = 30, 3, 0.15
_SHORTEST_SHOWING_SECONDS, _RESUMING_SECONDS = 0.004, 0.6


class Shown(NamedTuple):
    """A row for each frame that is decoded."""

    time: Floats
    buffered_seconds: Floats
    height: Ints
    gaps: Floats
    """[freeze, start and end], as `getStats()` counts them: meant or not."""
    frozen: Floats
    """The same, less the time in which no picture was meant to come."""
    asks: Floats
    """When it wants a keyframe."""


class Heard(NamedTuple):
    """A row for each packet."""

    time: Floats
    buffered_seconds: Floats
    concealed: Flags


def show(track: SentTrack, ends: float, unwatched: Sequence[Span]) -> Shown:
    packets = track.packets
    starts = np.flatnonzero(changes(packets.frame))
    taken, key = packets.taken[starts], packets.key[starts]
    whole = np.maximum.reduceat(track.got, starts)
    decodable = np.concatenate(
        [np.maximum.accumulate(run) for run in np.split(whole, np.flatnonzero(key))]
    )
    # A keyframe that is ready first puts the frames before it out of the running.
    decoded = (decodable <= np.minimum.accumulate(decodable[::-1])[::-1]) & (decodable < ends + 1)
    due = _due(track, taken, np.maximum.reduceat(track.arrival, starts))
    time = np.maximum.accumulate(np.maximum(decodable, due)[decoded])
    seen = time[np.diff(time, append=NEVER) > _SHORTEST_SHOWING_SECONDS]
    edges = np.concatenate([seen if len(seen) else taken[:1], [max(ends, *seen[-1:], 0)]])
    gap = np.diff(edges)
    first = np.maximum(np.arange(1, len(edges)) - _MEAN_OF_GAPS, 0)
    mean = (edges[1:] - edges[first]) / (np.arange(1, len(edges)) - first)
    long = gap >= np.maximum(_FREEZE_FACTOR * mean, mean + _FREEZE_EXTRA_SECONDS)
    long |= gap > GIVE_UP_SECONDS
    gaps = np.stack([edges[:-1], edges[1:]], 1)[long]
    return Shown(
        time,
        time - whole[decoded],
        packets.detail[starts][decoded],
        gaps,
        _without(gaps, unwatched),
        _asks(gaps, taken[whole - taken > GIVE_UP_SECONDS]),
    )


def hear(track: SentTrack, red: bool) -> Heard:
    got = np.minimum(track.got, np.append(track.got[1:], NEVER)) if red else track.got
    due = _due(track, track.packets.taken, track.arrival)
    return Heard(due, np.maximum(due - got, 0), got > due)


def _due(track: SentTrack, taken: Floats, arrival: Floats) -> Floats:
    """The buffer grows at once by most of any lateness, and shrinks slowly."""
    transit = arrival - taken
    quickest = min(float(transit.min()), _MOST_BUFFER_SECONDS)
    late = np.where(arrival < NEVER, transit - quickest, 0)
    wanted = np.minimum(np.maximum(_LATENESS_COVERED * late, late - 0.01), _MOST_BUFFER_SECONDS)
    fall = _BUFFER_FALL_A_SECOND * taken
    buffer = np.maximum.accumulate(wanted + fall) - fall
    # It learns of a frame's lateness only once that frame has come.
    known = np.maximum.accumulate(np.where(arrival < NEVER, arrival, 0))
    learnt = np.append(0, buffer)[np.searchsorted(known, taken + quickest)]
    due: Floats = taken + quickest + _LEAST_BUFFER_SECONDS[track.kind] + learnt
    return due


def _without(gaps: Floats, spans: Sequence[Span]) -> Floats:
    for start, end in spans:
        pieces = np.concatenate(
            [np.minimum(gaps, start), np.maximum(gaps, end + _RESUMING_SECONDS)]
        )
        gaps = pieces[pieces[:, 1] - pieces[:, 0] > _FREEZE_EXTRA_SECONDS]
    return gaps


def _asks(gaps: Floats, broken: Floats) -> Floats:
    """Long after the last broken frame, a gap is there only because no request was answered yet."""
    runs = [
        np.arange(start + GIVE_UP_SECONDS, end, GIVE_UP_SECONDS) for start, end in gaps.tolist()
    ]
    times = np.concatenate([[], *runs])
    lately = happened_by(broken, times) - happened_by(broken, times - 2 * GIVE_UP_SECONDS)
    return times.compress(lately > 0)
