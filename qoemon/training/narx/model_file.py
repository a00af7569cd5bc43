"""Writes a fitted network as ONNX, with its tied weights spelt out as one dense layer."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from qoemon.runtime import model_metadata, open_model
from qoemon.scoring.inputs import INPUT_NAMES, MARKS
from qoemon.training.narx import network
from qoemon.training.narx.network import LAGS, Parameters
from qoemon.wire.columns import Floats

_OPSET, _IR_VERSION = 17, 8
_GRAPH = (
    ("flat", "Flatten", "inputs"),
    ("raised", "Max", "flat", "lowest"),
    ("clipped", "Min", "raised", "highest"),
    ("shifted", "Add", "clipped", "knee"),
    ("logarithms", "Log", "shifted"),
    ("drive", "Gemm", "logarithms", "hidden_weights", "hidden_biases"),
    ("hinges", "Relu", "drive"),
    ("squares", "Mul", "hinges", "hinges"),
    ("marks", "Slice", "flat", "first_mark", "past_last_mark", "across"),
    ("gate_drive", "Gemm", "marks", "gate_weights", "gate_biases"),
    ("gates", "Relu", "gate_drive"),
    ("harms", "Mul", "squares", "gates"),
    ("signs", "MatMul", "hinges", "judges"),
    ("said", "MatMul", "marks", "drive_of_marks"),
    ("evidence", "Add", "signs", "said"),
    ("held_back", "Tanh", "evidence"),
    ("held_squared", "Mul", "held_back", "held_back"),
    ("judged", "MatMul", "harms", "judged_units"),
    ("scaled", "Mul", "judged", "held_squared"),
    ("forced", "MatMul", "scaled", "ones"),
    ("free", "MatMul", "harms", "free_units"),
    ("summed", "Add", "free", "forced"),
    ("lifted", "Add", "summed", "least_harm"),
    ("harm", "Sqrt", "lifted"),
    ("exponent", "Sub", "log_range", "harm"),
    ("above_worst", "Exp", "exponent"),
    ("now", "Add", "above_worst", "one"),
    ("past", "MatMul", "past_mos", "past_shares"),
    ("has_past", "Greater", "past", "no_past"),
    ("recalled", "Where", "has_past", "past", "now"),
    ("gap", "Sub", "recalled", "now"),
    ("falls", "Greater", "gap", "zero"),
    ("share", "Where", "falls", "falling", "rising"),
    ("kept", "Mul", "gap", "share"),
    ("remembered", "Max", "kept", "deepest"),
    ("column", "Add", "now", "remembered"),
    ("mos", "Squeeze", "column", "across"),
)


class Trained(NamedTuple):
    parameters: Parameters
    training_range: Floats
    """Each input's lowest and highest value in a rated window."""
    seed: int


def model_bytes(trained: Trained) -> bytes:
    places = {"first_mark": len(network.INPUTS), "past_last_mark": len(INPUT_NAMES), "across": 1}
    tensors = [
        *(numpy_helper.from_array(np.array([v], np.int64), k) for k, v in places.items()),
        *(numpy_helper.from_array(v, k) for k, v in _constants(trained.parameters).items()),
    ]
    nodes = [helper.make_node(kind, inputs, [output]) for output, kind, *inputs in _GRAPH]
    shapes: dict[str, list[str | int]] = {
        "inputs": ["n", LAGS + 1, len(INPUT_NAMES)],
        "past_mos": ["n", LAGS],
        "mos": ["n"],
    }
    *inputs, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    )
    model = helper.make_model(
        helper.make_graph(nodes, "narx", inputs, [output], tensors),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    metadata = model_metadata(
        "narx",
        features=json.dumps(INPUT_NAMES),
        d_u=str(LAGS),
        d_y=str(LAGS),
        initial_mos=str(network.NO_PAST),
        training_range=json.dumps(trained.training_range.tolist()),
        tied_parameters=json.dumps(trained.parameters.vector.tolist()),
        seed=str(trained.seed),
    )
    helper.set_model_props(model, metadata)
    content: bytes = model.SerializeToString()
    return content


def _constants(parameters: Parameters) -> dict[str, np.ndarray]:
    def for_each_lag(values: Floats, of_marks: float) -> Floats:
        return np.tile(np.append(values, [of_marks] * len(MARKS)), LAGS + 1)

    weights = network.SIGN[:, None] * parameters.hidden_weights
    lagged = parameters.lag_shares[:, :, None] * weights
    falling, rising, older, most = parameters.feedback
    constants = {
        # The marks pass through the logarithm as 1, and have no weight there.
        "lowest": for_each_lag(network.LOWEST, 1),
        "highest": for_each_lag(network.HIGHEST, 1),
        "knee": for_each_lag(network.KNEE, 0),
        "hidden_weights": np.vstack(list(np.pad(lagged, ((0, 0), (0, len(MARKS)), (0, 0))))),
        "hidden_biases": -parameters.thresholds - np.log(network.BEST + network.KNEE) @ weights,
        "gate_weights": network.GATE_WEIGHTS,
        "gate_biases": network.GATE_BIASES,
        # As columns: ONNX Runtime multiplies by a plain vector many times more slowly.
        "free_units": network.FREE[:, None],
        "judged_units": network.JUDGED,
        "judges": np.eye(len(network.UNITS))[:, -network.JUDGES :],
        "ones": np.ones((network.JUDGES, 1)),
        "drive_of_marks": network.DRIVE_OF_MARKS[:, None],
        "least_harm": network.LEAST_HARM,
        "log_range": np.log(parameters.best - 1),
        "one": 1,
        "zero": 0,
        "no_past": network.NO_PAST,
        "past_shares": [[1 - older], [older]],
        "falling": falling,
        "rising": rising,
        "deepest": -most,
    }
    return {name: np.array(values, np.float32) for name, values in constants.items()}


def read_trained(path: Path) -> Trained:
    _, metadata = open_model(path, "narx")
    vector, spans = (
        np.array(json.loads(metadata[key])) for key in ("tied_parameters", "training_range")
    )
    return Trained(Parameters.of(vector), spans, int(metadata["seed"]))
