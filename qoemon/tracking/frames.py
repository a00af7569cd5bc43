"""Frames, and the damage that loss does to them, from RTP headers alone."""

from collections.abc import Sequence

import numpy as np

from qoemon.tracking.sequence import Ordered
from qoemon.tracking.track import Media
from qoemon.tracking.windows import (
    KEYFRAME_ON_REQUEST_SECONDS,
    LONGEST_DAMAGE_SECONDS,
    WINDOW_SECONDS,
    FrameStats,
)
from qoemon.wire.columns import Flags, Floats, Ints, changes
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

_KEYFRAME_SIZE_FACTOR = 3.0
_USUAL_FRAME_TICKS = 3000.0
_MOST_DELIMITER_BYTES = 20  # two or three, and SRTP's tag


def worst_second(track: Ints, second: Ints, lost: Floats, sent: Floats, tracks: int) -> Floats:
    """Each track's highest share lost in any second of the window."""
    rows = np.flatnonzero(np.isin(track, track[lost > 0], kind="table"))
    cell = track[rows] * WINDOW_SECONDS + second[rows]
    lost_in, sent_in = (
        np.bincount(cell, weights[rows], tracks * WINDOW_SECONDS).reshape(tracks, WINDOW_SECONDS)
        for weights in (lost, sent)
    )
    # A second that the track barely touched must not look like a bad one.
    usual = sent_in.sum(axis=1) / np.maximum(np.count_nonzero(sent_in, axis=1), 1)
    shares = lost_in / np.maximum(sent_in, np.maximum(usual, 1)[:, None])
    worst: Floats = np.minimum(shares.max(axis=1), 1.0)
    return worst


def frame_stats(
    ordered: Ordered,
    lost: Ints,
    counted: Flags,
    second: Ints,
    seconds: Floats,
    media: Sequence[Media],
) -> list[FrameStats]:
    """The stats of each track from its `counted` rows. Carries damage over in its `Media`.

    `lost` is what is still missing before each row after repair.
    """
    at = np.flatnonzero(counted)
    rows, tracks = ordered.rows, len(media)
    track, missing, lost = ordered.track[at], ordered.missing[at], lost[at]
    before = np.where(ordered.first[at], at, at - 1)
    ticks = (rows.timestamp[at] - rows.timestamp[before]).view(np.int32).astype(np.int64)
    begins = (ticks != 0) | ordered.first[at]
    # A frame that the window's start cuts in two is in both windows, but counted in the first.
    heads = np.flatnonzero(begins | changes(track))
    frame_track, frame_time = track[heads], ordered.due[at[heads]]

    def total(weights: Floats | Ints | Flags) -> Floats:
        return np.bincount(frame_track, weights, tracks).astype(np.float64)

    skipped = _skipped_frames(frame_track, ticks[heads], missing[heads], tracks)
    sent = begins[heads] + skipped

    # Some senders begin each frame with a packet that holds only an access unit delimiter.
    # Losing that does no harm.
    delimiter = ((rows.size[at] <= _MOST_DELIMITER_BYTES) & ~rows.marker[at])[heads]
    delimited = (total(delimiter) > 0.5 * total(begins[heads]))[frame_track]
    unrepaired_gap = (begins & (lost > 0) & (lost == missing))[heads]
    lost[heads] -= delimited & ~delimiter & unrepaired_gap

    # A gap between two frames takes the tail of the first, then whole frames, then a head.
    head_gap = np.where(begins[heads], lost[heads], 0)
    cut_tail = (head_gap > 0) & ~rows.marker[before[heads]]
    cut_head = (head_gap > skipped + cut_tail) & ~(delimited & delimiter)
    holed = np.add.reduceat(lost, heads) > head_gap
    loses_tail = np.append(cut_tail[1:] & (frame_track[1:] == frame_track[:-1]), False)
    damaged = cut_head | holed | loses_tail
    # Where whole frames are missing, a surplus of packets more likely was theirs too.
    lost_frames = np.minimum(skipped, head_gap) + (holed | loses_tail | (cut_head & (skipped == 0)))

    size = np.add.reduceat(rows.size[at], heads, dtype=np.int64)
    readable = np.array([item.readable_codec is not None for item in media])[frame_track]
    mean_size = total(size) / np.maximum(total(np.ones(len(heads))), 1)
    key = np.where(
        readable,
        np.logical_or.reduceat(rows.keyframe[at], heads),
        size > np.maximum(_KEYFRAME_SIZE_FACTOR * mean_size[frame_track], 2000),
    )
    broken = _broken(frame_track, frame_time, damaged | (head_gap > 0), key & ~damaged, media)

    frames = np.maximum(total(sent), 1)
    plain = ~key & ~damaged
    mean_bytes = np.where(
        total(plain) > 0, total(size * plain) / np.maximum(total(plain), 1), mean_size
    )
    keyframes = total(key).astype(np.int64).tolist()
    intervals = [
        LONGEST_DAMAGE_SECONDS / max(count + item.keyframes_before, 1)
        for count, item in zip(keyframes, media, strict=True)
    ]
    for count, item in zip(keyframes, media, strict=True):
        item.keyframes_before = count
    columns = (
        total(sent) / np.maximum(seconds, 1e-3),
        np.minimum(total(lost_frames) / frames, 1),
        worst_second(frame_track, second[at[heads]], 1.0 * lost_frames, 1.0 * sent, tracks),
        mean_bytes,
        np.minimum(total(np.where(broken, sent, lost_frames)) / frames, 1),
    )
    return list(map(FrameStats, *(column.tolist() for column in columns), intervals))


def _skipped_frames(track: Ints, ticks: Ints, missing: Ints, tracks: int) -> Ints:
    """How many frames before each are missing whole, judged by its track's usual step."""
    steady = (missing == 0) & (ticks != 0) & (np.abs(ticks) < VIDEO_CLOCK_RATE)
    count = np.bincount(track, steady, tracks)
    mean = np.bincount(track, ticks * steady, tracks) / np.maximum(count, 1)
    usual = np.where(mean > 0, mean, _USUAL_FRAME_TICKS)
    skipped: Ints = np.clip(np.rint(ticks / usual[track]) - 1, 0, missing).astype(np.int64)
    return skipped


def _broken(track: Ints, time: Floats, hurt: Flags, mends: Flags, media: Sequence[Media]) -> Flags:
    """Whether each frame shows a broken picture."""
    first = changes(track)
    carried = np.array([item.damaged_at for item in media])[track]
    # Each event sets the time of the damage that stands; the frames after it inherit that.
    event_value = np.where(mends, -np.inf, np.where(hurt, time, carried))
    latest_event = np.maximum.accumulate(np.arange(len(track)) * (mends | hurt | first))
    damaged_at = event_value[latest_event]
    last = np.append(first[1:], True)
    for index, value in zip(track[last].tolist(), damaged_at[last].tolist(), strict=True):
        media[index].damaged_at = value
    asks = np.array([item.gets_repairs for item in media])
    longest = np.where(asks, KEYFRAME_ON_REQUEST_SECONDS, LONGEST_DAMAGE_SECONDS)
    broken: Flags = time - damaged_at < longest[track]
    return broken
