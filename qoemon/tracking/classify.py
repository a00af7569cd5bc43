"""Tells audio from video: by SDP, else by the RTP clock, else by the shape of the traffic."""

from statistics import median_low

import numpy as np

from qoemon.tracking.clocks import clock_rate_near
from qoemon.tracking.descriptions import Descriptions
from qoemon.tracking.headers import Headers
from qoemon.tracking.track import Track
from qoemon.wire.sdp import VIDEO_CLOCK_RATE, Format, Kind

FEWEST_PACKETS = 12
_FASTEST_AUDIO_PACKET_RATE = 56
_REPAIR_CODECS = ("rtx", "flexfec-03")


def classify_by_packets(track: Track, rows: Headers, descriptions: Descriptions) -> None:
    """Sets the track's kind and payload type from some of its packets, if they are enough."""
    assert track.media is not None
    if len(rows) < FEWEST_PACKETS:
        return
    payload_type = int(np.bincount(rows.payload_type).argmax())
    rows = rows.select(rows.payload_type == payload_type)
    steps = np.diff(rows.timestamp).view(np.int32)
    if np.count_nonzero(steps) < 3:
        return

    declared = descriptions.describe(track, payload_type)
    if declared is not None:
        if declared.codec in _REPAIR_CODECS:
            return
        _adopt(track, declared)
    elif track.media.readable_codec:
        _adopt(track, Format("video", track.media.readable_codec, VIDEO_CLOCK_RATE))
    elif track.kind is None or track.kind_is_guess:
        # Steps over a pause or a restart say nothing of the clock.
        steady = np.abs(steps) < 5 * VIDEO_CLOCK_RATE
        seconds = np.diff(rows.time)[steady].sum()
        clock_rate = clock_rate_near(steps[steady].sum() / seconds) if seconds > 0.5 else None
        track.kind = _kind_of_clock(clock_rate) if clock_rate else _kind_of_shape(rows)
        track.kind_is_guess = False
        track.clock_rate = VIDEO_CLOCK_RATE if track.kind == "video" else clock_rate
    if track.kind is not None:
        track.media.payload_type = payload_type


def is_fit_for_a_stream(track: Track, descriptions: Descriptions) -> bool:
    """Whether enough agrees to call the track real, and to tell audio from video."""
    if track.media is not None and not (track.origin.owner and track.receiver and track.kind):
        # Its packets will tell, and better than its reports.
        return track.in_stream or bool(track.media.windows)
    if track.receiver is not None:
        reported = any(span.expected for span in track.receiver.spans)
    else:
        reported = track.sender is not None and len(track.sender.spans) > 1
    if reported and (track.kind is None or track.kind_is_guess):
        _classify_by_reports(track, descriptions)
    return track.in_stream or (reported and track.kind is not None)


def _classify_by_reports(track: Track, descriptions: Descriptions) -> None:
    """Sets or improves the kind of a track whose RTP is not seen."""
    if (declared := descriptions.describe(track, None)) is not None:
        if declared.codec not in _REPAIR_CODECS:
            _adopt(track, declared)
    elif track.sender and (clock_rate := track.sender.clock_rate):
        track.kind, track.kind_is_guess = _kind_of_clock(clock_rate), False
        track.clock_rate = clock_rate
    elif track.receiver and track.kind != "video":
        # Audio sends a steady 50 packets a second, or fewer. Video that does too passes for audio.
        spans = [span for span in track.receiver.spans if span.expected][-5:]
        if sum(span.end - span.start for span in spans) >= 1.5:
            rate = median_low(span.expected / (span.end - span.start) for span in spans)
            track.kind = "video" if rate > _FASTEST_AUDIO_PACKET_RATE else "audio"
            track.kind_is_guess = True


def _adopt(track: Track, declared: Format) -> None:
    track.kind, track.kind_is_guess, track.clock_rate = declared.kind, False, declared.clock_rate
    if declared.is_codec:
        track.codec = declared.codec


def _kind_of_clock(clock_rate: int) -> Kind:
    return "video" if clock_rate == VIDEO_CLOCK_RATE else "audio"


def _kind_of_shape(rows: Headers) -> Kind | None:
    """For a short run of packets, or one whose capture times are not real."""
    steps = np.diff(rows.timestamp).view(np.int32)
    frame_ends = steps != 0
    step = np.median(np.abs(steps[frame_ends]))
    # Audio frames last a multiple of 10 ms, at 8 kHz or a multiple of it.
    if frame_ends.all() and step % 160 in (0, 80) and step <= 2880:
        return "audio"
    marked = rows.marker[:-1][frame_ends].mean()
    return "video" if marked > 0.5 and 700 < step <= VIDEO_CLOCK_RATE else None
