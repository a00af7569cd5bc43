"""Scoring one window of many streams, causes included."""

import sys
from pathlib import Path

from benchmarks import loads
from benchmarks.meter import cost, released
from benchmarks.rows import Row

_STREAMS = 100_000


def rows(scale):
    count = loads.scaled(_STREAMS, scale)
    line = sys.executable, Path(__file__).with_name("scoring_window.py"), count
    ours, old = (float(cost(*prefix, *line).output) for prefix in ((), released()))
    work = f"Scoring a window of {count:,} streams"
    yield Row(work, f"{ours:.2f} s", f"0.2.0: {old:.2f} s", "0.5 s", ours <= 0.5)
