"""WHEP against servers that misbehave."""

import email.utils
import itertools
import logging
import time

import pytest
from aiohttp import web
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription, VideoStreamTrack
from yarl import URL

from qoemon.sources.remote import Answer, RemoteFault, remote
from qoemon.sources.whep import source
from qoemon.sources.whep.signalling import LARGEST_ANSWER, Signalling
from tests.gateways.servers import answering, inlet_of, listening, until
from tests.support.calls import Replay
from tests.support.netns import network


class Server:
    """Gives these answers to posts in turn, and the last one from then on."""

    def __init__(self, *answers):
        self.requests, self.times, self.offers = [], [], []
        self._answers = itertools.chain(answers, itertools.repeat(answers[-1]))

    async def handle(self, request):
        self.requests.append((request.method, request.path, request.headers.get("Authorization")))
        if request.method != "POST":
            return web.Response()
        self.times.append(time.monotonic())
        self.offers.append(await request.text())
        status, location, body = next(self._answers)
        return web.Response(status=status, headers=location and {"Location": location}, text=body)


async def offer_and_delete(url, token="t0ken"):
    async with remote(LARGEST_ANSWER) as server:
        signalling = Signalling(server, URL(url), token)
        answer = await signalling.offer("v=0")
        await signalling.delete()
        return answer.sdp


async def test_a_redirect_and_a_resource_on_the_same_server_are_followed():
    server = Server((307, "/b/whep", ""), (201, "sessions/1", "the answer"))
    async with answering(server.handle) as url:
        assert await offer_and_delete(f"{url}/a/whep") == "the answer"
    steps = [("POST", "/a/whep"), ("POST", "/b/whep"), ("DELETE", "/b/sessions/1")]
    assert server.requests == [(*step, "Bearer t0ken") for step in steps]


async def test_a_password_in_the_url_takes_the_tokens_place():
    server = Server((201, "/1", ""))
    async with answering(server.handle) as url:
        await offer_and_delete(url.replace("//", "//me:pw@"))
    assert [request[2] for request in server.requests] == ["Basic bWU6cHc="] * 2


@pytest.mark.parametrize("user", ["", "me:pw@"])
async def test_a_redirect_to_another_server_is_followed_without_the_secret(user):
    other = Server((201, "/1", "answer"))
    async with (
        answering(other.handle) as elsewhere,
        answering(Server((307, f"{elsewhere}/b", "")).handle) as url,
    ):
        assert await offer_and_delete(url.replace("//", f"//{user}")) == "answer"
    assert other.requests == [("POST", "/b", None), ("DELETE", "/1", None)]


async def test_a_redirect_never_leaves_tls():
    class Redirecting:
        async def request(self, method, url, headers, body):
            assert url.scheme == "https"
            return Answer(307, {"Location": str(url.with_scheme("http"))}, b"")

    with pytest.raises(RemoteFault, match="not as secure"):
        await Signalling(Redirecting(), URL("https://whep.invalid/"), "t0ken").offer("v=0")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, None, ""), "wants a valid whep_token"),
        ((500, None, ""), "HTTP status 500"),
        ((307, "/again", ""), "redirects too often"),
        ((307, "http://[", ""), "URL that is not valid"),
        ((406, "/1", "<html>"), "HTTP status 406"),
        ((201, None, "x" * (LARGEST_ANSWER + 1)), "too large"),
    ],
)
async def test_a_refusal_names_its_cause(answer, cause):
    async with answering(Server(answer).handle) as url:
        with pytest.raises(RemoteFault, match=cause):
            await offer_and_delete(url)


async def test_a_server_that_is_down_is_named_without_its_url():
    async with answering(Server((201, None, "")).handle) as url:
        pass
    with pytest.raises(RemoteFault, match=r"^it cannot be reached \(Connection refused\)$"):
        await offer_and_delete(f"{url}/s3cret")


@pytest.fixture
def host():
    """aiortc opens a socket on every interface, so it gets a host of its own."""
    with network() as net, net.host("viewer").entered():
        yield


@pytest.mark.parametrize("body", ["", "<html>", "v=0\r\nm=video 9 UDP/TLS/RTP/SAVPF 96\r\n"])
async def test_a_bad_answer_is_deleted_and_tried_again(host, monkeypatch, caplog, body):
    monkeypatch.setattr(source, "FIRST_RETRY_SECONDS", 0.1)
    caplog.set_level(logging.DEBUG, "qoemon")
    server, inlet = Server((201, "/s3cret/1", body)), inlet_of(Replay.start())
    async with (
        answering(server.handle) as url,
        listening(source.Whep(2, f"{url}/s3cret?k=s3cret", "s3cret", True, inlet)),
    ):
        await until(lambda: len(server.requests) >= 8)
    assert [request[0] for request in server.requests[:8]] == ["POST", "DELETE"] * 4
    waits = [later - earlier for earlier, later in itertools.pairwise(server.times)]
    assert all(wait >= 0.08 * 2**number for number, wait in enumerate(waits))
    notice = "WHEP stream 2 is not being watched: its answer is not SDP that fits the offer."
    assert [r.getMessage() for r in caplog.records if r.name == "qoemon"] == [notice]
    assert all(codec in server.offers[0] for codec in ("H264", "VP8", "VP9", "AV1", "H265"))


@pytest.mark.parametrize("as_date", [False, True])
async def test_a_stream_that_is_not_live_is_tried_when_the_server_says(host, monkeypatch, as_date):
    monkeypatch.setattr(source, "FIRST_RETRY_SECONDS", 0.01)
    times = []

    async def not_live(_request):
        times.append(time.monotonic())
        when = email.utils.formatdate(time.time() + 2, usegmt=True) if as_date else "1"
        return web.Response(status=409, headers={"Retry-After": when})

    inlet = inlet_of(Replay.start())
    async with answering(not_live) as url, listening(source.Whep(1, url, None, True, inlet)):
        await until(lambda: len(times) >= 2)
    assert times[1] - times[0] >= 0.9
    assert "nobody is publishing" in inlet.notices.current["whep 1"]


async def test_a_counter_offer_is_answered_and_its_media_comes(host):
    peer, requests = RTCPeerConnection(RTCConfiguration(iceServers=[])), []
    peer.addTransceiver(VideoStreamTrack(), "sendonly")

    async def countering(request):
        requests.append((request.method, request.path))
        if request.method == "POST":
            await peer.setLocalDescription(await peer.createOffer())
            sdp = peer.localDescription.sdp
            return web.Response(status=406, headers={"Location": "/1"}, text=sdp)
        if request.method == "PATCH":
            await peer.setRemoteDescription(RTCSessionDescription(await request.text(), "answer"))
        return web.Response(status=204)

    inlet = inlet_of(Replay.start())
    try:
        async with answering(countering) as url, listening(source.Whep(1, url, None, True, inlet)):
            await until(lambda: inlet.counters.inputs["whep"] > 10)
    finally:
        await peer.close()
    assert requests == [("POST", "/"), ("PATCH", "/1"), ("DELETE", "/1")]
