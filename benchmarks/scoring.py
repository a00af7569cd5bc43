"""Scoring one window of many streams, causes included, beside 0.1.0's network alone."""

import sys
import time

import numpy as np

from benchmarks import loads
from benchmarks.meter import cost, released
from benchmarks.rows import Row
from qoemon.scoring.scorer import Scorer
from qoemon.training.narx.columns import experience
from qoemon.windows import WINDOW_SECONDS, Windows

_STREAMS, _WINDOWS, _HURT_SHARE = 100_000, 3, 0.2
_RELEASED = """
import sys, time, numpy
from qoemon.scoring.narx import Narx
narx, streams = Narx(), list(map(str, range(int(sys.argv[1]))))
features = numpy.random.default_rng(0).uniform(0.01, 0.1, (len(streams), 9))
for _ in range(2):
    began = time.process_time()
    narx.step(streams, features)
print(time.process_time() - began)
"""


def rows(scale):
    count, rng, scorer, seconds = (
        loads.scaled(_STREAMS, scale),
        np.random.default_rng(0),
        Scorer(),
        [],
    )
    for number in range(_WINDOWS):
        harm = rng.random(count) * (rng.random(count) < _HURT_SHARE)
        given = {"video.frozen_seconds": 3 * harm, "audio.concealed_ratio": harm / 5}
        given |= {"video.bitrate": rng.uniform(2e5, 2e6, count), "rtt_seconds": 0.05 + harm}
        place = {"row": np.arange(count), "end": np.full(count, WINDOW_SECONDS * (number + 1.0))}
        columns = experience(count, given) | place | {"fresh": np.full(count, number == 0)}
        began = time.process_time()
        scorer.score(Windows([None] * count, columns))
        seconds.append(time.process_time() - began)
        assert np.isfinite(columns["mos"]).all()
    ours, old = (
        min(seconds[1:]),
        float(cost(*released(), sys.executable, "-c", _RELEASED, count).output),
    )
    work = f"Scoring a window of {count:,} streams"
    yield Row(work, f"{ours:.2f} s", f"0.1.0's network alone: {old:.2f} s", "0.5 s", ours <= 0.5)
