"""Runs the NARX network in closed loop, for many streams in one call.

The ONNX graph takes `inputs` [n, d_u + 1, 9], the newest window first and in natural units, and
`past_mos` [n, d_y]; it gives `mos` [n].
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qoemon.errors import UserError
from qoemon.scoring.features import FEATURE_NAMES
from qoemon.scoring.runtime import SHIPPED_MODELS, open_model
from qoemon.scoring.score import AUDIO_LOSS, LOW_BITRATE, LOW_FRAME_RATE, VIDEO_LOSS
from qoemon.wire.columns import Flags, Floats, Ints

# Each cause is removed by holding some features within bounds.
_WITHOUT = {
    VIDEO_LOSS: dict.fromkeys((FEATURE_NAMES[i] for i in (0, 2, 3, 5)), (0.0, 0.0)),
    AUDIO_LOSS: dict.fromkeys((FEATURE_NAMES[i] for i in (6, 7)), (0.0, 0.0)),
    LOW_BITRATE: {"video_bitrate": (700_000.0, np.inf), "mean_frame_bytes": (3000.0, np.inf)},
    LOW_FRAME_RATE: {"frame_rate": (25.0, np.inf)},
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
            names = tuple(json.loads(metadata["features"]))
            input_lags, output_lags = int(metadata["d_u"]), int(metadata["d_y"])
            self._initial_mos = float(metadata["initial_mos"])
            self._range = np.array(json.loads(metadata["training_range"]), np.float64)
        except (KeyError, ValueError, TypeError) as error:
            raise UserError(f"model {path} has missing or broken metadata: {error}") from error
        if names != FEATURE_NAMES:
            raise UserError(f"model {path} reads the features {names}, not {FEATURE_NAMES}")
        self._rows: dict[str, int] = {}
        self._free: list[int] = []
        self._inputs = np.zeros((0, input_lags + 1, len(names)), np.float32)
        self._outputs = np.zeros((0, len(_BOUNDS), output_lags), np.float32)

    def step(self, streams: Sequence[str], features: Floats) -> Predictions:
        """Advances each stream by a window, as it is and as it would be without each cause."""
        rows = self._rows_of(streams, features)
        inputs = np.roll(self._inputs[rows], 1, axis=1)
        inputs[:, 0] = features
        past = self._outputs[rows]
        variants = np.clip(inputs[:, None], _BOUNDS[:, None, :, 0], _BOUNDS[:, None, :, 1])
        feed = {
            "inputs": variants.reshape(-1, *inputs.shape[1:]),
            "past_mos": past.reshape(len(rows) * len(_BOUNDS), -1),
        }
        mos = self._session.run(["mos"], feed)[0].reshape(len(rows), len(_BOUNDS))
        self._inputs[rows] = inputs
        self._outputs[rows] = np.concatenate([mos[:, :, None], past], axis=2)[:, :, :-1]
        outside = (features < self._range[:, 0]) | (features > self._range[:, 1])
        return Predictions(mos[:, 0], np.maximum(mos[:, 1:] - mos[:, :1], 0), outside)

    def forget(self, stream: str) -> None:
        if (row := self._rows.pop(stream, None)) is not None:
            self._free.append(row)

    def _rows_of(self, streams: Sequence[str], features: Floats) -> Ints:
        new = [index for index, stream in enumerate(streams) if stream not in self._rows]
        if len(new) > len(self._free):
            size = len(self._inputs)
            self._free += range(size, grown := max(2 * size, size + len(new)))
            self._inputs = np.resize(self._inputs, (grown, *self._inputs.shape[1:]))
            self._outputs = np.resize(self._outputs, (grown, *self._outputs.shape[1:]))
        self._rows.update((streams[index], self._free.pop()) for index in new)
        rows = np.array([self._rows[stream] for stream in streams])
        self._inputs[rows[new]] = features[new, None]
        self._outputs[rows[new]] = self._initial_mos
        return rows
