"""Tells audio from video and from repairs: by SDP, else by the traffic's shape and its clock."""

import math
from bisect import bisect
from itertools import pairwise

from qoemon.ledger import (
    AUDIO,
    IDLE_SECONDS,
    ROLES,
    SIDE,
    UNKNOWN,
    VIDEO,
    RtpStreamState,
    Shape,
    Track,
)
from qoemon.rooms.descriptions import Descriptions
from qoemon.wire.sdp import VIDEO_CLOCK_RATE, Format

_FEWEST_PACKETS, _FEWEST_FRAMES = 12, 4
_FASTEST_AUDIO_PACKET_RATE = 56
_REPAIR_CODECS = ("rtx", "flexfec-03", "flexfec")
_CLOCK_RATES = (8000, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, VIDEO_CLOCK_RATE)
_BETWEEN_RATES = [(low + high) / 2 for low, high in pairwise(_CLOCK_RATES)]
_CLOCK_TOLERANCE = 0.12
_CHROMIUM_RED_TYPE = 63


def is_fit_for_a_stream(track: Track, descriptions: Descriptions) -> bool:
    """Whether enough agrees to call the track real, and audio or video. Sets its role."""
    loss, packets = track.loss, track.rtp
    if track.stats is not None:
        return track.stats.loss.flowed_at > -math.inf
    if packets is not None:
        if packets.shape is not None and packets.shape.is_rtp():
            _classify_by_packets(track, packets, packets.shape, descriptions)
        # While packets come they will tell, and better than reports.
        if packets.shape is None or track.heard_at < packets.advanced_at + IDLE_SECONDS:
            return packets.role in (AUDIO, VIDEO) or track.has_stream
    if loss is not None:
        reported = loss.began_at < math.inf
    else:
        reported = track.sender is not None and track.sender.spans > 1
    if reported and (track.role == UNKNOWN or track.role_is_guess):
        _classify_by_reports(track, descriptions)
    return reported and track.role in (AUDIO, VIDEO)


def _classify_by_packets(
    track: Track, packets: RtpStreamState, shape: Shape, descriptions: Descriptions
) -> None:
    declared = descriptions.describe(track, shape.payload_type)
    # A probe repeats a frame or two many times, and pads in between.
    repeats = 2 * shape.repeats >= shape.frames > 0 or 3 * shape.fillers > 2 * shape.count
    if declared.codec in _REPAIR_CODECS if declared else repeats:
        if declared or shape.repeats >= _FEWEST_FRAMES or shape.count >= 8 * _FEWEST_PACKETS:
            set_aside(track, packets, shape)
        return
    if shape.count - shape.fillers < _FEWEST_PACKETS or shape.frames < _FEWEST_FRAMES:
        return
    role, clock_rate = track.role, track.clock_rate
    if declared is not None:
        role, clock_rate = _adopt(track, declared)
    elif packets.frames.readable:
        role, clock_rate = VIDEO, VIDEO_CLOCK_RATE
    elif role == UNKNOWN or track.role_is_guess:
        role, clock_rate = _role_by_shape(track, shape)
    track.classify(role, clock_rate, track.role_is_guess and role == UNKNOWN)
    if role != UNKNOWN:
        packets.cast(role, shape.payload_type, track.clock_rate)
        red = declared.codec == "red" if declared else shape.payload_type == _CHROMIUM_RED_TYPE
        packets.expect_redundancy(red and role == AUDIO)


def set_aside(track: Track, packets: RtpStreamState, shape: Shape) -> None:
    """For retransmissions, FEC and probes."""
    track.classify(SIDE, track.clock_rate, track.role_is_guess)
    packets.cast(SIDE, shape.payload_type, 0)


def _role_by_shape(track: Track, shape: Shape) -> tuple[int, float]:
    """With the clock rate. A clear shape goes before the clock, which queues distort."""
    tick_rate = shape.ticks / shape.seconds if shape.seconds > 0.5 else 0
    clock_rate = _clock_rate_near(tick_rate)
    step = shape.step_ticks / max(shape.steps, 1)
    large = shape.payload_bytes > 200 * shape.count
    split = large and shape.same_frame > 0.2 * (shape.same_frame + shape.steps)
    marked = 2 * shape.marked_steps > shape.steps
    if not shape.same_frame and 2 * shape.audio_steps > shape.steps:  # a frame fits one packet
        known = clock_rate and clock_rate != VIDEO_CLOCK_RATE
        if known or shape.seconds > 3 or (marked and clock_rate):
            return AUDIO, clock_rate * known
        # as a rule a packet lasts 20 ms
        usual = _clock_rate_near(50 * shape.shortest_audio_step)
        usual *= usual != VIDEO_CLOCK_RATE
        return AUDIO if usual else UNKNOWN, usual
    if marked and step > 700 and (split or not clock_rate):
        # Some phones count a thousand times too fast.
        speed = shape.ticks / max(shape.seconds, 0.1) / VIDEO_CLOCK_RATE
        power = round(math.log10(max(speed, 1)) / 3) * 3 if step > VIDEO_CLOCK_RATE else 0
        return VIDEO, VIDEO_CLOCK_RATE * 10**power
    if clock_rate == VIDEO_CLOCK_RATE:
        # FEC has a clock of its own and never a marker, and travels beside its video.
        beside = any(other.frames.marked or other.role == VIDEO for other in track.transport.media)
        return SIDE if beside and not shape.markers else VIDEO, clock_rate
    if clock_rate and step >= 80:
        return AUDIO, clock_rate
    return track.role, track.clock_rate


def _classify_by_reports(track: Track, descriptions: Descriptions) -> None:
    """Sets or improves the role of a track whose RTP is not seen."""
    declared, loss = descriptions.describe(track, None), track.loss
    if track.lacks_sender_reports and not (declared and declared.kind == "audio"):
        return
    if declared is not None:
        if declared.codec not in _REPAIR_CODECS:
            track.classify(*_adopt(track, declared), False)
    elif track.sender and (clock_rate := _clock_rate_near(track.sender.tick_rate)):
        track.classify(VIDEO if clock_rate == VIDEO_CLOCK_RATE else AUDIO, clock_rate, False)
    elif loss and track.role != VIDEO and loss.flowed_at - loss.began_at >= 1.5:
        # Audio sends a steady 50 packets a second, or fewer. Video that does too passes for audio.
        video = min(loss.rate, loss.rate_before or math.inf) > _FASTEST_AUDIO_PACKET_RATE
        track.classify(VIDEO if video else AUDIO, VIDEO_CLOCK_RATE * video, True)


def _adopt(track: Track, declared: Format) -> tuple[int, float]:
    """Names the codec, and returns the role and the clock rate."""
    if declared.is_codec:
        track.name_codec(declared.codec)
    return ROLES[declared.kind], declared.clock_rate


def _clock_rate_near(tick_rate: float) -> int:
    """0 if none is."""
    rate = _CLOCK_RATES[bisect(_BETWEEN_RATES, tick_rate)]
    return rate if abs(tick_rate / rate - 1) < _CLOCK_TOLERANCE else 0
