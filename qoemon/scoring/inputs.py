"""The inputs that a NARX may name, and the cause that each belongs to."""

import numpy as np
from numpy.typing import NDArray

from qoemon.scoring.causes import (
    AUDIO_LOSS,
    DELAY,
    FREEZES,
    LOW_BITRATE,
    LOW_FRAME_RATE,
    LOW_RESOLUTION,
    VIDEO_LOSS,
    Words,
)
from qoemon.scoring.past import (
    SIGNS,
    SMOOTH_FRAME_RATE,
    USUAL_BITRATE,
    Columns,
    frames_between_freezes,
)
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Floats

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
MARKS = ("repairs", "size_known", "freezes_known", "screen", "strain", "limited")
"""0 to 1. They say which of the other inputs count."""
FURTHER_INPUTS = (
    "frozen_ratio",
    "moving_frame_rate",
    "concealed_ratio",
    "network_loss_ratio",
    "jitter_seconds",
    "delay_seconds",
    "enlargement",
    "bitrate_shortfall",
    "frame_shortfall",
    "bitrate_as_720p",
    "codec_generation",
    "coarseness",
    "bitrate_drop",
    "keyframe_requests",
    *SIGNS,
    *MARKS,
)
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
_OTHER_CODEC = (0, np.nan, np.nan)
_CODECS = {
    "vp8": (0, 29 / 127, 95 / 127),
    "h264": (0, 24 / 51, 37 / 51),
    "vp9": (1, 149 / 255, 205 / 255),
    "h265": (1, 24 / 51, 37 / 51),
    "av1": (2, 145 / 255, 205 / 255),
}


def further_inputs(columns: Columns, past: dict[str, Floats]) -> dict[str, Floats]:
    """NaN where unknown. `past` is what `Past` gave for these windows."""
    screen, repairs, strain = columns["video.screen"], columns["video.repairs"], past["strain"]
    frozen_ratio = np.clip(columns["video.frozen_seconds"] / WINDOW_SECONDS, 0, 1)
    generation, fine, coarse = _of_codecs(columns["video.codec"])
    coarseness = np.maximum((columns["video.quantiser"] - fine) / (coarse - fine), 0)

    bitrate = np.where(screen, np.nan, np.maximum(columns["features.video_bitrate"], 1))
    pixels = np.maximum(columns["video.width"] * columns["video.height"], 1)
    shown = columns["video.shown_width"] * columns["video.shown_height"]
    times_pixels = np.where(shown > 0, shown / pixels, past["pixel_shortfall"] ** strain)
    as_720p = bitrate * (_PIXELS_OF_720P / pixels) ** _BITS_GROW_AS_PIXELS_TO
    # Few bits may mean an easy picture. The quantiser tells; without it, a calm link hints.
    likely = np.where(repairs, np.fmax(strain, 0.5), 1)
    lacking = np.where(np.isnan(coarseness), likely, np.fmin(coarseness, 1))
    as_720p *= np.fmax(USUAL_BITRATE / as_720p, 1) ** (1 - lacking)
    # No bits are missed that the size shown has no use for.
    useful = np.where(shown > 0, _AMPLE_BITRATE_A_PIXEL * shown / bitrate, np.nan)

    # Where only packets are counted, few of them on a calm link are as likely a quiet picture.
    least = _LEAST_GUESSED_FRAME_RATE * (np.isnan(columns["video.frame_rate"]) & repairs)
    frame_rate = np.fmax(frames_between_freezes(columns), least * (1 - strain))
    inputs = past | {
        "frozen_ratio": frozen_ratio,
        # A shared screen needs neither frames nor bits to look right.
        "moving_frame_rate": np.where(screen, SMOOTH_FRAME_RATE, frame_rate),
        "concealed_ratio": np.where(columns["audio.usable"], concealed_ratio(columns), 0),
        "network_loss_ratio": columns["network_loss_ratio"],
        "jitter_seconds": columns["audio.jitter_seconds"],
        "delay_seconds": columns["delay_seconds"],
        "enlargement": np.where(np.isnan(pixels), np.nan, np.sqrt(np.fmax(times_pixels, 1))),
        "bitrate_as_720p": as_720p,
        "codec_generation": generation,
        "coarseness": np.where(screen, np.nan, coarseness),
        "keyframe_requests": columns["video.keyframe_requests"],
        "repairs": repairs * 1.0,
        "size_known": ~np.isnan(pixels) * 1.0,
        "freezes_known": ~np.isnan(frozen_ratio) * 1.0,
        "screen": screen * 1.0,
    }
    for name in ("bitrate_shortfall", "bitrate_drop"):
        inputs[name] = np.fmax(np.fmin(past[name], useful), 1)
    return {name: inputs[name] for name in FURTHER_INPUTS}


def concealed_ratio(columns: Columns) -> Floats:
    measured = columns["audio.concealed_ratio"]
    ratio: Floats = np.where(np.isnan(measured), columns["features.audio_loss_ratio"], measured)
    return np.fmax(ratio, 0)


def late_ratio(columns: Columns) -> Floats:
    """The share of the sound that was concealed though no loss explains it."""
    explained = _CONCEALED_FOR_EACH_LOST * columns["audio.missing_ratio"]
    ratio: Floats = np.fmax(concealed_ratio(columns) - explained, 0)
    return ratio


def input_table(columns: Columns, names: tuple[str, ...]) -> NDArray[np.float32]:
    """[row, input], from the `features.` columns of these names."""
    table = np.array([columns[f"features.{name}"] for name in names], np.float32)
    defaults = np.array([_IF_UNKNOWN.get(name, 0) for name in names], np.float32)
    return np.where(np.isfinite(table), table, defaults[:, None]).T


def _of_codecs(codecs: Words) -> Floats:
    found = np.repeat(np.array(_OTHER_CODEC)[:, None], len(codecs), axis=1)
    for name in _CODECS.keys() & set(codecs.tolist()):
        found[:, codecs == name] = np.array(_CODECS[name])[:, None]
    return found
