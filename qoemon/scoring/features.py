"""The NARX's nine inputs: measured where RTP is seen, and estimated from counts where not."""

from collections.abc import Sequence

import numpy as np

from qoemon.tracking.windows import (
    KEYFRAME_ON_REQUEST_SECONDS,
    LONGEST_DAMAGE_SECONDS,
    WINDOW_SECONDS,
    FrameStats,
    TrackWindow,
)
from qoemon.wire.columns import Floats

FEATURE_NAMES = (
    "video_loss_ratio",
    "video_bitrate",
    "frame_loss_ratio",
    "worst_second_frame_loss_ratio",
    "mean_frame_bytes",
    "broken_picture_ratio",
    "audio_loss_ratio",
    "worst_second_audio_loss_ratio",
    "frame_rate",
)

_ASSUMED_FRAME_RATE = 25.0
_ASSUMED_PACKET_BYTES = 1000.0
_FEWEST_AUDIO_PACKETS = 100
"""Loss is a share of at least this many, since a packet lost in silence is hardly heard."""
_UNSEEN_FRAMES = FrameStats(np.nan, 0.0, 0.0, np.nan, 0.0, LONGEST_DAMAGE_SECONDS)


def audio_loss_ratio(audio: TrackWindow) -> float:
    return (audio.packets_lost or 0) / max(audio.packets_expected or 0, _FEWEST_AUDIO_PACKETS)


def _worst_audio_second(audio: TrackWindow) -> float:
    fullness = min((audio.packets_expected or 0) / _FEWEST_AUDIO_PACKETS, 1)
    return audio.worst_second_loss_ratio * fullness


def features_of(videos: Sequence[TrackWindow], audios: Sequence[TrackWindow | None]) -> Floats:
    """A row for each stream. Audio that is missing counts as clean."""
    counts = [
        (v.seconds, v.packets_expected, v.bitrate, v.placed_lost, *v.unplaced_lost) for v in videos
    ]
    seconds, expected, bitrate, placed, unplaced, unplaced_before = np.array(counts, np.float64).T
    frame_rate, frame_loss, worst_second, frame_bytes, broken, keyframe_interval = np.array(
        [video.frames or _UNSEEN_FRAMES for video in videos]
    ).T
    audio_loss, worst_audio_second = np.array(
        [(audio_loss_ratio(a), _worst_audio_second(a)) if a else (0, 0) for a in audios]
    ).T

    packet_rate = expected / seconds
    bitrate = np.where(np.isnan(bitrate), 8 * _ASSUMED_PACKET_BYTES * packet_rate, bitrate)
    frame_rate = np.where(
        np.isnan(frame_rate), np.minimum(packet_rate, _ASSUMED_FRAME_RATE), frame_rate
    )
    frame_bytes = np.where(np.isnan(frame_bytes), bitrate / 8 / frame_rate, frame_bytes)
    frame_loss = _either(frame_loss, 1 - (1 - unplaced / expected) ** (packet_rate / frame_rate))
    # Loss is estimated where the receiver asks for repairs.
    asks = np.array([video.estimated for video in videos])
    keyframe_interval[asks] = np.minimum(keyframe_interval[asks], KEYFRAME_ON_REQUEST_SECONDS)
    likely_broken = _expected_broken_ratio(
        unplaced / seconds, unplaced_before / WINDOW_SECONDS, keyframe_interval
    )
    return np.column_stack(
        [
            (placed + unplaced) / expected,
            bitrate,
            frame_loss,
            np.maximum(worst_second, frame_loss),
            frame_bytes,
            _either(broken, likely_broken),
            audio_loss,
            np.maximum(worst_audio_second, audio_loss),
            frame_rate,
        ]
    )


def _either(one: Floats, other: Floats) -> Floats:
    return 1 - (1 - one) * (1 - other)


def _expected_broken_ratio(rate: Floats, rate_before: Floats, keyframe_interval: Floats) -> Floats:
    """The chance of a loss since the last keyframe, over all times and keyframe phases.

    The rates are packets lost a second, in this window and in the one before. Older loss is left
    out: a report already smears loss up to a window past its end.
    """
    broken = np.zeros(len(rate))
    rows = np.flatnonzero(rate + rate_before)
    steps = (np.arange(4) + 0.5) / 4
    now = steps[None, :, None] * WINDOW_SECONDS
    since_keyframe = steps[None, None, :] * keyframe_interval[rows, None, None]
    losses = rate[rows, None, None] * np.minimum(since_keyframe, now)
    losses += rate_before[rows, None, None] * np.clip(since_keyframe - now, 0, WINDOW_SECONDS)
    broken[rows] = 1 - np.exp(-losses).mean(axis=(1, 2))
    return broken
