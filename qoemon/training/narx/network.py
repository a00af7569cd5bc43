"""The NARX as training sees it: a few tied parameters, run in closed loop, with a Jacobian.

Each hidden unit is one kind of harm: a hinge on the logarithms of a few inputs, switched on by the
marks that make those inputs meaningful. Harms add as squares, so the worst one rules.

Two more units, of the same kind, judge from the signs of trouble how surely the link is holding the
video back. The harms of a low rate are scaled by them, since on a calm link that rate was chosen.

Three properties hold for any parameters within `bounds`:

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
_LEAST_LAG_WEIGHT = 0.04
"""The ratings ask little of the lags beside the feedback, but they smooth a window's noise."""
_CLEAN_MOS = 4.45
_LOSS, _FREEZES, _CODING, _SIGNS = _PACES = range(4)
JUDGES = 2
_BITS, _FRAMES = range(JUDGES)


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
    "jitter_seconds": Input(0.005, 0.06, 0, _FREEZES),
    "delay_seconds": Input(0.15, 5, 0, _CODING),
    "enlargement": Input(1, 16, 0, _CODING),
    # A steady rate wavers by a few percent from window to window.
    "bitrate_shortfall": Input(1.08, 20, 0, _CODING),
    "frame_shortfall": Input(0.03, 0.8, 0.2, _CODING),
    "bitrate_as_720p": Input(3e6, 5e3, 0, _CODING),
    "codec_generation": Input(2, 0, 2, _CODING),
    "coarseness": Input(0, 1.5, 1, _CODING),
    "bitrate_drop": Input(1.08, 4, 0, _FREEZES),
    "keyframe_requests": Input(0, 10, 1, _FREEZES),
    # Calm calls on a busy machine show this much loss and jitter.
    "recent_loss_ratio": Input(0.003, 0.04, 0.005, _SIGNS),
    "recent_frozen_ratio": Input(0, 0.4, 0.05, _SIGNS),
    "recent_jitter_seconds": Input(0.007, 0.1, 0.005, _SIGNS),
    "recent_keyframe_requests": Input(0, 4, 0.5, _SIGNS),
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
    judge: int | None = None
    """It counts only as far as this judge finds that the link is holding the video back."""


