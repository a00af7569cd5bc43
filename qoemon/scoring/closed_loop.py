"""Runs a NARX in closed loop, for many streams in one call.

The ONNX graph takes `inputs` [n, d_u + 1, features], the newest window first and in natural units,
and `past_mos` [n, d_y]; it gives `mos` [n]. Its metadata names the features.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.errors import UserError
from qoemon.runtime import SHIPPED_MODELS, open_model
from qoemon.scoring.causes import CAUSES
from qoemon.scoring.grades import POOR_BELOW
from qoemon.scoring.inputs import INPUT_NAMES, WITHOUT
from qoemon.scoring.rows import with_room
from qoemon.wire.columns import Flags, Floats, Ints

SETTLING_STEPS = 2
"""A new stream is scored this often first, as if its first window had always been so."""

_MOST_LAGS = 16
_CHUNK_ROWS = 2048
"""Few enough for the graph's arrays to stay in the processor's cache."""
_FORGOTTEN_MOS = 0.002

Singles = NDArray[np.float32]


class Predictions(NamedTuple):
    mos: Floats
    costs: Floats
    """[cause, row], for all of `CAUSES`."""
    ruinous: Flags
    """[cause, row]: it would make the stream poor by itself."""
    outside_training: Flags
    """[row, feature]"""


class Removal(NamedTuple):
    """A cause is removed by holding some features within bounds."""

    cause: int
    bounds: list[tuple[int, float, float]]

    def present(self, inputs: Singles) -> Flags:
        found = np.zeros(inputs.shape[:2], bool)
        for feature, low, high in self.bounds:
            values = inputs[:, :, feature]
            found |= values < low if low else values > high
        present: Flags = np.logical_or.reduce(list(found.T))
        return present

    def apply(self, inputs: Singles) -> Singles:
        for feature, low, high in self.bounds:
            values = inputs[:, :, feature]
            np.clip(values, low, high, out=values)
        return inputs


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
        removals = (self._removal(cause, held) for cause, held in WITHOUT.items())
        self._removals = [removal for removal in removals if removal.bounds]
        self._inputs = np.zeros((0, input_lags + 1, len(self.features)), np.float32)
        # The stream as it is, and then as it would be without each cause.
        self._outputs = np.zeros((0, 1 + len(self._removals), output_lags), np.float32)

        # A graph that cannot run is better found now than at the first call.
        try:
            trial = self.step(np.zeros(1, np.int64), np.ones(1, bool), self._lowest[None]).mos
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise UserError(f"model {path} has a graph that does not fit its metadata") from error
        if not np.isfinite([*trial, self._initial_mos]).all():
            raise UserError(f"model {path} gives scores that are not numbers")

    def step(self, rows: Ints, anew: Flags, features: Singles) -> Predictions:
        """Advances these streams by a window. Those flagged `anew` have no past."""
        self._inputs, self._outputs = with_room(self._inputs, rows), with_room(self._outputs, rows)
        by_cause = len(CAUSES), len(rows)
        outside = (features < self._lowest) | (features > self._highest)
        found = Predictions(
            np.empty(len(rows)), np.zeros(by_cause), np.zeros(by_cause, bool), outside
        )
        causes = [removal.cause for removal in self._removals]
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            inputs, variants = self._advance(rows[chunk], anew[chunk], features[chunk])
            mos, costs = variants[0], np.maximum(variants[1:] - variants[0], 0)
            found.ruinous[causes, chunk] = self._share_out_ruin(inputs, mos, costs)
            found.mos[chunk], found.costs[causes, chunk] = mos, costs
        return found

    def _advance(self, rows: Ints, anew: Flags, features: Singles) -> tuple[Singles, Singles]:
        """The lagged inputs, and scores as [variant, row]. Each is fed back its own past."""
        inputs = np.concatenate([features[:, None], self._inputs[rows, :-1]], axis=1)
        past = self._outputs[rows]
        inputs[anew], past[anew] = features[anew, None], self._initial_mos
        mos = np.empty(past.shape[1::-1], np.float32)
        lingers = (np.abs(past[:, 1:, :1] - past[:, :1, :1]) > _FORGOTTEN_MOS).any(axis=2)
        mos[0], past[:, 0] = self._run_from(inputs, past[:, 0], anew)
        for variant, removal in enumerate(self._removals, 1):
            hurt = np.flatnonzero(removal.present(inputs) | lingers[:, variant - 1])
            own = self._run_from(removal.apply(inputs[hurt]), past[hurt, variant], anew[hurt])
            mos[variant], past[:, variant] = mos[0], past[:, 0]
            mos[variant, hurt], past[hurt, variant] = own
        self._inputs[rows], self._outputs[rows] = inputs, past
        return inputs, np.clip(mos, 1, 5)

    def _run_from(self, inputs: Singles, past: Singles, anew: Flags) -> tuple[Singles, Singles]:
        """The scores, and the past that the next window will have."""
        if anew.any():
            steady = inputs[anew]
            for _ in range(SETTLING_STEPS):
                past[anew] = self._run(steady, past[anew])[:, None]
        mos = self._run(inputs, past)
        return mos, np.concatenate([mos[:, None], past], axis=1)[:, :-1]

    def _share_out_ruin(self, inputs: Singles, mos: Singles, costs: Singles) -> Flags:
        """Where several causes each ruin a call, removing any one gains next to nothing.

        There the whole drop is shared out, by what each cause would cost alone.
        """
        ruinous = np.zeros(costs.shape, bool)
        rows = np.flatnonzero(mos + costs.max(axis=0, initial=0) < POOR_BELOW)
        if not len(rows):
            return ruinous
        steady = np.repeat(inputs[rows, :1], inputs.shape[1], axis=1)
        clean = steady.copy()
        for removal in self._removals:
            removal.apply(clean)
        past = np.full((len(rows), self._outputs.shape[2]), self._initial_mos, np.float32)
        best = self._run(clean, past)
        alone = np.repeat(best[None], len(costs), axis=0)
        for place, removal in enumerate(self._removals):
            hurt = np.flatnonzero(removal.present(steady))
            only = clean[hurt]
            for feature, _, _ in removal.bounds:
                only[:, :, feature] = steady[hurt, :, feature]
            alone[place, hurt] = self._run(only, np.minimum(past[hurt], POOR_BELOW))
        drops = np.maximum(best - alone, 0)
        shares = drops / np.maximum(drops.sum(axis=0), _FORGOTTEN_MOS)
        costs[:, rows] = np.maximum(costs[:, rows], shares * (best - mos[rows]))
        ruinous[:, rows] = alone < POOR_BELOW
        return ruinous

    def _run(self, inputs: Singles, past: Singles) -> Singles:
        if not len(inputs):
            return np.zeros(0, np.float32)
        feed = {"inputs": inputs, "past_mos": np.ascontiguousarray(past)}
        return np.reshape(self._session.run(["mos"], feed)[0], len(inputs))

    def _removal(self, cause: str, held: Mapping[str, tuple[float, float]]) -> Removal:
        bounds = [(place, *held[name]) for place, name in enumerate(self.features) if name in held]
        return Removal(CAUSES.index(cause), bounds)
