"""Runs a NARX in closed loop, for many streams in one call.

The ONNX graph takes `inputs` [n, d_u + 1, features], the newest window first and in natural units,
and `past_mos` [n, d_y]; it gives `mos` [n]. Its metadata names the features.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.errors import UserError
from qoemon.native import Float32Table, FloatView, IntView, TableRow, clip, fmax
from qoemon.scoring.causes import CAUSE_COUNT, CAUSES, Cause, scale_costs
from qoemon.scoring.grades import POOR_BELOW
from qoemon.scoring.inputs import FLAWLESS, INPUT_NAMES
from qoemon.wire.columns import Flags, Floats, Ints

SETTLING_STEPS = 2
"""A new stream is scored this often first, as if its first window had always been so."""

_MOST_LAGS = 16
_CHUNK_ROWS = 512
"""Few enough for the graph's arrays to stay in the processor's cache."""
_LEAST_DROP = 0.0005

Singles = NDArray[np.float32]


class Predictions(NamedTuple):
    mos: Floats
    costs: Floats
    """[row, cause]. They add up to the drop from `Narx.flawless`."""
    ruinous: Ints
    """A bit for each cause that would make the stream poor by itself."""
    outside_training: Ints
    """A bit for each feature."""


class Narx:
    features: Any
    """Their names."""
    flawless: float
    _session: Any
    _initial_mos: float
    _range: Float32Table
    """Each feature's lowest and highest value in training."""
    _inputs: Any
    """By row: [lag, feature], of the windows before."""
    _outputs: Any
    _best: FloatView
    """Each feature in a flawless call."""
    _causes: IntView
    """Each feature's cause as a bit, or 0 if it only weighs others."""

    def __init__(self, path: Path | None = None) -> None:
        from qoemon.runtime import SHIPPED_MODELS, open_model  # onnxruntime is slow to load

        path = path or SHIPPED_MODELS / "narx.onnx"
        self._session, metadata = open_model(path, "narx")
        try:
            self.features = tuple(map(str, json.loads(metadata["features"])))
            input_lags, output_lags = map(int, (metadata["d_u"], metadata["d_y"]))
            self._initial_mos = float(metadata["initial_mos"])
            spans = np.array(json.loads(metadata["training_range"]), np.float32)
            self._range = spans.reshape(len(self.features), 2)
        except (KeyError, ValueError, TypeError) as error:
            raise UserError(f"model {path} has missing or broken metadata: {error}") from error
        if unknown := [name for name in self.features if name not in INPUT_NAMES]:
            raise UserError(f"model {path} needs {unknown[0]!r}, which qoemon does not measure")
        if not (0 <= input_lags <= _MOST_LAGS and 0 <= output_lags <= _MOST_LAGS):
            raise UserError(f"model {path} has a d_u or d_y outside 0 to {_MOST_LAGS}")
        self._inputs = np.zeros((0, input_lags, len(self.features)), np.float32)
        self._outputs = np.zeros((0, output_lags), np.float32)
        bits = {name: 1 << CAUSES.index(cause) for cause in FLAWLESS for name in FLAWLESS[cause]}
        self._causes = np.array([bits.get(name, 0) for name in self.features], np.int64)
        values = {name: value for own in FLAWLESS.values() for name, value in own.items()}
        best = np.array([values.get(name, 0) for name in self.features], np.float32)
        self._best = best.astype(np.float64)
        marks = np.array([name in ("repairs", "freezes_known") for name in self.features])

        # A graph that cannot run is better found now than at the first call.
        try:
            self.flawless = self._settled((best + marks)[None]).item()
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise UserError(f"model {path} has a graph that does not fit its metadata") from error
        if not np.isfinite([self.flawless, self._initial_mos]).all():
            raise UserError(f"model {path} gives scores that are not numbers")

    def step(self, rows: Ints, anew: Flags, features: Singles) -> Predictions:
        """Advances these streams by a window. Those flagged `anew` have no past."""
        count, features = len(rows), np.ascontiguousarray(features)
        if (needed := rows.max(initial=0) + 1) > len(self._inputs):
            self._inputs, self._outputs = (
                _grown(self._inputs, needed),
                _grown(self._outputs, needed),
            )
        mos, costs = np.empty(count), np.zeros((count, CAUSE_COUNT))
        ruinous = np.zeros(count, np.int64)
        for start in range(0, count, _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            mos[chunk] = self._advance(rows[chunk], anew[chunk], features[chunk])
            self._share_out(features[chunk], mos[chunk], TableRow(costs[chunk]), ruinous[chunk])
        return Predictions(mos, costs, ruinous, self._outside(features))

    def _outside(self, features: Float32Table) -> Ints:
        found = np.zeros(len(features), np.int64)
        bits: IntView = found
        for feature in range(len(self._causes)):
            for row in range(len(features)):
                value = features[row, feature]
                if value < self._range[feature, 0] or value > self._range[feature, 1]:
                    bits[row] |= 1 << feature
        return found

    def _advance(self, rows: Ints, anew: Flags, features: Singles) -> Singles:
        inputs = np.concatenate([features[:, None], self._inputs.take(rows, 0)], axis=1)
        past = self._outputs.take(rows, 0)
        if np.count_nonzero(anew):
            inputs[anew] = features[anew, None]
            past[anew] = self._first_past(inputs[anew])
        mos = self._run(inputs, past)
        past = np.where(past < 1, mos[:, None], past)
        self._inputs[rows] = inputs[:, :-1]
        self._outputs[rows] = np.concatenate([mos[:, None], past], axis=1)[:, :-1]
        return _on_the_scale(mos)

    def _first_past(self, inputs: Singles) -> Singles:
        past = np.full((len(inputs), self._outputs.shape[1]), self._initial_mos, np.float32)
        # A model that starts from no score at all needs no settling.
        for _ in range(SETTLING_STEPS if self._initial_mos >= 1 else 0):
            past[:] = self._run(inputs, past)[:, None]
        return past

    def _settled(self, features: Singles) -> Singles:
        """The score of a stream that has always been so."""
        inputs = features[:, None].repeat(self._inputs.shape[1] + 1, axis=1)
        return _on_the_scale(self._run(inputs, self._first_past(inputs)))

    def _share_out(
        self, features: Float32Table, mos: FloatView, costs: TableRow, ruinous: IntView
    ) -> None:
        """What the window would not cost if it lasted is recovery. The rest goes to its causes.

        Harms add as squares, so each cause's share goes by the square of what it costs alone.
        """
        present: IntView = np.zeros(len(mos), np.int64)
        for row in range(len(mos)):
            if mos[row] < self.flawless - _LEAST_DROP:
                costs.at, present[row] = row, self._causes_in(features, row)
                costs.put(Cause.RECOVERY, self.flawless - mos[row])
        settled: FloatView = self._settled(self._variants(features, present)).astype(np.float64)
        variant = 0
        for row in range(len(mos)):
            if not present[row]:
                continue
            costs.at, lasting = row, clip(settled[variant], mos[row], self.flawless)
            variant, total = variant + 1, 0.0
            for cause in range(CAUSE_COUNT):
                if present[row] >> cause & 1:
                    alone, variant = settled[variant], variant + 1
                    drop = fmax(self.flawless - alone, 0)
                    # Causes that only hurt together share alike.
                    costs.put(cause, drop * drop + 1e-9)
                    total += costs.get(cause)
                    if alone < POOR_BELOW and lasting < self.flawless:
                        ruinous[row] |= 1 << cause
            scale_costs(costs, (self.flawless - lasting) / total)
            costs.put(Cause.RECOVERY, lasting - mos[row])

    def _causes_in(self, features: Float32Table, row: int) -> int:
        """A bit for each cause that has a feature which is not as in a flawless call."""
        causes: int = 0
        for feature in range(len(self._causes)):
            if features[row, feature] != self._best[feature]:
                causes |= self._causes[feature]
        return causes

    def _variants(self, features: Float32Table, present: IntView) -> Singles:
        """For each window that has causes: itself, and then each of them with the others mended."""
        found = np.empty((len(present) * (1 + len(FLAWLESS)), len(self._causes)), np.float32)
        out: Float32Table = found
        count = 0
        for row in range(len(present)):
            for cause in range(-1, CAUSE_COUNT):
                kept: int = present[row] if cause < 0 else present[row] & 1 << cause
                if not kept:
                    continue
                for feature in range(len(self._causes)):
                    mended: bool = self._causes[feature] & ~kept != 0
                    out[count, feature] = self._best[feature] if mended else features[row, feature]
                count += 1
        return found[:count]

    def _run(self, inputs: Singles, past: Singles) -> Singles:
        if not len(inputs):
            return np.zeros(0, np.float32)
        [mos] = self._session.run(["mos"], {"inputs": inputs, "past_mos": past})
        scores: Singles = mos.reshape(len(inputs))
        return scores


def _on_the_scale(mos: Singles) -> Singles:
    return np.minimum(np.maximum(mos, 1), 5)


def _grown(table: Singles, rows: int) -> Singles:
    grown = np.zeros((max(2 * len(table), rows), *table.shape[1:]), table.dtype)
    grown[: len(table)] = table
    return grown
