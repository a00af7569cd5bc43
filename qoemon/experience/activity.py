"""Whether a track's window says enough to be scored. Mute and stillness are not bad quality."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.experience.features import rates
from qoemon.experience.measures import Measures, zeroed
from qoemon.windows import SLOWEST_FRAME_RATE, STILL_PICTURE, TOO_FEW_PACKETS
from qoemon.wire.columns import Flags, Floats

_FEWEST_SECONDS, _FEWEST_PACKETS = 1.5, 25
_LEAST_OUTAGE_SECONDS, _LEAST_FROZEN_SECONDS = 0.5, 1.0
_RESTING_FRAME_RATE, _SLOW_BEAT_FRAME_RATE, _CAMERA_FRAME_RATE = 1.5, 2.5, 15.0
_FULL_FRAME_RATE = 20.0
_LOWEST_BITRATE, _LOWEST_STARVED_BITRATE = 30_000.0, 15_000.0
_MOSTLY = 0.4
_LOSSES_OF_CONGESTION = 5
_EMPTIED_SHARE, _KEPT_FRAME_SHARE, _CALM_JITTER_SECONDS = 0.25, 0.8, 0.01
_JITTER_OF_CONGESTION_SECONDS = 0.15


def audio_problem(audio: Measures, problem: NDArray[Any]) -> NDArray[Any]:
    few = ~((audio.seconds >= _FEWEST_SECONDS) & (audio.expected >= _FEWEST_PACKETS))
    few &= ~(audio.outage_seconds >= _LEAST_OUTAGE_SECONDS) & np.equal(problem, None)  # type: ignore[call-overload]
    return np.where(few, TOO_FEW_PACKETS, problem)


def is_camera(video: Measures) -> Flags:
    """Whether it shows the steady flow of frames that only a fault would slow."""
    return (video.frame_rate >= _CAMERA_FRAME_RATE) & ~(video.idle_frames > 0)


def is_calm(video: Measures, audio: Measures) -> Flags:
    """Whether the link gives an encoder no cause to save bits."""
    return (zeroed(video.gaps) + zeroed(audio.gaps) < _LOSSES_OF_CONGESTION) & ~(
        audio.jitter_seconds > _CALM_JITTER_SECONDS
    )


def has_emptied(video: Measures, usual_bitrate: Floats, usual_frame_rate: Floats) -> Flags:
    """On a calm link, far fewer bits at the same beat are black frames or a screen at rest.

    Packets confirm it by frames that are all of one size. Without them, a sender that adapts may
    as well have gone over to a smaller picture.
    """
    slower = video.frame_rate < _KEPT_FRAME_SHARE * usual_frame_rate
    unchanging = video.same_frame_ratio >= _MOSTLY
    unchanging |= np.isnan(video.same_frame_ratio) & (video.repairs != 1)
    return (video.bitrate < _EMPTIED_SHARE * usual_bitrate) & ~slower & unchanging


def is_uneven(video: Measures) -> Flags:
    """Whether its frames come as a screen's do. At the slowest beats, one rest is a lost frame."""
    rests = video.idle_frames > (video.frame_rate < _SLOW_BEAT_FRAME_RATE)
    return rests | (video.frame_rate < _RESTING_FRAME_RATE)


def is_stalled(video: Measures) -> Flags:
    is_out = video.outage_seconds >= _LEAST_OUTAGE_SECONDS
    return is_out | (video.frozen_seconds >= _LEAST_FROZEN_SECONDS)


def _beats_evenly(video: Measures, screen: Flags) -> Flags:
    """A camera that starves does, and a screen that moves. One that rests does not."""
    _, bitrate, frame_rate = rates(video)
    beats = (frame_rate >= _RESTING_FRAME_RATE) & (bitrate >= _LOWEST_STARVED_BITRATE)
    return beats & ~is_uneven(video) & ~screen


def video_problem(
    video: Measures,
    problem: NDArray[Any],
    screen: Flags,
    was_camera: Flags,
    calm: Flags,
    limited: Flags,
    emptied: Flags,
    coarse: Flags,
    rested_before: Flags,
    frozen_before: Floats,
) -> NDArray[Any]:
    _, _, frame_rate = rates(video)
    rests = video.idle_frames > 0
    slow = (frame_rate < SLOWEST_FRAME_RATE) | (video.bitrate < _LOWEST_BITRATE)
    slow |= (rests | screen) & (frame_rate < _FULL_FRAME_RATE)
    # An encoder also slows down under congestion, but then packets are lost or held up.
    congested = video.placed_lost + video.unplaced_lost >= _LOSSES_OF_CONGESTION
    congested |= (video.jitter_seconds > _JITTER_OF_CONGESTION_SECONDS) & (video.keyframes >= 0)
    # What marks a screen is its uneven frames, and not their rate. Counts of packets show neither.
    few_frames = (video.frame_rate < SLOWEST_FRAME_RATE) & ~rested_before
    # Black frames take fewer bits still, on any link.
    squeezed = ~calm & (video.bitrate >= _LOWEST_BITRATE) & ~np.isnan(video.frame_rate)
    starved = _beats_evenly(video, screen) & (few_frames | was_camera | limited | squeezed)
    # A picture at rest is refined, so one that stays coarse lacks bits, however uneven its beat.
    starved |= coarse & ~screen
    # Nor is it a rest if a camera that has just been frozen stumbles again.
    starved |= (
        (frozen_before >= _LEAST_FROZEN_SECONDS) & (frame_rate >= SLOWEST_FRAME_RATE) & ~screen
    )
    brief = ~(video.seconds >= _FEWEST_SECONDS)
    still = (emptied | (slow & ~congested & ~starved)) & ~brief
    few = brief | (~(video.expected >= _FEWEST_PACKETS) & ~starved)
    own = np.where(still, STILL_PICTURE, np.where(few, TOO_FEW_PACKETS, None))  # type: ignore[call-overload]
    return np.where(np.equal(problem, None) & ~is_stalled(video), own, problem)  # type: ignore[call-overload]
