"""Runs a NARX in closed loop, for many streams in one call.

The ONNX graph takes `inputs` [n, d_u + 1, features], the newest window first and in natural units,
and `past_mos` [n, d_y]; it gives `mos` [n]. Its metadata names the features.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.errors import UserError
from qoemon.runtime import SHIPPED_MODELS, open_model
from qoemon.scoring.causes import CAUSES, RECOVERY
from qoemon.scoring.grades import POOR_BELOW
from qoemon.scoring.inputs import FLAWLESS, INPUT_NAMES
from qoemon.scoring.rows import with_room
from qoemon.wire.columns import Flags, Floats, Ints

SETTLING_STEPS = 2
"""A new stream is scored this often first, as if its first window had always been so."""

_MOST_LAGS = 16
_CHUNK_ROWS = 2048
"""Few enough for the graph's arrays to stay in the processor's cache."""
_LEAST_DROP = 0.0005

Singles = NDArray[np.float32]


class Predictions(NamedTuple):
    mos: Floats
    costs: Floats
    """[cause, row], for all of `CAUSES`. They add up to the drop from `Narx.flawless`."""
    ruinous: Flags
    """[cause, row]: it would make the stream poor by itself."""
    outside_training: Flags
    """[row, feature]"""


class Narx:
    def __init__(self, path: Path | None = None) -> None:
        path = path or SHIPPED_MODELS / "narx.onnx"
        self._session, metadata = open_model(path, "narx")
        try:
            self.features = tuple(str(name) for name in json.loads(metadata["features"]))
            input_lags, output_lags = int(metadata["d_u"]), int(metadata["d_y"])
            self._initial_mos = float(metadata["initial_mos"])
            spans = np.array(json.loads(metadata["training_range"]), np.float32)
            self._lowest, self._highest = spans.reshape(len(self.features), 2).T
        except (KeyError, ValueError, TypeError) as error:
            raise UserError(f"model {path} has missing or broken metadata: {error}") from error
        if unknown := [name for name in self.features if name not in INPUT_NAMES]:
            raise UserError(f"model {path} needs {unknown[0]!r}, which qoemon does not measure")
        if not (0 <= input_lags <= _MOST_LAGS and 0 <= output_lags <= _MOST_LAGS):
            raise UserError(f"model {path} has a d_u or d_y outside 0 to {_MOST_LAGS}")
        self._inputs = np.zeros((0, input_lags + 1, len(self.features)), np.float32)
        self._outputs = np.zeros((0, output_lags), np.float32)
        self._of_cause = np.array(
            [[name in FLAWLESS.get(cause, ()) for name in self.features] for cause in CAUSES]
        )
        best = {name: value for own in FLAWLESS.values() for name, value in own.items()}
        self._best = np.array([best.get(name, 0) for name in self.features], np.float32)
        marks = np.array([name in ("repairs", "freezes_known") for name in self.features])

        # A graph that cannot run is better found now than at the first call.
        try:
            self.flawless = float(self._settled((self._best + marks)[None])[0])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise UserError(f"model {path} has a graph that does not fit its metadata") from error
        if not np.isfinite([self.flawless, self._initial_mos]).all():
            raise UserError(f"model {path} gives scores that are not numbers")

    def step(self, rows: Ints, anew: Flags, features: Singles) -> Predictions:
        """Advances these streams by a window. Those flagged `anew` have no past."""
        self._inputs, self._outputs = with_room(self._inputs, rows), with_room(self._outputs, rows)
        by_cause = len(CAUSES), len(rows)
        outside = (features < self._lowest) | (features > self._highest)
        found = Predictions(
            np.empty(len(rows)), np.zeros(by_cause), np.zeros(by_cause, bool), outside
        )
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            mos = found.mos[chunk] = self._advance(rows[chunk], anew[chunk], features[chunk])
            hurt = start + np.flatnonzero(mos < self.flawless - _LEAST_DROP)
            shared = self._share_out(features[hurt], found.mos[hurt])
            found.costs[:, hurt], found.ruinous[:, hurt] = shared
        return found

    def _advance(self, rows: Ints, anew: Flags, features: Singles) -> Singles:
        inputs = np.concatenate([features[:, None], self._inputs[rows, :-1]], axis=1)
        past = self._outputs[rows]
        inputs[anew] = features[anew, None]
        past[anew] = self._first_past(inputs[anew])
        mos = self._run(inputs, past)
        past = np.where(past < 1, mos[:, None], past)
        self._inputs[rows] = inputs
        self._outputs[rows] = np.concatenate([mos[:, None], past], axis=1)[:, :-1]
        return np.clip(mos, 1, 5)

    def _first_past(self, inputs: Singles) -> Singles:
        past = np.full((len(inputs), self._outputs.shape[1]), self._initial_mos, np.float32)
        # A model that starts from no score at all needs no settling.
        for _ in range(SETTLING_STEPS * (self._initial_mos >= 1)):
            past[:] = self._run(inputs, past)[:, None]
        return past

    def _settled(self, features: Singles) -> Singles:
        """The score of a stream that has always been so."""
        inputs = np.repeat(features[:, None], self._inputs.shape[1], axis=1)
        return np.clip(self._run(inputs, self._first_past(inputs)), 1, 5)

    def _share_out(self, features: Singles, mos: Floats) -> tuple[Floats, Flags]:
        """What the window would not cost if it lasted is recovery. The rest goes to its causes.

        Harms add as squares, so each cause's share goes by the square of what it costs alone.
        """
        present = np.clip(self._settled(features), mos, self.flawless)
        is_there = self._of_cause @ (features != self._best).T & (present < self.flawless)
        causes, rows = np.nonzero(is_there)
        mended = self._of_cause.any(axis=0) & ~self._of_cause
        alone = np.full(is_there.shape, self.flawless)
        alone[causes, rows] = self._settled(np.where(mended[causes], self._best, features[rows]))
        # Causes that only hurt together share alike.
        weights = np.fmax(self.flawless - alone, 0) ** 2 + 1e-9 * is_there
        costs = weights * ((self.flawless - present) / np.fmax(weights.sum(axis=0), 1e-12))
        costs[CAUSES.index(RECOVERY)] = self.flawless - mos - costs.sum(axis=0)
        return costs, alone < POOR_BELOW

    def _run(self, inputs: Singles, past: Singles) -> Singles:
        if not len(inputs):
            return np.zeros(0, np.float32)
        feed = {"inputs": inputs, "past_mos": np.ascontiguousarray(past)}
        return np.reshape(self._session.run(["mos"], feed)[0], len(inputs))
