"""Writes a trained network as the ONNX file that PictureModel opens."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from qoemon.pictures.patches import PATCH
from qoemon.runtime import model_metadata

# Small tensors, such as biases, keep their precision: halving them would save nothing.
_HALVE_FROM = 4096


def export(network: torch.nn.Module, path: Path, /, **fields: str) -> None:
    """`network` takes one frame's patches and gives its MOS; `fields` become metadata."""
    content = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor needs one more package.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network.eval(),
            (torch.zeros(2, 3, PATCH, PATCH, dtype=torch.uint8),),
            content,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=["patches"],
            output_names=["mos"],
            dynamic_axes={"patches": {0: "patch", 2: "row", 3: "column"}},
        )
    model = onnx.load_from_string(content.getvalue())
    _halve_weights(model.graph)
    helper.set_model_props(model, model_metadata("picture", **fields))
    path.write_bytes(model.SerializeToString())


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Stores big tensors as float16. The runtime widens them once, as it loads the file."""
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size >= _HALVE_FROM:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            widen = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, widen)
