"""The listeners' HTTP server, spoken to byte by byte."""

import asyncio
import contextlib
import itertools
import json
import random

import pytest

from qoemon.sources import http_server
from tests.gateways.servers import until
from tests.web.listener import SAMPLE, port

BODY = json.dumps(SAMPLE).encode()
HEAD = b"POST /stats HTTP/1.1\r\nHost: x\r\n"
SIZED = b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n%x\r\n%s\r\n0\r\n\r\n" % (
    len(BODY) - 1,
    BODY[1:],
)
OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEA\r\n"
LAST = b"HEAD /qoemon.js HTTP/1.1\r\nConnection: close\r\n\r\n"


async def statuses(it, *parts):
    """Of all answers, until the server has no more to say."""
    reader, writer = await asyncio.open_connection(*it.address)
    with contextlib.closing(writer):
        for part in parts:
            writer.write(part)
            await asyncio.sleep(0.001)
        answers = await asyncio.wait_for(reader.read(), 20)
    return [int(each[:3]) for each in answers.split(b"HTTP/1.1 ")[1:]]


@pytest.mark.parametrize("seed", range(5))
async def test_posts_in_a_row_are_taken_wherever_they_are_cut(seed):
    posts = [SIZED, CHUNKED, OFFER + SIZED, b"Expect: 100-continue\r\n" + SIZED, OFFER + CHUNKED]
    text = b"".join(HEAD + each for each in posts) + LAST
    cuts = [0, *sorted(random.Random(seed).sample(range(len(text)), 10 * seed)), len(text)]
    async with port() as it:
        answers = await statuses(it, *(text[a:b] for a, b in itertools.pairwise(cuts)))
    assert answers == [200, 200, 200, 100, 200, 200, 200]
    assert (it.counters.inputs["client"], it.counters.rejects) == (5, {})


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (b"\x16\x03\x01 a TLS hello", 400),
        (HEAD + b"Content-Length: 1\r\n" + CHUNKED, 400),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\nnot a size\r\n", 400),
        (HEAD + b"Cookie: " + b"a" * 40_000, 431),
        (HEAD + b"Content-Length: 600000\r\n\r\n" + b" " * 600_000, 413),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\n0\r\nA: " + b"a" * 1_100_000, 413),
        (b"POST /other HTTP/1.1\r\n" + SIZED, 404),
        (b"CONNECT a:1 HTTP/1.1\r\n\r\n", 405),
        (b"GET /rtcstats HTTP/1.1\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\nHost: x\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", 404),
    ],
    ids=lambda it: it if isinstance(it, int) else "",
)
async def test_a_bad_request_gets_one_answer_and_the_next_client_is_served(text, status):
    async with port() as it:
        assert await statuses(it, text) == [status]
        assert await it.post() == 200
    assert it.counters.inputs["client"] == 1


async def test_a_client_that_never_finishes_its_head_is_cut_off(monkeypatch):
    monkeypatch.setattr(http_server, "IDLE_SECONDS", 0)
    async with port() as it:
        assert await statuses(it, HEAD) == []


async def test_a_client_that_reads_no_answer_is_cut_off():
    async with port() as it:
        _, writer = await asyncio.open_connection(*it.address)
        with contextlib.closing(writer):
            writer.write(b"GET /qoemon.js HTTP/1.1\r\n\r\n" * 2000)
            await until(lambda: writer.write(b"\r\n") or writer.is_closing())
