"""A videoroom participant made of aiortc, to be run as a program.

python -m tests.gateways.janus_client URL publish ID NAME CLIP
python -m tests.gateways.janus_client URL subscribe ID NAME FEED...
"""

import asyncio
import itertools
import signal
import sys
import time
from fractions import Fraction

import aiohttp
import av
from aiortc import (
    MediaStreamTrack,
    RTCBundlePolicy,
    RTCConfiguration,
    RTCPeerConnection,
    RTCSessionDescription,
)

from tests.gateways.janus_server import API_SECRET, ROOM
from tests.gateways.media import FRAME_RATE


class Loop(MediaStreamTrack):
    """Plays encoded packets over and over. Like a browser, it sends a keyframe when asked."""

    def __init__(self, clip, kind):
        super().__init__()
        self.kind = kind
        self._rate, self._clock_rate = (FRAME_RATE, 90_000) if kind == "video" else (50, 48_000)
        with av.open(clip) as container:
            self._payloads = [bytes(p) for p in container.demux(**{kind: 0}) if p.size]
        self._next = itertools.cycle(self._payloads)
        self._sent, self._began = 0, None

    def rewind(self):
        print("asked for a keyframe", flush=True)
        self._next = itertools.cycle(self._payloads)

    async def recv(self):
        self._began = self._began or time.monotonic()
        await asyncio.sleep(self._began + self._sent / self._rate - time.monotonic())
        packet = av.Packet(next(self._next))
        packet.pts = self._sent * self._clock_rate // self._rate
        packet.time_base = Fraction(1, self._clock_rate)
        self._sent += 1
        return packet


class Session:
    def __init__(self, http, url):
        self._http, self.url = http, url

    async def post(self, path="", **message):
        message |= {"transaction": "t", "apisecret": API_SECRET}
        async with self._http.post(self.url + path, json=message) as response:
            return await response.json()

    async def open(self):
        self.url += f"/{(await self.post(janus='create'))['data']['id']}"

    async def attach(self):
        answer = await self.post(janus="attach", plugin="janus.plugin.videoroom")
        return f"/{answer['data']['id']}"

    async def ask(self, handle, body, description=None):
        jsep = description and {"jsep": {"type": description.type, "sdp": description.sdp}}
        await self.post(handle, janus="message", body=body, **jsep or {})
        while True:
            async with self._http.get(self.url, params={"apisecret": API_SECRET}) as response:
                event = await response.json()
            if event["janus"] == "event":
                assert "error" not in event["plugindata"]["data"], event
                return event["plugindata"]["data"], event.get("jsep")


async def publish(session, handle, connection, clip):
    connection.addTrack(Loop(clip, "audio"))
    video = Loop(clip, "video")
    connection.addTrack(video)._send_keyframe = video.rewind
    await connection.setLocalDescription(await connection.createOffer())
    _, answer = await session.ask(handle, {"request": "publish"}, connection.localDescription)
    await connection.setRemoteDescription(RTCSessionDescription(answer["sdp"], "answer"))


async def subscribe(session, connection, private_id, feeds):
    async def skip_decoding(*_, **__):
        pass

    handle = await session.attach()
    join = {"request": "join", "ptype": "subscriber", "room": ROOM, "private_id": private_id}
    _, offer = await session.ask(handle, join | {"streams": [{"feed": int(f)} for f in feeds]})
    await connection.setRemoteDescription(RTCSessionDescription(offer["sdp"], "offer"))
    for receiver in connection.getReceivers():
        receiver._handle_encoded_frames = skip_decoding
    await connection.setLocalDescription(await connection.createAnswer())
    await session.ask(handle, {"request": "start"}, connection.localDescription)


async def main(url, role, number, name, *rest):
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    connection = RTCPeerConnection(RTCConfiguration([], bundlePolicy=RTCBundlePolicy.MAX_BUNDLE))
    async with aiohttp.ClientSession() as http:
        session = Session(http, url)
        await session.open()
        handle = await session.attach()
        join = {"request": "join", "ptype": "publisher", "room": ROOM}
        joined, _ = await session.ask(handle, join | {"id": int(number), "display": name})
        try:
            if role == "publish":
                await publish(session, handle, connection, *rest)
            else:
                await subscribe(session, connection, joined["private_id"], rest)
            connection.on("connectionstatechange", lambda: print(connection.connectionState))
            await asyncio.wait_for(stop.wait(), 600)
        finally:
            await connection.close()
            await session.post(janus="destroy")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