_DAMAGE = {
    "video_loss_ratio": 0.1,
    "frame_loss_ratio": 0.1,
    "worst_second_frame_loss_ratio": 0.1,
    "broken_picture_ratio": 0.3,
}
_AUDIO = {"concealed_ratio": 0.4, "audio_loss_ratio": 0.1, "worst_second_audio_loss_ratio": 0.1}
_UNSEEN = dict.fromkeys(
    ("bitrate_shortfall", "bitrate_drop", "keyframe_requests", "concealed_ratio"), 0.1
)
_TOGETHER = (
    *("frozen_ratio", "concealed_ratio", "frame_shortfall"),
    *("bitrate_shortfall", "bitrate_drop", "delay_seconds"),
)
UNITS = (
    # A receiver that does not repair shows a broken picture.
    Unit({"repairs": 0}, _DAMAGE),
    # One that does freezes, and where that cannot be seen it is likely from loss and jitter.
    Unit({}, {"frozen_ratio": 0.3}),
    Unit({}, {"frozen_ratio": 1.0}, 1.5),
    Unit({"repairs": 1, "freezes_known": 0}, {"network_loss_ratio": 0.1, "jitter_seconds": 0.05}),
    Unit({"freezes_known": 0}, {"keyframe_requests": 0.2}, 0.1),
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
    # A low or falling rate. The less else is seen, the more it stands for.
    Unit({}, {"bitrate_shortfall": 0.1, "coarseness": 0.1, "enlargement": 0.1}, judge=_BITS),
    Unit({"size_known": 0}, {"bitrate_shortfall": 0.2}, judge=_BITS),
    Unit({"freezes_known": 0}, _UNSEEN, 0.05, judge=_BITS),
    Unit({"freezes_known": 0, "screen": 0}, {"video_bitrate": 0.1}, 0.1, judge=_BITS),
    Unit({"size_known": 0, "screen": 0}, {"video_bitrate": 0.5}, 1.7, judge=_BITS),
    Unit({"limited": 1, "screen": 0}, {"video_bitrate": 0.3}, 0.5),
    # Frames, and delay.
    Unit({}, {"moving_frame_rate": 0.3}, 0.1),
    Unit({}, {"moving_frame_rate": 0.2, "frame_shortfall": 0.2}, 0.02, judge=_FRAMES),
    Unit({}, {"delay_seconds": 0.1}),
    Unit({"repairs": 1, "freezes_known": 0}, {"delay_seconds": 0.1}),
    # On a struggling link, harms that come together are worse than each alone.
    Unit({"freezes_known": 1}, dict.fromkeys(_TOGETHER, 0.05), 0.02, judge=_FRAMES),
    # The last are no harms, but the judges.
    *[Unit({}, {name: 0.4 for name in INPUTS if INPUTS[name].pace == _SIGNS}, 0.2)] * JUDGES,
)
JUDGED = np.array([[unit.judge == judge for judge in range(JUDGES)] for unit in UNITS], float)
FREE = (JUDGED.sum(axis=1) == 0) & (np.arange(len(UNITS)) < len(UNITS) - JUDGES)
DRIVE_OF_MARKS = np.array([3.0 * (mark == "limited") for mark in MARKS])
"""A sender that says it is limited needs no other sign."""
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
    Parameters.filled(0, 0, _LEAST_LAG_WEIGHT, 2, 0),
    Parameters.filled(np.inf, np.inf, 1, 5, [_MOST_FEEDBACK, _MOST_FEEDBACK, 0.1, 0.6]),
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
        self._drive = inputs[:, len(INPUTS) :] @ DRIVE_OF_MARKS
        self._past = lagged[1:]
        self._steps = [np.flatnonzero(age == step) for step in range(1, age.max(initial=0) + 1)]

    def scores(self, parameters: Parameters) -> Floats:
        return self._forward(parameters)[0]

    def jacobian(self, parameters: Parameters) -> Floats:
        """[window, parameter], with each parameter's effect carried through the feedback."""
        mos, now, mixed, hinges, harm = self._forward(parameters)
        held = self._held_back(hinges)
        slope = self._gates * hinges * (FREE + held**2 @ JUDGED.T)
        judged = self._gates * hinges**2 @ JUDGED
        slope[:, -JUDGES:] = judged * held * (1 - held**2) * (hinges[:, -JUDGES:] > 0)
        slope *= ((1 - now) / harm)[:, None]
        of_inputs = slope @ parameters.hidden_weights.T * parameters.lag_shares[0]
        of_lags = [of_inputs * (lagged - mixed) @ _INPUT_PACES for lagged in self._inputs[1:]]
        falling, rising, older, most = parameters.feedback
        last, before = mos[self._past]
        gap = last + older * (before - last) - now
        capped = gap * rising < -most
        kept = np.where(gap > 0, falling, rising) * ~capped
        direct = (
            mixed @ _TERM_INPUTS * slope[:, _UNIT_OF_TERM],
            -slope,
            np.stack(of_lags, axis=2).reshape(len(mos), -1),
            np.exp(-harm)[:, None],
            np.column_stack(
                [
                    np.maximum(gap, 0),
                    np.minimum(gap, 0) * ~capped,
                    kept * (before - last),
                    -1.0 * capped,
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

    def _held_back(self, hinges: Floats) -> Floats:
        share: Floats = np.tanh(hinges[:, -JUDGES:] + self._drive[:, None])
        return share

    def _forward(self, parameters: Parameters) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        mixed = np.einsum("lri,li->ri", self._inputs, parameters.lag_shares)
        hinges = np.maximum(mixed @ parameters.hidden_weights - parameters.thresholds, 0)
        squares = self._gates * hinges**2
        judged = squares @ JUDGED * self._held_back(hinges) ** 2
        harm = np.sqrt(squares @ FREE + judged.sum(axis=1) + LEAST_HARM)
        now = 1 + (parameters.best - 1) * np.exp(-harm)
        mos = now.copy()
        falling, rising, older, most = parameters.feedback
        for rows in self._steps:
            last, before = mos[self._past[:, rows]]
            gap = last + older * (before - last) - now[rows]
            mos[rows] += np.maximum(gap * np.where(gap > 0, falling, rising), -most)
        return mos, now, mixed, hinges, harm
