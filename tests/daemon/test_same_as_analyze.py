"""The daemon and `analyze` say the same of the same packets."""

import json
import socket
import time

import pytest

from tests.support import needs, netns
from tests.support.calls import T0, audio, in_order, video
from tests.support.daemon import analyze, running, wait_for

_LIVE_ONLY = ("stream", "call", "source", "identity", "picture_status", "history")


def flat(record, prefix=""):
    found = {}
    for name, value in record.items():
        if isinstance(value, dict) and name not in _LIVE_ONLY:
            found |= flat(value, f"{prefix}{name}.")
        elif name not in _LIVE_ONLY:
            found[prefix + name] = str(value) if isinstance(value, list) else value
    return found


def test_a_lossy_call_by_live_capture_and_from_tcpdumps_file(tmp_path):
    needs.program("tcpdump")
    picture, sound = video(16).losing(0.03, 2, 14), audio(16, port=5000).losing(0.03, 2, 14)
    sent = in_order(picture.rtp(), picture.retransmissions()[::2], sound.rtp())
    options = ["-n", "-Z", "root", "--immediate-mode", "-i", netns.INTERFACE, "udp"]
    live = {}
    with netns.network() as net:
        gateway, client = net.host("gateway"), net.host("client")
        with client.entered():
            sock = socket.socket(type=socket.SOCK_DGRAM)
        with (
            sock,
            gateway.entered(),
            gateway.started("tcpdump", "-w", tmp_path / "call.pcap", *options) as tcpdump,
            running("--capture", netns.INTERFACE) as daemon,
        ):

            def look():
                streams = json.loads(daemon.get("/api/streams")[1])["streams"]
                live.update({each["time"]: each for each in streams if each["mos"]})
                return max((each["time"] for each in streams), default=0)

            tcpdump.wait_until(lambda: "listening" in tcpdump.log)
            began = time.monotonic()
            for count, datagram in enumerate(sent):
                time.sleep(max(0, began + datagram.time - T0 - time.monotonic()))
                sock.sendto(datagram.payload, (gateway.address, 5000))
                if count % 150 == 0:
                    look()
            ended = time.time()
            wait_for(lambda: look() > ended)
    lines = analyze(tmp_path / "call.pcap", "--gateway", gateway.address)
    recorded = {line["time"]: line for line in lines if line["mos"]}
    assert len(recorded) >= 3 and live.keys() == recorded.keys()
    assert sum(line["video"]["packets_lost"] for line in recorded.values()) > 5
    for end, line in recorded.items():
        ours = flat(live[end])
        for name, value in flat(line).items():
            # Its times differ by microseconds, which may move a packet to the next window.
            near = pytest.approx(value, 0.02, 0.01) if type(value) in (int, float) else value
            assert ours[name] == near, name
