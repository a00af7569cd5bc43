"""Prints what scoring a window of so many streams costs. It runs under this qoemon and 0.2.0."""

import sys
import time

import numpy as np

from qoemon.scoring.scorer import Scorer
from qoemon.training.narx.columns import experience
from qoemon.windows import WINDOW_SECONDS, Windows

_WINDOWS, _HURT_SHARE = 3, 0.2


def main(count):
    rng, scorer, seconds = np.random.default_rng(0), Scorer(), []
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
    print(min(seconds[1:]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
