"""The NARX as training sees it: a few tied parameters, run in closed loop, with a Jacobian.

Each hidden unit is one kind of harm: a hinge on the logarithms of a few inputs, switched on by the
marks that make those inputs meaningful. Harms add as squares, so the worst one rules. Three
properties hold for any parameters within `bounds`:

- Monotone. Each input is turned so that more is worse, and no weight is negative.
- Saturating. Each input is clipped, and the score lies within 1 to 5.
- No drift. The feedback's gain is below 1, so a steady call has one score, whatever came before.
"""

from typing import NamedTuple, Self

import numpy as np

from qoemon.scoring.inputs import INPUT_NAMES, MARKS
from qoemon.wire.columns import Flags, Floats

LAGS = 2
NO_PAST = 0.0
"""Fed back in place of a score, to a stream's first window."""
LEAST_HARM = 1e-4
_MOST_FEEDBACK = 0.55
_CLEAN_MOS = 4.45
_LOSS, _FREEZES, _CODING = _PACES = range(3)


class Input(NamedTuple):
    """A value x enters as |ln((x + knee) / (best + knee))|, once clipped between best and worst."""

    best: float
    worst: float
    knee: float
    pace: int
    """Inputs of one pace share their weights among the lags alike."""


INPUTS = {
    "video_loss_ratio": Input(0, 1, 0.03, _LOSS),
    "video_bitrate": Input(3e6, 2e4, 0, _CODING),
    "frame_loss_ratio": Input(0, 1, 0.2, _LOSS),
    "worst_second_frame_loss_ratio": Input(0, 1, 0.2, _LOSS),
    "mean_frame_bytes": Input(2e4, 100, 0, _CODING),
    "broken_picture_ratio": Input(0, 1, 0.5, _LOSS),
    "audio_loss_ratio": Input(0, 1, 0.3, _LOSS),
    "worst_second_audio_loss_ratio": Input(0, 1, 0.5, _LOSS),
    "frame_rate": Input(60, 1, 0, _CODING),
    "frozen_ratio": Input(0, 1, 0.1, _FREEZES),
    "moving_frame_rate": Input(30, 0, 1, _CODING),
    "concealed_ratio": Input(0, 1, 0.1, _LOSS),
    "network_loss_ratio": Input(0, 1, 0.01, _LOSS),
    "jitter_seconds": Input(0.005, 0.025, 0, _FREEZES),
    "delay_seconds": Input(0.15, 5, 0, _CODING),
    "enlargement": Input(1, 16, 0, _CODING),
    "bitrate_shortfall": Input(1, 5, 0, _CODING),
    "frame_shortfall": Input(0, 0.2, 0.1, _CODING),
    "bitrate_as_720p": Input(3e6, 5e3, 0, _CODING),
    "codec_generation": Input(2, 0, 2, _CODING),
    "coarseness": Input(0, 1.5, 1, _CODING),
}
BEST, WORST, KNEE, PACE = np.array([INPUTS[name] for name in INPUT_NAMES[: len(INPUTS)]]).T
LOWEST, HIGHEST, SIGN = np.minimum(BEST, WORST), np.maximum(BEST, WORST), np.sign(WORST - BEST)


class Unit(NamedTuple):
    """With the values that a fit starts from."""

    gate: dict[str, int]
    """The marks that must be 1, or 0, for it to count."""
    weights: dict[str, float]
    """Inputs joined by * share a weight, and so count as their product."""
    threshold: float = 0.0


