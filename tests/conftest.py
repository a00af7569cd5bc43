import qoemon  # noqa: F401  Turns onnxruntime's telemetry off before any test can load it.
