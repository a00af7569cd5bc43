"""Inputs and a time in, scored windows out. No I/O, and no clock of its own."""

from qoemon.engine.engine import Engine
from qoemon.engine.tracker import Options

__all__ = ["Engine", "Options"]
