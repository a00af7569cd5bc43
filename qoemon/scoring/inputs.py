"""The inputs that a NARX may name, and the cause that each belongs to."""

from collections.abc import Mapping
from math import isnan, nan, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.native import TableRow, clip, fmax, fmin, known_or, quotient, raised_to
from qoemon.scoring.causes import (
    AUDIO_LOSS,
    DELAY,
    FREEZES,
    LOW_BITRATE,
    LOW_FRAME_RATE,
    LOW_RESOLUTION,
    VIDEO_LOSS,
)
from qoemon.scoring.layouts import FURTHER, GIVEN, Further, Given
from qoemon.scoring.past import (
    SMOOTH_FRAME_RATE,
    USUAL_BITRATE,
    Past,
    frames_between_freezes,
    pixels_of,
)
from qoemon.windows import WINDOW_SECONDS, recalled

THE_NINE = (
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
VIDEO_LOSS_FEATURES = (
    "video_loss_ratio",
    "frame_loss_ratio",
    "worst_second_frame_loss_ratio",
    "broken_picture_ratio",
)
AUDIO_LOSS_FEATURES = ("audio_loss_ratio", "worst_second_audio_loss_ratio", "concealed_ratio")
FURTHER_INPUTS = tuple(each.name.lower() for each in Further)
MARKS = FURTHER_INPUTS[Further.REPAIRS :]
"""0 to 1. They say which of the other inputs count."""
INPUT_NAMES = (*THE_NINE, *FURTHER_INPUTS)

_LEAST_GUESSED_FRAME_RATE = 10.0
_PIXELS_OF_720P = 1280 * 720
_BITS_GROW_AS_PIXELS_TO = 0.8
"""As in AVQBits, for each of its codecs."""
_AMPLE_BITRATE_A_PIXEL = 3.5
_CONCEALED_FOR_EACH_LOST = 2.0
"""A decoder also smooths over a gap's edges."""
_IF_UNKNOWN = {"enlargement": 1.0, "bitrate_as_720p": USUAL_BITRATE}
"""What a model is given where a column is NaN. Any other input is then 0."""

FLAWLESS = {
    VIDEO_LOSS: dict.fromkeys((*VIDEO_LOSS_FEATURES, "network_loss_ratio"), 0.0),
    AUDIO_LOSS: dict.fromkeys(AUDIO_LOSS_FEATURES, 0.0),
    LOW_BITRATE: {
        "video_bitrate": USUAL_BITRATE,
        "mean_frame_bytes": USUAL_BITRATE / 8 / SMOOTH_FRAME_RATE,
        "bitrate_as_720p": USUAL_BITRATE,
        "bitrate_shortfall": 1.0,
        "bitrate_drop": 1.0,
        "coarseness": 0.0,
    },
    LOW_FRAME_RATE: {
        "frame_rate": SMOOTH_FRAME_RATE,
        "moving_frame_rate": SMOOTH_FRAME_RATE,
        "frame_shortfall": 0.0,
    },
    FREEZES: {"frozen_ratio": 0.0, "keyframe_requests": 0.0},
    LOW_RESOLUTION: {"enlargement": 1.0},
    DELAY: {"delay_seconds": 0.0, "jitter_seconds": 0.0},
}
"""Each cause's inputs, as they are in a flawless call. The other inputs only weigh these."""

# A codec's generation, and the quantisers between which libwebrtc keeps a picture's size.
_OTHER_CODEC = (0, nan, nan)
_VIDEO_CODECS = {
    "vp8": (0, 29 / 127, 95 / 127),
    "h264": (0, 24 / 51, 37 / 51),
    "vp9": (1, 149 / 255, 205 / 255),
    "h265": (1, 24 / 51, 37 / 51),
    "av1": (2, 145 / 255, 205 / 255),
}


class FurtherInputs:
    """Adds the inputs beyond the nine. Each stream's windows must come in order."""

    _pasts: list[Past | None]
    """By row."""

    def __init__(self) -> None:
        self._pasts = []

    def add(self, columns: dict[str, Any]) -> TableRow:
        """They are NaN where unknown, or where the video is not usable. Returns what it read."""
        pasts: list[Past] = recalled(self._pasts, columns, Past)
        codecs: list[str | None] = columns["video.codec"].tolist()
        limitations: list[str | None] = columns["limitation"].tolist()
        table = FURTHER.blank(len(pasts))
        given, out = TableRow(GIVEN.read(columns)), TableRow(table)
        for place in range(len(pasts)):
            given.at = out.at = place
            past: Past = pasts[place]
            pixel_shortfall = past.step(given, limitations[place] is not None, out)
            if given.has(Given.VIDEO_USABLE):
                _put_picture(given, codecs[place], pixel_shortfall, out)
                _put_others(given, out)
        FURTHER.write(columns, table)
        return given


def _put_picture(given: TableRow, codec: str | None, pixel_shortfall: float, out: TableRow) -> None:
    screen: bool = given.has(Given.VIDEO_SCREEN)
    generation: float
    fine: float
    coarse: float
    generation, fine, coarse = _VIDEO_CODECS.get(codec or "", _OTHER_CODEC)
    coarseness = max((given.get(Given.VIDEO_QUANTISER) - fine) / (coarse - fine), 0.0)
    out.put(Further.CODEC_GENERATION, generation)
    out.put(Further.COARSENESS, nan if screen else coarseness)

    bitrate = nan if screen else max(given.get(Given.FEATURES_VIDEO_BITRATE), 1.0)
    pixels, strain = pixels_of(given), out.get(Further.STRAIN)
    shown = given.get(Given.VIDEO_SHOWN_WIDTH) * given.get(Given.VIDEO_SHOWN_HEIGHT)
    out.put(Further.SIZE_KNOWN, not isnan(pixels))
    if not isnan(pixels):
        times_pixels = shown / pixels if shown > 0 else raised_to(pixel_shortfall, strain)
        out.put(Further.ENLARGEMENT, sqrt(fmax(times_pixels, 1)))
        as_720p = bitrate * raised_to(_PIXELS_OF_720P / pixels, _BITS_GROW_AS_PIXELS_TO)
        # Few bits may mean an easy picture. The quantiser shows it; without it, a calm link hints.
        likely = max(strain, 0.5) if given.has(Given.VIDEO_REPAIRS) else 1.0
        lacking = known_or(min(coarseness, 1.0), likely)
        as_720p *= raised_to(fmax(quotient(USUAL_BITRATE, as_720p), 1), 1 - lacking)
        out.put(Further.BITRATE_AS_720P, as_720p)
    if shown > 0:  # No bits are missed that the size shown has no use for.
        useful = max(_AMPLE_BITRATE_A_PIXEL * shown / bitrate, 1.0)
        out.put(Further.BITRATE_SHORTFALL, fmin(out.get(Further.BITRATE_SHORTFALL), useful))
        out.put(Further.BITRATE_DROP, fmin(out.get(Further.BITRATE_DROP), useful))


def _put_others(given: TableRow, out: TableRow) -> None:
    screen: bool = given.has(Given.VIDEO_SCREEN)
    repairs: bool = given.has(Given.VIDEO_REPAIRS)
    frozen_ratio = clip(given.get(Given.VIDEO_FROZEN_SECONDS) / WINDOW_SECONDS, 0, 1)
    # Where only packets are counted, few of them on a calm link are as likely a quiet picture.
    least = (
        _LEAST_GUESSED_FRAME_RATE if repairs and isnan(given.get(Given.VIDEO_FRAME_RATE)) else 0.0
    )
    frame_rate = fmax(frames_between_freezes(given), least * (1 - out.get(Further.STRAIN)))
    out.put(Further.FROZEN_RATIO, frozen_ratio)
    # A shared screen needs neither frames nor bits to look right.
    out.put(Further.MOVING_FRAME_RATE, SMOOTH_FRAME_RATE if screen else frame_rate)
    out.put(Further.CONCEALED_RATIO, concealed_of(given) if given.has(Given.AUDIO_USABLE) else 0.0)
    out.put(Further.NETWORK_LOSS_RATIO, given.get(Given.NETWORK_LOSS_RATIO))
    out.put(Further.JITTER_SECONDS, given.get(Given.AUDIO_JITTER_SECONDS))
    out.put(Further.DELAY_SECONDS, given.get(Given.DELAY_SECONDS))
    out.put(Further.KEYFRAME_REQUESTS, given.get(Given.VIDEO_KEYFRAME_REQUESTS))
    out.put(Further.REPAIRS, repairs)
    out.put(Further.FREEZES_KNOWN, not isnan(frozen_ratio))
    out.put(Further.SCREEN, screen)


def concealed_of(given: TableRow) -> float:
    """The share of the sound."""
    measured = given.get(Given.AUDIO_CONCEALED_RATIO)
    return fmax(known_or(measured, given.get(Given.FEATURES_AUDIO_LOSS_RATIO)), 0)


def late_share(given: TableRow) -> float:
    """Of the sound that was concealed, the share that no loss explains."""
    concealed = concealed_of(given)
    explained = _CONCEALED_FOR_EACH_LOST * given.get(Given.AUDIO_MISSING_RATIO)
    return fmax(concealed - explained, 0) / max(concealed, 1e-12)


class InputTable:
    """Reads the `features.` columns of some names, as a model is given them."""

    _columns: list[str]
    _defaults: Any

    def __init__(self, names: tuple[str, ...]) -> None:
        self._columns = [f"features.{name}" for name in names]
        self._defaults = np.array([_IF_UNKNOWN.get(name, 0) for name in names], np.float32)

    def read(self, columns: Mapping[str, NDArray[Any]]) -> NDArray[np.float32]:
        """[row, input]"""
        table = np.array([columns[name] for name in self._columns], np.float32).T
        return np.where(np.isfinite(table), table, self._defaults)
