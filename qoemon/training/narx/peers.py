"""Other monitors' formulas, scored window by window on the same columns as the NARX."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize

from qoemon.training.narx.columns import Columns
from qoemon.training.narx.rated import Rated
from qoemon.wire.columns import Floats

_USUAL_PIXELS = 1280 * 720
_USUAL_DELAY_SECONDS = 0.025
_LIVEKIT_FREE_DELAY_SECONDS = 0.12
_MOST_STEPS = 60
_PULL_TO_PUBLISHED = 0.5


class Conditions(NamedTuple):
    video_loss_percent: Floats
    audio_loss_percent: Floats
    kilobits: Floats
    frame_rate: Floats
    pixels: Floats
    delay_seconds: Floats

    @classmethod
    def of(cls, columns: Columns) -> Self:
        """Those formulas take loss before repair."""
        repaired = np.where(columns["video.repairs"], columns["network_loss_ratio"], 0)
        return cls(
            100 * np.fmax(columns["features.video_loss_ratio"], repaired),
            100 * columns["features.audio_loss_ratio"],
            np.maximum(columns["features.video_bitrate"] / 1000, 1),
            np.maximum(columns["features.frame_rate"], 1),
            np.nan_to_num(columns["video.width"] * columns["video.height"], nan=_USUAL_PIXELS),
            np.where(columns["rtt_seconds"] > 0, columns["delay_seconds"], _USUAL_DELAY_SECONDS),
        )


def _g1070(c: Conditions, v: Floats) -> Floats:
    best_frame_rate = np.clip(v[0] + v[1] * c.kilobits, 1, 30)
    best_quality = v[2] - v[2] / (1 + (c.kilobits / v[3]) ** v[4])
    tolerance = v[5] + v[6] * c.kilobits
    robustness = v[9] + v[10] * np.exp(-c.frame_rate / v[7]) + v[11] * np.exp(-c.kilobits / v[8])
    coding = np.exp(-(np.log(c.frame_rate / best_frame_rate) ** 2) / (2 * tolerance**2))
    mos: Floats = 1 + best_quality * coding * np.exp(-c.video_loss_percent / robustness)
    return mos


def _rtcscore(c: Conditions, v: Floats) -> Floats:
    bits_per_pixel = 1000 * c.kilobits / c.frame_rate / c.pixels
    mos: Floats = np.clip(v[0] * np.log(bits_per_pixel) + v[1], 1, 5) - 2 * c.delay_seconds
    return np.maximum(mos, 1)


def _livekit(c: Conditions, v: Floats) -> Floats:
    cost = np.maximum(v[0] * c.video_loss_percent, v[1] * c.audio_loss_percent)
    cost += 100 * np.maximum(c.delay_seconds - _LIVEKIT_FREE_DELAY_SECONDS, 0)
    r = np.maximum(v[2], v[3] - cost)
    mos: Floats = 1 + 0.035 * r + 7e-6 * r * (r - 60) * (100 - r)
    return mos


class Peer(NamedTuple):
    formula: Callable[[Conditions, Floats], Floats]
    published: Sequence[float]


PEERS = {
    "g1070": Peer(
        _g1070,
        (5.517, 0.0129, 3.459, 178.53, 1.02, 1.15, 0.000355, 0.114, 513.77, 0.736, -6.451, 13.684),
    ),
    "rtcscore": Peer(_rtcscore, (0.56, 5.36)),
    "livekit": Peer(_livekit, (10.0, 8.0, 30.0, 100.0)),
}


def peer_scores(peer: Peer, coefficients: Sequence[float] | Floats, rated: Rated) -> Floats:
    """Its score for each rating, with the windows weighted as the NARX's are."""
    conditions = Conditions.of(rated.streams.columns)
    return rated.means(peer.formula(conditions, np.asarray(coefficients)))


def refit(peer: Peer, rated: Rated) -> Floats:
    """Least squares over a factor on each coefficient, with a slight pull toward 1."""

    def residuals(log_factors: Floats) -> Floats:
        errors = peer_scores(peer, peer.published * np.exp(log_factors), rated) - rated.low
        return np.append(np.nan_to_num(errors), _PULL_TO_PUBLISHED * log_factors)

    start = np.zeros(len(peer.published))
    with np.errstate(over="ignore"):  # the solver backs off from a step that overflows
        found = optimize.least_squares(residuals, start, ftol=1e-4, max_nfev=_MOST_STEPS)
    coefficients: Floats = peer.published * np.exp(found.x)
    return coefficients
