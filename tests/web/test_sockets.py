"""rtcstats on the listener's WebSocket.

jitsi_messages.jsonl.gz is what @jitsi/rtcstats sent from Chromium, polling every 10 s. The call is
on the bridge for 13 s, goes from peer to peer for 22 s, and then returns to the bridge.
"""

import asyncio
import contextlib
import gzip
import json
import time
from pathlib import Path
from socket import SHUT_RDWR

import aiohttp
import jwt
import pytest

from qoemon.counters import Counters
from qoemon.dialects.browser.follower import Follower
from qoemon.dialects.browser.rtcstats import Rtcstats
from qoemon.inference.spans import FREEZE, OUTAGE, SILENCE
from qoemon.readings import Reading
from qoemon.sources.client import sockets
from qoemon.sources.client.intake import LARGEST_BODY
from tests.dialects.told import Told
from tests.web.fuzz_targets import jitsi_messages
from tests.web.listener import SECRET, bearer, port, token
from tests.web.recipes import block

HERE = Path(__file__).parent
JITSI, FIFTH = "3.1_STANDARD", "rtcstats#5.0"
MESSAGES = jitsi_messages()
POLLS = [place for place, each in enumerate(MESSAGES) if "getstats" in each]
DUMP = gzip.decompress((HERE.parent / "dialects/chromium_rtcstats.gz").read_bytes()).decode()
PATH = "/rtcstats/jitsi?statsSessionId=abc&isReconnect=false"


@pytest.fixture(autouse=True)
def quick_batches(monkeypatch):
    monkeypatch.setattr(sockets, "_BATCH_SECONDS", 0.3)


async def until(condition):
    async with asyncio.timeout(30):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return value


async def send(socket, messages):
    for message in messages:
        await socket.send_str(message)


async def refusal(opening):
    with pytest.raises(aiohttp.WSServerHandshakeError) as error:
        await opening
    return error.value.status


def told_of(messages):
    reader, follower = Rtcstats(by_jitsi=True), Follower(Counters(), 100, trusted=False)
    samples = [it for message in messages for it in reader.samples_of_message(message)]
    return Told(it for sample in samples for it in follower.take([sample], sample.time))


def harm(told):
    """The seconds of outage and of freezes in each received video."""
    ssrcs = [each.ssrc for each in told.find(direction="downlink", kind="video")]
    return [sum(told.seconds(kind, ssrc=it) for kind in (OUTAGE, SILENCE, FREEZE)) for it in ssrcs]


def test_the_bridge_stands_by_while_the_call_is_from_peer_to_peer():
    told = told_of(MESSAGES)
    assert harm(told) == pytest.approx([0, 0], abs=1)
    assert {each.sender.key for each in told.find(direction="downlink")} == {"b0000002"}
    assert {each.receiver for each in told.find(direction="downlink")} == {("a0000001", "Ann")}
    bridge = told.rows[told.find(direction="downlink", kind="audio")[0].track]
    assert [row[Reading.MUTED] == 1 for row in bridge[-5:]] == [True, True, True, False, False]


def test_a_failed_try_from_peer_to_peer_is_no_failed_join():
    entries = [
        ["constraints", "PC_1", {"optional": [{"rtcStatsSFUP2P": True}]}, 1e12],
        ["onconnectionstatechange", "PC_1", "failed", 1e12],
        ["getstats", "PC_1", {}, 1e12],
    ]
    for first, expected in ((0, []), (1, ["failed"])):
        reader = Rtcstats(by_jitsi=True)
        samples = [it for entry in entries[first:] for it in reader.samples(json.dumps(entry))]
        assert [each.state for each in samples] == expected


async def test_jitsi_is_told_to_begin_and_its_leaving_ends_its_tracks():
    async with port() as it:
        socket = await it.socket(JITSI, PATH, headers={"User-Agent": "(Windows) Firefox/150"})
        assert socket.protocol == JITSI
        assert await socket.receive_json() == {
            "type": "sn",
            "body": {"value": 0, "state": "initial"},
        }
        await send(socket, [*MESSAGES[: POLLS[1] + 1], "{", '{"type": "keepalive"}'])
        await until(lambda: len(it.told().tracks) == 4)
        await socket.close(code=3001)
        await until(lambda: len(it.told().left) == 4)
    assert {each.room for each in it.told().tracks.values()} == {"jitsi"}
    assert it.told().facts["Ann"]["os"] == "Windows"
    assert it.counters.rejects == {"client_bad_json": 1}


async def test_a_session_goes_on_from_its_differences_after_a_reconnect():
    async with port() as it:
        socket = await it.socket(JITSI, PATH)
        await send(socket, MESSAGES[: POLLS[1] + 1])
        await until(lambda: it.told().tracks)
        socket.get_extra_info("socket").shutdown(SHUT_RDWR)  # as a proxy passes on a dead link
        await socket.receive()
        before = it.counters.inputs["client"]
        socket = await it.socket(JITSI, PATH)
        await send(socket, [*MESSAGES[: POLLS[1] + 1], MESSAGES[POLLS[-1]]])
        await until(lambda: it.counters.inputs["client"] > before)
        assert it.counters.inputs["client"] == before + 1
        assert len(it.told().tracks) == 4 and not it.told().left


