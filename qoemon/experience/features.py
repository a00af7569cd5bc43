"""The NARX's nine inputs: measured where RTP is seen, and estimated from counts where not."""

import numpy as np

from qoemon.experience.measures import Measures, zeroed
from qoemon.ledger import KEYFRAME_ON_REQUEST_SECONDS, LONGEST_DAMAGE_SECONDS
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Flags, Floats

_ASSUMED_FRAME_RATE = 25.0
_ASSUMED_PACKET_BYTES = 1000.0
_FEWEST_AUDIO_PACKETS = 100
"""Loss is a share of at least this many, since a packet lost in silence is hardly heard."""


def audio_loss_ratio(audio: Measures) -> Floats:
    lost = audio.placed_lost + audio.unplaced_lost - audio.carried_lost
    return zeroed(lost / np.maximum(audio.expected - audio.carried_lost, _FEWEST_AUDIO_PACKETS))


def missing_ratio(audio: Measures) -> Floats:
    """The share of the sound that did not come in its turn or at all. A queue adds none to it."""
    ratio: Floats = np.fmax(
        audio.gaps / np.fmax(audio.expected, 1), audio.outage_seconds / WINDOW_SECONDS
    )
    return ratio


def rates(video: Measures) -> tuple[Floats, Floats, Floats]:
    """Packets, bits and frames a second."""
    packet_rate = zeroed(video.expected / np.maximum(video.seconds, 0.2))
    bitrate = 8 * _ASSUMED_PACKET_BYTES * packet_rate
    frame_rate = np.minimum(packet_rate, _ASSUMED_FRAME_RATE)
    return (
        packet_rate,
        np.where(np.isnan(video.bitrate), bitrate, video.bitrate),
        np.where(np.isnan(video.frame_rate), frame_rate, video.frame_rate),
    )


def the_nine(
    video: Measures, audio: Measures, hears: Flags, unplaced_before: Floats, keyframes: Floats
) -> dict[str, Floats]:
    """`keyframes` counts this window's and the last's. Audio that is not heard counts as clean."""
    packet_rate, bitrate, frame_rate = rates(video)
    frame_rate = np.maximum(frame_rate, 0.2)
    expected = np.fmax(video.expected - video.carried_lost, 1)
    unplaced = zeroed(video.unplaced_lost)
    placed = zeroed(video.placed_lost - video.carried_lost)
    intact = np.clip(1 - unplaced / expected, 0, 1) ** np.maximum(packet_rate / frame_rate, 1)
    frame_loss = _either(zeroed(video.frame_loss_ratio), 1 - intact)
    keyframe_interval = LONGEST_DAMAGE_SECONDS / np.fmax(keyframes, 1)
    # Loss is estimated where the receiver asks for repairs.
    asks = video.estimated == 1
    keyframe_interval[asks] = np.minimum(keyframe_interval[asks], KEYFRAME_ON_REQUEST_SECONDS)
    likely_broken = _expected_broken_ratio(
        unplaced / np.fmax(video.seconds, 0.2), unplaced_before / WINDOW_SECONDS, keyframe_interval
    )
    audio_loss = np.minimum(audio_loss_ratio(audio), 1) * hears
    fullness = np.minimum(audio.expected / _FEWEST_AUDIO_PACKETS, 1)
    unknown_size = np.isnan(video.frame_bytes)
    return {
        "video_loss_ratio": np.clip((placed + unplaced) / expected, 0, 1),
        "video_bitrate": bitrate,
        "frame_loss_ratio": frame_loss,
        "worst_second_frame_loss_ratio": np.fmax(video.worst_second_ratio, frame_loss),
        "mean_frame_bytes": np.where(unknown_size, bitrate / 8 / frame_rate, video.frame_bytes),
        "broken_picture_ratio": _either(zeroed(video.broken_ratio), likely_broken),
        "audio_loss_ratio": audio_loss,
        "worst_second_audio_loss_ratio": np.fmax(
            audio.worst_second_ratio * fullness * hears, audio_loss
        ),
        "frame_rate": frame_rate,
    }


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
