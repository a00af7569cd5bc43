"""Browsers in rooms of six, posting as qoemon.js does: every 5 s, a sample of each second."""

import json
import time
from collections import defaultdict
from functools import partial

from benchmarks import live, loads
from benchmarks.rows import Row
from benchmarks.senders import post_all
from qoemon.simulate import T0, client_statistics
from tests.support.daemon import free_port

_BROWSERS, _ROOMS, _POST_SECONDS = 2000, 14, 5


def posts_of(found, copies):
    samples = defaultdict(list)
    for meeting in found:
        for sample in client_statistics(meeting):
            turn = (sample["time"] - T0) // _POST_SECONDS
            samples[turn, sample["participant"]].append(sample)
    # Browsers post at all phases, so each one's samples are a little late.
    bodies = sorted(
        (T0 + _POST_SECONDS * (turn + 0.8 + hash(name) % 1000 / 1000), loads.body(some))
        for (turn, name), some in samples.items()
    )
    return [(due, loads.copied_body(body, n)) for due, body in bodies for n in range(copies)]


def rows(scale):
    copies = loads.scaled(_BROWSERS / (_ROOMS * loads.PEOPLE), scale)
    posts, port = (
        posts_of(loads.meetings(_ROOMS, live.SECONDS + 5, churn=False), copies),
        free_port(),
    )
    with live.daemon(client_stats=f"127.0.0.1:{port}") as daemon:
        load = partial(post_all, port, "/stats", posts, live.SECONDS, keep_alive=False)
        (ours,) = live.watch([daemon], load)
    began = time.process_time()
    all(json.loads(body) for due, body in posts if 10 <= due - T0 < 15)
    peer = f"`json.loads` alone: {(time.process_time() - began) / 5:.0%}"
    rooms = copies * _ROOMS
    held = ours.share <= 0.2 and live.did_the_work(ours, rooms * loads.STREAMS_A_ROOM)
    yield Row(f"{rooms * loads.PEOPLE:,} browsers posting", str(ours), peer, "20%", held)
    yield live.pause_row(ours)
