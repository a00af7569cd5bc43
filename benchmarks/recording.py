"""What history costs the daemon, for many streams over some minutes."""

import tempfile
import time

import numpy as np

from benchmarks import loads
from benchmarks.rows import Row
from qoemon.windows import WINDOW_SECONDS, Update
from tests.history.gateway import Gateway
from tests.support.made_up import room, windows

_STREAMS, _WARM_UP_WINDOWS, _WINDOWS = 10_000, 30, 24
"""The store packs a stream's windows only after a while, and that work must be counted."""


def rows(scale):
    people, rng = [f"person {n}" for n in range(loads.PEOPLE)], np.random.default_rng(0)
    count = loads.scaled(_STREAMS / loads.STREAMS_A_ROOM, scale)
    rooms = (room(str(n), people, first_row=n * loads.STREAMS_A_ROOM) for n in range(count))
    streams, seconds = [stream for each in rooms for stream in each.values()], np.zeros(2)
    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(f"{folder}/history.db")
        for number in range(_WARM_UP_WINDOWS + _WINDOWS):
            gateway.now += WINDOW_SECONDS
            update = Update([], windows(streams, gateway.now, rng.uniform(3.6, 4.5, len(streams))))
            times = [time.process_time()]
            gateway.history_service.apply(update)
            gateway.history_service.send_windows()
            gateway.history_service.process.work()
            times.append(time.process_time())
            gateway.status.apply(update)
            seconds += np.diff([*times, time.process_time()]) * (number >= _WARM_UP_WINDOWS)
        assert len(gateway.find()) == len(streams) / loads.STREAMS_A_ROOM
        gateway.history_service.close()
    ours, export = seconds / (_WINDOWS * WINDOW_SECONDS)
    work = f"History of {len(streams):,} streams"
    yield Row(work, f"{ours:.1%} of a core", f"their metrics: {export:.1%}", "5%", ours < 0.05)
