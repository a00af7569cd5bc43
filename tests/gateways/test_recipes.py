"""Each recipe of docs/gateways.md gives a score. mediasoup's is in test_real_mediasoup.py."""

import contextlib
from pathlib import Path

import pytest

from tests.gateways.janus_server import ROOM, participant
from tests.gateways.media import encode_clip
from tests.gateways.recipes import blocks, following
from tests.gateways.test_real_mediamtx import publishing
from tests.gateways.watching import streams_of, wait_for_stream
from tests.support import needs
from tests.support.daemon import fetch, wait_for
from tests.support.netns import network


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode_clip(tmp_path_factory.mktemp("clip") / "clip.ts", 2, keyframe_seconds=2)


@pytest.fixture
def keep():
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def net(keep):
    return keep(network())


def test_janus_names_and_scores_a_call_that_is_under_way(net, keep, clip, tmp_path):
    gateway, alice = net.host("gateway"), net.host("alice")
    needs.program("janus")
    for text in blocks("Janus", "ini"):
        (tmp_path / text.split()[1]).write_text(text)
    room = f'room-{ROOM}: {{ videocodec = "h264"; h264_profile = "42e01f" }}\n'
    (tmp_path / "janus.plugin.videoroom.jcfg").write_text(room)
    # Only the modules that the recipe uses, since the others would listen and connect too.
    modules = {"plugins": "videoroom", "transports": "http", "events": "sampleevh"}
    for kind, name in modules.items():
        library = next(Path("/usr/lib").glob(f"*/janus/{kind}/libjanus_{name}.so"))
        (tmp_path / kind).mkdir()
        (tmp_path / kind / library.name).symlink_to(library)
    folders = "".join(f'{kind}_folder = "{tmp_path / kind}"; ' for kind in modules)
    core = tmp_path / "janus.jcfg"
    core.write_text(core.read_text().replace("general: { ", "general: { " + folders))
    keep(gateway.entered())
    janus = keep(gateway.started("janus", "-o", "-F", tmp_path, "-C", core))
    wait_for(lambda: fetch("http://127.0.0.1:8088/janus/info")[0] == 200)
    keep(participant(alice, gateway, "publish", 11, "alice", clip))
    # Janus tries each batch of events for 3 s. The one under way and the next hold the join.
    lost = janus.log.count("event lost")
    wait_for(lambda: janus.log.count("event lost") >= lost + 2)
    daemon = keep(following("Janus", gateway, tmp_path, show_identities=True))
    stream = wait_for_stream(daemon, lambda stream: stream["frame_mos"])
    assert (stream["identity"]["room"], stream["identity"]["name"]) == (str(ROOM), "alice")
    assert daemon.total("qoemon_input_total", source="janus_admin") > 0
    assert daemon.api()["notices"] == []


@pytest.mark.parametrize(("heading", "source"), [("Capture", "capture"), ("A mirror port", "udp")])
def test_plain_rtp_is_scored(net, keep, clip, tmp_path, heading, source):
    gateway = keep(net.host("gateway").entered())
    daemon = keep(following(heading, gateway, tmp_path))
    video = ("-v", "error", "-re", "-stream_loop", "-1", "-i", clip, "-an", "-c", "copy")
    keep(gateway.started(needs.program("ffmpeg"), *video, "-f", "rtp", "rtp://127.0.0.1:5004"))
    wait_for_stream(daemon, source=source)
    assert len(streams_of(daemon)) == 1


def test_whep_watches_mediamtx(net, keep, clip, tmp_path):
    gateway = keep(net.host("gateway").entered())
    settings = tmp_path / "mediamtx.yml"
    settings.write_text("rtmp: false\nhls: false\nsrt: false\npaths:\n  all_others:\n")
    server = keep(gateway.started(needs.program("mediamtx"), settings, cwd=tmp_path))
    server.wait_until(lambda: ":8889" in server.log)
    keep(publishing(gateway, clip, "mystream"))
    server.wait_until(lambda: "is publishing" in server.log)
    wait_for_stream(keep(following("WHEP", gateway, tmp_path)), source="whep")
