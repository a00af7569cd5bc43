"""Fits the network, in closed loop, to ratings and priors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qoemon.training.narx.network import BOUNDS, START, ClosedLoop, Parameters
from qoemon.training.narx.rated import SHIPPED_SCALE, Rated
from qoemon.wire.columns import Flags, Floats

# The cost of each kind of parameter's squared distance from its start, in squared MOS of a rating.
_PENALTY = Parameters.filled(0.3, 0.3, 1.0, 0.03, 1.0).vector
_PENALTY_OF_SCALE = 3.0
_PULL_OF_A_BASE = 3.0
"""It stands for thousands of ratings, which an operator's few should bend and not replace."""
_MIDDLE_MOS = 3.0
_MOST_STEPS = 40
_LEAST_GAIN = 2e-4


class Memory(NamedTuple):
    """What the network may recall. Evaluation turns these off to show what each adds."""

    input_lags: bool = True
    feedback: bool = True


FULL_MEMORY, NO_MEMORY = Memory(), Memory(input_lags=False, feedback=False)


class _Problem:
    """Its values are the network's parameters, then each scale's offset, then its gain less 1."""

    def __init__(self, sets: Sequence[Rated]) -> None:
        mixes, inputs, starts, ceilings = zip(*map(_video_windows, sets), strict=True)
        self._mix = sparse.block_diag(mixes, "csr")
        self._loop = ClosedLoop(np.vstack(inputs), np.concatenate(starts))
        self._ceilings = np.concatenate(ceilings)
        self._low, self._high, weight, _, scale = map(
            np.concatenate, zip(*(each[2:] for each in sets), strict=True)
        )
        self._root_weight = np.sqrt(weight) * (abs(self._mix).sum(axis=1).A1 > 0)
        self.scales = np.setdiff1d(scale, [SHIPPED_SCALE])
        self._of_scale = (scale[:, None] == self.scales) * 1.0

    def misses(self, values: Floats) -> Floats:
        return self._sums(values)[0]

    def jacobian(self, values: Floats) -> Floats:
        misses, centred, gain, free = self._sums(values)
        of_windows = self._loop.jacobian(Parameters.of(values[: len(_PENALTY)]))
        of_network = self._mix.multiply(free).tocsr() @ of_windows * gain[:, None]
        whole = np.hstack([of_network, self._of_scale, self._of_scale * centred[:, None]])
        jacobian: Floats = whole * (self._root_weight * (misses != 0))[:, None]
        return jacobian

    def _sums(self, values: Floats) -> tuple[Floats, Floats, Floats, Flags]:
        scores = self._loop.scores(Parameters.of(values[: len(_PENALTY)]))
        centred = self._mix @ np.minimum(scores, self._ceilings) - _MIDDLE_MOS
        offset, gain = values[len(_PENALTY) :].reshape(2, len(self.scales)) @ self._of_scale.T
        sums = _MIDDLE_MOS + offset + (1 + gain) * centred
        misses = self._root_weight * (sums - np.clip(sums, self._low, self._high))
        return misses, centred, 1 + gain, scores <= self._ceilings


def fit(
    sets: Sequence[Rated],
    memory: Memory = FULL_MEMORY,
    base: Parameters | None = None,
    guess: Parameters | None = None,
) -> Parameters:
    """Penalised least squares: the fit begins at `START`, or a `base`, and is drawn back to it.

    What a flawless call scores is the top of the shipped scale. It moves only from a `base`.
    A `guess` only shortens the search.
    """
    start, pull = (START, 1.0) if base is None else (base, _PULL_OF_A_BASE)
    problem = _Problem(sets)
    extra = np.zeros(2 * len(problem.scales))
    allowed = Parameters.filled(1, 1, memory.input_lags, 1, memory.feedback).vector
    least, most = (bound._replace(best=START.best) if base is None else bound for bound in BOUNDS)
    low = np.append(least.vector * allowed, extra - np.inf)
    high = np.append(np.where(allowed, most.vector, 0), extra + np.inf)
    penalty = np.append(pull * _PENALTY, extra + _PENALTY_OF_SCALE)
    centre = np.append(start.vector * allowed, extra)
    first = centre if guess is None else np.append(guess.vector * allowed, extra)
    values = _levenberg_marquardt(
        problem.misses, problem.jacobian, first, centre, penalty, low, high
    )
    return Parameters.of(values[: len(_PENALTY)])


def _levenberg_marquardt(
    misses: Callable[[Floats], Floats],
    jacobian: Callable[[Floats], Floats],
    first: Floats,
    centre: Floats,
    penalty: Floats,
    low: Floats,
    high: Floats,
) -> Floats:
    """On the normal equations, which with this many ratings is ten times quicker than SciPy's."""

    def cost(values: Floats) -> float:
        return float(np.sum(misses(values) ** 2) + penalty @ (values - centre) ** 2)

    values, least, damping = first, cost(first), 0.01
    for _ in range(_MOST_STEPS):
        slopes = jacobian(values)
        gradient = slopes.T @ misses(values) + penalty * (values - centre)
        free = np.where(gradient > 0, values > low, values < high)
        curvature = (slopes.T @ slopes + np.diag(penalty))[np.ix_(free, free)]
        before = least
        while damping < 1e4:
            tried = values.copy()
            damped = curvature + damping * np.diag(np.diag(curvature))
            tried[free] -= np.linalg.solve(damped, gradient[free])
            tried = np.clip(tried, low, high)
            if (found := cost(tried)) < least:
                values, least, damping = tried, found, damping / 5
                break
            damping *= 5
        if before - least <= _LEAST_GAIN * before and not 0.01 < damping < 1e4:
            break
    return values


def _video_windows(rated: Rated) -> tuple[Any, Floats, Flags, Floats]:
    """The windows that the NARX scores, of the streams that some rating needs."""
    streams = rated.streams
    rows, used = streams.columns["row"], abs(rated.mix).sum(axis=0) > 0
    kept = np.flatnonzero(streams.columns["video.usable"] & np.isin(rows, rows[used]))
    mix = rated.mix[:, kept]
    whole, left = abs(rated.mix).sum(axis=1), abs(mix).sum(axis=1)
    mix = sparse.csr_matrix(mix * (whole / np.fmax(left, 1e-12))[:, None])
    return mix, streams.inputs[kept], streams.starts[kept], streams.ceilings[kept]
