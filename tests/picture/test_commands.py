"""Picture scores as a user gets them: from the daemon, and from `analyze`."""

import os
import signal
import statistics
import subprocess

import pytest
from PIL import Image

from tests.picture.processes import decoders
from tests.picture.senders import scene
from tests.support import needs
from tests.support.daemon import analyze, running, wait_for


def test_live_4k_from_ffmpeg_shows_both_gauges_and_outlives_its_decoder(tmp_path):
    ffmpeg = [needs.program("ffmpeg"), "-nostdin", "-v", "error"]
    still, clip = tmp_path / "still.bmp", tmp_path / "clip.mp4"
    Image.fromarray(scene(1920, 1080)).resize((3840, 2160)).save(still)
    encode = "-frames:v 15 -pix_fmt yuv420p -c:v libx264 -preset ultrafast -qp 35"
    encode += " -x264-params repeat-headers=1"
    subprocess.run(
        [*ffmpeg, "-loop", "1", "-r", "15", "-i", still, *encode.split(), clip], check=True
    )
    with running() as daemon:
        assert decoders(daemon.process.pid) == []
        play = "-t 120 -c copy -f rtp rtp://{0}:{1}?rtcpport={1}"
        command = [*ffmpeg, "-re", "-stream_loop", "-1", "-i", clip]
        with subprocess.Popen([*command, *play.format(*daemon.rtp).split()]) as sender:
            try:
                (picture,) = wait_for(lambda: daemon.samples("qoemon_stream_frame_mos"), 60)
                (network,) = wait_for(lambda: daemon.samples("qoemon_stream_mos"))
                assert picture.labels == network.labels
                assert 1 <= picture.value <= 5
                assert daemon.total("qoemon_stream_width_pixels") == 3840

                (first,) = decoders(daemon.process.pid)
                os.kill(first, signal.SIGKILL)
                wait_for(lambda: daemon.total("qoemon_restarts_total") == 1)
                wait_for(lambda: decoders(daemon.process.pid))
                assert daemon.samples("qoemon_stream_mos")
            finally:
                sender.kill()
        (second,) = decoders(daemon.process.pid)
        assert daemon.stop() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(second, 0)


def video_rows(name):
    return [row for row in analyze(needs.shared(f"captures/{name}")) if row["video"]]


def test_loss_lowers_the_picture_score_and_freezes_the_picture():
    clean, lossy = (video_rows(f"recorded/gst_loss{n}_receiver.pcap") for n in (0, 5))
    clean_mos = statistics.mean(row["frame_mos"] for row in clean)
    lossy_mos = statistics.mean(row["frame_mos"] for row in lossy[1:])
    assert clean_mos >= 3.5
    assert lossy_mos <= clean_mos - 0.3
    assert {row["video"]["frozen_seconds"] for row in clean[1:]} == {0}
    assert all(0 < row["video"]["frozen_seconds"] < 1 for row in lossy[2:])


@pytest.mark.parametrize(
    ("name", "status", "width"),
    [
        ("public/h264_ipv6.pcap", "scored", 848),
        ("public/webrtc_av1.pcap", "scored", 640),
        ("public/webrtc_vp8.pcap", "scored", 240),
        ("public/webrtc_h264.pcap", "too small or blank to judge", 640),  # A dark camera.
        ("public/webrtc_vp9.pcap", "waiting for a keyframe", None),
        ("recorded/janus_rtp_forward.pcap", "scored", 1280),
        ("recorded/janus_webrtc_srtp.pcap", "payload is encrypted or of an unknown codec", None),
    ],
)
def test_real_captures(name, status, width):
    row = video_rows(name)[-1]
    assert (row["picture_status"], row["video"]["width"]) == (status, width)
    assert (row["frame_mos"] is not None) == (status == "scored")
    # The Janus call's last window has a repair that came 0.16 s late.
    assert (row["video"]["frozen_seconds"] or 0) <= (0.25 if "janus" in name else 0)
