"""Browsers in rooms of six, posting every 5 s as qoemon.js does.

A calm browser posts one sample of each connection, and a troubled one a sample of each second.
"""

import json
import time
import zlib
from collections import defaultdict
from functools import partial

from benchmarks import live, loads
from benchmarks.rows import Row
from benchmarks.senders import post_all
from qoemon.simulate import T0, client_statistics
from tests.support.daemon import free_port

_BROWSERS, _ROOMS, _POST_SECONDS = 2000, 14, 5


def posts_of(found, copies, sample_seconds):
    samples = defaultdict(list)
    for meeting in found:
        for sample in client_statistics(meeting, sample_seconds):
            turn = (sample["time"] - T0 - sample_seconds) // _POST_SECONDS
            samples[turn, sample["participant"]].append(sample)
    bodies = sorted(
        (T0 + _POST_SECONDS * (turn + zlib.crc32(name.encode()) / 2**32), loads.body(some))
        for (turn, name), some in samples.items()
    )
    return [(due, loads.copied_body(body, n)) for due, body in bodies for n in range(copies)]


def _parsing(posts):
    began = time.process_time()
    all(json.loads(body) for due, body in posts if due - T0 < _POST_SECONDS)
    return f"`json.loads` alone: {(time.process_time() - began) / _POST_SECONDS:.0%}"


def rows(scale):
    copies = loads.scaled(_BROWSERS / (_ROOMS * loads.PEOPLE), scale)
    found = list(loads.meetings(_ROOMS, live.SECONDS + 2 * _POST_SECONDS, churn=False))
    posts = [posts_of(found, copies, seconds) for seconds in (_POST_SECONDS, 1)]
    ports = [free_port() for _ in posts]
    with (
        live.daemon(client_stats=f"127.0.0.1:{ports[0]}") as first,
        live.daemon(client_stats=f"127.0.0.1:{ports[1]}") as second,
    ):
        plays = (
            partial(post_all, port, "/stats", some, live.SECONDS, keep_alive=False)
            for port, some in zip(ports, posts, strict=True)
        )
        calm, troubled = live.watch([first, second], *plays)
    browsers = copies * _ROOMS * loads.PEOPLE
    streams = copies * _ROOMS * loads.STREAMS_A_ROOM
    held = calm.share <= 0.2 and live.did_the_work(calm, streams)
    yield Row(f"{browsers:,} calm browsers posting", str(calm), _parsing(posts[0]), "20%", held)
    yield live.pause_row(calm, troubled, "all troubled")
    held = live.did_the_work(troubled, streams)
    yield Row("As many, all troubled", str(troubled), _parsing(posts[1]), "all scored", held)
