"""A packet's cost from ring block to scored window, in process."""

import json
import pickle
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import loads
from benchmarks.meter import all_scored, released
from benchmarks.rows import Row
from benchmarks.tunnels import OverTcp, SpanningTcp, in_vxlan
from qoemon.simulate import T0, Capture

_ROOMS, _TUNNELLED_ROOMS = 210, 20
_WARM_UP_SECONDS, _SECONDS, _RUN_SECONDS = 6, 16, 0.05
_SNAP = 142


class Reading(NamedTuple):
    nanoseconds: float
    megabytes: float
    scored: int

    def __str__(self):
        return f"{self.nanoseconds:,.0f} ns, {self.megabytes:,.0f} MB, {self.scored:,} scored"


def read(capture, *prefixes, framed=Capture.frames, snap=_SNAP):
    """By a process for each prefix."""
    script = Path(__file__).with_name("ring_reader.py")
    line, pipes = [sys.executable, script, str(T0 + _WARM_UP_SECONDS)], subprocess.PIPE
    readers = [subprocess.Popen([*each, *line], stdin=pipes, stdout=pipes) for each in prefixes]
    for start, end in pairwise(T0 + np.arange(0, _SECONDS + _RUN_SECONDS, _RUN_SECONDS)):
        blocks = list(capture.between(start, end).ring_blocks(snap, framed))
        for reader in readers if blocks else ():
            pickle.dump((blocks, end), reader.stdin)
    return [Reading(*json.loads(each.communicate(pickle.dumps(None))[0])) for each in readers]


def rows(scale):
    rooms = loads.scaled(_ROOMS, scale)
    capture, starts = loads.captured(loads.meetings(rooms, _SECONDS + 1, churn=False))
    rate = len(capture) / (_SECONDS + 1)
    ours, old = read(capture, (), released())
    held = ours.nanoseconds <= 250 and ours.megabytes < 500 and all_scored(ours.scored, len(starts))
    work = (
        f"A packet, ring block to score: {rate / 1e6:.2f} million a second, {len(starts):,} streams"
    )
    yield Row(work, str(ours), f"0.2.0: {old}", "250 ns, 500 MB", held)

    # With no loss, since TCP has none.
    rooms = loads.scaled(_TUNNELLED_ROOMS, scale)
    capture, starts = loads.captured(loads.meetings(rooms, _SECONDS + 1, hurt=False, churn=False))
    (plain,) = read(capture, ())
    for name, framed, snap in (
        ("in VXLAN", in_vxlan, _SNAP + 50),
        ("over TCP", OverTcp(capture), _SNAP + 14),
        ("over TCP, each in two whole segments", SpanningTcp(capture.between(T0, np.inf)), 1500),
    ):
        (ours,) = read(capture, (), framed=framed, snap=snap)
        held = ours.nanoseconds <= 2 * plain.nanoseconds and all_scored(ours.scored, len(starts))
        work = f"The same {name}, {len(starts):,} streams"
        yield Row(work, str(ours), f"in UDP: {plain.nanoseconds:,.0f} ns", "twice that", held)
