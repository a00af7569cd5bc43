"""The daemon under more video than its picture budget: CPU used, and who gets a score."""

import heapq
import socket
import struct
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from itertools import count, pairwise, takewhile

from benchmarks.meter import cpu_seconds
from tests.picture.processes import decoders
from tests.picture.senders import START, Packet, send
from tests.support.daemon import running

SECONDS = 90
WARM_UP_SECONDS = 10
FRAME_RATE = 30
KEYFRAME_SECONDS = 2
BITS_PER_PIXEL = 0.055  # 1.5 Mbit/s at 720p


def main() -> None:
    print(f"H.264, {FRAME_RATE} frames/s, a keyframe every {KEYFRAME_SECONDS} s, default budget")
    print("streams      decoders  daemon  scored  followed  windows scored  longest wait  drops")
    for streams, size in ((1, (3840, 2160)), (4, (1280, 720)), (20, (1280, 720))):
        print(f"{streams:2} × {size[1]:4}p  {measure(streams, size)}", flush=True)


def measure(streams: int, size: tuple[int, int]) -> str:
    frames = KEYFRAME_SECONDS * FRAME_RATE
    clip = send("h264", KEYFRAME_SECONDS, size, FRAME_RATE, frames, BITS_PER_PIXEL)
    windows: dict[str, dict[float, tuple[float | None, str]]] = defaultdict(dict)
    with redirect_stdout(None), running() as daemon, ThreadPoolExecutor(1) as pool:
        sending = pool.submit(transmit, clip, streams, daemon.rtp)
        time.sleep(WARM_UP_SECONDS)
        processes = (*decoders(daemon.process.pid), daemon.process.pid)
        began, before = time.monotonic(), [cpu_seconds(pid) for pid in processes]
        while not sending.done():
            for row in daemon.api()["streams"]:
                windows[row["stream"]][row["time"]] = row["frame_mos"], row["picture_status"]
            time.sleep(1)
        sending.result()
        *decoding, own = (
            (cpu_seconds(pid) - start) / (time.monotonic() - began)
            for pid, start in zip(processes, before, strict=True)
        )
        drops = {
            s.labels["reason"]: s.value for s in daemon.samples("qoemon_drops_total") if s.value
        }
    statuses = [Counter(status for _, status in rows.values()) for rows in windows.values()]
    scored = [[end for end, (mos, _) in rows.items() if mos] for rows in windows.values()]
    share = sum(map(len, scored)) / sum(map(len, windows.values()))
    wait = max(
        later - earlier - 5
        for rows, ends in zip(windows.values(), scored, strict=True)
        for earlier, later in pairwise([min(rows) - 5, *ends, max(rows) + 5])
    )
    followed = sum("scored" in counts for counts in statuses)
    return (
        f"{sum(decoding):9.2f} {own:7.2f} {sum(map(bool, scored)):7} {followed:9}"
        f" {share:15.0%} {wait:11.0f} s  {drops or 'none'}"
    )


def transmit(clip: tuple[Packet, ...], streams: int, address: tuple[str, int]) -> None:
    senders = [looped(clip, 1 + n, KEYFRAME_SECONDS * n / streams) for n in range(streams)]
    began = time.monotonic()
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        for due, datagram in takewhile(lambda sent: sent[0] < SECONDS, heapq.merge(*senders)):
            if (early := began + due - time.monotonic()) > 0:
                time.sleep(early)
            sock.sendto(datagram, address)


def looped(clip: tuple[Packet, ...], ssrc: int, delay: float) -> Iterator[tuple[float, bytes]]:
    for number in count():
        loop, index = divmod(number, len(clip))
        packet = clip[index]
        seconds = packet.time - START + loop * KEYFRAME_SECONDS
        fields = (packet.marker << 7 | 96, number & 0xFFFF, round(seconds * 90_000), ssrc)
        yield delay + seconds, struct.pack("!BBHII", 0x80, *fields) + packet.payload
