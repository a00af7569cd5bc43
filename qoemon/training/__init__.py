"""Data sets, fitting, evaluation and ONNX export. Needs the `train` extra."""
