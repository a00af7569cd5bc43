"""The NARX as training sees it: a few tied parameters, run in closed loop, with a Jacobian.

Three properties hold for any parameters within `bounds`:

- Monotone. Each input is turned so that more is better, and no weight is negative.
- Saturating. Each input is squashed into a unit range, and the score lies within 1 to 5.
- No drift. The feedback's gain is below 1, so a steady call has one score, whatever came before.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from qoemon.scoring.features import FEATURE_NAMES
from qoemon.scoring.narx import SETTLING_STEPS
from qoemon.wire.columns import Floats

LAGS = 3
HIDDEN = 4
MIDDLE_MOS, HALF_RANGE = 3.0, 2.0
INITIAL_MOS = 4.0
_MOST_FEEDBACK = (0.3, 0.15, 0.05)
_MOST_LOSS_MEMORY = 1.0
# Any two windows in a row hold the same number of keyframes, if those come every 10 s.
_CODING_SHARES = np.array([0.3, 0.3, 0.2, 0.2])


class Input(NamedTuple):
    """A value x enters as x / (x + knee), scaled so that 0 is the best value and -1 the worst."""

    knee: float
    ceiling: float
    """Beyond this, more changes nothing."""
    is_loss: bool


_INPUTS = {
    "video_loss_ratio": Input(0.03, 1.0, True),
    "video_bitrate": Input(100_000, 1_000_000, False),
    "frame_loss_ratio": Input(0.2, 1.0, True),
    "worst_second_frame_loss_ratio": Input(0.2, 1.0, True),
    "mean_frame_bytes": Input(400, 5000, False),
    "broken_picture_ratio": Input(0.5, 1.0, True),
    "audio_loss_ratio": Input(0.3, 1.0, True),
    "worst_second_audio_loss_ratio": Input(0.5, 1.0, True),
    "frame_rate": Input(10, 25, False),
}
KNEE, CEILING, _IS_LOSS = np.array([_INPUTS[name] for name in FEATURE_NAMES]).T
SCALE = (1 - 2 * _IS_LOSS) * (CEILING + KNEE) / CEILING
OFFSET = _IS_LOSS - 1


class Parameters(NamedTuple):
    weights: Floats
    """[feature, hidden unit], each shared out over the feature's lags."""
    biases: Floats
    output_logits: Floats
    loss_memory: Floats
    """How much loss counts at each lag, where the newest window's counts 1."""
    feedback: Floats
    """The most that the score can move for a unit change in each past score."""

    @classmethod
    def of(cls, vector: Floats) -> Self:
        sizes = len(FEATURE_NAMES) * HIDDEN, HIDDEN, HIDDEN, LAGS
        weights, *others = np.split(vector, np.cumsum(sizes))
        return cls(weights.reshape(-1, HIDDEN), *others)

    @classmethod
    def filled(cls, *values: float | Sequence[float]) -> Self:
        shapes = (len(FEATURE_NAMES), HIDDEN), HIDDEN, HIDDEN, LAGS, LAGS
        return cls(*(np.full(s, v, np.float64) for s, v in zip(shapes, values, strict=True)))

    @property
    def vector(self) -> Floats:
        return np.concatenate([part.ravel() for part in self])

    @property
    def lag_shares(self) -> Floats:
        """[lag, feature]; each column adds up to 1."""
        loss = np.append(1.0, self.loss_memory) / (1 + self.loss_memory.sum())
        return np.where(_IS_LOSS, loss[:, None], _CODING_SHARES[:, None])

    @property
    def output_weights(self) -> Floats:
        shares = np.exp(self.output_logits)
        weights: Floats = HALF_RANGE * shares / shares.sum()
        return weights


def bounds() -> tuple[Parameters, Parameters]:
    return (
        Parameters.filled(0, -np.inf, -5, 0, 0),
        Parameters.filled(np.inf, np.inf, 5, _MOST_LOSS_MEMORY, _MOST_FEEDBACK),
    )


class ClosedLoop:
    """Scores runs of windows as `Narx.step` does. Each run's steps to settle are rows here too."""

    def __init__(self, runs: Sequence[Floats], input_lags: bool = True) -> None:
        lengths = np.array([len(run) for run in runs])
        run = np.repeat(np.arange(len(runs)), lengths + SETTLING_STEPS)
        row = np.arange(len(run))
        age = row - np.searchsorted(run, run) - SETTLING_STEPS
        lags = np.arange(LAGS + 1)

        held = np.clip(np.concatenate(runs), 0, CEILING)
        squashed = held / (held + KNEE) * SCALE + OFFSET
        window = np.maximum(age[:, None] - lags * input_lags, 0)
        self._inputs = squashed[(np.cumsum(lengths) - lengths)[run, None] + window]
        self._past = row[:, None] - np.minimum(lags[1:], np.maximum(age, 0)[:, None] + 1)
        self._past[age == -SETTLING_STEPS] = -1  # an extra row, which holds INITIAL_MOS
        self._steps = [np.flatnonzero(age == step) for step in np.unique(age)]
        self._windows = np.flatnonzero(age >= 0)

    def scores(self, parameters: Parameters) -> Floats:
        """One for each window, the runs end to end."""
        return self._forward(parameters)[0][self._windows]

    def jacobian(self, parameters: Parameters) -> Floats:
        """[window, parameter], with each parameter's effect carried through the feedback."""
        mos, mixed, hidden = self._forward(parameters)
        output = parameters.output_weights
        slope = (1 - hidden**2) * output
        past_slope = slope.sum(axis=1, keepdims=True) / HALF_RANGE
        loss_slope = slope @ parameters.weights.T * _IS_LOSS / (1 + parameters.loss_memory.sum())
        direct = (
            np.einsum("rf,rh->rfh", mixed, slope).reshape(len(slope), -1),
            slope,
            output * (hidden - (mos[:-1, None] - MIDDLE_MOS) / HALF_RANGE),
            np.einsum("rlf,rf->rl", self._inputs[:, 1:] - mixed[:, None], loss_slope),
            past_slope * (mos[self._past] - MIDDLE_MOS),
        )
        jacobian = np.zeros((len(mos), len(parameters.vector)))
        np.concatenate(direct, axis=1, out=jacobian[:-1])
        for rows in self._steps:
            jacobian[rows] += past_slope[rows] * (parameters.feedback @ jacobian[self._past[rows]])
        return jacobian[self._windows]

    def _forward(self, parameters: Parameters) -> tuple[Floats, Floats, Floats]:
        mixed = np.einsum("rlf,lf->rf", self._inputs, parameters.lag_shares)
        hidden = mixed @ parameters.weights + parameters.biases
        output, feedback = parameters.output_weights, parameters.feedback / HALF_RANGE
        mos = np.full(len(mixed) + 1, INITIAL_MOS)
        for rows in self._steps:
            recalled = (mos[self._past[rows]] - MIDDLE_MOS) @ feedback
            hidden[rows] = active = np.tanh(hidden[rows] + recalled[:, None])
            mos[rows] = MIDDLE_MOS + active @ output
        return mos, mixed, hidden
