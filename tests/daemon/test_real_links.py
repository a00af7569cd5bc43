"""Live capture of what the kernel really makes: VXLAN, offload, fragments and TCP."""

import contextlib
import itertools
import socket
import struct
import threading
import time

import pytest

from tests.support import netns
from tests.support.calls import T0, video
from tests.support.daemon import running, wait_for

UDP_SEGMENT = 103


@contextlib.contextmanager
def playing(senders):
    """Gives each sender the frames of a video with its SSRC, in time, until the block ends."""
    done = threading.Event()

    def play(ssrc, send):
        began, sent = time.monotonic(), video(90, ssrc=ssrc).rtp()
        for _, frame in itertools.groupby(sent, lambda each: each.payload[4:8]):
            packets = list(frame)
            if done.wait(began + packets[0].time - T0 - time.monotonic()):
                break
            send([packet.payload for packet in packets])

    threads = [threading.Thread(target=play, args=each) for each in senders.items()]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def windows_of(daemon, ssrcs):
    """Each SSRC's second scored window."""
    seen = {ssrc: {} for ssrc in ssrcs}

    def has_all():
        for stream in daemon.api()["streams"]:
            if stream["mos"] and stream["video"]["ssrc"] in seen:
                seen[stream["video"]["ssrc"]][stream["time"]] = stream
        return all(len(windows) >= 2 for windows in seen.values())

    wait_for(has_all, 60, "two scores of each")
    return {ssrc: list(windows.values())[1] for ssrc, windows in seen.items()}


def udp(stack, host, address):
    with host.entered():
        sock = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    return sock, (address, 5000)


def plainly(sock, target, size=0):
    return lambda frame: [sock.sendto(packet.ljust(size, b"\0"), target) for packet in frame]


def offloaded(sock, target):
    def send(frame):
        size = max(map(len, frame))
        joined = b"".join(packet.ljust(size, b"\0") for packet in frame[:-1]) + frame[-1]
        sock.sendmsg([joined], [(socket.SOL_UDP, UDP_SEGMENT, struct.pack("H", size))], 0, target)

    return send


def over_tcp(stack, client, gateway):
    with gateway.entered():
        listener = stack.enter_context(socket.create_server((gateway.address, 7881)))
    with client.entered():
        sock = stack.enter_context(socket.create_connection(listener.getsockname()))
    accepted = stack.enter_context(listener.accept()[0])
    sock.setsockopt(socket.SOL_TCP, socket.TCP_NODELAY, 1)

    def send(frame):
        stream = b"".join(struct.pack(">H", len(packet)) + packet for packet in frame)
        for at in range(0, len(stream), 777):
            sock.sendall(stream[at : at + 777])
        accepted.recv(len(stream), socket.MSG_WAITALL)

    return send


@pytest.mark.parametrize("budget", [0, 0.1], ids=["headers", "whole"])
def test_vxlan_offload_fragments_and_tcp_are_scored_as_lossless(budget):
    with netns.network() as net, contextlib.ExitStack() as stack:
        gateway, client = net.host("gateway"), net.host("client")
        for number, (host, other) in enumerate([(gateway, client), (client, gateway)], start=1):
            commands = f"""link add vx type vxlan id 42 remote {other.address} dstport 4789
                address add 10.78.0.{number}/24 dev vx
                link set vx up"""
            host.run("ip", "-batch", "-", stdin=commands)
        senders = {
            1: plainly(*udp(stack, client, "10.78.0.1")),
            2: offloaded(*udp(stack, client, gateway.address)),
            3: offloaded(*udp(stack, client, "10.78.0.1")),
            4: plainly(*udp(stack, client, gateway.address), size=2000),
            5: over_tcp(stack, client, gateway),
        }
        # The tunnel's addresses are on another interface, and its traffic is seen only wrapped.
        with (
            gateway.entered(),
            running("--capture", netns.INTERFACE, picture_budget_cores=budget) as daemon,
            playing(senders),
        ):
            windows = windows_of(daemon, senders)
            with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as tap:
                tap.bind((netns.INTERFACE, 3))
                seen = [tap.recv(65_535) for _ in range(200)]
    offloaded_to = {packet[22:24] for packet in seen if len(packet) > 1500 and packet[9] == 17}
    assert offloaded_to == {(4789).to_bytes(2), (5000).to_bytes(2)}
    for window in windows.values():
        assert window["direction"] == "uplink"
        assert window["video"]["packets_lost"] == 0
        assert window["video"]["packets_expected"] > 300
        assert window["mos"] > 3.5
