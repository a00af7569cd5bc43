"""Who may post browsers' statistics, and what the listener refuses."""

import asyncio
import contextlib
import gzip
import json
import time
from types import SimpleNamespace

import jwt
import pytest

from qoemon.config import load_settings
from qoemon.dialects.browser.user_agent import facts_of
from qoemon.errors import UserError
from qoemon.http import MOST_CONNECTIONS
from qoemon.sources.client import tokens
from qoemon.sources.client.intake import LARGEST_BODY
from tests.support.daemon import fetch, free_port
from tests.web.listener import SAMPLE, SECRET, bearer, port
from tests.web.recipes import block, daemon_of, scripts

PAGE, BODY = "https://meet.example", json.dumps(SAMPLE).encode()


async def test_the_token_fixes_whose_statistics_they_are():
    async with port(SECRET) as it:
        agent = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/153.0"}
        assert await it.post(bearer() | agent) == 200
        assert await it.post(bearer(participant=None, sub=7, room=12)) == 200
    tracks = it.told().tracks.values()
    assert [(each.room, each.receiver.name) for each in tracks] == [("lobby", "Eve"), ("12", "7")]
    assert not any(each.trusted for each in tracks)
    assert it.told().facts["Eve"].items() >= {"browser": "Firefox 153", "os": "Linux"}.items()


async def test_a_token_made_by_the_manual_wins_over_the_post():
    given = {"jwt": jwt, "time": time.time, "secret": SECRET}
    exec(
        block("browsers.md", "python"),
        given := given | {"room": 1, "user": "Eve", "tenant": "acme"},
    )
    lies = {"name": "Boss", "id": "boss", "address": "192.0.2.1", "userAgent": "Windows"}
    tags = {"tenant": "other", "release": 4.2, "beta": True, "nested": {}}
    async with port(SECRET) as it:
        headers = {"Authorization": f"Bearer {given['token']}"}
        assert await it.post(headers, SAMPLE | lies | {"tags": tags}) == 200
    (track,) = it.told().tracks.values()
    assert (track.tenant, track.room, track.receiver) == ("acme", "1", ("Eve", "Eve"))
    assert it.told().facts["Eve"] == {
        **{"tag.tenant": "acme", "tag.release": "4.2", "tag.beta": "true"},
        **{"address": "127.0.0.1", "outcome": "connected"},
    }


@pytest.mark.parametrize(
    ("claims", "person"),
    [
        ({"sub": 17}, ("Eve", "Eve")),
        ({"participant": None, "sub": 17, "name": "Eve"}, ("17", "Eve")),
    ],
)
async def test_a_person_has_an_id_apart_from_their_name(claims, person):
    async with port(SECRET) as it:
        assert await it.post(bearer(**claims)) == 200
    assert [each.receiver for each in it.told().tracks.values()] == [person]
    assert it.told().facts["Eve"]["id"] == "17"


async def test_stars_are_taken_with_no_statistics_and_only_from_one_to_five():
    async with port(SECRET) as it:
        answers = [await it.post(bearer(), {"time": 1, "rating": n}) for n in (0, 6, "x", None, 4)]
    assert answers == [400, 400, 400, 400, 200]
    assert it.told().facts["Eve"]["rating"] == 4


@pytest.mark.parametrize(
    ("proxies", "forwarded", "address"),
    [
        ((), "192.0.2.1", "127.0.0.1"),
        (["127.0.0.1"], "198.51.100.9, 192.0.2.1", "192.0.2.1"),
        (["127.0.0.1", "10.0.0.0/8"], "1.1.1.1, [2001:DB8::1]:443, 10.0.0.2:80", "2001:db8::1"),
        (["127.0.0.1"], "::ffff:192.0.2.1", "192.0.2.1"),
        (["127.0.0.1"], "192.0.2.1, <b>", None),
    ],
)
async def test_only_a_listed_proxy_is_believed_about_the_address(proxies, forwarded, address):
    async with port(proxies=proxies) as it:
        assert await it.post({"X-Forwarded-For": forwarded}) == 200
    assert it.told().facts["Boss"].get("address") == address