_DAMAGE = {
    "video_loss_ratio": 0.1,
    "frame_loss_ratio": 0.1,
    "worst_second_frame_loss_ratio": 0.1,
    "broken_picture_ratio": 0.3,
}
_AUDIO = {"concealed_ratio": 0.4, "audio_loss_ratio": 0.1, "worst_second_audio_loss_ratio": 0.1}
UNITS = (
    # A receiver that does not repair shows a broken picture.
    Unit({"repairs": 0}, _DAMAGE),
    # One that does freezes, and where that cannot be seen it is likely from loss and jitter.
    Unit({}, {"frozen_ratio": 0.3}),
    Unit({}, {"frozen_ratio": 1.0}, 1.5),
    Unit({"repairs": 1, "freezes_known": 0}, {"network_loss_ratio": 0.1, "jitter_seconds": 0.05}),
    Unit({"repairs": 1, "freezes_known": 0}, {"video_loss_ratio": 2.0}, 1.8),
    # Sound, and then coding. A harm has a second unit where it steepens.
    Unit({}, _AUDIO),
    Unit({}, {"concealed_ratio": 1.0}, 1.2),
    # Frame size times frame rate is the bit rate without keyframes.
    Unit(
        {"repairs": 0, "size_known": 0, "screen": 0},
        {"video_bitrate": 0.15, "mean_frame_bytes*frame_rate": 0.15},
        0.7,
    ),
    Unit(
        {"size_known": 1},
        {"bitrate_as_720p": 0.2, "codec_generation": 0.1, "enlargement": 0.3},
        0.5,
    ),
    Unit(
        {"size_known": 1},
        {"bitrate_as_720p": 0.5, "codec_generation": 0.1, "enlargement": 0.8},
        2.0,
    ),
    Unit({}, {"enlargement": 0.6}, 0.3),
    Unit({"strain": 1}, {"bitrate_shortfall": 0.1, "coarseness": 0.1}),
    Unit({"size_known": 0}, {"bitrate_shortfall": 0.2}),
    Unit({"size_known": 0, "freezes_known": 0}, {"bitrate_shortfall": 0.2}),
    Unit({"strain": 1}, {"frozen_ratio": 0.1, "enlargement": 0.1}),
    # Frames, and delay.
    Unit({}, {"moving_frame_rate": 0.3}, 0.1),
    Unit({}, {"frame_shortfall": 0.4}),
    Unit({}, {"delay_seconds": 0.1}),
)
_TERMS = [(place, term) for place, unit in enumerate(UNITS) for term in unit.weights]
_UNIT_OF_TERM = np.array([place for place, _ in _TERMS])
_TERM_INPUTS = np.array([[name in term.split("*") for _, term in _TERMS] for name in INPUTS], float)
_TERM_UNITS = np.eye(len(UNITS))[_UNIT_OF_TERM]
_INPUT_PACES = np.eye(len(_PACES))[PACE.astype(int)]
# A gate is max(0, marks · GATE_WEIGHTS + GATE_BIASES), which is 1 only if all of them hold.
GATE_WEIGHTS = np.array([[2 * unit.gate.get(mark, 0.5) - 1 for unit in UNITS] for mark in MARKS])
GATE_BIASES = np.array([1.0 - sum(unit.gate.values()) for unit in UNITS])


class Parameters(NamedTuple):
    weights: Floats
    """One for each term of each unit."""
    thresholds: Floats
    lag_weights: Floats
    """[pace, lag], flat: how much an earlier window counts, where the newest counts 1."""
    best: Floats
    """The score of a flawless call."""
    feedback: Floats
    """The share of the past score that stays as the score falls, and as it rises; the share of
    the past score that is the older of the two; and the most that a bad past can take away."""

    @classmethod
    def of(cls, vector: Floats) -> Self:
        return cls(*np.split(vector, np.cumsum([len(_TERMS), len(UNITS), len(_PACES) * LAGS, 1])))

    @classmethod
    def filled(cls, *values: float | Floats | list[float]) -> Self:
        sizes = len(_TERMS), len(UNITS), len(_PACES) * LAGS, 1, 4
        return cls(*(np.full(s, v, np.float64) for s, v in zip(sizes, values, strict=True)))

    @property
    def vector(self) -> Floats:
        return np.concatenate(self)

    @property
    def lag_shares(self) -> Floats:
        """[lag, input]; each column adds up to 1."""
        weights = np.vstack([np.ones(len(_PACES)), self.lag_weights.reshape(-1, LAGS).T])
        shares: Floats = weights / weights.sum(axis=0) @ _INPUT_PACES.T
        return shares

    @property
    def hidden_weights(self) -> Floats:
        """[input, unit]"""
        weights: Floats = _TERM_INPUTS * self.weights @ _TERM_UNITS
        return weights


