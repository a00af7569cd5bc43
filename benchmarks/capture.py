"""Live capture of full-size RTP on a veth, beside tcpdump writing the same packets to nowhere."""

import ctypes
import multiprocessing
import socket
import time

import numpy as np

from benchmarks.meter import cpu_seconds, peak_megabytes
from benchmarks.traffic import FRAME, PACKETS_A_SECOND, second_of_calls
from qoemon.text import table
from tests.support import netns
from tests.support.daemon import running

SECONDS, WARM_UP_SECONDS = 40, 10
_BURST = 500
_LIBC = ctypes.CDLL(None, use_errno=True)


def send(host, calls, sent):
    """With sendmmsg, since a call for each packet could not keep up."""
    rng, filler = np.random.default_rng(1), np.zeros(1500, np.uint8)
    vectors, messages = np.zeros((_BURST, 4), np.uint64), np.zeros((_BURST, 8), np.uint64)
    vectors[:, 1], vectors[:, 2] = FRAME.itemsize, filler.ctypes.data
    messages[:, 2], messages[:, 3] = vectors.ctypes.data + 32 * np.arange(_BURST), 2
    with host.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sock:
        sock.bind((netns.INTERFACE, 0))
        began = time.monotonic() + 0.2
        for second in range(SECONDS):
            offset, frames, sizes = second_of_calls(calls, second, rng)
            for start in range(0, len(frames), _BURST):
                rows = np.arange(start, min(start + _BURST, len(frames)))
                vectors[: len(rows), 0] = frames.ctypes.data + FRAME.itemsize * rows
                vectors[: len(rows), 3] = sizes[rows] - FRAME.itemsize
                time.sleep(max(0, began + second + offset[start] - time.monotonic()))
                pointer = ctypes.c_void_p(messages.ctypes.data)
                sent.value += _LIBC.sendmmsg(sock.fileno(), pointer, len(rows), 0)


def under_load(host, calls, pid):
    """Packets a second, and the process's share of a core, after the warm-up; and all packets."""
    sent = multiprocessing.Value("q", lock=False)
    sender = multiprocessing.Process(target=send, args=(host, calls, sent))
    sender.start()
    time.sleep(WARM_UP_SECONDS)
    before = np.array([time.monotonic(), sent.value, cpu_seconds(pid)])
    sender.join()
    seconds, count, cpu = [time.monotonic(), sent.value, cpu_seconds(pid)] - before
    figures = (f"{count / seconds:,.0f}", f"{cpu / seconds:.1%}", f"{1e6 * cpu / count:.2f}")
    return (*figures, f"{peak_megabytes(pid):.0f}"), sent.value


def main():
    rows = [("", "calls", "packets/s", "of a core", "µs a packet", "MB", "dropped", "scored")]
    with netns.network() as net:
        host = net.host("sender")
        for rate in (20_000, 200_000):
            calls = round(1.002 * rate / PACKETS_A_SECOND) + 1
            with net.router.entered(), running("--capture", "r1") as daemon:
                figures, sent = under_load(host, calls, daemon.process.pid)
                scored = daemon.total("qoemon_streams", state="scored")
                time.sleep(0.5)
                dropped = sent - daemon.total("qoemon_input_total", source="capture")
            rows.append(("qoemon", str(calls), *figures, f"{dropped:.0f}", f"{scored:.0f}"))
        tcpdump = ("tcpdump", "-i", "r1", "-s", "142", "-B", "49152", "-w", "/dev/null", "udp")
        with net.router.started(*tcpdump) as peer:
            rows.append(
                ("tcpdump", str(calls), *under_load(host, calls, peer.process.pid)[0], "", "")
            )
    print(table(rows))
