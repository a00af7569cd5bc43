"""Janus's events at `stats_period = 1`, and what it costs to ask the daemon meanwhile."""

import heapq
import time
from functools import partial
from operator import itemgetter

from benchmarks import live, loads
from benchmarks.rows import Row
from benchmarks.senders import post_all
from qoemon.simulate import JANUS, janus_events
from tests.support.daemon import free_port

_STREAMS, _ROOMS, _EVENTS_A_POST = 10_000, 14, 100
_WARM_UP_SECONDS = 11
_SECONDS = _WARM_UP_SECONDS + live.MEASURED_SECONDS + 1


def posts_of(found, copies):
    """Grouped as Janus's sample handler groups them when it is busy."""
    events = list(heapq.merge(*map(janus_events, found), key=itemgetter("timestamp")))
    groups = (events[at : at + _EVENTS_A_POST] for at in range(0, len(events), _EVENTS_A_POST))
    bodies = ((group[-1]["timestamp"] / 1e6, loads.body(group)) for group in groups)
    return [(due, loads.copied_body(body, n)) for due, body in bodies for n in range(copies)]


def rows(scale):
    copies = loads.scaled(_STREAMS / (_ROOMS * loads.STREAMS_A_ROOM), scale)
    streams = copies * _ROOMS * loads.STREAMS_A_ROOM
    posts = posts_of(loads.meetings(_ROOMS, _SECONDS + 2, sfus=[JANUS], churn=False), copies)
    ports = [free_port() for _ in range(2)]
    first, second = (f"127.0.0.1:{port}" for port in ports)
    with live.daemon(janus_events=first) as new, live.daemon(old=True, janus_events=second) as old:
        plays = (partial(post_all, port, "/", posts, _SECONDS) for port in ports)
        ours, theirs = live.watch([new, old], *plays, warm_up=_WARM_UP_SECONDS)
        held = ours.share <= 0.2 and live.did_the_work(ours, streams)
        yield Row(f"{streams:,} Janus streams", str(ours), f"0.2.0: {theirs}", "20%", held)
        yield live.pause_row(ours, theirs)
        for path in ("/metrics", "/api/streams"):
            yield Row(f"`{path}` then", _answer(new, path), f"0.2.0: {_answer(old, path)}")
        page, old_page = _answer(new, "/", "/api/calls?live=1"), _answer(old, "/", "/api/streams")
        yield Row("The page and its first list then", page, f"0.2.0: {old_page}")


def _answer(daemon, *paths, times=5):
    """The quickest of a few, since some meet the closing of a window."""
    quickest = float("inf")
    for _ in range(times):
        began = time.monotonic()
        assert all(daemon.get(path)[0] == 200 for path in paths)
        quickest = min(quickest, time.monotonic() - began)
    return f"{1000 * quickest:.0f} ms"
