"""The inputs that a NARX may name, and how each cause is taken out of them."""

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
from qoemon.scoring.wanted import (
    SMOOTH_FRAME_RATE,
    USUAL_BITRATE,
    Columns,
    Shortfall,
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
MARKS = ("repairs", "size_known", "freezes_known", "screen", "strain")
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
    *MARKS,
)
INPUT_NAMES = (*THE_NINE, *FURTHER_INPUTS)

_LEAST_GUESSED_FRAME_RATE = 10.0
_IF_UNKNOWN = {"enlargement": 1.0, "bitrate_as_720p": USUAL_BITRATE}
"""What a model is given where a column is NaN. Any other input is then 0."""

# Each cause is removed by holding some inputs within bounds. The rates are those at which viewers
# called a clean picture good, not the best that they saw.
WITHOUT = {
    VIDEO_LOSS: dict.fromkeys((*VIDEO_LOSS_FEATURES, "network_loss_ratio"), (0.0, 0.0)),
    AUDIO_LOSS: dict.fromkeys(AUDIO_LOSS_FEATURES, (0.0, 0.0)),
    LOW_BITRATE: {
        "video_bitrate": (350_000.0, np.inf),
        "mean_frame_bytes": (1500.0, np.inf),
        "bitrate_as_720p": (500_000.0, np.inf),
        "bitrate_shortfall": (0.0, 1.0),
        "coarseness": (0.0, 0.0),
    },
    LOW_FRAME_RATE: {
        "frame_rate": (20.0, np.inf),
        "moving_frame_rate": (24.0, np.inf),
        "frame_shortfall": (0.0, 0.0),
    },
    FREEZES: {"frozen_ratio": (0.0, 0.0)},
    LOW_RESOLUTION: {"enlargement": (0.0, 1.0)},
    DELAY: {"delay_seconds": (0.0, 0.15), "jitter_seconds": (0.0, 0.005)},
}

# A codec's generation, and the quantisers between which libwebrtc keeps a picture's size.
_OTHER_CODEC = (0, np.nan, np.nan)
_CODECS = {
    "vp8": (0, 29 / 127, 95 / 127),
    "h264": (0, 24 / 51, 37 / 51),
    "vp9": (1, 149 / 255, 205 / 255),
    "h265": (1, 24 / 51, 37 / 51),
    "av1": (2, 145 / 255, 205 / 255),
}


def further_inputs(columns: Columns, shortfall: Shortfall) -> dict[str, Floats]:
    """NaN where unknown."""
    screen = columns["video.screen"]
    frozen_ratio = np.clip(columns["video.frozen_seconds"] / WINDOW_SECONDS, 0, 1)
    generation, fine, coarse = _of_codecs(columns["video.codec"])
    coarseness = np.maximum((columns["video.quantiser"] - fine) / (coarse - fine), 0)
    # Few bits that suffice for a fine quantiser, as for a black picture, are enough.
    as_720p = shortfall.bitrate_as_720p
    as_720p = np.where(coarseness == 0, np.maximum(as_720p, USUAL_BITRATE), as_720p)
    # Where only packets are counted, few of them on a calm link are as likely a quiet picture.
    guessed = np.isnan(columns["video.frame_rate"]) & columns["video.repairs"]
    frame_rate = frames_between_freezes(columns)
    least = _LEAST_GUESSED_FRAME_RATE * guessed * (1 - shortfall.strain)
    return {
        "frozen_ratio": frozen_ratio,
        # A shared screen needs neither frames nor bits to look right.
        "moving_frame_rate": np.where(screen, SMOOTH_FRAME_RATE, np.fmax(frame_rate, least)),
        "concealed_ratio": np.where(columns["audio.usable"], concealed_ratio(columns), 0),
        "network_loss_ratio": columns["network_loss_ratio"],
        "jitter_seconds": columns["audio.jitter_seconds"],
        "delay_seconds": columns["delay_seconds"],
        "enlargement": shortfall.enlargement,
        "bitrate_shortfall": shortfall.bitrate,
        "frame_shortfall": shortfall.frames,
        "bitrate_as_720p": as_720p,
        "codec_generation": generation,
        "coarseness": np.where(screen, np.nan, coarseness),
        "repairs": columns["video.repairs"] * 1.0,
        "size_known": ~np.isnan(shortfall.enlargement) * 1.0,
        "freezes_known": ~np.isnan(frozen_ratio) * 1.0,
        "screen": screen * 1.0,
        "strain": shortfall.strain,
    }


def concealed_ratio(columns: Columns) -> Floats:
    measured = columns["audio.concealed_ratio"]
    ratio: Floats = np.where(np.isnan(measured), columns["features.audio_loss_ratio"], measured)
    return np.fmax(ratio, 0)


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
