"""The paper's network and trainer: one tanh layer, fitted with Bayesian regularisation.

Levenberg-Marquardt steps minimise |errors|² + penalty·|weights|². After each, the penalty is set
to the value that the evidence favours (MacKay's updates, with a Gauss-Newton Hessian).
"""

from dataclasses import dataclass

import numpy as np

from qoemon.wire.columns import Floats

_HIDDEN = 9
_VALIDATION_SHARE = 0.3
_MOST_STEPS = 200
_PATIENCE_STEPS = 40
_MOST_DAMPING = 1e10


@dataclass
class BayesianNetwork:
    centres: Floats
    half_spans: Floats
    """These two map each input, and last the output, to -1..1."""
    weights: Floats

    def predict(self, inputs: Floats) -> Floats:
        scaled = (inputs - self.centres[:-1]) / self.half_spans[:-1]
        output: Floats = _forward(self.weights, scaled)[0] * self.half_spans[-1] + self.centres[-1]
        return output


def fit_bayesian(inputs: Floats, outputs: Floats, rng: np.random.Generator) -> BayesianNetwork:
    """As in the paper, 30% of the rows only choose the step at which to stop."""
    table = np.column_stack([inputs, outputs])
    low, high = table.min(axis=0), table.max(axis=0)
    centres, half_spans = (high + low) / 2, np.where(high > low, (high - low) / 2, 1)
    scaled = rng.permutation((table - centres) / half_spans)
    validation, training = np.split(scaled, [round(_VALIDATION_SHARE * len(scaled))])

    def errors(weights: Floats, rows: Floats) -> Floats:
        return _forward(weights, rows[:, :-1])[0] - rows[:, -1]

    def cost(weights: Floats, penalty: float) -> float:
        return float(np.sum(errors(weights, training) ** 2) + penalty * weights @ weights)

    best = weights = rng.normal(0, inputs.shape[1] ** -0.5, (inputs.shape[1] + 2) * _HIDDEN + 1)
    penalty, damping, best_error, best_step = 1.0, 0.005, np.inf, 0
    for step in range(_MOST_STEPS):
        jacobian = _jacobian(weights, training[:, :-1])
        gradient = jacobian.T @ errors(weights, training) + penalty * weights
        # There are more weights than rows, so the Hessian is inverted through J·Jᵀ.
        curvatures, directions = np.linalg.eigh(jacobian @ jacobian.T)
        basis = jacobian.T @ directions
        while damping < _MOST_DAMPING:
            ridge = penalty + damping
            move = (gradient - basis @ (gradient @ basis / (curvatures + ridge))) / ridge
            if cost(weights - move, penalty) < cost(weights, penalty):
                break
            damping *= 10
        else:
            break
        weights, damping = weights - move, damping / 10

        determined = np.sum(curvatures / (curvatures + penalty))
        noise = cost(weights, 0) / (len(training) - determined)
        penalty = determined * noise / (weights @ weights)

        if (error := np.sum(errors(weights, validation) ** 2)) < best_error:
            best, best_error, best_step = weights, error, step
        elif step - best_step >= _PATIENCE_STEPS:
            break
    return BayesianNetwork(centres, half_spans, best)


def _forward(weights: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """Weights are laid out as: input rows, hidden biases, output weights, output bias."""
    rows = weights[:-1].reshape(-1, _HIDDEN)
    hidden = np.tanh(inputs @ rows[:-2] + rows[-2])
    return hidden @ rows[-1] + weights[-1], hidden


def _jacobian(weights: Floats, inputs: Floats) -> Floats:
    hidden = _forward(weights, inputs)[1]
    slope = (1 - hidden**2) * weights[-1 - _HIDDEN : -1]
    of_inputs = (inputs[:, :, None] * slope[:, None]).reshape(len(inputs), -1)
    return np.column_stack([of_inputs, slope, hidden, np.ones(len(inputs))])
