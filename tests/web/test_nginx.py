"""deploy/nginx/qoemon.conf in real nginx, before two listeners."""

import asyncio
import contextlib
import ssl
import subprocess

import aiohttp

from tests.support import needs
from tests.support.daemon import free_port
from tests.web.listener import SAMPLE, port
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
