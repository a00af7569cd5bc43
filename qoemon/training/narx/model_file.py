"""Writes a fitted network as ONNX, with its tied weights spelt out as one dense tanh layer."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from qoemon.runtime import model_metadata, open_model
from qoemon.scoring.features import FEATURE_NAMES
from qoemon.training.narx import network
from qoemon.training.narx.network import LAGS, Parameters
from qoemon.wire.columns import Floats

_OPSET, _IR_VERSION = 17, 8


class Trained(NamedTuple):
    parameters: Parameters
    training_range: Floats
    """Each feature's lowest and highest value in a rated window."""
    seed: int


def model_bytes(trained: Trained) -> bytes:
    parameters = trained.parameters
    of_inputs = parameters.lag_shares[:, :, None] * parameters.weights
    of_past = np.outer(parameters.feedback / network.HALF_RANGE, np.ones(network.HIDDEN))
    constants = {
        "ceiling": network.CEILING,
        "knee": network.KNEE,
        "scale": network.SCALE,
        "offset": network.OFFSET,
        "middle": network.MIDDLE_MOS,
        "hidden_weights": np.vstack([*of_inputs, of_past]),
        "hidden_biases": parameters.biases,
        "output_weights": parameters.output_weights,
    }
    nodes = [
        helper.make_node("Min", ["inputs", "ceiling"], ["held"]),
        helper.make_node("Add", ["held", "knee"], ["divisor"]),
        helper.make_node("Div", ["held", "divisor"], ["squashed"]),
        helper.make_node("Mul", ["squashed", "scale"], ["scaled"]),
        helper.make_node("Add", ["scaled", "offset"], ["lagged"]),
        helper.make_node("Flatten", ["lagged"], ["exogenous"]),
        helper.make_node("Sub", ["past_mos", "middle"], ["fed_back"]),
        helper.make_node("Concat", ["exogenous", "fed_back"], ["regressors"], axis=1),
        helper.make_node("Gemm", ["regressors", "hidden_weights", "hidden_biases"], ["drive"]),
        helper.make_node("Tanh", ["drive"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "output_weights"], ["centred"]),
        helper.make_node("Add", ["centred", "middle"], ["mos"]),
    ]
    shapes: dict[str, list[str | int]] = {
        "inputs": ["n", LAGS + 1, len(FEATURE_NAMES)],
        "past_mos": ["n", LAGS],
        "mos": ["n"],
    }
    *inputs, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    )
    tensors = [numpy_helper.from_array(np.array(v, np.float32), k) for k, v in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "narx", inputs, [output], tensors),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    metadata = model_metadata(
        "narx",
        features=json.dumps(FEATURE_NAMES),
        d_u=str(LAGS),
        d_y=str(LAGS),
        initial_mos=str(network.INITIAL_MOS),
        training_range=json.dumps(trained.training_range.tolist()),
        tied_parameters=json.dumps(parameters.vector.tolist()),
        seed=str(trained.seed),
    )
    helper.set_model_props(model, metadata)
    content: bytes = model.SerializeToString()
    return content


def read_trained(path: Path) -> Trained:
    _, metadata = open_model(path, "narx")
    vector, spans = (
        np.array(json.loads(metadata[key])) for key in ("tied_parameters", "training_range")
    )
    return Trained(Parameters.of(vector), spans, int(metadata["seed"]))
