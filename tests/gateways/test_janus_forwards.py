"""Forwards, against a made-up Janus API and on the test's clock."""

import asyncio
import contextlib
import itertools
import socket
import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from qoemon.address import Address
from qoemon.inputs import Forwarded, Left, Traffic
from qoemon.pictures.interface import PictureReading
from qoemon.sources.allowance import Allowance
from qoemon.sources.janus import forwards
from qoemon.sources.janus.api import Credentials
from qoemon.sources.keyframes import KeyframeNeed
from qoemon.wire.datagrams import Datagrams, Flow
from tests.gateways.events import Monitor, event, medium, of_the_room, on_time
from tests.gateways.servers import answering, inlet_of, listening, until
from tests.support.calls import T0
from tests.support.daemon import free_port
from tests.support.packets import rtp


class Api:
    def __init__(self):
        self.forwards, self.asked, self.sessions = {}, 0, 0
        self.refusal = self.raw_answer = None
        self.loses_answers = False
        self._ids = itertools.count(1)

    async def handle(self, request):
        message = await request.json()
        if self.raw_answer:
            return self.raw_answer()
        self.sessions += {"create": 1, "destroy": -1}.get(message["janus"], 0)
        if message["janus"] != "message":
            return web.json_response({"janus": "success", "data": {"id": 1}})
        data = getattr(self, "_" + message["body"]["request"])(message["body"])
        if "forwarders" in data and self.loses_answers:
            return web.Response(status=502)
        return web.json_response({"janus": "success", "plugindata": {"data": data}})

    def _list(self, _):
        return {"list": [{"room": 7, "num_participants": 1}]}

    def _rtp_forward(self, body):
        self.asked += 1
        if self.refusal:
            return {"error_code": self.refusal, "error": "words of the server's"}
        made = body["streams"][0] | {"host": body["host"], "stream_id": next(self._ids)}
        self.forwards[made["stream_id"]] = made | {"publisher_id": body["publisher_id"]}
        return {"forwarders": [made]}

    def _listforwarders(self, _):
        return {"publishers": [each | {"forwarders": [each]} for each in self.forwards.values()]}

    def _stop_rtp_forward(self, body):
        del self.forwards[body["stream_id"]]
        return {}


def publishing(seconds, handle=1):
    joined = of_the_room(0, "joined", handle, id=10 * handle)
    audio = medium(seconds, media="audio", mid="0", handle=handle)
    return on_time([joined, *audio, *medium(seconds, handle=handle)])


@contextlib.asynccontextmanager
async def forwarding(api, publishers=1, spare_cores=0.5):
    monitor = Monitor().post([r for n in range(publishers) for r in publishing(3, n + 1)])
    it = SimpleNamespace(now=T0 + 3, monitor=monitor, address=Address("127.0.0.1", free_port()))
    began = time.monotonic()
    clock = SimpleNamespace(
        now=lambda: it.now + time.monotonic() - began, ahead_of_wall=lambda: 0.0
    )
    inlet, allowance = inlet_of(monitor.replay, clock), Allowance(0.5, lambda: spare_cores)
    it.notices = inlet.notices.current
    async with answering(api.handle) as url:
        source = forwards.Forwards(
            url, Credentials(), it.address, monitor.follower, allowance, inlet
        )
        async with listening(source):
            yield it


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(forwards, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr(forwards, "_FAULT_SECONDS", 0.01)


async def test_a_place_that_comes_free_goes_to_the_next_publisher():
    api = Api()
    async with forwarding(api, publishers=3, spare_cores=0.1) as it:
        (first,) = (await until(lambda: api.forwards)).values()
        assert (first["mid"], first["publisher_id"]) == ("1", 10)
        await asyncio.sleep(0.2)
        assert api.asked == 1
        it.monitor.post([(it.now, [event(3, 16, {"connection": "hangup"})])])
        await until(lambda: [each["publisher_id"] for each in api.forwards.values()] == [20])
        await until(lambda: api.sessions == 0)
    assert (api.forwards, api.sessions) == ({}, 0)


async def test_a_refusal_is_a_notice_and_is_not_repeated_at_once():
    api = Api()
    api.refusal = 433
    async with forwarding(api) as it:
        (notice,) = (await until(lambda: it.notices)).values()
        assert notice.endswith("it wants another janus_admin_key or janus_room_secret.")
        await asyncio.sleep(0.2)
        assert api.asked == 1
        api.refusal, it.now = None, T0 + 40
        it.monitor.post(publishing(40))
        await until(lambda: api.forwards and not it.notices)


async def test_a_forward_whose_answer_was_lost_is_stopped():
    api = Api()
    api.loses_answers = True
    async with forwarding(api):
        await until(lambda: api.asked and not api.forwards)


async def test_a_forward_that_never_arrives_is_a_notice():
    api = Api()
    async with forwarding(api) as it:
        await until(lambda: api.forwards and not api.sessions)
        it.now = T0 + 30
        it.monitor.post(publishing(30))
        await until(lambda: not api.forwards)
        assert "none reaches the address janus_forward" in it.notices["janus_forward"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: web.Response(text="<html>"), "its answer is not that of Janus 1"),
        (lambda: web.json_response({"janus": "success", "data": []}), "not that of Janus 1"),
        (lambda: web.json_response({"janus": "error", "error": {"code": 403}}), "janus_api_secret"),
        (lambda: web.Response(status=307, headers={"Location": "/x"}), "HTTP status 307"),
    ],
)
async def test_an_api_at_fault_is_a_notice_until_it_mends(answer, cause):
    api = Api()
    api.raw_answer = answer
    async with forwarding(api) as it:
        assert cause in (await until(lambda: it.notices))["janus_api"]
        api.raw_answer = None
        await until(lambda: api.forwards and not it.notices)


