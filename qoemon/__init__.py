"""Scores how each video call looks and sounds to the people in it."""

import os

from qoemon import loader

# onnxruntime reports usage to its makers unless this is set before it loads. qoemon contacts
# only the addresses in its configuration.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

loader.install()
