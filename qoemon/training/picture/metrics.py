"""How well scores agree with ratings."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

_DRAWS = 500


@dataclass(frozen=True)
class Agreement:
    srcc: float | None
    plcc: float | None
    """Of the raw scores, with no curve fitted. Both are None where either side is constant."""
    accuracy: float


def classes(mos: ArrayLike) -> NDArray[np.int64]:
    """The paper's four classes: the floor of the MOS, with a perfect 5 in class 4."""
    return np.clip(np.floor(mos), 1, 4).astype(np.int64)


def srcc_interval(scores: ArrayLike, ratings: ArrayLike, sources: ArrayLike) -> tuple[float, float]:
    """95%, by a bootstrap of sources, since the pictures of one source are not independent."""
    pairs, rng = np.column_stack([scores, ratings]), np.random.default_rng(0)
    groups = [np.flatnonzero(np.asarray(sources) == each) for each in np.unique(sources)]
    draws = (rng.integers(len(groups), size=len(groups)) for _ in range(_DRAWS))
    samples = (pairs[np.concatenate([groups[each] for each in draw])] for draw in draws)
    values = [agreement(*sample.T).srcc or 0.0 for sample in samples]
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def agreement(scores: ArrayLike, ratings: ArrayLike) -> Agreement:
    accuracy = float(np.mean(classes(scores) == classes(ratings)))
    if any(math.isclose(np.min(values), np.max(values)) for values in (scores, ratings)):
        return Agreement(None, None, accuracy)
    return Agreement(
        float(stats.spearmanr(scores, ratings).statistic),
        float(stats.pearsonr(scores, ratings).statistic),
        accuracy,
    )
