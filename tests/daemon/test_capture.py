"""Live capture, in network namespaces."""

import contextlib
import random
import signal
import socket
import struct
import threading
import time
from collections import Counter

import pytest

from qoemon.clock import Clock
from qoemon.counters import Counters
from qoemon.notices import Notices
from qoemon.sources import packet_filter, ring
from qoemon.sources.base import Inlet
from qoemon.sources.packet_filter import HEADERS_ONLY, WHOLE, Snap, attach_filter
from qoemon.sources.unread import UnreadNotices
from qoemon.wire.datagrams import Flow, host_number
from qoemon.wire.dissect import Dissector
from tests.support import needs, netns, packets
from tests.support.calls import T0, audio, in_order, video
from tests.support.daemon import running, wait_for
from tests.wire import wrapping


@contextlib.contextmanager
def tap_and_sender():
    with (
        netns.network() as net,
        net.host("alone").entered(),
        socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as tap,
        socket.socket(type=socket.SOCK_DGRAM) as sock,
    ):
        yield tap, sock


@contextlib.contextmanager
def calling(*legs):
    """Plays each leg's RTP from one host to another, until the block ends."""
    done = threading.Event()

    def send(sock, destination):
        began = time.monotonic()
        for datagram in in_order(video(120).rtp(), audio(120).rtp()):
            if done.wait(began + datagram.time - T0 - time.monotonic()):
                break
            with contextlib.suppress(OSError):  # while the interface is down
                sock.sendto(datagram.payload, destination)

    with contextlib.ExitStack() as stack:
        for source, destination in legs:
            with source.entered():
                sock = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            thread = threading.Thread(target=send, args=(sock, (destination.address, 5000)))
            thread.start()
            stack.callback(thread.join)
        try:
            yield
        finally:
            done.set()


def test_capture_tells_directions_and_survives_its_own_troubles():
    with netns.network() as net:
        gateway, client = net.host("gateway"), net.host("client")
        with (
            calling((client, gateway), (gateway, client)),
            gateway.entered(),
            running("--capture", netns.INTERFACE) as daemon,
        ):

            def uplink():
                return [s.value for s in daemon.samples("qoemon_stream_mos", direction="uplink")]

            def withheld():
                return daemon.total("qoemon_unscored_windows_total", reason="qoemon dropped input")

            def after_a_withheld_window_scores_again(before):
                wait_for(lambda: withheld() > before, what="a withheld window")
                assert wait_for(uplink)[0] > 3.9
                assert daemon.total("qoemon_mos_bucket", le="3.75") == 0

            assert wait_for(uplink)[0] > 3.9
            reasons = {s["direction"]: s["reason"] for s in daemon.api()["streams"]}
            assert reasons["downlink"] == "downlink without readable feedback"

            gateway.run("ip", "link", "set", netns.INTERFACE, "down")
            wait_for(lambda: daemon.get("/-/ready")[0] == 503)
            assert "Network is down" in daemon.api()["notices"][0]
            gateway.run("ip", "link", "set", netns.INTERFACE, "up")
            gateway.run("ip", "route", "add", "10.77.0.0/16", "via", gateway.address[:-1] + "1")
            wait_for(lambda: daemon.get("/-/ready")[0] == 200)
            after_a_withheld_window_scores_again(0)

            before = withheld()
            daemon.process.send_signal(signal.SIGSTOP)
            with client.entered(), socket.socket(type=socket.SOCK_DGRAM) as flood:
                for _ in range(60_000):
                    flood.sendto(b"\x7f" * 1400, (gateway.address, 9))
            time.sleep(1)
            daemon.process.send_signal(signal.SIGCONT)
            after_a_withheld_window_scores_again(before)
            assert daemon.total("qoemon_drops_total", reason="ring_overflow") > 0

            net.lose(8, client, gateway)
            wait_for(lambda: 0 < sum(uplink()) < 2.2, what="real loss to show")


@pytest.mark.parametrize("interface", ["lo", "any"])
def test_loopback_shows_each_packet_once_in_ipv4_and_ipv6(interface):
    with (
        netns.network() as net,
        net.host("alone").entered(),
        running("--capture", interface) as daemon,
    ):
        for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            with socket.socket(family, socket.SOCK_DGRAM) as sock:
                for datagram in audio(1).rtp():
                    sock.sendto(datagram.payload, (host, 6000))
        wait_for(lambda: daemon.total("qoemon_input_total", source="capture") >= 100)
        time.sleep(0.5)
        assert daemon.total("qoemon_input_total", source="capture") == 100
        wait_for(lambda: daemon.total("qoemon_stage_cpu_seconds_total", stage="counting") > 0)
        wait_for(lambda: 0 < daemon.total("qoemon_lag_seconds") < 2)


