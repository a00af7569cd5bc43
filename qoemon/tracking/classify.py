"""Tells audio from video: by SDP, else by the shape of the traffic and its RTP clock."""

from statistics import median_low

import numpy as np

from qoemon.tracking.clocks import clock_rate_near
from qoemon.tracking.descriptions import Descriptions
from qoemon.tracking.headers import Headers
from qoemon.tracking.track import IDLE_SECONDS, Track
from qoemon.wire.sdp import VIDEO_CLOCK_RATE, Format, Kind

FEWEST_PACKETS = 12
_FASTEST_AUDIO_PACKET_RATE = 56
_REPAIR_CODECS = ("rtx", "flexfec-03")


def classify_by_packets(track: Track, rows: Headers, descriptions: Descriptions) -> None:
    """Sets the track's kind and payload type from some of its packets, if they are enough."""
    assert track.media is not None
    rows = rows.select(~rows.filler)
    if len(rows) < FEWEST_PACKETS:
        return
    payload_type = int(np.bincount(rows.payload_type).argmax())
    rows = rows.select(rows.payload_type == payload_type)
    if np.count_nonzero(np.diff(rows.timestamp)) < 3:
        return

    declared = descriptions.describe(track, payload_type)
    if declared is not None:
        if declared.codec in _REPAIR_CODECS:
            return
        _adopt(track, declared)
    elif track.media.readable_codec:
        _adopt(track, Format("video", track.media.readable_codec, VIDEO_CLOCK_RATE))
    elif track.kind is None or track.kind_is_guess:
        clock_rate = _clock_rate_of(rows)
        track.kind, track.kind_is_guess = _kind_of(rows, clock_rate), False
        audio_clock_rate = None if clock_rate == VIDEO_CLOCK_RATE else clock_rate
        track.clock_rate = VIDEO_CLOCK_RATE if track.kind == "video" else audio_clock_rate
    if track.kind is not None:
        track.media.payload_type = payload_type


def is_fit_for_a_stream(track: Track, descriptions: Descriptions) -> bool:
    """Whether enough agrees to call the track real, and to tell audio from video."""
    seen = track.media is not None and track.last_heard < track.media.last_time + IDLE_SECONDS
    if track.media and seen and not (track.origin.owner and track.receiver and track.kind):
        # Its packets will tell, and better than its reports.
        return track.in_stream or bool(track.media.windows)
    if track.media and track.media.repairs:
        return False
    if track.receiver is not None:
        reported = any(span.expected for span in track.receiver.spans)
    else:
        reported = track.sender is not None and len(track.sender.spans) > 1
    if reported and (track.kind is None or track.kind_is_guess):
        _classify_by_reports(track, descriptions)
    return track.in_stream or (reported and track.kind is not None)


def _classify_by_reports(track: Track, descriptions: Descriptions) -> None:
    """Sets or improves the kind of a track whose RTP is not seen."""
    declared = descriptions.describe(track, None)
    if track.lacks_sender_reports and not (declared and declared.kind == "audio"):
        return
    if declared is not None:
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


def _clock_rate_of(rows: Headers) -> int | None:
    steps = np.diff(rows.timestamp).view(np.int32)
    steady = np.abs(steps) < 5 * VIDEO_CLOCK_RATE  # not over a pause or a restart
    seconds = np.diff(rows.time)[steady].sum()
    return clock_rate_near(steps[steady].sum() / seconds) if seconds > 0.5 else None


def _kind_of(rows: Headers, clock_rate: int | None) -> Kind | None:
    """A clear shape goes before the clock, which a queue that fills or drains distorts."""
    follows = np.diff(rows.sequence) == 1
    steps = np.abs(np.diff(rows.timestamp).view(np.int32)[follows])
    if steps.any():
        step, marked = np.median(steps[steps > 0]), rows.marker[:-1][follows][steps > 0].mean()
        # An audio frame fits one packet, and lasts a multiple of 10 ms at a multiple of 8 kHz.
        if steps.all() and step % 80 == 0 and step <= 2880:
            return "audio"
        split_frames = np.mean(steps == 0) > 0.2 and rows.size.mean() > 200
        if marked > 0.5 and 700 < step <= VIDEO_CLOCK_RATE and (split_frames or not clock_rate):
            return "video"
    return _kind_of_clock(clock_rate) if clock_rate else None
