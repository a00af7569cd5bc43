"""What a test needs beyond Python: skipped with a reason when absent, but a failure in CI."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

from lab import build_mediasoup

ROOT = Path(__file__).parents[2]


def missing(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def program(name):
    """The path of a real program."""
    return shutil.which(name) or missing(f"the program {name}")


def module(name):
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        missing(f"the Python package {name}")
    return importlib.import_module(name)


def node_modules():
    """The npm packages that lab/build_mediasoup.py lists, with mediasoup's worker built."""
    program("node")
    if not build_mediasoup.WORKER.exists():
        missing("mediasoup: run `python -m lab.build_mediasoup`")
    return build_mediasoup.MODULES


def shared(relative):
    """A path under ../shared/data, which holds other people's ratings and captures."""
    path = ROOT.parent / "shared" / "data" / relative
    return path if path.exists() else missing(f"../shared/data/{relative}")


def root():
    if os.geteuid() != 0:
        missing("root, for network namespaces and capture")
