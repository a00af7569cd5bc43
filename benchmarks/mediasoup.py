"""Streams of mediasoup: what they cost qoemon, and what the module costs the application."""

import gzip
import json
import time
from functools import partial

from benchmarks import live, loads
from benchmarks.meter import cpu_seconds
from benchmarks.rows import ROOT, Row
from benchmarks.senders import post_all
from qoemon.simulate import T0
from tests.gateways.mediasoup_server import application
from tests.support.daemon import free_port

_STREAMS, _PEOPLE = 10_000, 10
_ROUND_SECONDS = 5
"""What qoemon asks of its modules at this size."""
_APPLICATIONS = 10
_WARM_UP_SECONDS = 21
_SECONDS = _WARM_UP_SECONDS + live.MEASURED_SECONDS + 1
_ROOMS = """
    worker = await mediasoup.createWorker();
    for (let room = 0; room < %(rooms)d; room += 1) {
      const router = await createRouter(worker, {roomId: room}), sent = [], cameras = [];
      // With no feedback from viewers, congestion control would stop every video.
      const all = {rtpCapabilities: {codecs: router.rtpCapabilities.codecs}};
      for (let peerId = 0; peerId < %(people)d; peerId += 1) {
        const transport = await createTransport(router, {peerId});
        const layers = {scalabilityMode: "L1T3", silent: true};
        const video = await produce(transport, "video", {}, layers);
        cameras.push([transport, video]);
        sent.push([await produce(transport, "audio"), video]);
      }
      for (let peerId = 0; peerId < %(people)d; peerId += 1) {
        const transport = await createTransport(router, {peerId});
        await connect(transport);
        const others = sent.filter((_, sender) => sender !== peerId).flat();
        await Promise.all(others.map((producer) => consume(router, transport, producer, all)));
      }
      for (const camera of cameras) await sendKeyframe(...camera);
    }
    // The workers' RTCP comes to this socket, and is no cost of the module's.
    setTimeout(() => socket.close(), 1000);"""


def rows(scale):
    rooms = loads.scaled(_STREAMS / _PEOPLE**2, scale)
    streams, port = rooms * _PEOPLE**2, free_port()
    posts = list(_posts(rooms))
    with live.daemon(mediasoup=f"127.0.0.1:{port}", picture_budget_cores=0) as daemon:
        play = partial(post_all, port, "/", posts, _SECONDS)
        (ours,) = live.watch([daemon], play, warm_up=_WARM_UP_SECONDS)
        held = ours.share <= 0.2 and live.did_the_work(ours, streams)
        yield Row(f"{streams:,} mediasoup streams", str(ours), "", "20%", held)
        with application() as app:
            app.run(f'watching = watch(mediasoup, {{url: "http://127.0.0.1:{port}"}})')
            app.run(_ROOMS % {"rooms": rooms, "people": _PEOPLE})
            read = -daemon.total("qoemon_input_total", source="mediasoup")
            share = _share(app, seconds=25)
            read += daemon.total("qoemon_input_total", source="mediasoup")
            app.run("watching.close()")
            peer = f"without it: {_share(app, seconds=5):.1%}"
    # Each of a person's two transports is read at least once in that time.
    held = share <= 0.05 and read >= 0.9 * 2 * _PEOPLE * rooms
    yield Row(
        "The module, with them all in one process", f"{share:.1%} of a core", peer, "5%", held
    )


def _share(app, seconds):
    """Of the application's own process, without mediasoup's worker."""
    time.sleep(5)
    before = cpu_seconds(app.process.pid, alone=True)
    time.sleep(seconds)
    return (cpu_seconds(app.process.pid, alone=True) - before) / seconds


def _posts(rooms):
    """A real post's two people, as rooms whose counters go on at the rate that they had."""
    lines = gzip.decompress((ROOT / "tests/gateways/mediasoup_call.jsonl.gz").read_bytes())
    calm = [post for post in map(json.loads, lines.splitlines()) if len(post["transports"]) == 2]
    first, later = calm[8], calm[13]
    for second in range(_SECONDS):
        now = _later(first, later, second / (later["clock"] - first["clock"]))
        sender, viewer = sorted(now["transports"], key=lambda each: not each["producers"])
        for number in range(_APPLICATIONS):
            due = range(number, rooms, _APPLICATIONS)[second % _ROUND_SECONDS :: _ROUND_SECONDS]
            transports = [each for room in due for each in _room(room, sender, viewer)]
            post = now | {"process": str(number), "transports": transports, "forwards": {}}
            yield T0 + second + number / _APPLICATIONS, json.dumps(post).encode()


def _later(first, later, steps, key=""):
    if isinstance(first, dict):
        return {key: _later(it, later.get(key, it), steps, key) for key, it in first.items()}
    if isinstance(first, list):
        return [_later(*pair, steps) for pair in zip(first, later, strict=True)]
    if key in ("packetCount", "byteCount", "bytesReceived", "clock"):
        return type(first)(first + (later - first) * steps)
    return first + steps / 1000 if key == "roundTripTime" else first


def _room(room, sender, viewer):
    def copy(track, source, serial, **more):
        streams = [it | {"ssrc": (it["ssrc"] + serial) % 2**32} for it in track["streams"]]
        who = track["source"] | {"sender": {"id": f"person {source}"}}
        return track | {"id": f"{track['id']}/{serial}", "source": who, "streams": streams} | more

    first = room * _PEOPLE
    people = range(first, first + _PEOPLE)
    for one in people:
        place = {"room": str(room), "person": {"id": f"person {one}"}}
        producers = [copy(track, one, one) for track in sender["producers"]]
        consumers = [
            copy(it, other, one * _PEOPLE + other - first, producerId=f"{it['producerId']}/{other}")
            for other in people
            for it in viewer["consumers"] * (other != one)
        ]
        yield sender | place | {"id": f"{one} up", "producers": producers}
        yield viewer | place | {"id": f"{one} down", "consumers": consumers}
