import asyncio
import base64
import contextlib
import gzip
import json
from types import SimpleNamespace

import aiohttp
import pytest

from qoemon.address import Address
from qoemon.dialects.janus.schema import LARGEST_BODY
from qoemon.sources import http_server, posts
from qoemon.sources.janus import endpoint
from tests.gateways.events import Monitor, medium
from tests.gateways.servers import inlet_of, listening, until
from tests.support.daemon import free_port

BODY = json.dumps(medium(2)).encode()


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"janus:{password}".encode()).decode()}


@contextlib.asynccontextmanager
async def port(secret=None):
    monitor, address = Monitor(), Address("127.0.0.1", free_port())
    source = endpoint.event_listener(address, secret, monitor.follower, inlet_of(monitor.replay))
    async with listening(source), aiohttp.ClientSession() as http:

        async def post(body=BODY, headers=None, method="POST", path="/any/path"):
            url = f"http://{address}{path}"
            async with http.request(method, url, data=body, headers=headers) as response:
                return response.status

        async def begin(length):
            reader, writer = await asyncio.open_connection(*address)
            writer.write(
                f"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n[".encode()
            )
            return reader, writer

        yield SimpleNamespace(post=post, begin=begin, counters=monitor.counters)


async def test_events_come_plain_or_compressed_and_nothing_is_served():
    async with port() as it:
        assert await it.post() == 200
        assert await it.post(gzip.compress(BODY), {"Content-Encoding": "gzip"}) == 200
        assert await it.post(None, method="GET", path="/metrics") == 405
    assert (it.counters.inputs, it.counters.rejects) == ({"janus": 4}, {})


async def test_a_wrong_secret_is_refused_and_counted():
    wrong = [None, basic(""), basic("sécret "), {"Authorization": "Basic é"}]
    async with port("sécret") as it:
        assert [await it.post(headers=headers) for headers in wrong] == [401] * 4
        assert not it.counters.inputs
        assert await it.post(headers=basic("sécret")) == 200
    assert it.counters.rejects == {"janus_wrong_secret": 4}


async def test_a_web_page_cannot_post_to_an_open_endpoint():
    async with port() as it:
        assert await it.post(headers={"Origin": "http://page.invalid"}) == 403
    assert (it.counters.inputs, it.counters.rejects) == ({}, {"janus_from_browser": 1})


async def test_bad_bodies_are_refused_and_the_next_is_taken():
    async def without_a_length():
        for _ in range(LARGEST_BODY // 2**20 + 1):
            yield b" " * 2**20

    bomb = gzip.compress(b" " * (4 * LARGEST_BODY), 1)
    async with port() as it:
        assert await it.post(b"{") == 400
        assert await it.post(bomb, {"Content-Encoding": "gzip"}) == 413
        assert await it.post(without_a_length()) == 413
        reader, writer = await it.begin(LARGEST_BODY + 1)
        assert b" 413 " in await reader.readline()  # before the body is sent
        writer.close()
        assert await it.post(b"[1," + BODY[1:]) == 200
    assert it.counters.rejects == {"janus_bad_json": 1, "janus_too_large": 3, "janus_bad_event": 1}
    assert it.counters.inputs == {"janus": 2}


@pytest.mark.parametrize("hang_up", [False, True])
async def test_unfinished_bodies_are_few_and_give_way(monkeypatch, hang_up):
    monkeypatch.setattr(http_server, "BODY_SECONDS", 60 if hang_up else 1)
    async with port() as it:
        slow = [await it.begin(100) for _ in range(posts.PostListener.most_bodies + 1)]
        await until(lambda: it.counters.drops["too_many_connections"])
        for _, writer in slow if hang_up else ():
            writer.close()
        await until(
            lambda: it.counters.rejects["janus_incomplete"] == posts.PostListener.most_bodies
        )
        assert await it.post() == 200
        for _, writer in slow:
            writer.close()
