"""Streams known by their RTCP alone, every 5 s, at the mirror port."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import live, loads
from benchmarks.meter import all_scored
from benchmarks.rows import Row
from benchmarks.senders import send_datagrams
from qoemon.simulate import MEDIASOUP, T0

_STREAMS, _ROOMS = 100_000, 28
_ARRIVING_SECONDS = 5
"""All are there within one interval of reports, as when qoemon starts beside a busy gateway."""
_WARM_UP_SECONDS = 60
"""Until history has stopped following each new stream closely."""
_SECONDS = _WARM_UP_SECONDS + live.MEASURED_SECONDS + 1


def load_of(found, copies, daemons):
    capture = loads.copied_reports(found, copies, _ARRIVING_SECONDS).between(0, T0 + _SECONDS)
    columns = capture.time.copy(), capture.data, capture.rows["body"], capture.rows["size"]
    return partial(send_datagrams, [each.rtp for each in daemons], *columns)


def _seconds_until_scored(daemon, streams):
    began = time.monotonic()
    while (seconds := time.monotonic() - began) < _WARM_UP_SECONDS - 5:
        if daemon.total("qoemon_streams", state="scored") >= 0.99 * streams:
            return seconds
        time.sleep(2)
    return float("inf")


def rows(scale):
    plain = {"encrypted": False, "report_seconds": 5}
    found = list(loads.meetings(_ROOMS, _SECONDS + 1, sfus=[MEDIASOUP], churn=False, **plain))
    copies = loads.scaled(_STREAMS / (10 * _ROOMS * loads.STREAMS_A_ROOM), scale)
    streams = copies * _ROOMS * loads.STREAMS_A_ROOM
    with live.daemon() as new, live.daemon(old=True) as released:
        play = load_of(found, copies, [new, released])
        small, old = live.watch([new, released], play, warm_up=_WARM_UP_SECONDS)
    held = live.did_the_work(small, streams)
    yield Row(f"{streams:,} streams by RTCP", str(small), f"0.2.0: {old}", "all scored", held)
    # The larger load runs alone, since its sender and history's process take the other core.
    with live.daemon() as new, ThreadPoolExecutor() as pool:
        play = load_of(found, 10 * copies, [new])
        waited = pool.submit(_seconds_until_scored, new, 10 * streams)
        (large,) = live.watch([new], play, warm_up=_WARM_UP_SECONDS)
    held = large.share <= 0.6 and large.megabytes <= 600 and all_scored(large.scored, 10 * streams)
    yield Row("Ten times as many", str(large), "the row above", "60%, 600 MB", held)
    seconds = waited.result()
    yield Row("Until 99% of them are scored", f"{seconds:.0f} s", "", "30 s", seconds <= 30)
    yield live.pause_row(large, old, "0.2.0, a tenth")
