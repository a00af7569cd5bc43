"""Browsers in rooms of six. Their posts are those that qoemon.js makes of the simulator's calls.

Each has a token, and a TCP connection of its own for as long as the daemon leaves it open.
"""

import contextlib
import json
import resource
import socket
import subprocess
import time
import zlib
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import jwt

from benchmarks import live, loads
from benchmarks.rows import Row
from qoemon.simulate import T0, Meeting, Trouble, busy_rooms, client_statistics
from tests.support import needs
from tests.support.daemon import free_port

_BROWSERS, _ROOMS, _POST_SECONDS = 2000, 14, 5
SECRET = "s" * 32
_HEAD = """POST /stats?room={room} HTTP/1.1
Host: 127.0.0.1
User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/156.0.0.0 Safari/537.36
Authorization: Bearer {token}
Content-Type: text/plain;charset=UTF-8
Origin: http://localhost
Connection: keep-alive
Accept: */*
Accept-Encoding: gzip, deflate, br, zstd
Accept-Language: en-US,en;q=0.9
Referer: http://localhost/
Sec-Fetch-Dest: empty
Sec-Fetch-Mode: cors
Sec-Fetch-Site: cross-site
sec-ch-ua: "Chromium";v="156", "Not=A?Brand";v="24"
sec-ch-ua-mobile: ?0
sec-ch-ua-platform: "Linux"
Content-Length: %d

""".replace("\n", "\r\n")


def posts_of(found, copies):
    posts = []
    for meeting in found:
        for its in script_posts(client_statistics(meeting)):
            for copy in range(copies):
                bodies = [loads.copied_body(body.encode(), copy) for _, body in its]
                head = _head(first := json.loads(bodies[0])[0])
                phase = zlib.crc32(first["participant"].encode()) / 2**32
                began = T0 + _POST_SECONDS * (phase - 1)
                posts += [(began + at, head, it) for (at, _), it in zip(its, bodies, strict=True)]
    return sorted(posts)


def script_posts(samples):
    """For each browser, the second and the body of each of its posts."""
    browsers = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        browsers[sample["room"], sample["participant"]][sample["connection"]].append(
            sample["stats"]
        )
    command = [needs.program("node"), Path(__file__).with_name("browser.cjs")]
    given = loads.body([[*who, connections] for who, connections in browsers.items()])
    return json.loads(
        subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout
    )


def _troubled(room):
    """Every downlink loses packets, so the script spares no second's sample."""
    people = [replace(each, downlink=[Trouble(loss_ratio=0.02)]) for each in room.people]
    return replace(room, people=people)


def _head(sample):
    claims = {name: sample[name] for name in ("room", "participant")} | {"exp": time.time() + 3600}
    return _HEAD.format(room=sample["room"], token=jwt.encode(claims, SECRET)).encode()


def post_as_browsers(port, posts, seconds):
    """No browser waits for another. Each reads its last answer before it posts again."""
    began, sockets, unanswered, kept = time.monotonic(), {}, set(), {}
    with contextlib.ExitStack() as stack:
        for due, head, body in posts:
            if (elapsed := time.monotonic() - began) > seconds:
                break
            time.sleep(max(0, due - T0 - elapsed))
            if head in unanswered:
                unanswered.remove(head)
                answer = sockets[head].recv(4096)
                assert answer.startswith(b"HTTP/1.1 20"), answer
                if b"Connection: close" in answer:
                    sockets.pop(head).close()
                if b"Retry-After: 10" in answer:
                    kept[head] = body[:-1] + b","
                    continue
            body = kept.pop(head, b"[") + body[1:]
            unanswered.add(head)
            if head not in sockets:
                sockets[head] = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            sockets[head].sendall(head % len(body) + body)


def rows(scale):
    copies = loads.scaled(_BROWSERS / (_ROOMS * loads.PEOPLE), scale)
    seconds = live.SECONDS + 2 * _POST_SECONDS
    rooms = list(busy_rooms(_ROOMS, loads.PEOPLE, seconds, hurt=False, churn=False))
    calm_posts = posts_of(map(Meeting, rooms), copies)
    troubled_posts = posts_of(map(Meeting, map(_troubled, rooms)), copies)
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with contextlib.ExitStack() as stack:
        daemons, plays = [], []
        for posts, is_old in (calm_posts, False), (calm_posts, True), (troubled_posts, False):
            address = f"127.0.0.1:{(port := free_port())}"
            daemon = live.daemon(old=is_old, client_stats=address, client_stats_secret=SECRET)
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
