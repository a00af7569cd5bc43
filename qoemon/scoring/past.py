"""What a stream was like longer ago than the network's lags reach.

A picture that is small by choice and one that a bad link forced down look alike in any one window.
So the network is told how far the video has fallen, and which signs of trouble came with the fall.
What they are worth together, it has learnt.
"""

from math import isnan, nan
from typing import Annotated

from qoemon.native import Float32, TableRow, clip, fmax, fmin
from qoemon.scoring.layouts import Further, Given
from qoemon.scoring.priors import interpolated
from qoemon.windows import WINDOW_SECONDS

SMOOTH_FRAME_RATE, USUAL_BITRATE = 30.0, 1_500_000.0
"""More than these is not missed when it goes."""

_MOST_LOSS_RATIO, _MOST_FROZEN_RATIO, _MOST_JITTER_SECONDS, _MOST_REQUESTS = 0.04, 0.4, 0.1, 4.0
"""Each sign is remembered up to this, so that the worst trouble is forgotten as soon as any."""
_CALM_BELOW = 0.2
_SHORTFALLS, _SIGN_KEPT = (1.1, 1.3, 2.0), (0.2, 0.6, 0.97)
"""By the bit rate's shortfall, the share of a sign that a window keeps. A sender that has backed
off leaves no more signs, though the link is as narrow as before. One at full rate is over them."""
_LEAST_BITRATE = 10_000
_BITRATE, _FRAME_RATE, _PIXELS, _RATES = range(4)


class Past:
    """Of one stream."""

    _last: Annotated[list[Float32], _RATES]
    _best: Annotated[list[Float32], _RATES]
    """Since the link was calm."""
    _loss_ratio: Float32
    _frozen_ratio: Float32
    _jitter_seconds: Float32
    _requests: Float32

    def __init__(self) -> None:
        for rate in range(_RATES):
            self._last[rate] = self._best[rate] = nan

    def step(self, given: TableRow, limited: bool, out: TableRow) -> float:
        """Puts some of the network's inputs, and returns the shortfall of pixels."""
        bitrate = frame_rate = pixels = nan
        usable: bool = given.has(Given.VIDEO_USABLE)
        if usable and not given.has(Given.VIDEO_SCREEN):  # A screen's rates follow what it shows.
            bitrate = clip(given.get(Given.FEATURES_VIDEO_BITRATE), _LEAST_BITRATE, USUAL_BITRATE)
            frame_rate = clip(frames_between_freezes(given), 1, SMOOTH_FRAME_RATE)
            pixels = pixels_of(given)
        drop = fmax(self._last[_BITRATE] / bitrate, 1)
        self._note_signs(given, bitrate)
        strain = 1.0 if limited else self._strain()
        bitrate_shortfall = self._shortfall(_BITRATE, bitrate, strain)
        frame_shortfall = self._shortfall(_FRAME_RATE, frame_rate, strain)
        if usable:
            out.put(Further.RECENT_LOSS_RATIO, self._loss_ratio)
            out.put(Further.RECENT_FROZEN_RATIO, self._frozen_ratio)
            out.put(Further.RECENT_JITTER_SECONDS, self._jitter_seconds)
            out.put(Further.RECENT_KEYFRAME_REQUESTS, self._requests)
            out.put(Further.STRAIN, strain)
            out.put(Further.LIMITED, limited)
            out.put(Further.BITRATE_DROP, drop)
            out.put(Further.BITRATE_SHORTFALL, bitrate_shortfall)
            out.put(Further.FRAME_SHORTFALL, 1 - 1 / frame_shortfall)
        return self._shortfall(_PIXELS, pixels, strain)

    def _note_signs(self, given: TableRow, bitrate: float) -> None:
        shortfall: float = (
            _SHORTFALLS[1] if isnan(bitrate) else fmax(self._best[_BITRATE] / bitrate, 1)
        )
        kept = interpolated(shortfall, _SHORTFALLS, _SIGN_KEPT)
        loss = frozen = jitter = requests = 0.0
        # A sender whose receiver asks for no repairs does not adapt to it either.
        if given.has(Given.VIDEO_REPAIRS):
            loss = min(given.get(Given.NETWORK_LOSS_RATIO), _MOST_LOSS_RATIO)
            frozen = min(given.get(Given.VIDEO_FROZEN_SECONDS) / WINDOW_SECONDS, _MOST_FROZEN_RATIO)
            jitter = min(given.get(Given.AUDIO_JITTER_SECONDS), _MOST_JITTER_SECONDS)
            requests = min(given.get(Given.VIDEO_KEYFRAME_REQUESTS), _MOST_REQUESTS)
        self._loss_ratio = fmax(kept * self._loss_ratio, loss)
        self._frozen_ratio = fmax(kept * self._frozen_ratio, frozen)
        self._jitter_seconds = fmax(kept * self._jitter_seconds, jitter)
        self._requests = fmax(kept * self._requests, requests)

    def _strain(self) -> float:
        return max(
            _ramp(self._loss_ratio, 0.003, 0.02),
            _ramp(self._frozen_ratio, 0.02, 0.16),
            _ramp(self._jitter_seconds, 0.005, 0.025),
            _ramp(self._requests, 0, 1),
        )

    def _shortfall(self, rate: int, now: float, strain: float) -> float:
        """Notes a rate, and returns how many times better it has been."""
        # A link that catches up raises one window's rate, so a rate counts once it lasts.
        lasting = nan if isnan(now) else fmin(self._last[rate], now)
        # On a calm link, whatever is sent is what was wanted.
        chosen: bool = strain < _CALM_BELOW and not isnan(now)
        best = lasting if chosen else fmax(self._best[rate], lasting)
        self._last[rate], self._best[rate] = now, best
        return fmax(best / now, 1)


def _ramp(sign: float, begins: float, sure: float) -> float:
    return clip((sign - begins) / (sure - begins), 0, 1)


def pixels_of(given: TableRow) -> float:
    return max(given.get(Given.VIDEO_WIDTH) * given.get(Given.VIDEO_HEIGHT), 1.0)


def frames_between_freezes(given: TableRow) -> float:
    """A second, so that a freeze or a pause is not counted as a low frame rate."""
    sent = fmin(given.get(Given.VIDEO_SECONDS), WINDOW_SECONDS)
    moving = (sent - given.get(Given.VIDEO_FROZEN_SECONDS)) / WINDOW_SECONDS
    shown = nan if moving < 0.05 else given.get(Given.VIDEO_SHOWN_FRAME_RATE) / fmin(moving, 1)
    return fmin(given.get(Given.FEATURES_FRAME_RATE), shown)
