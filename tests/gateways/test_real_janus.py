"""One call through real Janus, watched by two daemons: by its events, and by capture alone.

The tests are the stages of that call, in order.
"""

import contextlib
import time
from types import SimpleNamespace

import pytest

from lab.janus import ADMIN_API, ADMIN_SECRET
from tests.gateways import janus_server
from tests.gateways.janus_server import ask_videoroom, forwards, janus, participant
from tests.gateways.media import FRAME_RATE, HEIGHT, WIDTH, encode_clip
from tests.gateways.watching import is_clean, streams_of, wait_for_stream
from tests.support.daemon import running, wait_for
from tests.support.netns import INTERFACE, network

BY_EVENTS = {
    "janus_events": f"127.0.0.1:{janus_server.EVENTS_PORT}",
    "janus_events_secret": janus_server.EVENTS_SECRET,
    "janus_api": janus_server.API,
    "janus_api_secret": janus_server.API_SECRET,
    "janus_admin_key": janus_server.ADMIN_KEY,
    "janus_room_secret": janus_server.ROOM_SECRET,
    "show_identities": True,
}
LOSS_PERCENT = 15
LEAST_FALL = 0.5
WAYS = pytest.mark.parametrize("way", ["events", "capture"])


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    folder = tmp_path_factory.mktemp("janus")
    with contextlib.ExitStack() as stack:
        keep = stack.enter_context
        net = keep(network())
        gateway, alice, bob = (net.host(name) for name in ("gateway", "alice", "bob"))
        clip = encode_clip(folder / "clip.ts", seconds=20, keyframe_seconds=20)
        keep(gateway.entered())
        keep(janus(gateway, folder))
        daemons = {
            "events": keep(running(**BY_EVENTS)),
            "capture": keep(running(capture=INTERFACE)),
        }
        publisher = keep(participant(alice, gateway, "publish", 11, "alice", clip))
        viewer = keep(participant(bob, gateway, "subscribe", 22, "bob", 11))
        clean = {
            (way, direction): wait_for_stream(daemon, is_clean, direction=direction)
            for way, daemon in daemons.items()
            for direction in ("uplink", "downlink")
        }
        legs = {"uplink": (alice, gateway), "downlink": (gateway, bob)}
        yield SimpleNamespace(
            net=net, legs=legs, daemons=daemons, clean=clean, clients=(publisher, viewer)
        )


def lossy(call, direction):
    call.net.lose(LOSS_PERCENT, *call.legs[direction])
    yield time.time()
    call.net.heal()


@WAYS
def test_a_clean_call_is_two_good_streams(call, way):
    directions = [stream["direction"] for stream in streams_of(call.daemons[way])]
    assert sorted(directions) == ["downlink", "uplink"]
    assert all(call.clean[way, direction]["mos"] > 3.3 for direction in directions)


def test_events_name_the_room_and_agree_with_the_wire(call):
    for direction, name in (("uplink", "alice"), ("downlink", "alice to bob")):
        told, seen = call.clean["events", direction], call.clean["capture", direction]
        assert (told["identity"]["room"], told["identity"]["name"]) == ("1234", name)
        assert (told["video"]["codec"], told["audio"]["codec"]) == ("h264", "opus")
        assert all(told[kind]["ssrc"] == seen[kind]["ssrc"] for kind in ("video", "audio"))
        assert told["video"]["bitrate"] == pytest.approx(seen["video"]["bitrate"], rel=0.35)


def test_the_publishers_one_stream_carries_both_scores(call):
    daemon = call.daemons["events"]
    stream = wait_for_stream(daemon, lambda s: s["frame_mos"] and s["video"]["frame_rate"])
    assert stream["stream"] == call.clean["events", "uplink"]["stream"]
    assert (stream["video"]["width"], stream["video"]["height"]) == (WIDTH, HEIGHT)
    assert stream["video"]["frame_rate"] == pytest.approx(FRAME_RATE, abs=4)
    assert stream["video"]["packets_lost"] == 0
    assert len(streams_of(daemon)) == 2
    assert [each["type"] for each in forwards()] == ["video"]
    # Once for the subscriber and once for qoemon, which does not go on asking.
    assert 2 <= call.clients[0].log.count("asked for a keyframe") <= 4
    assert daemon.api()["notices"] == []
    assert daemon.total("qoemon_rejects_total") == 0


class TestLossOnTheDownlink:
    @pytest.fixture(scope="class")
    @staticmethod
    def since(call):
        yield from lossy(call, "downlink")

    @WAYS
    def test_lowers_that_leg_alone(self, call, since, way):
        daemon, limit = call.daemons[way], call.clean[way, "downlink"]["mos"] - LEAST_FALL
        bad = wait_for_stream(daemon, lambda s: s["mos"] < limit, since, direction="downlink")
        assert bad["estimated"]
        assert bad["audio"]["packets_lost"] > bad["video"]["packets_lost"]
        spared = wait_for_stream(daemon, is_clean, since, direction="uplink")
        assert spared["mos"] > bad["mos"] + LEAST_FALL / 2


class TestLossOnTheUplink:
    @pytest.fixture(scope="class")
    @staticmethod
    def since(call):
        yield from lossy(call, "uplink")

    @WAYS
    def test_lowers_that_leg(self, call, since, way):
        daemon, limit = call.daemons[way], call.clean[way, "uplink"]["mos"] - LEAST_FALL
        bad = wait_for_stream(daemon, lambda s: s["mos"] < limit, since, direction="uplink")
        video, audio = (
            bad[kind]["packets_lost"] / bad[kind]["packets_expected"] for kind in ("video", "audio")
        )
        assert audio == pytest.approx(LOSS_PERCENT / 100, abs=0.1)
        assert video < LOSS_PERCENT / 100 * 0.7  # retransmission mends much of it
        assert len(streams_of(daemon)) == 2


def test_forwards_stop_on_exit(call):
    assert forwards()
    assert call.daemons["events"].stop() == 0
    assert forwards() == []
    assert "-s3" not in call.daemons["events"].log


def test_the_admin_api_names_a_call_under_way_and_joins_it_to_a_capture(call):
    call.daemons["capture"].stop()
    admin = {"janus_admin_api": ADMIN_API, "janus_admin_secret": ADMIN_SECRET}
    with running(**BY_EVENTS, **admin, capture="any") as daemon:
        for direction, name in (("uplink", "alice"), ("downlink", "alice to bob")):
            stream = wait_for_stream(daemon, is_clean, direction=direction, source="janus")
            assert (stream["identity"]["room"], stream["identity"]["name"]) == ("1234", name)
            assert stream["evidence"] == "packets"
        wait_for_stream(daemon, lambda s: s["frame_mos"], direction="uplink", source="janus")
        wait_for(lambda: len(streams_of(daemon)) == 2, what="each stream to be listed once")
        assert "-s3" not in daemon.log


def test_a_daemon_that_starts_in_mid_call(call):
    for port in (janus_server.EVENTS_PORT, 7000):  # one left by a killed qoemon, and another's
        streams = [{"mid": "1", "port": port}]
        ask_videoroom(request="rtp_forward", publisher_id=11, host="127.0.0.1", streams=streams)
    with running(**BY_EVENTS) as daemon:
        wait_for(lambda: [each["port"] for each in forwards()] == [7000], what="tidying")
        for direction in ("uplink", "downlink"):
            wait_for_stream(daemon, is_clean, direction=direction)
        assert len(streams_of(daemon)) == 2

        for client in call.clients:
            client.stop()
        wait_for(lambda: not streams_of(daemon), 14, "the streams to end before they fall idle")
