"""deploy/nginx/qoemon.conf in real nginx, before two listeners, and before two whole daemons."""

import asyncio
import contextlib
import json
import ssl
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPSConnection
from threading import Event

import aiohttp

from benchmarks.browsers import script_posts
from qoemon.simulate import Meeting, Person, Room, Trouble, client_statistics
from tests.history.postgres import Postgres
from tests.support import needs
from tests.support.daemon import free_port, running, wait_for
from tests.web.listener import SAMPLE, SECRET, bearer, port
from tests.web.recipes import nginx
from tests.web.test_sockets import JITSI, MESSAGES, POLLS, send, until

ROOMS = [f"room{number}" for number in range(24)]


def configuration(folder, public, *daemons):
    command = f"""req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
        -addext subjectAltName=IP:127.0.0.1
        -keyout {folder}/privkey.pem -out {folder}/fullchain.pem"""
    subprocess.run([needs.program("openssl"), *command.split()], check=True, capture_output=True)
    text = (needs.ROOT / "deploy/nginx/qoemon.conf").read_text()
    own = {"/etc/ssl/stats.example.com": folder, "listen 443": f"listen 127.0.0.1:{public}"}
    own |= dict(zip(("10.0.0.11:9979", "10.0.0.12:9979"), daemons, strict=True))
    for old, new in own.items():
        text = text.replace(old, str(new))
    return text


def people(daemon):
    return {(it.room, it.receiver.name) for it in daemon.told().find(direction="downlink")}


async def test_each_room_reaches_one_daemon_and_moves_when_that_one_stops(tmp_path):
    async def post(room, name, query=None):
        sample = SAMPLE | {"room": room, "participant": name}
        query = {"room": room} if query is None else query
        forged = {"X-Forwarded-For": "192.0.2.1"}
        async with http.post("/stats", params=query, json=sample, headers=forged) as answer:
            assert answer.status == 200

    async with contextlib.AsyncExitStack() as stack, contextlib.AsyncExitStack() as stopping:
        one = await stack.enter_async_context(port(proxies=["127.0.0.1"]))
        other, public = await stopping.enter_async_context(port(proxies=["127.0.0.1"])), free_port()
        text = configuration(tmp_path, public, one.address, other.address)
        stack.enter_context(nginx(tmp_path, text, public))
        trust = ssl.create_default_context(cafile=tmp_path / "fullchain.pem")
        connector = aiohttp.TCPConnector(ssl=trust, local_addr=("127.0.0.9", 0))
        session = aiohttp.ClientSession(f"https://127.0.0.1:{public}", connector=connector)
        http = await stack.enter_async_context(session)

        await asyncio.gather(*(post(room, name) for room in ROOMS for name in ("Ben", "Cy", "Di")))
        await post("jitsi", "Ben")
        socket = await http.ws_connect("/rtcstats/jitsi?statsSessionId=1", protocols=[JITSI])
        await send(socket, MESSAGES[: POLLS[1] + 1])
        await until(lambda: ("jitsi", "Ann") in people(one) | people(other))
        for name in ("Ben", "Cy", "Di"):
            await post("unnamed", name, query={})
        rooms = [{room for room, _ in people(each)} for each in (one, other)]
        assert all(rooms) and sorted([*rooms[0], *rooms[1]]) == sorted([*ROOMS, "jitsi", "unnamed"])
        assert one.told().facts["Ben"]["address"] == "127.0.0.9"
        statuses = [(await http.get(path)).status for path in ("/qoemon.js", "/livekit", "/")]
        assert statuses == [200, 404, 404]

        await stopping.aclose()
        for room in ROOMS:
            await post(room, "Late")
        assert people(one) >= {(room, "Late") for room in ROOMS}


def browse(public, trust, done):
    """Each room has Ann, Ben and Cy. In every other one, Ben's uplink loses packets."""
    posts = []
    for is_hurt in (False, True):
        ben = Person("Ben", uplink=[Trouble(loss_ratio=0.15)] * is_hurt)
        samples = client_statistics(Meeting(Room([Person("Ann"), ben, Person("Cy")], 100)))
        for second, body in (post for browser in script_posts(samples) for post in browser):
            posts += [(second - 5, room, body) for room in ROOMS[is_hurt::2]]
    began = time.monotonic()
    with contextlib.closing(HTTPSConnection("127.0.0.1", public, context=trust)) as connection:
        for second, room, body in sorted(posts):
            if done.wait(began + second - time.monotonic()):
                return
            token = bearer(room=room, participant=json.loads(body)[0]["participant"])
            connection.request("POST", f"/stats?room={room}", body, token)
            answer = connection.getresponse()
            assert (answer.status, answer.read()) == (200, b"")


def scored_rooms(daemon):
    """How many streams of each room it scores now."""
    streams = daemon.api("?limit=1000")["streams"]
    return Counter(each["identity"]["room"] for each in streams if each["mos"] is not None)


def culprits(daemon, since=0):
    """Of each call that it finds in history, once all have been stored up to that time."""
    calls = json.loads(daemon.get("/api/calls")[1])["calls"]
    if any(each["end"] < since for each in calls):
        return None
    calls = [json.loads(daemon.get(f"/api/calls/{each['call']}")[1]) for each in calls]
    assert all(len(each["participants"]) <= 3 for each in calls)
    return sorted(
        (it["room"], sorted({i["culprit"] or "" for i in it["incidents"]})) for it in calls
    )


def test_two_daemons_share_the_rooms_and_one_history(tmp_path, monkeypatch):
    whole = Counter(dict.fromkeys(ROOMS, 9))
    expected = sorted((room, ["Ben"] * (number % 2)) for number, room in enumerate(ROOMS))
    with contextlib.ExitStack() as stack:
        postgres = Postgres(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(postgres.stop)
        shared = {"history": postgres.new_database(), "client_stats_secret": SECRET}
        shared |= {"show_identities": True, "picture_budget_cores": 0}
        daemons, addresses = [], [f"127.0.0.1:{free_port()}" for _ in range(2)]
        for name, address in enumerate(addresses):
            monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / f"host{name}"))
            daemon = running(client_stats=address, gateway_name=f"host{name}", **shared)
            daemons.append(stack.enter_context(daemon))
        (one, other), public, done = daemons, free_port(), Event()
        stack.enter_context(nginx(tmp_path, configuration(tmp_path, public, *addresses), public))
        trust = ssl.create_default_context(cafile=tmp_path / "fullchain.pem")
        browsing = stack.enter_context(ThreadPoolExecutor()).submit(browse, public, trust, done)
        stack.callback(done.set)

        def eventually(read, wanted):
            with contextlib.suppress(AssertionError):
                wait_for(lambda: time.sleep(1) or browsing.done() or read() == wanted, 45)
            assert not browsing.done(), browsing.result()
            assert read() == wanted

        eventually(lambda: scored_rooms(one) + scored_rooms(other), whole)
        assert set(scored_rooms(one).values()) == set(scored_rooms(other).values()) == {9}
        for daemon in daemons:
            eventually(partial(culprits, daemon), expected)
        assert other.stop() == 0
        eventually(partial(scored_rooms, one), whole)
        eventually(partial(culprits, one, since=time.time() - 5), expected)
