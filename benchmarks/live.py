"""Runs daemons side by side under one load, and watches them as Prometheus would."""

import contextlib
import http.client
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.meter import all_scored, cpu_seconds, main_thread_seconds, peak_megabytes, released
from benchmarks.rows import Row
from tests.support.daemon import running, samples_of

WARM_UP_SECONDS = 16
"""Reports that come every 5 s need that long to give every stream a score."""
_SHARE_SECONDS, _PAUSE_SECONDS = 10, 5
MEASURED_SECONDS = _SHARE_SECONDS + _PAUSE_SECONDS
SECONDS = WARM_UP_SECONDS + MEASURED_SECONDS + 1
_PING_SECONDS, _SCRAPE_SECONDS = 0.02, 5
_MOST_PAUSE_SECONDS = 0.05


@contextlib.contextmanager
def daemon(*arguments, old=False, **settings):
    prefix = released() if old else ()
    with tempfile.TemporaryDirectory() as folder:
        usual = {"max_streams": 200_000, "history": f"{folder}/history.db"}
        with running(*arguments, prefix=prefix, quiet=True, **usual | settings) as started:
            yield started


class Use(NamedTuple):
    share: float
    megabytes: float
    scored: int
    pause_seconds: float
    """The most CPU time that the event loop took while a request waited."""
    dropped: int

    def __str__(self):
        dropped = f", {self.dropped:,} dropped" if self.dropped else ""
        return (
            f"{self.share:.0%} of a core, {self.megabytes:,.0f} MB, {self.scored:,} scored{dropped}"
        )


def watch(daemons, *loads, warm_up=WARM_UP_SECONDS):
    """Each load is a function that plays it."""
    with ThreadPoolExecutor(len(daemons) + len(loads)) as pool:
        playing = [pool.submit(load) for load in loads]
        uses = list(pool.map(lambda each: _watch(each, warm_up), daemons))
        for each in playing:
            each.result()
    return uses


def _watch(watched, warm_up):
    time.sleep(warm_up)
    pid, began, before = watched.process.pid, time.monotonic(), cpu_seconds(watched.process.pid)
    for due in range(_SCRAPE_SECONDS, _SHARE_SECONDS + 1, _SCRAPE_SECONDS):
        time.sleep(max(began + due - time.monotonic(), 0))
        metrics = watched.get("/metrics")[1]
    share = (cpu_seconds(pid) - before) / (time.monotonic() - began)
    pause = _longest_pause(watched)
    scored = sum(each.value for each in samples_of(metrics, "qoemon_streams", state="scored"))
    dropped = sum(each.value for each in samples_of(metrics, "qoemon_drops_total"))
    return Use(share, peak_megabytes(pid), round(scored), pause, round(dropped))


def _longest_pause(watched):
    """Apart from the share of a core, since so many requests would add to that."""
    pid, until, pause = watched.process.pid, time.monotonic() + _PAUSE_SECONDS, 0.0
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", watched.port)) as connection:
        while (asked := time.monotonic()) < until:
            used = main_thread_seconds(pid)
            connection.request("GET", "/-/alive")
            connection.getresponse().read()
            pause = max(pause, min(time.monotonic() - asked, main_thread_seconds(pid) - used))
            time.sleep(_PING_SECONDS)
    return pause


def did_the_work(use, streams):
    return all_scored(use.scored, streams) and not use.dropped


def pause_row(ours, other, name="0.2.0"):
    own, theirs = (f"{1000 * use.pause_seconds:,.0f} ms" for use in (ours, other))
    held = ours.pause_seconds <= _MOST_PAUSE_SECONDS
    return Row("Its longest pause", own, f"{name}: {theirs}", "50 ms", held)
