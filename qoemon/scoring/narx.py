"""Runs the NARX network in closed loop, for many streams in one call.

The ONNX graph takes `inputs` [n, d_u + 1, 9], the newest window first and in natural units, and
`past_mos` [n, d_y]; it gives `mos` [n].
"""

import json
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.errors import UserError
from qoemon.runtime import SHIPPED_MODELS, open_model
from qoemon.scoring.features import FEATURE_NAMES
from qoemon.scoring.score import AUDIO_LOSS, LOW_BITRATE, LOW_FRAME_RATE, VIDEO_LOSS
from qoemon.wire.columns import Flags, Floats, Ints

SETTLING_STEPS = 2
"""A new stream is scored this often first, as if its first window had always been so."""

_MOST_LAGS = 16

_VIDEO_LOSS_FEATURES = (
    "video_loss_ratio",
    "frame_loss_ratio",
    "worst_second_frame_loss_ratio",
    "broken_picture_ratio",
)
# Each cause is removed by holding some features within bounds. The rates are those at which
# viewers called a clean picture good, not the best that they saw.
_WITHOUT = {
    VIDEO_LOSS: dict.fromkeys(_VIDEO_LOSS_FEATURES, (0.0, 0.0)),
    AUDIO_LOSS: dict.fromkeys(("audio_loss_ratio", "worst_second_audio_loss_ratio"), (0.0, 0.0)),
    LOW_BITRATE: {"video_bitrate": (350_000.0, np.inf), "mean_frame_bytes": (1500.0, np.inf)},
    LOW_FRAME_RATE: {"frame_rate": (20.0, np.inf)},
}
NARX_CAUSES = tuple(_WITHOUT)
_BOUNDS = np.array(
    [[held.get(name, (0, np.inf)) for name in FEATURE_NAMES] for held in ({}, *_WITHOUT.values())],
    np.float32,
)


class Predictions(NamedTuple):
    mos: Floats
    costs: Floats
    """A column for each of `NARX_CAUSES`."""
    outside_training: Flags
    """A column for each feature."""


class Narx:
    def __init__(self, path: Path | None = None) -> None:
        path = path or SHIPPED_MODELS / "narx.onnx"
        self._session, metadata = open_model(path, "narx")
        try:
            _check_features(path, [str(name) for name in json.loads(metadata["features"])])
            input_lags, output_lags = int(metadata["d_u"]), int(metadata["d_y"])
            self._initial_mos = float(metadata["initial_mos"])
            spans = np.array(json.loads(metadata["training_range"]), np.float64)
            self._lowest, self._highest = spans.reshape(len(FEATURE_NAMES), 2).T
        except (KeyError, ValueError, TypeError) as error:
            raise UserError(f"model {path} has missing or broken metadata: {error}") from error
        if not (0 <= input_lags <= _MOST_LAGS and 0 <= output_lags <= _MOST_LAGS):
            raise UserError(f"model {path} has a d_u or d_y outside 0 to {_MOST_LAGS}")
        self._rows: dict[str, int] = {}
        self._free: list[int] = []
        self._inputs = np.zeros((0, input_lags + 1, len(FEATURE_NAMES)), np.float32)
        self._outputs = np.zeros((0, len(_BOUNDS), output_lags), np.float32)

        # A graph that cannot run is better found now than at the first call.
        try:
            trial = self.step([""], self._lowest[None]).mos
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise UserError(f"model {path} has a graph that does not fit its metadata") from error
        if not np.isfinite(trial).all():
            raise UserError(f"model {path} gives scores that are not numbers")
        self.forget("")

    def step(self, streams: Sequence[str], features: Floats) -> Predictions:
        """Advances each stream by a window, as it is and as it would be without each cause."""
        rows = self._rows_of(streams, features)
        inputs = np.roll(self._inputs[rows], 1, axis=1)
        inputs[:, 0] = features
        past = self._outputs[rows]
        mos = self._run(inputs, past)
        self._inputs[rows] = inputs
        self._outputs[rows] = np.concatenate([mos, past], axis=2)[:, :, :-1]
        outside = (features < self._lowest) | (features > self._highest)
        mos = np.clip(mos[:, :, 0], 1, 5).astype(np.float64)
        return Predictions(mos[:, 0], np.maximum(mos[:, 1:] - mos[:, :1], 0), outside)

    def forget(self, stream: str) -> None:
        if (row := self._rows.pop(stream, None)) is not None:
            self._free.append(row)

    def _run(self, inputs: NDArray[np.float32], past: NDArray[np.float32]) -> NDArray[Any]:
        """Scores as [stream, variant, 1]. Each variant is fed back its own past."""
        variants = np.clip(inputs[:, None], _BOUNDS[:, None, :, 0], _BOUNDS[:, None, :, 1])
        count = len(inputs) * len(_BOUNDS)
        feed = {
            "inputs": variants.reshape(count, *inputs.shape[1:]),
            "past_mos": past.reshape(count, past.shape[2]),
        }
        return np.reshape(self._session.run(["mos"], feed)[0], (len(inputs), len(_BOUNDS), 1))

    def _rows_of(self, streams: Sequence[str], features: Floats) -> Ints:
        new = [index for index, stream in enumerate(streams) if stream not in self._rows]
        if len(new) > len(self._free):
            size = len(self._inputs)
            self._free += range(size, grown := max(2 * size, size + len(new)))
            self._inputs = np.resize(self._inputs, (grown, *self._inputs.shape[1:]))
            self._outputs = np.resize(self._outputs, (grown, *self._outputs.shape[1:]))
        self._rows.update((streams[index], self._free.pop()) for index in new)
        rows = np.array([self._rows[stream] for stream in streams])
        if new:
            self._settle(rows[new], features[new])
        return rows

    def _settle(self, rows: Ints, features: Floats) -> None:
        self._inputs[rows] = features[:, None]
        self._outputs[rows] = self._initial_mos
        for _ in range(SETTLING_STEPS):
            self._outputs[rows] = self._run(self._inputs[rows], self._outputs[rows])


def _check_features(path: Path, names: list[str]) -> None:
    for place, (found, wanted) in enumerate(zip_longest(names, FEATURE_NAMES), 1):
        if found != wanted:
            raise UserError(f"model {path} has feature {place} {found!r}, but {wanted!r} is needed")
