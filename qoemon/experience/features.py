"""The NARX's nine inputs: measured where RTP is seen, and estimated from counts where not."""

from enum import IntEnum
from math import exp

from qoemon.experience.measures import Measures, zeroed
from qoemon.ledger.frames import KEYFRAME_ON_REQUEST_SECONDS, LONGEST_DAMAGE_SECONDS
from qoemon.native import TableRow, clip, fmax, known_or, raised_to
from qoemon.windows import WINDOW_SECONDS

_ASSUMED_FRAME_RATE = 25.0
_ASSUMED_PACKET_BYTES = 1000.0
_FEWEST_AUDIO_PACKETS = 100.0
"""Loss is a share of at least this many, since a packet lost in silence is hardly heard."""
_PHASES = 4


class Feature(IntEnum):
    VIDEO_LOSS_RATIO = 0
    VIDEO_BITRATE = 1
    FRAME_LOSS_RATIO = 2
    WORST_SECOND_FRAME_LOSS_RATIO = 3
    MEAN_FRAME_BYTES = 4
    BROKEN_PICTURE_RATIO = 5
    AUDIO_LOSS_RATIO = 6
    WORST_SECOND_AUDIO_LOSS_RATIO = 7
    FRAME_RATE = 8


def audio_loss_ratio(audio: Measures) -> float:
    return zeroed(audio.lost() / max(audio.expected - audio.carried_lost, _FEWEST_AUDIO_PACKETS))


def _packet_rate(video: Measures) -> float:
    return zeroed(video.expected / max(video.seconds, 0.2))


def likely_bitrate(video: Measures) -> float:
    return known_or(video.bitrate, 8 * _ASSUMED_PACKET_BYTES * _packet_rate(video))


def likely_frame_rate(video: Measures) -> float:
    return known_or(video.frame_rate, min(_packet_rate(video), _ASSUMED_FRAME_RATE))


def put_video_features(
    out: TableRow, video: Measures, unplaced_before: float, keyframes: float
) -> None:
    """`keyframes` counts this window's and the last's."""
    bitrate, frame_rate = likely_bitrate(video), max(likely_frame_rate(video), 0.2)
    expected = fmax(video.expected - video.carried_lost, 1)
    unplaced, placed = zeroed(video.unplaced_lost), zeroed(video.placed_lost - video.carried_lost)
    packets_a_frame = max(_packet_rate(video) / frame_rate, 1.0)
    intact = raised_to(clip(1 - unplaced / expected, 0, 1), packets_a_frame) if unplaced else 1.0
    frame_loss = _either(zeroed(video.frame_loss_ratio), 1 - intact)
    keyframe_interval = LONGEST_DAMAGE_SECONDS / max(keyframes, 1.0)
    if video.estimated:  # Loss is estimated where the receiver asks for repairs.
        keyframe_interval = min(keyframe_interval, KEYFRAME_ON_REQUEST_SECONDS)
    likely_broken = _expected_broken_ratio(
        unplaced / fmax(video.seconds, 0.2), unplaced_before / WINDOW_SECONDS, keyframe_interval
    )
    out.put(Feature.VIDEO_LOSS_RATIO, clip((placed + unplaced) / expected, 0, 1))
    out.put(Feature.VIDEO_BITRATE, bitrate)
    out.put(Feature.FRAME_LOSS_RATIO, frame_loss)
    out.put(Feature.WORST_SECOND_FRAME_LOSS_RATIO, fmax(video.worst_second_ratio, frame_loss))
    out.put(Feature.MEAN_FRAME_BYTES, known_or(video.frame_bytes, bitrate / 8 / frame_rate))
    out.put(Feature.BROKEN_PICTURE_RATIO, _either(zeroed(video.broken_ratio), likely_broken))
    out.put(Feature.FRAME_RATE, frame_rate)


def put_audio_features(out: TableRow, audio: Measures, hears: bool) -> None:
    """Audio that is not heard counts as clean."""
    loss = min(audio_loss_ratio(audio), 1.0)
    fullness = min(audio.expected / _FEWEST_AUDIO_PACKETS, 1.0)
    worst = fmax(audio.worst_second_ratio * fullness, loss)
    out.put(Feature.AUDIO_LOSS_RATIO, loss if hears else 0.0)
    out.put(Feature.WORST_SECOND_AUDIO_LOSS_RATIO, worst if hears else 0.0)


def _either(one: float, other: float) -> float:
    return 1 - (1 - one) * (1 - other)


def _expected_broken_ratio(rate: float, rate_before: float, keyframe_interval: float) -> float:
    """The chance of a loss since the last keyframe, over all times and keyframe phases.

    The rates are packets lost a second, in this window and in the one before. Older loss is left
    out: a report already smears loss up to a window past its end.
    """
    if rate + rate_before == 0:
        return 0.0
    whole = 0.0
    for moment in range(_PHASES):
        for phase in range(_PHASES):
            now = (moment + 0.5) / _PHASES * WINDOW_SECONDS
            since_keyframe = (phase + 0.5) / _PHASES * keyframe_interval
            before = clip(since_keyframe - now, 0, WINDOW_SECONDS)
            whole += exp(-rate * min(since_keyframe, now) - rate_before * before)
    return 1 - whole / _PHASES**2
