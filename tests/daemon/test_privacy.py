"""Whoever can reach only the scrape port, or read the log, does not learn who calls whom."""

import contextlib
import socket

from tests.support import needs, packets
from tests.support.calls import T0, audio, in_order, video
from tests.support.daemon import free_port, play, qoemon, running

CNAME, CALL_ID, HOSTS = (
    "alice\x1b[31m@example.org",
    "call-of-alice",
    ("198.51.100.7", "203.0.113.9"),
)
CLIENT = "127.77.0.9"
SECRETS = ("alice", "bobby", *HOSTS, CLIENT, "the-key")


def call_by_hep():
    fields = {"cname": CNAME, "receiver_cname": "bobby", "hosts": HOSTS}
    reports = in_order(*(make(25, **fields).rtcp(interval=1) for make in (video, audio)))
    frames = [
        d._replace(
            payload=packets.hep(d.source, d.destination, d.payload, call_id=CALL_ID, key="the-key")
        )
        for d in reports
    ]
    bad = packets.hep((HOSTS[0], 1), (HOSTS[1], 2), b"alice", key="alice")
    return in_order(frames, [frames[0]._replace(time=T0, payload=bad)])


def everything_shown(daemon):
    (stream,) = daemon.api()["streams"]
    paths = ("/", "/metrics", "/api/streams", f"/api/streams/{stream['stream']}", "/-/ready")
    return "".join(daemon.get(path)[1] for path in paths) + daemon.log


@contextlib.contextmanager
def scoring_a_call(**settings):
    hep = ("127.0.0.1", free_port())
    with running(
        hep=f"127.0.0.1:{hep[1]}", hep_key="the-key", log_level="debug", **settings
    ) as daemon:
        assert play(call_by_hep(), hep, until=lambda: daemon.samples("qoemon_stream_mos"))
        yield daemon


def test_by_default_no_name_or_address_is_served_or_logged_but_the_host_can_ask():
    with scoring_a_call() as daemon:
        with socket.create_connection(
            ("127.0.0.1", daemon.port), source_address=(CLIENT, 0)
        ) as rude:
            rude.sendall(b"GET /alice HTTP/9\r\nbroken\r\n\r\n")
            rude.recv(100)
        shown = everything_shown(daemon)
        assert [secret for secret in SECRETS if secret in shown] == []
        assert "hep_key" in daemon.log
        assert daemon.api("?q=alice")["matching"] == 0

        stream, listen = daemon.api()["streams"][0]["stream"], f"--listen=127.0.0.1:{daemon.port}"
        answer = qoemon("whois", stream, listen).stdout
        assert all(part in answer for part in (r"alice\x1b[31m@", CALL_ID, *HOSTS))
        assert "no live or recent stream" in qoemon("whois", "0000", listen).stderr


def test_the_operator_can_turn_identities_on():
    with scoring_a_call(show_identities=True) as daemon:
        assert daemon.samples("qoemon_stream_info", cname=CNAME, call_id=CALL_ID)
        assert daemon.api("?q=alice")["streams"][0]["identity"]["sender"].startswith(HOSTS[0])
        assert "alice" not in daemon.log


def test_onnxruntime_keeps_no_telemetry(tmp_path):
    """With telemetry on, it stores a device id and its queue of events under the home folder."""
    (capture := tmp_path / "call.pcap").write_bytes(packets.pcap(video(6).rtp()))
    done = qoemon("analyze", capture, env={"HOME": str(tmp_path), "PYTHONPATH": str(needs.ROOT)})
    assert (done.returncode, done.stderr) == (0, "")
    assert list(tmp_path.iterdir()) == [capture]