async def test_rtp_that_was_not_asked_for_makes_no_stream():
    async with forwarding(Api(), publishers=0) as it:
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            for number in range(30):
                sock.sendto(rtp(77, number, 3600 * number), it.address)
        await until(lambda: it.monitor.counters.rejects["janus_stray_forward"] == 30)
    assert it.monitor.finish().streams == []


@pytest.mark.parametrize("offset", [0.1, 1.0, 2.5, 4.0, 4.9])
def test_a_forwards_start_and_stop_show_as_neither_loss_nor_dip(offset):
    monitor, requests = Monitor(), publishing(70)
    for second in range(70):
        monitor.post([each for each in requests if int(each[0] - T0) == second])
        packets = [
            (T0 + n / 100, rtp(77, n, n // 4 * 3600, bytes(988), marker=n % 4 == 3))
            for n in range(100 * second, 100 * second + 100)
            if 10 < n / 100 - offset < 20 or 50 < n / 100 - offset < 60
        ]
        if packets:
            (video,) = monitor.follower.published_videos(T0 + second)
            take = monitor.replay.engine.take
            take(Forwarded(T0 + second, "janus", video.described.track, forwards.FORWARD, 77))
            batch = Datagrams.of(*zip(*packets, strict=True), [Flow()], [0] * len(packets))
            take(Traffic(forwards.FORWARD, batch))
    replay = monitor.finish()
    (scores,) = replay.streams
    assert {score.model for score in scores} == {"narx"}
    assert {score.evidence for score in scores} == {"reports", "packets"}
    assert replay.lost("video") == 0
    assert max(replay.mos) - min(replay.mos) < 0.15


def test_a_forward_that_outruns_its_statistics_joins_their_stream():
    monitor, requests = Monitor(), publishing(12)
    (video,) = monitor.post(requests[:2] + requests[13:14]).follower.published_videos(T0 + 1)
    take = monitor.replay.engine.take
    take(Forwarded(T0 + 0.4, "janus", video.described.track, forwards.FORWARD, 77))
    packets = [
        (T0 + n / 100, rtp(77, n, n // 4 * 3600, bytes(988), marker=n % 4 == 3))
        for n in range(50, 1100)
    ]
    batch = Datagrams.of(*zip(*packets, strict=True), [Flow()], [0] * len(packets))
    take(Traffic(forwards.FORWARD, batch))
    assert len(monitor.post(requests[4:13] + requests[16:]).finish().streams) == 1


def test_forwards_grow_to_fit_the_budget_and_shrink_when_they_cost_more():
    started, cores_each = [], 0.04

    def spare_cores():
        used = sum(cores_each * min((now - start) / 10, 1) for start in started)
        return 0.475 - used

    allowance, counts = Allowance(0.5, spare_cores), []
    for now in range(600):
        cores_each = 0.04 if now < 200 else 0.1
        if allowance.is_exceeded(len(started), now):
            started.pop()
        elif allowance.has_room(len(started), now):
            started.append(now)
            allowance.note_start(now)
        counts.append(len(started))
    assert max(counts) == counts[199] == 10
    assert set(counts[400:]) == {4}


@pytest.mark.parametrize(
    ("picture", "lossy", "expected"),
    [
        (PictureReading("scored", 3.0), False, []),
        (PictureReading("too small or blank to judge"), False, []),
        (PictureReading("waiting for a keyframe"), False, [12, 36, 84, 180]),
        (PictureReading("scored", 3.0), True, list(range(5, 200, 5))),
    ],
)
def test_keyframes_are_asked_for_only_as_needed(picture, lossy, expected):
    need = KeyframeNeed()
    never = float("-inf")
    assert need.is_due(0, [], never)
    asked = [now for now in range(200) if need.is_due(now, [picture], now if lossy else never)]
    assert asked == expected


def test_a_forward_ends_with_its_publisher_and_the_stream_keeps_its_owner():
    monitor, requests = Monitor(), on_time([of_the_room(0, "joined", id=10), *medium(30)])
    for second in range(60):
        monitor.post([each for each in requests if int(each[0] - T0) == second])
        take = monitor.replay.engine.take
        if 5 < second < 30:
            (video,) = monitor.follower.published_videos(T0 + second)
            packets = [
                (T0 + n / 100, rtp(77, n, n // 4 * 3600, bytes(988), marker=n % 4 == 3))
                for n in range(100 * second, 100 * second + 100)
            ]
            take(Forwarded(T0 + second, "janus", video.described.track, forwards.FORWARD, 77))
            batch = Datagrams.of(*zip(*packets, strict=True), [Flow()], [0] * len(packets))
            take(Traffic(forwards.FORWARD, batch))
        if second == 30:
            take(Left(T0 + 30, "janus", video.described.track))
        for update in monitor.replay.engine.advance(T0 + second):
            for place in range(len(update.windows or ())):
                assert update.windows["source"][place] == "janus"
                assert update.windows["end"][place] <= T0 + 35
            monitor.replay.take([update])
    assert len(monitor.replay.ended) == 1 and len(monitor.replay.mos) >= 5
