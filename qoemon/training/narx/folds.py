"""Repeated cross-validation, and how well its held-out scores agree with the ratings."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from qoemon.errors import UserError
from qoemon.wire.columns import Flags, Floats

FOLDS = 5
_RESAMPLES = 500

Predict = Callable[[Flags, np.random.Generator], dict[str, Floats]]
"""Fits models to the flagged clips, and scores all clips with each: once, or in several rows."""


@dataclass(frozen=True)
class Agreement:
    mse: float
    pearson: float
    spearman: float
    mse_interval: list[float]
    pearson_interval: list[float]
    spearman_interval: list[float]


def held_out(
    predict: Predict,
    groups: Sequence[str] | Sequence[int],
    repeats: int,
    rng: np.random.Generator,
    on_fold: Callable[[], None] = lambda: None,
    folds: int = FOLDS,
) -> dict[str, Floats]:
    """By model, rows of scores, each clip's from a fit that saw no clip of its group."""
    names, group = np.unique(groups, return_inverse=True)
    if len(names) < folds:
        raise UserError(f"{folds} folds need at least {folds} encoder settings, not {len(names)}")
    rows = defaultdict(list)
    for _ in range(repeats):
        fold = (rng.permutation(len(names)) % folds)[group]
        scores: dict[str, Floats] = {}
        for number in range(folds):
            for model, values in predict(fold != number, rng).items():
                scores[model] = np.where(fold == number, values, scores.get(model, np.nan))
            on_fold()
        for model, values in scores.items():
            rows[model].append(values)
    return {model: np.vstack(found) for model, found in rows.items()}


def agreement(scores: Floats, mos: Floats) -> Agreement:
    """Each figure is a mean over the rows, with a 95% bootstrap interval over the clips.

    Averaging the rows' scores first would flatter: a real call happens only once.
    """
    samples = np.random.default_rng(0).integers(len(mos), size=(_RESAMPLES + 1, len(mos)))
    samples[0] = np.arange(len(mos))
    rated, rated_ranks = mos[samples], stats.rankdata(mos[samples], axis=1)
    figures = np.mean(
        [
            (
                np.mean((row[samples] - rated) ** 2, axis=1),
                _correlation(row[samples], rated),
                _correlation(stats.rankdata(row[samples], axis=1), rated_ranks),
            )
            for row in scores
        ],
        axis=0,
    )
    intervals = np.percentile(figures[:, 1:], (2.5, 97.5), axis=1).T
    return Agreement(*figures[:, 0].round(4).tolist(), *intervals.round(4).tolist())


def _correlation(one: Floats, other: Floats) -> Floats:
    correlation: Floats = np.mean(stats.zscore(one, axis=1) * stats.zscore(other, axis=1), axis=1)
    return correlation
