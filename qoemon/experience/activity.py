"""Whether a track's window says enough to be scored. Mute and stillness are not bad quality."""

from math import isnan

from qoemon.experience.evidence import Weighed
from qoemon.experience.features import (
    likely_bitrate,
    likely_frame_rate,
    put_video_features,
)
from qoemon.experience.measures import Measures, zeroed
from qoemon.native import Float32, TableRow, fmax
from qoemon.windows import SLOWEST_FRAME_RATE, STILL_PICTURE, TOO_FEW_PACKETS, WINDOW_SECONDS

_FEWEST_SECONDS, _FEWEST_PACKETS = 1.5, 25
_LEAST_OUTAGE_SECONDS, _LEAST_FROZEN_SECONDS = 0.5, 1.0
_RESTING_FRAME_RATE, _SLOW_BEAT_FRAME_RATE, _CAMERA_FRAME_RATE = 1.5, 2.5, 15.0
_FULL_FRAME_RATE = 20.0
_LOWEST_BITRATE, _LOWEST_STARVED_BITRATE = 30_000.0, 15_000.0
_MOSTLY = 0.4
_LOSSES_OF_CONGESTION = 5
_EMPTIED_SHARE, _KEPT_FRAME_SHARE, _CALM_JITTER_SECONDS = 0.25, 0.8, 0.01
_JITTER_OF_CONGESTION_SECONDS = 0.15
_COARSE_QUANTISER = 0.75  # About where libwebrtc would rather shrink the picture.
_USUAL_REQUESTS = 2.5  # For keyframes, in two windows.


def audio_problem(audio: Weighed) -> str | None:
    best = audio.best
    enough: bool = best.seconds >= _FEWEST_SECONDS and best.expected >= _FEWEST_PACKETS
    if audio.problem is not None or enough or best.outage_seconds >= _LEAST_OUTAGE_SECONDS:
        return audio.problem
    return TOO_FEW_PACKETS


def is_stalled(video: Measures) -> bool:
    is_out: bool = video.outage_seconds >= _LEAST_OUTAGE_SECONDS
    return is_out or video.frozen_seconds >= _LEAST_FROZEN_SECONDS


def _is_calm(video: Measures, audio: Measures) -> bool:
    """Whether the link gives an encoder no cause to save bits."""
    gaps = zeroed(video.gaps) + zeroed(audio.gaps)
    return gaps < _LOSSES_OF_CONGESTION and not audio.jitter_seconds > _CALM_JITTER_SECONDS


def _is_congested(video: Measures) -> bool:
    held_up: bool = video.jitter_seconds > _JITTER_OF_CONGESTION_SECONDS and video.keyframes >= 0
    return held_up or video.placed_lost + video.unplaced_lost >= _LOSSES_OF_CONGESTION


def _is_uneven(video: Measures) -> bool:
    """Whether its frames come as a screen's do. At the slowest beats, one rest is a lost frame."""
    excused = 1 if video.frame_rate < _SLOW_BEAT_FRAME_RATE else 0
    return video.idle_frames > excused or video.frame_rate < _RESTING_FRAME_RATE


def _is_slow(video: Measures, screen: bool) -> bool:
    least = _FULL_FRAME_RATE if screen or video.idle_frames > 0 else SLOWEST_FRAME_RATE
    return likely_frame_rate(video) < least or video.bitrate < _LOWEST_BITRATE


