"""Who may post browsers' statistics, and what the listener refuses."""

import asyncio
import contextlib
import gzip
import json
import time
from types import SimpleNamespace

import aiohttp
import jwt
import pytest

from qoemon.address import Address
from qoemon.clock import Clock
from qoemon.config import load_settings
from qoemon.counters import Counters
from qoemon.dialects.browser.follower import Follower
from qoemon.errors import UserError
from qoemon.http import MOST_CONNECTIONS
from qoemon.notices import Notices
from qoemon.sources.client import gate
from qoemon.sources.client.endpoint import LARGEST_BODY, ClientEndpoint
from tests.dialects.told import Told
from tests.gateways.servers import listening
from tests.support.daemon import free_port

SECRET, PAGE = "s" * 64, "https://meet.example"
TRACK = {"type": "inbound-rtp", "kind": "audio", "ssrc": 5, "packetsReceived": 50}
BODY = json.dumps({"time": 1, "room": "board", "participant": "Boss", "stats": [TRACK]}).encode()


def bearer(key=SECRET, algorithm="HS256", **claims):
    claims = {"room": "lobby", "participant": "Eve", "exp": time.time() + 600} | claims
    token = jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm)
    return {"Authorization": f"Bearer {token}"}


@contextlib.asynccontextmanager
async def port(secret=None, origins=()):
    address, taken = Address("127.0.0.1", free_port()), []
    it = SimpleNamespace(take=taken.append, clock=Clock(), counters=Counters(), notices=Notices())
    follower = Follower(it.counters, 1000, trusted=False)
    source = ClientEndpoint(address, gate.Gate(secret, origins), follower, it)
    async with listening(source), aiohttp.ClientSession() as http:

        async def post(headers=None, body=BODY, method="POST", path="/stats"):
            url = f"http://{address}{path}"
            async with http.request(method, url, data=body, headers=headers) as it.response:
                return it.response.status

        it.post, it.address, it.told = post, address, lambda: Told(taken)
        yield it


async def test_the_token_fixes_whose_statistics_they_are():
    async with port(SECRET) as it:
        agent = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/153.0"}
        assert await it.post(bearer() | agent) == 200
        assert await it.post(bearer(participant=None, sub="7", room=12)) == 200
    tracks = it.told().tracks.values()
    assert [(each.room, each.receiver.name) for each in tracks] == [("lobby", "Eve"), ("12", "7")]
    assert not any(each.trusted for each in tracks)
    assert it.told().facts == {"Eve": {"browser": "Firefox 153"}}


async def test_a_bad_token_is_refused_and_a_notice_until_a_good_one_comes():
    wrong = [None, {"Authorization": "Bearer é.é.é"}, bearer("t" * 64), bearer(None, "none")]
    wrong += [bearer(algorithm="HS512"), bearer(exp=None), bearer(exp=time.time() - 100)]
    wrong += [bearer(room=None), bearer(participant=["Eve"]), bearer(participant="e" * 200)]
    async with port(SECRET) as it:
        assert [await it.post(headers) for headers in wrong] == [401] * len(wrong)
        assert "client_stats_secret" in it.notices.current["client_stats"]
        assert not it.told().tracks
        assert await it.post(bearer()) == 200
    assert (it.counters.rejects, it.notices.current) == ({"client_wrong_token": len(wrong)}, {})


async def test_a_token_expires_though_it_was_good_before(monkeypatch):
    headers = bearer()
    async with port(SECRET) as it:
        assert await it.post(headers) == 200
        monkeypatch.setattr(gate, "time", SimpleNamespace(time=lambda: time.time() + 700))
        assert await it.post(headers) == 401


@pytest.mark.parametrize(("origins", "page"), [((), "http://localhost:8080"), ([PAGE], PAGE)])
async def test_only_listed_pages_may_post(origins, page):
    foreign = [f"{page}.evil.example", "null", "http://127.0.0.1.evil.example"]
    async with port(origins=origins) as it:
        for method in ("OPTIONS", "POST"):
            for origin in foreign:
                assert await it.post({"Origin": origin}, method=method) == 403
                assert "Access-Control-Allow-Origin" not in it.response.headers
        assert not it.told().tracks
        for method in ("OPTIONS", "POST"):
            assert await it.post({"Origin": page}, method=method) == 200
            assert it.response.headers["Access-Control-Allow-Origin"] == page
    assert len(it.told().tracks) == 1


async def test_bad_bodies_are_refused_and_nothing_is_served_but_the_script():
    zipped = {"Content-Encoding": "gzip"}
    async with port() as it:
        bodies = [b"", b"{", b"[" * 100_000, b'{"stats": []}', b'{"time": 1, "stats": 2}']
        assert [await it.post(body=body) for body in bodies] == [400] * len(bodies)
        assert await it.post(body=b"[" + b"{}," * 9000 + b"{}]") == 413
        assert await it.post(zipped, gzip.compress(b" " * 9 * LARGEST_BODY)) == 413
        assert await it.post(zipped, gzip.compress(b"[1, " + BODY + b"]")) == 200
        paths = ("/qoemon.js", "/stats", "/metrics")
        assert [await it.post(None, None, "GET", path) for path in paths] == [200, 405, 404]
    expected = {"client_bad_json": 3, "client_bad_sample": 3, "client_too_large": 2}
    assert (it.counters.rejects, len(it.told().tracks)) == (expected, 1)


@pytest.mark.parametrize("secret", [None, SECRET])
async def test_a_flood_is_refused_and_others_are_still_heard(secret):
    async with port(secret) as it:
        it.clock = SimpleNamespace(now=lambda: 100.0)
        answers = [await it.post(bearer(), BODY + b" " * 100_000) for _ in range(30)]
        assert answers == [200] * 19 + [429] * 11
        assert await it.post(bearer(participant="Ann"), BODY.replace(b"Boss", b"Ann")) == 200


async def test_more_browsers_than_connections_are_all_heard():
    async with port() as it, contextlib.AsyncExitStack() as stack:
        for number in range(MOST_CONNECTIONS + 50):
            body = BODY.replace(b"Boss", b"%d" % number)
            reader, writer = await asyncio.open_connection(*it.address)
            stack.callback(writer.close)
            head = b"POST /stats HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(body)
            writer.write(head + body)
            assert b" 200 " in await reader.readline()
    assert not +it.counters.drops


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"client_stats": "0.0.0.0:9978"}, "set client_stats_secret too"),
        ({"client_stats_secret": "hunter2"}, "32 bytes"),
        ({"client_stats_origins": "https://meet.example/room"}, "a scheme and one host"),
        ({"client_stats_origins": "*"}, "a scheme and one host"),
    ],
)
def test_unsafe_settings_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        load_settings(None, **settings)


def test_an_origin_is_kept_as_a_browser_writes_it():
    settings = load_settings(None, client_stats_origins="HTTPS://Meet.Example:443/, http://a:81")
    assert settings.client_stats_origins == [PAGE, "http://a:81"]
