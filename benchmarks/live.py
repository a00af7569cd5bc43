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

WARM_UP_SECONDS, MEASURED_SECONDS = 16, 10
"""Reports that come every 5 s need that long to give every stream a score."""
SECONDS = WARM_UP_SECONDS + MEASURED_SECONDS + 1
_PING_SECONDS, _SCRAPE_SECONDS = 0.02, 5
_MOST_PAUSE_SECONDS = 0.05


@contextlib.contextmanager
def daemon(*arguments, old=False, **settings):
    """0.1.0 yields the CPU, since some of these loads are more than it can take."""
    prefix = (*released(), "nice", "-n", "19") if old else ()
    with tempfile.TemporaryDirectory() as folder:
        usual = {"max_streams": 200_000} | ({} if old else {"history": f"{folder}/history.db"})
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
    pid, pause, metrics = watched.process.pid, 0.0, ""
    began, before = time.monotonic(), cpu_seconds(pid)
    scrape_due = began + _SCRAPE_SECONDS / 2
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", watched.port)) as connection:
        while (asked := time.monotonic()) < began + MEASURED_SECONDS or not metrics:
            scraping, used = asked > scrape_due, main_thread_seconds(pid)
            connection.request("GET", "/metrics" if scraping else "/-/alive")
            answer = connection.getresponse().read()
            if scraping:
                metrics, scrape_due = answer.decode(), scrape_due + _SCRAPE_SECONDS
            else:
                waited = min(time.monotonic() - asked, main_thread_seconds(pid) - used)
                pause = max(pause, waited)
            time.sleep(_PING_SECONDS)
    share = (cpu_seconds(pid) - before) / (time.monotonic() - began)
    scored = sum(each.value for each in samples_of(metrics, "qoemon_streams", state="scored"))
    dropped = sum(each.value for each in samples_of(metrics, "qoemon_drops_total"))
    return Use(share, peak_megabytes(pid), round(scored), pause, round(dropped))


def did_the_work(use, streams):
    return all_scored(use.scored, streams) and not use.dropped


def pause_row(ours, old=None):
    figures = [f"{1000 * use.pause_seconds:,.0f} ms" if use else "" for use in (ours, old)]
    held = ours.pause_seconds <= _MOST_PAUSE_SECONDS
    return Row(
        "Its longest pause", figures[0], figures[1] and f"0.1.0: {figures[1]}", "50 ms", held
    )
