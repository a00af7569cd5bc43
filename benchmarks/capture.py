"""Live capture of an SFU's full-size packets on a veth, beside tcpdump writing them to nowhere."""

import socket
from functools import partial

import numpy as np

from benchmarks import live, loads
from benchmarks.meter import cpu_seconds
from benchmarks.rows import Row
from benchmarks.senders import send_rows
from tests.support import netns

_ROOMS, _WARM_UP_SECONDS, _SNAP = 20, 8, 160
_SECONDS = _WARM_UP_SECONDS + live.MEASURED_SECONDS + 1


def rows(scale):
    rooms = loads.scaled(_ROOMS, scale)
    capture, _ = loads.captured(loads.meetings(rooms, _SECONDS, churn=False))
    frames, size = capture.frames(_SNAP)
    columns = capture.time.copy(), frames, np.arange(len(size)) * _SNAP, size.clip(0, _SNAP), size
    settings = {"capture": "r1", "gateway_addresses": "10.0.0.1"}
    tcpdump = ("tcpdump", "-i", "r1", "-s", "142", "-B", "49152", "-w", "/dev/null", "udp")
    with netns.network() as net:
        with net.host("sender").entered():
            sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            sock.bind((netns.INTERFACE, 0))
        with (
            sock,
            net.router.entered(),
            live.daemon(**settings) as new,
            live.daemon(old=True, **settings) as released,
            net.router.started(*tcpdump) as peer,
        ):
            load = partial(send_rows, [sock], *columns)
            ours, old = live.watch([new, released], load, warm_up=_WARM_UP_SECONDS)
            dumping = cpu_seconds(peer.process.pid) / _SECONDS
    yield Row(
        f"Live capture, {round(len(capture) / _SECONDS, -3):,.0f} packets a second",
        str(ours),
        f"0.2.0: {old}; tcpdump: {dumping:.0%}",
        "all scored",
        live.did_the_work(ours, rooms * loads.STREAMS_A_ROOM),
    )
    yield live.pause_row(ours, old)
