"""A real rtpbin sender and receiver, mirrored to a running daemon."""

import contextlib
import random
import select
import socket
import subprocess
import threading

from tests.support import needs
from tests.support.daemon import free_port, running, wait_for

SENDER = """rtpbin name=bin
videotestsrc is-live=true pattern=smpte horizontal-speed=4
 ! video/x-raw,width=320,height=180,framerate=25/1
 ! vp8enc deadline=1 cpu-used=8 end-usage=cbr target-bitrate=800000 keyframe-max-dist=50
 ! rtpvp8pay ! bin.send_rtp_sink_0
bin.send_rtp_src_0 ! udpsink host=127.0.0.1 port={path}
bin.send_rtcp_src_0 ! multiudpsink clients=127.0.0.1:{to_receiver},{mirror} sync=false async=false
udpsrc address=127.0.0.1 port={to_sender} ! bin.recv_rtcp_sink_0"""
RECEIVER = """rtpbin name=bin
udpsrc address=127.0.0.1 port={media}
 caps=application/x-rtp,media=video,clock-rate=90000,encoding-name=VP8,payload=96
 ! bin.recv_rtp_sink_0
bin. ! rtpvp8depay ! fakesink async=false
udpsrc address=127.0.0.1 port={to_receiver} ! bin.recv_rtcp_sink_0
bin.send_rtcp_src_0 ! multiudpsink clients=127.0.0.1:{to_sender},{mirror} sync=false async=false"""


@contextlib.contextmanager
def pipeline(text):
    with subprocess.Popen([needs.program("gst-launch-1.0"), "-q", *text.split()]) as process:
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def lossy_path(targets):
    """Yields its port, and an event that makes it lose 8% of what it passes on."""
    lossy, done, rng = threading.Event(), threading.Event(), random.Random(1)

    def relay():
        while not done.is_set():
            if select.select([sock], [], [], 0.1)[0]:
                packet = sock.recv(2000)
                for target in () if lossy.is_set() and rng.random() < 0.08 else targets:
                    sock.sendto(packet, target)

    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        thread = threading.Thread(target=relay)
        thread.start()
        try:
            yield sock.getsockname()[1], lossy
        finally:
            done.set()
            thread.join()


def test_the_gauge_falls_with_loss_comes_back_and_leaves_when_the_call_ends():
    promtool = needs.program("promtool")
    ports = {name: free_port() for name in ("media", "to_receiver", "to_sender")}
    # Both get the RTCP; only the first gets the RTP too.
    with running() as with_packets, running() as with_reports:
        daemons = (with_packets, with_reports)
        mirror = ",".join(f"127.0.0.1:{daemon.rtp[1]}" for daemon in daemons)

        def gauges():
            return [[s.value for s in daemon.samples("qoemon_stream_mos")] for daemon in daemons]

        def wait_until_each(holds, what):
            wait_for(lambda: all(len(g) == 1 and holds(g[0]) for g in gauges()), 45, what)

        with (
            lossy_path([("127.0.0.1", ports["media"]), with_packets.rtp]) as (path, lossy),
            pipeline(RECEIVER.format(mirror=mirror, **ports)),
            pipeline(SENDER.format(mirror=mirror, path=path, **ports)),
        ):
            wait_until_each(lambda mos: mos > 3.8, "a clean score")
            assert [d.api()["streams"][0]["evidence"] for d in daemons] == ["packets", "reports"]
            lossy.set()
            wait_until_each(lambda mos: mos < 2.4, "the fall")
            lossy.clear()
            metrics = with_packets.get("/metrics")[1]
            assert "qoemon_stream_frame_mos{" in metrics
            checked = subprocess.run(
                [promtool, "check", "metrics"], input=metrics, capture_output=True, text=True
            )
            assert (checked.returncode, checked.stderr) == (0, "")
            wait_until_each(lambda mos: mos > 3.8, "the recovery")

        wait_for(
            lambda: not any("qoemon_stream_info{" in d.get("/metrics")[1] for d in daemons), 40
        )
        for daemon in daemons:
            assert 'stream="' not in daemon.get("/metrics")[1]
            assert daemon.total("qoemon_streams") == 0
            assert daemon.total("qoemon_mos_count") >= 4
            assert daemon.stop() == 0