def test_the_kernel_filter_keeps_what_is_read_and_cuts_only_rtp():
    filler = bytes(400)
    kept = {
        packets.rtp(1, 2, 3, filler): HEADERS_ONLY,
        packets.rtp(1, 2, 3, filler, marker=True): HEADERS_ONLY,
        packets.rtp(1, 2, 3, filler, payload_type=8, marker=True): HEADERS_ONLY,
        packets.receiver_report(1, extension=filler): 436,
        struct.pack(">HH", 0x4000, 400) + filler: 432,
        b"\0\x17" + filler: 430,
        b"INVITE" + filler: 434,
        b"\0\1" + filler: 430,
        b"\x17\xfe" + filler: HEADERS_ONLY,
        packets.rtp(1, 2, 3, 10 * filler): 4040,
    }
    with tap_and_sender() as (tap, sock):
        attach_filter(tap, Snap())
        tap.bind(("lo", 3))
        tap.settimeout(5)
        for payload in kept:
            sock.sendto(payload, ("127.0.0.1", 6000))
        got = [tap.recv(10_000) for _ in kept]
    assert [(packet[28:32], len(packet)) for packet in got] == [(p[:4], n) for p, n in kept.items()]


def test_on_a_busy_link_turn_and_quic_are_cut_but_not_signalling():
    filler, cut = bytes(1000), packet_filter.TUNNELLED_HEADERS
    kept = {
        struct.pack(">HH", 0x4000, 1000) + filler: cut,
        struct.pack(">HH", 0xFF10, 1000) + filler: cut,
        b"\0\x17" + filler: cut,
        b"\x5b\x9c" + filler: cut,  # QUIC's short header
        b"INVITE" + filler: 1034,
        b"SIP/" + filler: 1032,
        b"HEP3" + filler: 1032,
    }
    with tap_and_sender() as (tap, sock):
        attach_filter(tap, Snap(HEADERS_ONLY, cut))
        tap.bind(("lo", 3))
        tap.settimeout(5)
        for payload in kept:
            sock.sendto(payload, ("127.0.0.1", 6000))
        assert [len(tap.recv(10_000)) for _ in kept] == list(kept.values())


@pytest.mark.parametrize("count", [1, 17, 600, packet_filter.MOST_SHED_FLOWS])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_the_rtp_of_shed_flows_is_left_out_both_ways_and_nothing_else(host, count):
    draw, number = random.Random(count), host_number(host)
    ports = draw.sample(range(7000, 60_000), count + 20)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with tap_and_sender() as (tap, _), socket.socket(family, socket.SOCK_DGRAM) as sock:
        sock.bind((host, 6001))
        flows = [Flow(number, 6001, number, port) for port in ports[:count]]
        flows = [flow.reversed() if draw.random() < 0.5 else flow for flow in flows]
        attach_filter(tap, Snap(shed_flows=flows))
        tap.bind(("lo", 3))
        tap.settimeout(5)
        # An older kernel takes only the first few hundred.
        shed, kept = ports[: min(count, 20)], ports[count:]
        rtp, report = packets.rtp(1, 2, 3), packets.receiver_report(1)
        for port in shed + kept:
            sock.sendto(rtp, (host, port))
            sock.sendto(report, (host, port))
        wanted = [(port, each) for port in shed + kept for each in (rtp, report)]
        wanted = [(port, each) for port, each in wanted if each is report or port in kept]
        udp = [tap.recv(1000)[40 if ":" in host else 20 :] for _ in wanted]
    assert [(int.from_bytes(each[2:4]), each[8:]) for each in udp] == wanted


@pytest.mark.parametrize(("rings", "overflows"), [(2, False), (4, True)])
def test_a_busy_reader_loses_nothing_until_the_copies_fill_too(monkeypatch, rings, overflows):
    monkeypatch.setattr(ring, "BLOCKS", 8)
    monkeypatch.setattr(ring, "MOST_COPIED_BLOCKS", 16)
    sent = [packets.rtp(1, number, 3) for number in range(8 * rings)]
    with tap_and_sender() as (tap, sock), ring.Ring(tap) as shared:
        attach_filter(tap, Snap(WHOLE))
        tap.bind(("lo", 3))
        for payload in sent:
            sock.sendto(payload, ("127.0.0.1", 6000))
            time.sleep(3 * ring.BLOCK_SECONDS)  # so that each has a block to itself
        drops, taken = shared.take_drops(), []
        while len(frames := shared.take()[0]):
            taken += Dissector().datagrams(frames).payloads()
    assert (drops > 0) == overflows
    assert taken == sent[: len(sent) - drops]


