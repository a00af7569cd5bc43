"""qoemon watches real MediaMTX by WHEP. The tests are the stages of one run, in order."""

import contextlib
import json
import re
import time
from types import SimpleNamespace

import pytest

from tests.gateways.media import FRAME_RATE, HEIGHT, VP9, WIDTH, encode_clip
from tests.gateways.watching import is_clean, streams_of, wait_for_stream
from tests.support import needs
from tests.support.daemon import fetch, running, wait_for
from tests.support.netns import network

TOKEN = "monitor:whep-s3"
CONFIGURATION = """
rtsp: true
rtspAddress: 127.0.0.1:8554
rtspTransports: [tcp]
rtmp: false
hls: false
srt: false
api: true
apiAddress: 127.0.0.1:9997
webrtc: true
webrtcAddress: {address}:8889
webrtcLocalUDPAddress: {address}:8189
webrtcICEServers2: []
authInternalUsers:
- {{user: any, ips: [127.0.0.1], permissions: [{{action: publish}}, {{action: api}}]}}
- {{user: monitor, pass: whep-s3, permissions: [{{action: read}}]}}
paths:
  all_others:
"""


def publishing(server, clip, path):
    source = ("-re", "-stream_loop", "-1", "-i", clip, "-c", "copy", "-strict", "experimental")
    target = ("-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://127.0.0.1:8554/{path}")
    return server.started(needs.program("ffmpeg"), "-v", "error", *source, *target)


def viewers(server):
    """None until MediaMTX answers."""
    with server.entered():
        status, body = fetch("http://127.0.0.1:9997/v3/webrtcsessions/list")
    return json.loads(body)["items"] if status == 200 else None


def watching(path):
    return lambda stream: stream["identity"]["name"].endswith(f"/{path}/whep")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mediamtx")
    with contextlib.ExitStack() as stack:
        keep = stack.enter_context
        net = keep(network())
        server, monitor = net.host("server"), net.host("monitor")
        clips = {
            "talk": encode_clip(folder / "talk.mkv", 4, keyframe_seconds=2),
            "mute": encode_clip(folder / "mute.mkv", 2, keyframe_seconds=2, video=VP9, audio=False),
        }
        settings = folder / "mediamtx.yml"
        settings.write_text(CONFIGURATION.format(address=server.address))
        mediamtx = keep(server.started(needs.program("mediamtx"), settings, cwd=folder))
        wait_for(lambda: viewers(server) is not None, what="MediaMTX")
        keep(monitor.entered())
        urls = ",".join(f"http://{server.address}:8889/{path}/whep?key=url-s3" for path in clips)
        daemon = keep(running(whep=urls, whep_token=TOKEN, show_identities=True))
        yield SimpleNamespace(**locals())


def test_a_stream_that_is_not_there_yet_is_a_notice(run):
    notice = "WHEP stream 1 is not being watched: it has no such stream now."
    wait_for(lambda: notice in run.daemon.api()["notices"])
    assert run.daemon.get("/-/ready")[0] == run.daemon.get("/-/healthy")[0] == 200


def test_an_encrypted_stream_gets_both_scores(run):
    run.publishers = {p: run.keep(publishing(run.server, c, p)) for p, c in run.clips.items()}
    stream = run.clean = wait_for_stream(run.daemon, lambda s: is_clean(s) and s["frame_mos"])
    video = stream["video"]
    assert (stream["source"], stream["direction"]) == ("whep", "downlink")
    assert stream["mos"] >= 3.7
    assert (video["codec"], video["width"], video["height"]) == ("h264", WIDTH, HEIGHT)
    assert video["frame_rate"] == pytest.approx(FRAME_RATE, abs=3)
    assert stream["audio"]["codec"] == "opus"


def test_so_does_video_alone_in_a_codec_that_aiortc_lacks(run):
    stream = wait_for_stream(run.daemon, lambda s: watching("mute")(s) and s["frame_mos"])
    assert (stream["video"]["codec"], stream["audio"]) == ("vp9", None)
    assert len(streams_of(run.daemon)) == 2
    assert run.daemon.api()["notices"] == []


def test_loss_lowers_the_score_and_nacks_mend_the_video(run):
    run.net.lose(10, run.server, run.monitor)
    bad = wait_for_stream(run.daemon, watching("talk"), time.time())
    run.net.heal()
    assert bad["mos"] < run.clean["mos"] - 0.3
    assert bad["audio"]["packets_lost"] > 0.03 * bad["audio"]["packets_expected"]
    assert bad["video"]["packets_lost"] < 0.04 * bad["video"]["packets_expected"]


def test_it_reconnects_and_leaves_no_ghost(run):
    run.publishers["talk"].stop()
    # Its goodbye is a single datagram, and does not always come.
    ended = re.compile("stream 1 is not being watched: (the connection ended|no media comes)")
    wait_for(lambda: ended.search(run.daemon.log))
    run.keep(publishing(run.server, run.clips["talk"], "talk"))
    wait_for_stream(
        run.daemon, lambda s: watching("talk")(s) and s["stream"] != run.clean["stream"]
    )
    wait_for(lambda: len(streams_of(run.daemon)) == 2, 10)


def test_it_deletes_its_resources_on_exit_and_logs_no_secret(run):
    assert len(viewers(run.server)) == 2
    deleted_before = run.mediamtx.log.count("closed: terminated")
    assert run.daemon.stop() == 0
    wait_for(lambda: viewers(run.server) == [], 3)
    # A viewer that merely hangs up is logged as "peer connection closed".
    wait_for(lambda: run.mediamtx.log.count("closed: terminated") == deleted_before + 2, 3)
    assert "-s3" not in run.daemon.log
