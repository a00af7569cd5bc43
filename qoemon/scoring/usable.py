"""Whether a track's window says enough to be scored. Mute and stillness are not bad quality."""

from qoemon.tracking.windows import NO_MEDIA, TrackWindow

TOO_FEW_PACKETS = "too few packets"
STILL_PICTURE = "the picture is still"

_FEWEST_SECONDS = 1.5
_FEWEST_PACKETS = 25
_SLOWEST_FRAME_RATE = 7.0
_LOWEST_BITRATE = 30_000.0
_LOSSES_OF_CONGESTION = 5
_JITTER_OF_CONGESTION_SECONDS = 0.15


def audio_problem(audio: TrackWindow) -> str | None:
    if audio.problem is not None:
        return audio.problem
    few = audio.seconds < _FEWEST_SECONDS or (audio.packets_expected or 0) < _FEWEST_PACKETS
    return TOO_FEW_PACKETS if few else None


def video_problem(video: TrackWindow) -> str | None:
    if video.problem is not None:
        return video.problem
    expected = video.packets_expected or 0
    if video.seconds < _FEWEST_SECONDS:
        return TOO_FEW_PACKETS
    frame_rate = video.frames.frame_rate if video.frames else expected / video.seconds
    starved = video.bitrate is not None and video.bitrate < _LOWEST_BITRATE
    # An encoder also slows down under congestion, but then packets are lost or held up.
    congested = (video.packets_lost or 0) >= _LOSSES_OF_CONGESTION or (
        video.frames is not None and (video.jitter_seconds or 0) > _JITTER_OF_CONGESTION_SECONDS
    )
    if (frame_rate < _SLOWEST_FRAME_RATE or starved) and not (congested and frame_rate > 0):
        return STILL_PICTURE
    return TOO_FEW_PACKETS if expected < _FEWEST_PACKETS else None


def is_idle(problem: str | None) -> bool:
    """Whether the problem is only that little was sent, so the other track tells all."""
    return problem in (NO_MEDIA, TOO_FEW_PACKETS, STILL_PICTURE)
