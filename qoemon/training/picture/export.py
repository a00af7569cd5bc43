"""Writes a trained network as the ONNX file that PictureModel opens."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from qoemon.pictures.screen import OVERVIEW, PATCH, PATCHES
from qoemon.runtime import model_metadata
from qoemon.training.picture.networks import Anchored

# Small tensors, such as biases, keep their precision: halving them would save nothing.
_HALVE_FROM = 4096


def export(model: Anchored, path: Path, /, **fields: str) -> None:
    """`fields` become metadata."""
    inputs = {
        "overview": torch.zeros(3, OVERVIEW, OVERVIEW, dtype=torch.uint8),
        "patches": torch.zeros(PATCHES, 3, PATCH, PATCH, dtype=torch.uint8),
        "lines": torch.ones(1),
        "qp": torch.ones(1),
    }
    content = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor needs one more package.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            content,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=list(inputs),
            output_names=list(model.network.outputs),
        )
    exported = onnx.load_from_string(content.getvalue())
    _halve_weights(exported.graph)
    fields |= {"network": model.network.name, "views": "screen"}
    helper.set_model_props(exported, model_metadata("picture", **fields))
    path.write_bytes(exported.SerializeToString())


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Stores big tensors as float16. The runtime widens them once, as it loads the file."""
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size >= _HALVE_FROM:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            widen = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, widen)
