"""What goes wrong around a running daemon."""

import asyncio
import json
import random
import signal
import socket
import threading
import time

import pytest

from qoemon import http
from qoemon.address import Address
from qoemon.config import Settings
from qoemon.daemon import service
from qoemon.sources import hep, udp
from tests.support import packets
from tests.support.calls import audio, traffic, video
from tests.support.daemon import fetch, free_port, play, running, wait_for


def poor_windows(daemon):
    return daemon.total("qoemon_mos_bucket", le="3.75")


def test_a_pause_that_overflows_the_socket_makes_no_false_drop():
    with running(picture_budget_cores=0) as daemon:
        done = threading.Event()
        call = traffic("packets", video(90), audio(90))
        player = threading.Thread(target=play, args=(call, daemon.rtp, done.is_set))
        player.start()
        try:
            wait_for(lambda: daemon.samples("qoemon_stream_mos"))
            daemon.process.send_signal(signal.SIGSTOP)
            with socket.socket(type=socket.SOCK_DGRAM) as flood:
                for _ in range(60_000):
                    flood.sendto(bytes(200), daemon.rtp)
            time.sleep(3)
            daemon.process.send_signal(signal.SIGCONT)
            wait_for(
                lambda: daemon.total("qoemon_unscored_windows_total", reason="qoemon dropped input")
            )
            assert "dropping datagrams" in wait_for(lambda: daemon.api()["notices"])[0]
            wait_for(lambda: daemon.samples("qoemon_stream_mos"), 45)
        finally:
            done.set()
            player.join()
        assert daemon.total("qoemon_drops_total", reason="socket_overflow") > 0
        assert poor_windows(daemon) == 0
        assert "did not run for" in daemon.log


def test_input_that_gives_no_score_is_explained():
    rng, track = random.Random(1), audio(1)
    report = packets.receiver_report(1, packets.block(2, 3))
    encrypted = [
        track.datagram(track.sent[0].time + n / 2, packets.srtcp(report, rng)) for n in range(80)
    ]
    with running() as daemon:
        assert play(encrypted, daemon.rtp, until=lambda: daemon.api()["notices"])
        assert "RTCP is encrypted" in daemon.api()["notices"][0]
        assert "RTCP is encrypted" in daemon.log


class InProcess:
    """A daemon on the test's own loop, so that its clock and sources can be tampered with."""

    def __init__(self, **settings):
        self.port, self.rtp = free_port(), ("127.0.0.1", free_port())
        addresses = {"listen": f"127.0.0.1:{self.port}", "rtp": f"127.0.0.1:{self.rtp[1]}"}
        self.daemon = service.Daemon(Settings(picture_budget_cores=0, **addresses, **settings))
        self.counters = self.daemon.inlet.counters

    async def get(self, path):
        return await asyncio.to_thread(fetch, f"http://127.0.0.1:{self.port}{path}")


async def until(condition, seconds=20):
    await asyncio.to_thread(wait_for, condition, seconds)


async def test_a_wall_clock_that_steps_is_followed_and_makes_no_false_drop(monkeypatch):
    run, real_time = InProcess(), time.time

    async def answer(path):
        return json.loads((await run.get(path))[1])

    def has_a_call_of_now():
        calls = json.loads(fetch(f"http://127.0.0.1:{run.port}/api/calls?live=1")[1])["calls"]
        return any(time.time() - 30 < c["start"] < c["end"] < time.time() + 3 for c in calls)

    async def scenario():
        done = threading.Event()
        call = traffic("packets", video(90), audio(90))
        player = asyncio.create_task(asyncio.to_thread(play, call, run.rtp, done.is_set))
        try:
            for step in (0, 3601, -86_400.7):
                monkeypatch.setattr(time, "time", lambda step=step: real_time() + step)
                await until(has_a_call_of_now, 30)
                (stream,) = (await answer("/api/streams"))["streams"]
                assert abs(stream["time"] - time.time()) < 15
                assert not stream["video"]["packets_lost"]
                assert not stream["outage_seconds"]
        finally:
            done.set()
            await player

    await run.daemon.run(scenario)


