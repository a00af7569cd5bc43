"""Fits the network, in closed loop, to ratings and priors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from qoemon.training.narx.network import ClosedLoop, Parameters, bounds
from qoemon.training.narx.runs import Run
from qoemon.wire.columns import Floats

# The cost of each kind of parameter's squared distance from the centre, in squared MOS of one clip.
_PENALTY = Parameters.filled(0.01, 0.003, 0.1, 10.0, 10.0).vector
# One rating a clip cannot show how long an impression lasts. The prior is that it fades fast.
_CENTRE = Parameters.filled(0, 0, 0, (0.1, 0.05, 0.02), (0.1, 0.05, 0.02))
_MOST_STEPS = 100


class Target(NamedTuple):
    """A weighted sum of windows' scores, and where it should lie."""

    terms: Sequence[tuple[Run, Floats]]
    low: float
    high: float
    weight: float = 1.0
    """All replays of one rated clip weigh 1 together."""


class Memory(NamedTuple):
    """What the network may recall. Evaluation turns these off to show what each adds."""

    input_lags: bool = True
    feedback: bool = True


FULL_MEMORY = Memory()


class Sums:
    """The sums that some targets ask for, as a function of the parameters."""

    def __init__(self, targets: Sequence[Target], memory: Memory = FULL_MEMORY) -> None:
        terms = [(row, *term) for row, target in enumerate(targets) for term in target.terms]
        runs = list(dict.fromkeys(run for _, run, _ in terms))
        starts = np.cumsum([0, *(len(run.ends) for run in runs)])
        start_of = dict(zip(runs, starts, strict=False))
        rows = np.concatenate([np.full(len(shares), row) for row, _, shares in terms])
        windows = np.concatenate([start_of[run] + np.arange(len(run.ends)) for _, run, _ in terms])
        shares = np.concatenate([shares for _, _, shares in terms])
        self._mix = sparse.csr_array((shares, (rows, windows)), (len(targets), starts[-1]))
        self._loop = ClosedLoop([run.features for run in runs], memory.input_lags)

    def values(self, parameters: Parameters) -> Floats:
        values: Floats = self._mix @ self._loop.scores(parameters)
        return values

    def jacobian(self, parameters: Parameters) -> Floats:
        jacobian: Floats = self._mix @ self._loop.jacobian(parameters)
        return jacobian


def fit(
    targets: Sequence[Target],
    seed: int,
    memory: Memory = FULL_MEMORY,
    base: Parameters | None = None,
) -> Parameters:
    """Penalised least squares. With a `base`, the fit starts there and is drawn back to it."""
    sums = Sums(targets, memory)
    low, high, weight = np.array([target[1:] for target in targets]).T
    free = Parameters.filled(1, 1, 1, memory.input_lags, memory.feedback).vector > 0
    start = (base or _random_start(seed)).vector
    centre = (base or _CENTRE).vector
    root_weight, root_penalty = np.sqrt(weight), np.sqrt(_PENALTY)

    def parameters(values: Floats) -> Parameters:
        vector = np.zeros(len(free))
        vector[free] = values
        return Parameters.of(vector)

    def misses(values: Floats) -> Floats:
        sum_of_each = sums.values(parameters(values))
        return sum_of_each - np.clip(sum_of_each, low, high)

    def residuals(values: Floats) -> Floats:
        return np.append(root_weight * misses(values), root_penalty[free] * (values - centre[free]))

    def jacobian(values: Floats) -> Floats:
        scale = root_weight * (misses(values) != 0)
        of_targets = scale[:, None] * sums.jacobian(parameters(values))
        return np.vstack([of_targets, np.diag(root_penalty)[free]])[:, free]

    limits = [limit.vector[free] for limit in bounds()]
    found = optimize.least_squares(
        residuals, start[free], jacobian, limits, ftol=1e-5, max_nfev=_MOST_STEPS
    )
    return parameters(found.x)


def _random_start(seed: int) -> Parameters:
    rng = np.random.default_rng(seed)
    start = Parameters.filled(0.5, 1.0, 0.0, 0.1, 0.02)
    return start._replace(
        weights=start.weights * rng.uniform(0.2, 1.8, start.weights.shape),
        biases=start.biases * rng.uniform(0.2, 1.8, start.biases.shape),
    )
