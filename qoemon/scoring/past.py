"""What a stream was like longer ago than the network's lags reach.

A picture that is small by choice and one that a bad link forced down look alike in any one window.
So the network is told how far the video has fallen, and which signs of trouble came with the fall.
What they are worth together, it has learnt.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.scoring.rows import with_room
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Floats

Columns = Mapping[str, NDArray[Any]]

SMOOTH_FRAME_RATE, USUAL_BITRATE = 30.0, 1_500_000.0
"""More than these is not missed when it goes."""
SIGNS = {
    "recent_loss_ratio": 0.04,
    "recent_frozen_ratio": 0.4,
    "recent_jitter_seconds": 0.1,
    "recent_keyframe_requests": 4.0,
}
"""Each is remembered up to this, so that the worst trouble is forgotten as soon as any."""

_SIGNS_OF_STRAIN = np.array([[0.003, 0.02, 0.005, 0.0], [0.02, 0.16, 0.025, 1.0]])[:, :, None]
"""Where each of `SIGNS` begins to count toward `strain`, and where it makes that 1."""
_CALM_BELOW = 0.2
_SHORTFALLS, _SIGN_KEPT = (1.1, 1.3, 2.0), (0.2, 0.6, 0.97)
"""By the bit rate's shortfall, the share of a sign that a window keeps. A sender that has backed
off leaves no more signs, though the link is as narrow as before. One at full rate is over them."""
_LEAST_BITRATE = 10_000
_BITRATE, _FRAME_RATE, _PIXELS = _RATES = range(3)


class Past:
    def __init__(self) -> None:
        self._memory = np.zeros((0, 2 * len(_RATES) + len(SIGNS)), np.float32)
        """By row: the video's last rates, its best since the link was calm, and the signs."""

    def step(self, columns: Columns) -> dict[str, Floats]:
        """Some of the network's inputs, and `pixel_shortfall`."""
        rows = columns["row"]
        self._memory = with_room(self._memory, rows)
        memory = np.where(columns["fresh"], np.nan, self._memory[rows].T)
        last, best, signs = np.split(memory, [len(_RATES), 2 * len(_RATES)])
        now = _rates(columns)

        kept = np.interp(np.fmax(best[_BITRATE] / now[_BITRATE], 1), _SHORTFALLS, _SIGN_KEPT)
        kept[np.isnan(now[_BITRATE])] = _SIGN_KEPT[1]
        signs = np.fmax(kept * signs, _signs(columns))
        begins, sure = _SIGNS_OF_STRAIN
        strain = np.clip(((signs - begins) / (sure - begins)).max(axis=0), 0, 1)
        limited = columns["limitation"].astype(bool)
        strain[limited] = 1

        # A link that catches up raises one window's rate, so a rate counts once it lasts.
        lasting = np.where(np.isnan(now), np.nan, np.fmin(last, now))
        # On a calm link, whatever is sent is what was wanted.
        chosen = (strain < _CALM_BELOW) & ~np.isnan(now)
        best = np.where(chosen, lasting, np.fmax(best, lasting))
        self._memory[rows] = np.concatenate([now, best, signs]).T
        shortfall = np.fmax(best / now, 1)
        return dict(zip(SIGNS, signs, strict=True)) | {
            "strain": strain,
            "limited": limited * 1.0,
            "bitrate_drop": np.fmax(last[_BITRATE] / now[_BITRATE], 1),
            "bitrate_shortfall": shortfall[_BITRATE],
            "frame_shortfall": 1 - 1 / shortfall[_FRAME_RATE],
            "pixel_shortfall": shortfall[_PIXELS],
        }


def frames_between_freezes(columns: Columns) -> Floats:
    """A second, so that a freeze or a pause is not counted as a low frame rate."""
    sent = np.fmin(columns["video.seconds"], WINDOW_SECONDS)
    moving = (sent - columns["video.frozen_seconds"]) / WINDOW_SECONDS
    shown = columns["video.shown_frame_rate"] / np.where(moving < 0.05, np.nan, np.fmin(moving, 1))
    rate: Floats = np.fmin(columns["features.frame_rate"], shown)
    return rate


def _rates(columns: Columns) -> Floats:
    """NaN for a screen, whose rates follow what it shows."""
    rates = [
        np.clip(columns["features.video_bitrate"], _LEAST_BITRATE, USUAL_BITRATE),
        np.clip(frames_between_freezes(columns), 1, SMOOTH_FRAME_RATE),
        np.maximum(columns["video.width"] * columns["video.height"], 1),
    ]
    return np.where(columns["video.usable"] & ~columns["video.screen"], rates, np.nan)


def _signs(columns: Columns) -> Floats:
    signs = [
        columns["network_loss_ratio"],
        columns["video.frozen_seconds"] / WINDOW_SECONDS,
        columns["audio.jitter_seconds"],
        columns["video.keyframe_requests"],
    ]
    most = np.array([*SIGNS.values()])[:, None]
    # A sender whose receiver asks for no repairs does not adapt to it either.
    found: Floats = np.minimum(np.fmax(signs, 0), most) * columns["video.repairs"]
    return found
