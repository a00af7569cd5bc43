"""Finds and opens ONNX model files."""

from pathlib import Path

import onnxruntime

from qoemon.errors import UserError

_PACKAGE = Path(__file__).parent
# A wheel carries the models inside the package; a checkout keeps them beside it.
SHIPPED_MODELS = (
    _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"
)

FORMAT_VERSION = "1"


def open_model(path: Path, kind: str) -> tuple[onnxruntime.InferenceSession, dict[str, str]]:
    """Returns a one-thread session and the metadata of a qoemon model of this kind."""
    options = onnxruntime.SessionOptions()
    # Thread pools spin between calls, which a sidecar cannot afford.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read model {path}: {error.strerror}") from error
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise UserError(f"model {path} is not a usable ONNX file") from error
    metadata: dict[str, str] = session.get_modelmeta().custom_metadata_map
    for key, wanted in (("kind", kind), ("format_version", FORMAT_VERSION)):
        if metadata.get(key) != wanted:
            raise UserError(
                f"model {path} has {key} {metadata.get(key)!r}, but {wanted!r} is needed"
            )
    return session, metadata


def model_metadata(kind: str, **fields: str) -> dict[str, str]:
    """The metadata that `open_model` asks of a file, with the model's own fields."""
    return {"kind": kind, "format_version": FORMAT_VERSION, **fields}
