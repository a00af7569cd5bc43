"""Experience columns for rated sets that have no packets, and for tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]

_CLEAN_CALL = {
    "video.present": True,
    "video.usable": True,
    "video.repairs": True,
    "video.screen": False,
    "video.codec": None,
    "video.bitrate": 1_500_000.0,
    "video.frame_rate": 30.0,
    "video.frozen_seconds": 0.0,
    "audio.present": True,
    "audio.usable": True,
    "audio.codec": None,
    "audio.concealed_ratio": 0.0,
    "audio.packets_expected": 250.0,
    "audio.seconds": 5.0,
    "video.seconds": 5.0,
    "outage_seconds": 0.0,
    "network_loss_ratio": 0.0,
    "limitation": None,
    "problem": None,
    "features.video_loss_ratio": 0.0,
    "features.frame_loss_ratio": 0.0,
    "features.worst_second_frame_loss_ratio": 0.0,
    "features.broken_picture_ratio": 0.0,
}
_UNKNOWN = (
    "video.width",
    "video.height",
    "video.shown_width",
    "video.shown_height",
    "video.quantiser",
    "video.keyframe_requests",
    "video.jitter_seconds",
    "audio.jitter_seconds",
    "audio.bitrate",
    "audio.clock_rate",
    "rtt_seconds",
    "delay_seconds",
    "sync_seconds",
)
UNSEEN_SIZE = dict.fromkeys(("video.width", "video.height", "video.quantiser"), np.nan)
UNSEEN_FREEZES = dict.fromkeys(("video.frozen_seconds", "video.shown_frame_rate"), np.nan)


def experience(count: int, given: dict[str, Any]) -> Columns:
    """Windows of a clean call, but for the given values or arrays and what follows from them."""
    values = {**_CLEAN_CALL, **dict.fromkeys(_UNKNOWN, np.nan), **given}
    bitrate, frame_rate = values["video.bitrate"], values["video.frame_rate"]
    following = {
        "video.shown_frame_rate": frame_rate * (1 - values["video.frozen_seconds"] / 5),
        "features.video_bitrate": bitrate,
        "features.frame_rate": frame_rate,
        "features.mean_frame_bytes": bitrate / 8 / np.fmax(frame_rate, 1),
        "audio.missing_ratio": values["audio.concealed_ratio"],
        "features.audio_loss_ratio": values["audio.concealed_ratio"],
        "features.worst_second_audio_loss_ratio": values["audio.concealed_ratio"],
    }
    return {name: _column(count, value) for name, value in (following | values).items()}


def _column(count: int, value: Any) -> NDArray[Any]:
    kinds: dict[str, type] = {"U": object, "O": object, "b": bool}
    return np.full(count, value, kinds.get(np.asarray(value).dtype.kind, float))


def sized(height: Any, shown_height: Any = np.nan) -> dict[str, Any]:
    """A 16:9 picture."""
    return {
        "video.width": height * 16 / 9,
        "video.height": height,
        "video.shown_width": shown_height * 16 / 9,
        "video.shown_height": shown_height,
    }


def joined(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