async def test_a_backlog_that_is_sent_again_is_not_scored_as_the_present(monkeypatch):
    monkeypatch.setattr(sockets, "_BATCH_SECONDS", 60)  # so only the end of a socket ends a batch
    async with port() as it:
        socket = await it.socket(JITSI, PATH)
        await send(socket, MESSAGES[: POLLS[-1]])
        await socket.close(code=aiohttp.WSCloseCode.TRY_AGAIN_LATER)
        await until(lambda: it.counters.drops["client_stale_samples"])
        assert not it.taken
        socket = await it.socket(JITSI, PATH)
        await send(socket, MESSAGES[POLLS[-1] :])
        await socket.close(code=aiohttp.WSCloseCode.TRY_AGAIN_LATER)
        await until(lambda: len(it.told().tracks) == 4)


async def test_rtcstats_5_is_named_by_the_manuals_url_or_by_its_own_token():
    url = block("browsers.md", "js", "rtcstats").split("`")[1]
    for name, value in (("roomName", "a%20b"), ("userName", "Ann")):
        url = url.replace(f"${{encodeURIComponent({name})}}", value)
    path = url.removeprefix("ws://127.0.0.1:9979")
    theirs = token(room=None, participant=None, rtcstats={"conference": "daily", "user": "Ben"})
    for secret, names in ((None, ("a b", "Ann")), (SECRET, ("daily", "Ben"))):
        async with port(secret) as it:
            socket = await it.socket(FIFTH, f"{path}&rtcstats-token={theirs}")
            await send(socket, DUMP.splitlines()[2:])
            tracks = await until(lambda: it.told().find(direction="downlink"))
        assert {(each.room, each.receiver.name) for each in tracks} == {names}
        assert not it.counters.rejects


async def test_a_site_token_lets_browsers_name_themselves_and_a_persons_token_does_not():
    exec(block("jitsi.md", "python"), given := {"jwt": jwt, "time": time.time, "secret": SECRET})
    site = {"Authorization": f"Bearer {given['token']}"}
    for headers, names in ((site, ("jitsi", "Ann")), (bearer(), ("lobby", "Eve"))):
        async with port(SECRET) as it:
            await send(await it.socket(JITSI, PATH, headers=headers), MESSAGES[: POLLS[1] + 1])
            tracks = await until(lambda: it.told().find(direction="downlink"))
        assert {(each.room, each.receiver.name) for each in tracks} == {names}


async def test_strangers_and_oversized_messages_are_refused_and_counted():
    async with port(SECRET) as it:
        assert await refusal(it.socket(JITSI, PATH)) == 401
        assert (
            await refusal(it.socket(JITSI, headers=bearer(), origin="https://evil.example")) == 403
        )
        assert await refusal(it.socket("chat", headers=bearer())) == 400
        socket = await it.socket(FIFTH, headers=bearer())
        with contextlib.suppress(ConnectionError):
            await socket.send_str(" " * (LARGEST_BODY + 1))
        await until(lambda: it.counters.rejects["client_too_large"])
    reasons = ("wrong_token", "foreign_origin", "bad_protocol", "too_large")
    assert it.counters.rejects == {f"client_{each}": 1 for each in reasons}


async def test_neither_a_person_nor_a_tenant_can_take_every_socket():
    def opening(name, tenant):
        return it.socket(FIFTH, headers=bearer(participant=name, tags={"tenant": tenant}))

    async with port(SECRET, most=20) as it:
        held = [await opening("Eve", "big") for _ in range(sockets.MOST_OF_A_TOKEN)]
        assert await refusal(opening("Eve", "big")) == 503
        held += [await opening(f"P{n}", "big") for n in range(8)]
        assert await refusal(opening("P9", "big")) == 503
        held += [await opening("Ann", "small")]


async def test_sessions_that_may_come_back_cannot_fill_the_memory():
    reports = {f"r{n}": {"type": "codec"} for n in range(270)}
    entry = json.dumps({"data": ["getstats", "PC", reports, 1e12, 1]})
    async with port(proxies=["127.0.0.1"], most=20) as it:
        for number, address in enumerate(["192.0.2.1"] * 3 + ["192.0.2.2"]):
            path, headers = f"/rtcstats/a?statsSessionId={number}", {"X-Forwarded-For": address}
            socket = await it.socket(JITSI, path, headers=headers)
            await socket.send_str(entry)
            await socket.close(code=aiohttp.WSCloseCode.TRY_AGAIN_LATER)
        await until(lambda: it.counters.inputs["client"] == 5)  # the refused one is also closed
    assert it.counters.rejects == {"client_too_many_requests": 1}


async def test_an_open_socket_outlasts_a_flood_of_idle_connections():
    async with port() as it, contextlib.AsyncExitStack() as stack:
        socket = await it.socket(JITSI, PATH)
        for _ in range(300):
            stack.callback((await asyncio.open_connection(*it.address))[1].close)
        await until(lambda: it.counters.drops["too_many_connections"])
        await send(socket, MESSAGES[: POLLS[1] + 1])
        await until(lambda: it.told().tracks)