@pytest.mark.parametrize(
    ("agent", "browser", "system"),
    [
        (
            "(iPhone; CPU iPhone OS 18_1 like Mac OS X) CriOS/140.0 Safari/604.1",
            "Chrome for iOS 140",
            "iOS",
        ),
        (
            "(Macintosh; Intel Mac OS X 10_15_7) FxiOS/143.0 Version/18.1",
            "Firefox for iOS 143",
            "iOS",
        ),
        ("(iPad; CPU OS 18_1 like Mac OS X) Version/18.1 Safari/604.1", "Safari 18", "iOS"),
        ("(Macintosh; Intel Mac OS X 10_15_7) Version/26.0 Safari/605.1.15", "Safari 26", "macOS"),
        ("(Linux; Android 10; K) Chrome/140.0.0.0 Mobile EdgA/139.0", "Edge 139", "Android"),
        ("(Windows NT 10.0; Win64; x64) Chrome/140.0.0.0 Safari/537.36", "Chromium 140", "Windows"),
        ("(X11; CrOS x86_64 14541.0.0) Chrome/140.0.0.0", "Chromium 140", "ChromeOS"),
    ],
)
def test_browsers_and_systems_are_named(agent, browser, system):
    assert facts_of(f"Mozilla/5.0 {agent}") == {"browser": browser, "os": system}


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
        monkeypatch.setattr(tokens, "time", SimpleNamespace(time=lambda: time.time() + 700))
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


@pytest.mark.parametrize(("most", "kept"), [(MOST_CONNECTIONS, 128), (1000, 306)])
async def test_connections_stay_open_while_there_is_room_and_all_are_heard(most, kept):
    async with port(most=most) as it, contextlib.AsyncExitStack() as stack:
        for number in range(MOST_CONNECTIONS + 50):
            body = BODY.replace(b"Boss", b"%d" % number)
            reader, writer = await asyncio.open_connection(*it.address)
            stack.callback(writer.close)
            head = b"POST /stats HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(body)
            writer.write(head + body)
            answer = await reader.readuntil(b"\r\n\r\n")
            assert b" 200 " in answer and (b"Connection: close" in answer) == (number >= kept)
    assert not +it.counters.drops


async def test_a_crowd_is_answered_at_once_and_read_in_turns_while_the_engine_waits():
    head = b"POST /stats HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
    bodies = [*(BODY.replace(b"Boss", b"%d" % number) for number in range(200)), b"{"]
    async with port() as it:
        _, writer = await asyncio.open_connection(*it.address)
        with contextlib.closing(writer):
            writer.write(b"".join(head % len(body) + body for body in bodies))
            held = set()
            async with asyncio.timeout(30):
                while not it.counters.rejects:
                    if it.pace.complete_until(later := it.clock.now() + 1) < later:
                        held.add(it.counters.inputs["client"])
                    await asyncio.sleep(0)
        assert it.pace.complete_until(later) == later
    assert len(held) > 3 and len(it.told().tracks) == 200
    assert it.counters.rejects == {"client_bad_json": 1}


async def test_a_shed_rooms_posts_are_not_parsed_but_its_ratings_are():
    async with port(SECRET) as it:
        it.counters.shed_calls, it.sheds = 1, lambda *room: room == (None, "lobby")
        assert await it.post(bearer(), b"{") == 202
        assert it.response.headers["Retry-After"] == "10"
        assert await it.post(bearer(), {"time": 1, "rating": 4}) == 200
        assert await it.post(bearer(), SAMPLE | {"tags": {"tenant": "acme"}}) == 200
        assert await it.post(bearer(room="other")) == 200
    assert {(each.tenant, each.room) for each in it.told().tracks.values()} == {
        ("acme", "lobby"),
        (None, "other"),
    }
    assert it.told().facts["Eve"]["rating"] == 4


async def test_one_tokens_slow_posts_leave_room_for_others():
    async with port(SECRET) as it, contextlib.AsyncExitStack() as stack:
        head = f"POST /stats HTTP/1.1\r\nHost: x\r\nAuthorization: {bearer()['Authorization']}\r\n"
        answers = []
        for _ in range(9):
            reader, writer = await asyncio.open_connection(*it.address)
            stack.callback(writer.close)
            writer.write(f"{head}Content-Length: 100\r\n\r\n".encode())
            answers.append(asyncio.ensure_future(reader.readline()))
            stack.callback(answers[-1].cancel)
        assert b" 503 " in await next(asyncio.as_completed(answers))
        assert await it.post(bearer(participant="Ann")) == 200


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"client_stats": "0.0.0.0:9978"}, "set client_stats_secret too"),
        ({"client_stats": "0.0.0.0:9978", "livekit_secret": "secret"}, "can be guessed"),
        ({"client_stats_proxies": "nginx"}, "not a valid IPv4 or IPv6 network"),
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


def test_the_manuals_command_serves_the_script_that_its_page_loads():
    own = {"9979": str(free_port())}
    with daemon_of("browsers.md", own):
        status, script = fetch(scripts("browsers.md")[0].replace("9979", own["9979"]))
    assert status == 200 and "globalThis.qoemon" in script