START = Parameters.filled(
    [weight for unit in UNITS for weight in unit.weights.values()],
    [unit.threshold for unit in UNITS],
    0.1,
    _CLEAN_MOS,
    [0.1, 0.5, 0.1, 0.6],
)
BOUNDS = (
    Parameters.filled(0, 0, 0, 2, 0),
    Parameters.filled(np.inf, np.inf, 1, 5, [_MOST_FEEDBACK, _MOST_FEEDBACK, 0.5, 4]),
)


class ClosedLoop:
    """Scores runs of windows, laid end to end, as the model's file does."""

    def __init__(self, inputs: Floats, starts: Flags) -> None:
        place = np.arange(len(inputs))
        age = place - np.maximum.accumulate(place * starts)
        lagged = place - np.minimum(np.arange(LAGS + 1)[:, None], age)
        values = np.clip(inputs[:, : len(INPUTS)], LOWEST, HIGHEST)
        self._inputs = (SIGN * np.log((values + KNEE) / (BEST + KNEE)))[lagged]
        self._gates = np.maximum(inputs[:, len(INPUTS) :] @ GATE_WEIGHTS + GATE_BIASES, 0)
        self._past = lagged[1:]
        self._steps = [np.flatnonzero(age == step) for step in range(1, age.max(initial=0) + 1)]

    def scores(self, parameters: Parameters) -> Floats:
        return self._forward(parameters)[0]

    def jacobian(self, parameters: Parameters) -> Floats:
        """[window, parameter], with each parameter's effect carried through the feedback."""
        mos, now, mixed, hinges, harm = self._forward(parameters)
        slope = self._gates * hinges * ((1 - now) / harm)[:, None]
        of_inputs = slope @ parameters.hidden_weights.T * parameters.lag_shares[0]
        of_lags = [of_inputs * (lagged - mixed) @ _INPUT_PACES for lagged in self._inputs[1:]]
        falling, rising, older, most = parameters.feedback
        last, before = mos[self._past]
        gap = last + older * (before - last) - now
        held = gap * rising < -most
        kept = np.where(gap > 0, falling, rising) * ~held
        direct = (
            mixed @ _TERM_INPUTS * slope[:, _UNIT_OF_TERM],
            -slope,
            np.stack(of_lags, axis=2).reshape(len(mos), -1),
            np.exp(-harm)[:, None],
            np.column_stack(
                [
                    np.maximum(gap, 0),
                    np.minimum(gap, 0) * ~held,
                    kept * (before - last),
                    -1.0 * held,
                ]
            ),
        )
        jacobian = np.concatenate(direct, axis=1)
        for rows in self._steps:
            share, (one, two) = kept[rows, None], self._past[:, rows]
            step = jacobian[rows]
            step[:, :-4] *= 1 - share
            jacobian[rows] = step + share * ((1 - older) * jacobian[one] + older * jacobian[two])
        return jacobian

    def _forward(self, parameters: Parameters) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        mixed = np.einsum("lri,li->ri", self._inputs, parameters.lag_shares)
        hinges = np.maximum(mixed @ parameters.hidden_weights - parameters.thresholds, 0)
        harm = np.sqrt(np.einsum("ru,ru,ru->r", self._gates, hinges, hinges) + LEAST_HARM)
        now = 1 + (parameters.best - 1) * np.exp(-harm)
        mos = now.copy()
        falling, rising, older, most = parameters.feedback
        for rows in self._steps:
            last, before = mos[self._past[:, rows]]
            gap = last + older * (before - last) - now[rows]
            mos[rows] += np.maximum(gap * np.where(gap > 0, falling, rising), -most)
        return mos, now, mixed, hinges, harm