def test_offloaded_segments_are_kept_whole_however_busy_the_link():
    sent = wrapping.media(random.Random(2), 9, (1100, 1100))
    with tap_and_sender() as (tap, sock), ring.Ring(tap) as shared:
        attach_filter(tap, Snap(HEADERS_ONLY, packet_filter.TUNNELLED_HEADERS))
        tap.bind(("lo", 3))
        for joined in (sent[:4], sent[5:]):
            sock.sendto(b"".join(joined), ("127.0.0.1", 6000))
        time.sleep(4 * ring.BLOCK_SECONDS)
        assert Dissector().datagrams(shared.take()[0]).payloads() == sent[:4] + sent[5:]


def test_without_cap_net_raw_the_log_and_the_api_say_so_and_readiness_fails():
    prefix = [needs.program("setpriv"), "--bounding-set", "-net_raw", "--inh-caps", "-net_raw"]
    with (
        netns.network() as net,
        net.host("alone").entered(),
        running("--capture", "lo", prefix=prefix) as daemon,
    ):
        assert "CAP_NET_RAW" in daemon.log
        assert "CAP_NET_RAW" in daemon.api()["notices"][0]
        assert daemon.get("/-/ready") == (503, "not listening: capture\n")


def test_payloads_are_cut_only_while_they_come_too_fast(monkeypatch):
    attached = []
    monkeypatch.setattr(packet_filter, "attach_filter", lambda _, snap: attached.append(snap[0]))
    snap = packet_filter.SnapLength(None, keeps_payloads=True)
    now = 0.0
    for megabytes_a_second, seconds, sizes in (
        (35, 20, 1),
        (200, 0.1, 2),
        (25, 30, 2),
        (15, 11, 3),
    ):
        for _ in range(round(megabytes_a_second * seconds)):
            snap.follow(1_000_000, [], now := now + 1 / megabytes_a_second)
        assert attached == [WHOLE, HEADERS_ONLY, WHOLE][:sizes]


def test_what_cannot_be_read_is_a_notice_while_it_lasts():
    inlet = Inlet(None, Clock(), Counters(), Notices())
    unread, now = UnreadNotices("eth0", inlet), inlet.clock.now()
    unread.add(Counter(turn_over_tls=2500, encrypted_tunnel=900), 1000, now + 10)
    assert list(inlet.notices.current.values()) == [
        "100 to 1000 packets a second on eth0 cannot be read:"
        " they are TURN over TLS or DTLS, which hides RTP's headers."
    ]
    assert inlet.counters.rejects == {"turn_over_tls": 2500, "encrypted_tunnel": 900}
    unread.add(Counter(), 1000, now + 21)
    assert not inlet.notices.current


@pytest.mark.parametrize("snap", [Snap(), Snap(HEADERS_ONLY, packet_filter.TUNNELLED_HEADERS)])
def test_the_ring_gives_what_a_file_does_of_every_wrapping(snap):
    sent = wrapping.media(random.Random(1), 100, (500, 900))
    wraps = [lambda p, wrap=wrap: b"\x08\0" + wrap(p) for wrap in wrapping.TUNNELS.values()]
    headers = """8100 0001 0800, 88a8 0001 8100 0002 0800, 8100 0001 8100 0002 0800,
        8864 1100 0001 0000 0021, 8847 00020140, 8100 0001 8847 00020140"""
    wraps += [bytes.fromhex(header).__add__ for header in headers.split(",")]
    with netns.network() as net, contextlib.ExitStack() as stack:
        host = net.host("watcher")
        with host.entered():
            tap = stack.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM))
            shared = stack.enter_context(ring.Ring(tap))
            attach_filter(tap, snap)
            tap.bind((netns.INTERFACE, 3))
        with net.router.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as port:
            for wrap, payload in zip(wraps, sent, strict=False):
                frame = wrap(wrapping.plain(payload))
                frame = b"\x86\xdd" + frame[2:] if frame[:3] == b"\x08\0\x60" else frame
                port.sendto(b"\2" * 12 + frame, ("r1", 0))
        time.sleep(4 * ring.BLOCK_SECONDS)
        got = Dissector().datagrams(shared.take()[0])
    assert [payload[:12] for payload in got.payloads()] == [
        each[:12] for each in sent[: len(wraps)]
    ]
    assert got.size.tolist() == [len(each) for each in sent[: len(wraps)]]
