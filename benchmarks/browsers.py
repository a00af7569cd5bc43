"""Browsers in rooms of six, posting every 5 s as qoemon.js does.

A calm browser posts one sample of each connection, and a troubled one a sample of each second.
Each has a token, and a TCP connection of its own for as long as the daemon leaves it open.
"""

import contextlib
import json
import resource
import socket
import time
import zlib
from collections import defaultdict
from functools import partial

import jwt

from benchmarks import live, loads
from benchmarks.rows import Row
from qoemon.simulate import T0, client_statistics
from tests.support.daemon import free_port

_BROWSERS, _ROOMS, _POST_SECONDS = 2000, 14, 5
_SECRET = "s" * 32
_HEAD = """POST /stats?room={room} HTTP/1.1
Host: 127.0.0.1
User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/156.0.0.0 Safari/537.36
Authorization: Bearer {token}
Content-Type: text/plain;charset=UTF-8
Origin: http://localhost
Content-Length: %d

""".replace("\n", "\r\n")


def posts_of(found, copies, sample_seconds):
    samples = defaultdict(list)
    for meeting in found:
        for sample in client_statistics(meeting, sample_seconds):
            turn = (sample["time"] - T0 - sample_seconds) // _POST_SECONDS
            samples[turn, sample["participant"]].append(sample)
    posts, heads = [], {}
    for (turn, name), some in samples.items():
        for copy in range(copies):
            body = loads.copied_body(loads.body(some), copy)
            if (name, copy) not in heads:
                heads[name, copy] = _head(json.loads(body)[0])
            phase = zlib.crc32(f"{copy} {name}".encode()) / 2**32
            posts.append((T0 + _POST_SECONDS * (turn + phase), heads[name, copy], body))
    return sorted(posts)


def _head(sample):
    claims = {name: sample[name] for name in ("room", "participant")} | {"exp": time.time() + 3600}
    return _HEAD.format(room=sample["room"], token=jwt.encode(claims, _SECRET)).encode()


def post_as_browsers(port, posts, seconds):
    """No browser waits for another. Each reads its last answer before it posts again."""
    began, sockets = time.monotonic(), {}
    with contextlib.ExitStack() as stack:
        for due, head, body in posts:
            if (elapsed := time.monotonic() - began) > seconds:
                break
            time.sleep(max(0, due - T0 - elapsed))
            if head in sockets:
                answer = sockets[head].recv(4096)
                assert answer.startswith(b"HTTP/1.1 200"), answer
                if b"Connection: close" in answer:
                    sockets.pop(head).close()
            if head not in sockets:
                sockets[head] = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            sockets[head].sendall(head % len(body) + body)


def rows(scale):
    copies = loads.scaled(_BROWSERS / (_ROOMS * loads.PEOPLE), scale)
    found = list(loads.meetings(_ROOMS, live.SECONDS + 2 * _POST_SECONDS, churn=False))
    calm_posts, troubled_posts = (posts_of(found, copies, each) for each in (_POST_SECONDS, 1))
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with contextlib.ExitStack() as stack:
        daemons, plays = [], []
        for posts, is_old in (calm_posts, False), (calm_posts, True), (troubled_posts, False):
            address = f"127.0.0.1:{(port := free_port())}"
            daemon = live.daemon(old=is_old, client_stats=address, client_stats_secret=_SECRET)
            daemons.append(stack.enter_context(daemon))
            plays.append(partial(post_as_browsers, port, posts, live.SECONDS))
        calm, old, troubled = live.watch(daemons, *plays)
    browsers = copies * _ROOMS * loads.PEOPLE
    streams = copies * _ROOMS * loads.STREAMS_A_ROOM
    held = calm.share <= 0.1 and live.did_the_work(calm, streams)
    yield Row(f"{browsers:,} calm browsers posting", str(calm), f"0.2.0: {old}", "10%", held)
    yield live.pause_row(calm, old)
    held = live.did_the_work(troubled, streams)
    yield Row("As many, all troubled", str(troubled), f"calm: {calm}", "all scored", held)
