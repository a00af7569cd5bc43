"""Measures a window of the logged RTP of all tracks at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.tracking.frames import frame_stats, worst_second
from qoemon.tracking.headers import Headers
from qoemon.tracking.repairs import fill_gaps
from qoemon.tracking.sequence import Ordered, put_in_order
from qoemon.tracking.track import PacketWindow
from qoemon.tracking.track_log import TrackLog
from qoemon.tracking.windows import GRACE_SECONDS, WINDOW_SECONDS
from qoemon.wire.columns import Flags, Floats, Ints, changes

# How late a packet or its repair may come and still be played.
PATIENCE_SECONDS = {"audio": 0.25, "video": GRACE_SECONDS}
_CONTEXT_SECONDS = 1.0
_PAUSE_SECONDS = 1.0
_FEWEST_REPAIRS = 3
_LONGEST_DISORDER_SECONDS = 0.02
"""A packet that fills its gap later than this was sent again."""


def measure(log: TrackLog, resent: Headers, end: float) -> Headers:
    """Gives each audio and video track its `PacketWindow`. Returns the rows to keep."""
    measurable = [media.payload_type is not None for media in log.media]
    # A track not yet told apart keeps its packets, so that its first window lacks none.
    keep_from = [end - (_CONTEXT_SECONDS if m.repairs else 2 * WINDOW_SECONDS) for m in log.media]
    others = log.rows.select(~log.spread(measurable) & (log.rows.time >= log.spread(keep_from)))
    if not any(measurable):
        return others
    log = log.only(measurable)
    count, track = len(log.tracks), log.spread(np.arange(len(log.tracks)))
    patience = np.array([PATIENCE_SECONDS[item.kind or "video"] for item in log.tracks])
    ordered, arrivals = put_in_order(log.rows, track, patience)

    numbers = log.rows.track[log.starts]
    resent = resent.select(np.isin(resent.track, numbers))
    resent_track = np.searchsorted(numbers, resent.track)
    readable = [media.readable_codec is not None for media in log.media]
    repaired, spare = fill_gaps(ordered, resent, resent_track, readable, patience)
    repeat_track = np.append(resent_track[spare], track[arrivals.resent])
    repeat_time = np.append(resent.time[spare], log.rows.time[arrivals.resent])
    repeats = np.bincount(
        repeat_track[(repeat_time >= end - WINDOW_SECONDS) & (repeat_time < end)], minlength=count
    )

    mended = repaired + (ordered.rows.time > ordered.due + _LONGEST_DISORDER_SECONDS)
    for index in np.flatnonzero(np.bincount(ordered.track, mended) >= _FEWEST_REPAIRS).tolist():
        log.media[index].gets_repairs = True

    _store_windows(log, ordered, ordered.missing - repaired, repeats, end)
    return Headers.join([log.rows.select(_context(log, arrivals.advances, end)), others])


def _store_windows(log: TrackLog, ordered: Ordered, lost: Ints, repeats: Ints, end: float) -> None:
    track, starts = ordered.track, np.flatnonzero(ordered.first)
    since = np.array([media.measured_until for media in log.media])
    counted = (ordered.due >= since[track]) & (ordered.due < end)

    def total(values: NDArray[Any]) -> Floats:
        return np.add.reduceat(values * counted, starts, dtype=np.float64)

    # Time before the first packet, after the last, and in pauses would pass for a low frame rate.
    waited = np.diff(ordered.due, prepend=0.0)
    waited[ordered.first | ((waited > _PAUSE_SECONDS) & (ordered.missing == 0))] = 0
    seconds, received, missing = total(waited), total(counted), total(ordered.missing)
    expected = received + missing
    sent_bytes = total(ordered.rows.size) * expected / np.maximum(received, 1)
    second = np.clip(ordered.due - (end - WINDOW_SECONDS), 0, WINDOW_SECONDS - 1).astype(np.int64)
    sent = (ordered.missing + 1.0) * counted
    worst = worst_second(track, second, 1.0 * lost * counted, sent, len(starts))
    deviation, compared = _transit_changes(log, ordered)

    is_video = np.array([item.kind == "video" for item in log.tracks])
    video = counted & is_video[track]
    frames = frame_stats(ordered, lost, video, second, seconds, log.media) if video.any() else []

    jitter = total(deviation) / np.maximum(compared_count := total(compared), 1)
    late = total(ordered.rows.time != ordered.due)
    counts = np.array([expected, missing, late, total(lost), repeats], np.int64).T.tolist()
    measures = np.array([seconds, sent_bytes, worst]).T.tolist()
    for index, media in enumerate(log.media):
        media.measured_until = end
        if received[index]:
            window = media.windows[end] = PacketWindow(*counts[index], *measures[index])
            media.packet_rate = window.expected / max(window.seconds, 1)
            window.jitter_seconds = jitter.item(index) if compared_count[index] else None
            window.frames = frames[index] if is_video[index] else None


def _transit_changes(log: TrackLog, ordered: Ordered) -> tuple[Floats, Flags]:
    """RFC 3550's D for each packet, whose mean is the jitter, and where it can be had."""
    rows = ordered.rows
    tick = np.array([1 / item.clock_rate if item.clock_rate else np.nan for item in log.tracks])
    ticks = np.diff(rows.timestamp, prepend=rows.timestamp[:1]).view(np.int32)
    deviation = np.abs(np.diff(rows.time, prepend=0.0) - ticks * tick[ordered.track])
    # DTMF holds its timestamp still, and a restart throws it anywhere.
    usual = rows.payload_type == np.array([m.payload_type for m in log.media])[ordered.track]
    compared = usual & ~changes(rows.payload_type) & ~ordered.first & (deviation < _PAUSE_SECONDS)
    return np.where(compared, deviation, 0.0), compared


def _context(log: TrackLog, advances: Flags, end: float) -> Flags:
    """The rows that the next window needs: the last second's, and the highest before those."""
    keep = log.rows.time >= end - _CONTEXT_SECONDS
    anchors = np.maximum.reduceat(np.arange(len(keep)) * (advances & ~keep), log.starts)
    keep[anchors[anchors >= log.starts]] = True
    return keep
