"""Two GStreamer endpoints call each other through real rtpengine, which reports by HEP."""

import contextlib
import re
import socket
import time

from tests.gateways.media import encode_clip, repeat_clip
from tests.gateways.watching import is_clean, streams_of, wait_for_stream
from tests.support import needs
from tests.support.daemon import running, wait_for
from tests.support.netns import network

CONTROL, HEP = ("127.0.0.1", 2223), "127.0.0.1:9060"
MEDIA = {"audio": (6000, 111, "OPUS", 48_000), "video": (6002, 96, "H264", 90_000)}
PAYLOADERS = {"audio": "rtpopuspay", "video": "h264parse ! rtph264pay config-interval=-1"}
SSRCS = {"alice": {"audio": 1001, "video": 1002}, "bob": {"audio": 2001, "video": 2002}}


def bencode(value):
    if isinstance(value, dict):
        return "d" + "".join(bencode(key) + bencode(item) for key, item in value.items()) + "e"
    if isinstance(value, list):
        return "l" + "".join(map(bencode, value)) + "e"
    return f"{len(value)}:{value}"


def control(**command):
    """rtpengine's answer, or None if there is none."""
    with socket.socket(type=socket.SOCK_DGRAM) as sock, contextlib.suppress(TimeoutError):
        sock.settimeout(2)
        sock.sendto(f"{time.time_ns()} {bencode(command)}".encode(), CONTROL)
        return sock.recv(65535).decode()
    return None


def negotiate(command, host, tags):
    """Gives rtpengine a party's SDP. Returns the ports that the other party is to send to."""
    lines = ["v=0", f"o=- 1 1 IN IP4 {host.address}", "s=-", f"c=IN IP4 {host.address}", "t=0 0"]
    for kind, (port, number, codec, rate) in MEDIA.items():
        channels = "/2" if kind == "audio" else ""
        lines += [
            f"m={kind} {port} RTP/AVP {number}",
            f"a=rtpmap:{number} {codec}/{rate}{channels}",
        ]
    # GStreamer sends from other ports than it receives on.
    call = {"call-id": "the-call", "sdp": "\r\n".join([*lines, ""]), "flags": ["asymmetric"]}
    answer = control(command=command, **call, **tags)
    return {kind: int(port) for kind, port in re.findall(r"m=(audio|video) (\d+)", answer)}


def endpoint(name, clip, relay, ports):
    pipeline = f"rtpbin name=rtp filesrc location={clip} ! matroskademux name=clip"
    for n, (kind, (port, number, codec, rate)) in enumerate(MEDIA.items()):
        caps = f"application/x-rtp,media={kind},clock-rate={rate},encoding-name={codec}"
        pipeline += f"""
            clip.{kind}_0 ! queue ! {PAYLOADERS[kind]} pt={number} ssrc={SSRCS[name][kind]}
                ! rtp.send_rtp_sink_{n}
            rtp.send_rtp_src_{n} ! udpsink host={relay} port={ports[kind]} async=false
            rtp.send_rtcp_src_{n}
                ! udpsink host={relay} port={ports[kind] + 1} sync=false async=false
            udpsrc port={port} caps={caps},payload={number} ! rtp.recv_rtp_sink_{n}
            udpsrc port={port + 1} ! rtp.recv_rtcp_sink_{n}"""
    for depayloader in ("rtpopusdepay", "rtph264depay"):
        pipeline += f" rtp. ! {depayloader} ! fakesink async=false"
    return needs.program("gst-launch-1.0"), *pipeline.split()


def sent_by(name, condition):
    return lambda stream: stream["video"]["ssrc"] == SSRCS[name]["video"] and condition(stream)


def test_loss_on_one_leg_lowers_that_leg_alone(tmp_path):
    with contextlib.ExitStack() as stack:
        keep = stack.enter_context
        net = keep(network())
        gateway, alice, bob = (net.host(name) for name in ("gateway", "alice", "bob"))
        clip = repeat_clip(encode_clip(tmp_path / "clip.mkv", 2, keyframe_seconds=2), 120)
        keep(gateway.entered())
        daemon = keep(running(hep=HEP, show_identities=True))
        options = f"""--config-file=none --table=-1 --foreground --log-stderr --num-threads=2
            --interface={gateway.address} --listen-ng={CONTROL[0]}:{CONTROL[1]}
            --homer={HEP} --homer-protocol=udp --homer-id=1"""
        keep(gateway.started(needs.program("rtpengine"), *options.split()))
        wait_for(lambda: control(command="ping"), what="rtpengine")
        for_bob = negotiate("offer", alice, {"from-tag": "a"})
        for_alice = negotiate("answer", bob, {"from-tag": "a", "to-tag": "b"})
        keep(alice.started(*endpoint("alice", clip, gateway.address, for_alice)))
        keep(bob.started(*endpoint("bob", clip, gateway.address, for_bob)))

        clean = {name: wait_for_stream(daemon, sent_by(name, is_clean)) for name in SSRCS}
        for name, stream in clean.items():
            assert stream["mos"] >= 3.7
            assert stream["audio"]["ssrc"] == SSRCS[name]["audio"]
            assert (stream["source"], stream["identity"]["call_id"]) == ("hep", "the-call")

        net.lose(5, gateway, bob)
        since, limit = time.time(), clean["alice"]["mos"] - 0.8
        lossy = wait_for_stream(daemon, sent_by("alice", lambda s: s["mos"] < limit), since)
        assert lossy["stream"] == clean["alice"]["stream"]
        spared = wait_for_stream(daemon, sent_by("bob", is_clean), since)
        assert spared["mos"] >= 3.7
        assert len(streams_of(daemon)) == 2
