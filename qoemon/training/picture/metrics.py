"""How well scores agree with ratings."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats


@dataclass(frozen=True)
class Agreement:
    srcc: float | None
    plcc: float | None
    """Of the raw scores, with no curve fitted. Both are None where either side is constant."""
    accuracy: float


def classes(mos: ArrayLike) -> NDArray[np.int64]:
    """The paper's four classes: the floor of the MOS, with a perfect 5 in class 4."""
    return np.clip(np.floor(mos), 1, 4).astype(np.int64)


def agreement(scores: ArrayLike, ratings: ArrayLike) -> Agreement:
    accuracy = float(np.mean(classes(scores) == classes(ratings)))
    if any(math.isclose(np.min(values), np.max(values)) for values in (scores, ratings)):
        return Agreement(None, None, accuracy)
    return Agreement(
        float(stats.spearmanr(scores, ratings).statistic),
        float(stats.pearsonr(scores, ratings).statistic),
        accuracy,
    )
