"""Other monitors' formulas, scored window by window on the same features as the NARX."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from qoemon.scoring.features import FEATURE_NAMES
from qoemon.training.narx.fit import Target
from qoemon.wire.columns import Floats

_INRS_PIXELS = 1280 * 720
_MOST_STEPS = 60
_PULL_TO_PUBLISHED = 0.5


class Conditions(NamedTuple):
    video_loss_percent: Floats
    audio_loss_percent: Floats
    kilobits: Floats
    frame_rate: Floats


def _g1070(c: Conditions, v: Floats) -> Floats:
    best_frame_rate = np.clip(v[0] + v[1] * c.kilobits, 1, 30)
    best_quality = v[2] - v[2] / (1 + (c.kilobits / v[3]) ** v[4])
    tolerance = v[5] + v[6] * c.kilobits
    robustness = v[9] + v[10] * np.exp(-c.frame_rate / v[7]) + v[11] * np.exp(-c.kilobits / v[8])
    coding = np.exp(-(np.log(c.frame_rate / best_frame_rate) ** 2) / (2 * tolerance**2))
    mos: Floats = 1 + best_quality * coding * np.exp(-c.video_loss_percent / robustness)
    return mos


def _rtcscore(c: Conditions, v: Floats) -> Floats:
    bits_per_pixel = 1000 * c.kilobits / c.frame_rate / _INRS_PIXELS
    mos: Floats = np.clip(v[0] * np.log(bits_per_pixel) + v[1], 1, 5) - 0.05
    return mos


def _livekit(c: Conditions, v: Floats) -> Floats:
    cost = np.maximum(v[0] * c.video_loss_percent, v[1] * c.audio_loss_percent)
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


class PeerScores:
    """A peer's score for each target, with its windows weighted as the NARX's are."""

    def __init__(self, targets: Sequence[Target]) -> None:
        terms = [(row, *term) for row, target in enumerate(targets) for term in target.terms]
        features = np.vstack([run.features for _, run, _ in terms])
        column = dict(zip(FEATURE_NAMES, features.T, strict=True))
        self._conditions = Conditions(
            100 * column["video_loss_ratio"],
            100 * column["audio_loss_ratio"],
            column["video_bitrate"] / 1000,
            column["frame_rate"],
        )
        self._rows = np.concatenate([np.full(len(shares), row) for row, _, shares in terms])
        self._shares = np.concatenate([shares for _, _, shares in terms])

    def values(self, peer: Peer, coefficients: Sequence[float] | Floats) -> Floats:
        mos = peer.formula(self._conditions, np.asarray(coefficients))
        return np.bincount(self._rows, self._shares * mos).astype(np.float64)


def refit(peer: Peer, targets: Sequence[Target]) -> Floats:
    """Least squares over a factor on each coefficient, with a slight pull toward 1."""
    scores, mos = PeerScores(targets), np.array([target.low for target in targets])

    def residuals(log_factors: Floats) -> Floats:
        errors = scores.values(peer, peer.published * np.exp(log_factors)) - mos
        return np.append(errors, _PULL_TO_PUBLISHED * log_factors)

    start = np.zeros(len(peer.published))
    with np.errstate(over="ignore"):  # the solver backs off from a step that overflows
        found = optimize.least_squares(residuals, start, ftol=1e-4, max_nfev=_MOST_STEPS)
    coefficients: Floats = peer.published * np.exp(found.x)
    return coefficients