async def test_a_source_that_dies_fails_readiness_and_is_restarted(monkeypatch):
    run = InProcess()
    (supervisor,) = run.daemon.supervisors

    async def scenario():
        assert (await run.get("/-/ready"))[0] == 200
        with monkeypatch.context() as patch, socket.socket(type=socket.SOCK_DGRAM) as sock:
            patch.setattr(udp, "Traffic", None)
            patch.setattr(supervisor.source, "run", None)
            sock.sendto(b"x", run.rtp)
            await until(lambda: run.counters.restarts["udp"] >= 2)
            assert await run.get("/-/ready") == (503, "not listening: udp\n")
            assert (await run.get("/-/healthy"))[0] == 503
            assert 'qoemon_source_up{source="udp"} 0.0' in (await run.get("/metrics"))[1]
        await until(lambda: supervisor.down_since is None)
        assert (await run.get("/-/ready"))[0] == 200
        assert run.daemon.status.notices.current == {}

    await run.daemon.run(scenario)


async def test_slow_scrapers_hold_up_nobody_and_are_timed_out(monkeypatch):
    monkeypatch.setattr(http, "IDLE_SECONDS", 2.0)
    monkeypatch.setattr(http, "MOST_CONNECTIONS", 8)
    run = InProcess()

    async def scenario():
        slow = [await asyncio.open_connection("127.0.0.1", run.port) for _ in range(20)]
        for _, writer in slow:
            writer.write(b"GET /metrics HTTP/1.1\r\nHost: x\r\n")
        with socket.socket() as never_reads:
            never_reads.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            never_reads.connect(("127.0.0.1", run.port))
            never_reads.sendall(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 300)
            assert (await run.get("/metrics"))[0] == 200
        async with asyncio.timeout(10):
            ends = await asyncio.gather(*(r.read() for r, _ in slow), return_exceptions=True)
        assert all(end == b"" or isinstance(end, ConnectionError) for end in ends)
        assert run.counters.drops["too_many_connections"] >= 10

    await run.daemon.run(scenario)


@pytest.mark.parametrize("transport", ["udp", "tcp"])
async def test_hep_arrives_by_udp_and_by_tcp_split_anywhere(transport):
    address = Address("127.0.0.1", free_port())
    run = InProcess(hep=str(address))
    frames = [
        packets.hep(d.source, d.destination, d.payload)
        for d in audio(9).rtcp(interval=1, sender_reports=False)
    ]

    async def scenario():
        kind = socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM
        with socket.socket(type=kind) as sock:
            sock.connect(address)
            for cut, frame in enumerate(frames, start=1):
                for piece in (
                    [frame] if transport == "udp" else [frame[: 3 * cut], frame[3 * cut :]]
                ):
                    sock.send(piece)
                    await asyncio.sleep(1 if transport == "udp" else 0.5)
        streams = f"http://127.0.0.1:{run.port}/api/streams"
        await until(lambda: json.loads(fetch(streams)[1])["scored"])

    await run.daemon.run(scenario)
    assert run.counters.inputs["hep"] == len(frames)
    assert not +run.counters.rejects


async def test_hep_connections_that_are_slow_idle_or_not_hep_are_closed(monkeypatch):
    monkeypatch.setattr(hep, "FRAME_SECONDS", 0.3)
    monkeypatch.setattr(hep, "IDLE_SECONDS", 1.0)
    address = Address("127.0.0.1", free_port())
    run = InProcess(hep=str(address))

    async def scenario():
        for sent in (b"HEP3\xff\xff", b"", b"GET / HTTP/1.1\r\n"):
            reader, writer = await asyncio.open_connection(*address)
            writer.write(sent)
            assert await asyncio.wait_for(reader.read(), 10) == b""
            writer.close()

    await run.daemon.run(scenario)
    assert +run.counters.rejects == {"hep_timeout": 2, "hep_malformed": 1}