class VideoActivity:
    """Of one stream: what its video was like in the last windows, and what it is like now."""

    problem: str | None
    """Why the video's present window cannot be scored, by its own evidence."""
    _was_camera: bool
    _rested: bool
    _coarse: bool
    _requests: Float32
    _calm_bitrate: Float32
    _frozen_seconds: Float32
    _bitrate: Float32
    _frame_rate: Float32
    _unplaced_lost: Float32
    _keyframes: Float32

    def judge(
        self,
        track: Weighed,
        audio: Measures,
        screen: bool,
        limited: bool,
        quantiser: float,
        requests: float,
    ) -> None:
        """`limited` is the sender's own word, and `requests` are for keyframes."""
        video = track.best
        # A new slide is coarse too, but not for two windows.
        coarse: bool = self._coarse and quantiser >= _COARSE_QUANTISER
        calm: bool = _is_calm(video, audio)
        # Some gateways ask for a keyframe every few seconds, so on a calm link it takes more.
        usual_requests = _USUAL_REQUESTS if calm else 0.0
        limited = limited or coarse or zeroed(requests) + self._requests > usual_requests
        calm = calm and not limited
        # A browser does not report rests, so on a calm link this may be the switch to a screen.
        forced: bool = limited or (self._was_camera and not (calm and track.by_browser))
        # A picture at rest is refined, so one that stays coarse lacks bits, however it beats.
        starved: bool = not screen and (coarse or self._is_starved(video, calm, forced))
        # An encoder also slows down under congestion, but then packets are lost or held up.
        rests: bool = _is_slow(video, screen) and not (starved or _is_congested(video))
        if track.problem is not None or is_stalled(video):
            self.problem = track.problem
        elif not video.seconds >= _FEWEST_SECONDS:
            self.problem = TOO_FEW_PACKETS
        elif rests or (calm and self._has_emptied(video)):
            self.problem = STILL_PICTURE
        else:
            self.problem = None if starved or video.expected >= _FEWEST_PACKETS else TOO_FEW_PACKETS
        self._coarse, self._requests = quantiser >= _COARSE_QUANTISER, zeroed(requests)
        self._frozen_seconds, self._rested = video.frozen_seconds, _is_uneven(video)
        # A scrap of a window may hold little but the first keyframe.
        held = video.bitrate if video.seconds > WINDOW_SECONDS / 2 else 0.0
        self._calm_bitrate = fmax(self._calm_bitrate, held) if calm else 0.0

    def _is_starved(self, video: Measures, calm: bool, forced: bool) -> bool:
        frame_rate = likely_frame_rate(video)
        # It is no rest if a camera that has just been frozen stumbles again.
        if self._frozen_seconds >= _LEAST_FROZEN_SECONDS and frame_rate >= SLOWEST_FRAME_RATE:
            return True
        # A camera that starves beats evenly, and so does a screen that moves, but none that rests.
        if frame_rate < _RESTING_FRAME_RATE or _is_uneven(video):
            return False
        # What marks a screen is its uneven frames, and not their rate. Counts show neither.
        few_frames: bool = video.frame_rate < SLOWEST_FRAME_RATE and not self._rested
        # Black frames take fewer bits still, on any link.
        squeezed: bool = not calm and video.bitrate >= _LOWEST_BITRATE and video.frame_rate >= 0
        has_bits: bool = likely_bitrate(video) >= _LOWEST_STARVED_BITRATE
        return has_bits and (few_frames or forced or squeezed)

    def _has_emptied(self, video: Measures) -> bool:
        """On a calm link, far fewer bits at the same beat are black frames or a screen at rest.

        Packets confirm it by frames that are all of one size. Without them, a sender that adapts
        may as well have gone over to a smaller picture.
        """
        slower: bool = video.frame_rate < _KEPT_FRAME_SHARE * self._frame_rate
        unchanging: bool = video.same_frame_ratio >= _MOSTLY
        unchanging = unchanging or (isnan(video.same_frame_ratio) and not video.repairs)
        return video.bitrate < _EMPTIED_SHARE * self._calm_bitrate and unchanging and not slower

    def finish(self, video: Measures, still: bool, sees: bool, features: TableRow) -> None:
        """Puts the video's features, if the window is scored by them."""
        # Only a fault would slow such a steady flow of frames.
        is_camera: bool = video.frame_rate >= _CAMERA_FRAME_RATE and not video.idle_frames > 0
        self._was_camera = (is_camera or self._was_camera) and not still
        keyframes = zeroed(video.keyframes)
        if sees:
            self._carry_rates(video)
            put_video_features(features, video, self._unplaced_lost, keyframes + self._keyframes)
            self._bitrate, self._frame_rate = likely_bitrate(video), likely_frame_rate(video)
        self._unplaced_lost, self._keyframes = zeroed(video.unplaced_lost), keyframes

    def _carry_rates(self, video: Measures) -> None:
        """Through an outage the sender is taken to go on as it did."""
        blind: bool = not (video.seconds >= 1 and video.bitrate != 0 and video.expected > 0)
        blind = blind or (isnan(video.bitrate) and video.placed_lost > 0)
        if blind and self._bitrate > 0:
            video.bitrate = self._bitrate
        uncounted: bool = isnan(video.frame_rate) and video.frozen_seconds > 1
        if (blind or uncounted) and self._frame_rate > 0:
            video.frame_rate = self._frame_rate
