"""Many audiovisual streams by SR and RR every 5 s to a mirror port, scraped every 5 s."""

import multiprocessing
import socket
import time
import timeit

from aiortc.rtp import RtcpPacket
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from benchmarks.meter import cpu_seconds, peak_megabytes
from qoemon.text import table
from qoemon.wire.rtcp import parse_rtcp
from tests.support import packets
from tests.support.daemon import running, samples_of

WARM_UP_WINDOWS, WINDOWS = 4, 12
# Clock rate, packets a second, bytes a packet
_TRACKS = ((90_000, 100, 1000), (48_000, 50, 80))


def reports_of(stream, seconds):
    """An SR and an RR, each with SDES, for each track. Every tenth stream loses 1%."""
    for kind, (clock_rate, rate, size) in enumerate(_TRACKS):
        ssrc, reporter, count = 4 * stream + kind + 1, 4 * stream + kind + 3, round(rate * seconds)
        sent = packets.sender_report(
            ssrc, seconds, round(clock_rate * seconds), count, count * size
        )
        yield sent + packets.sdes(ssrc, f"sender{stream}@example.org")
        lsr = packets.ntp(seconds) >> 16 & 0xFFFFFFFF
        block = packets.block(ssrc, count, count // 100 * (stream % 10 == 0), 90, lsr)
        yield packets.receiver_report(reporter, block) + packets.sdes(reporter, f"viewer{stream}")


def send(address, streams, rounds):
    began = time.monotonic()
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        for number in range(rounds * streams):
            if number % 10 == 0:
                time.sleep(max(0, began + 5 * number / streams - time.monotonic()))
            for payload in reports_of(number % streams, time.monotonic() - began + 60):
                sock.sendto(payload, address)


def measure(streams):
    rounds = WARM_UP_WINDOWS + WINDOWS + 2
    with running() as daemon:
        sender = multiprocessing.Process(target=send, args=(daemon.rtp, streams, rounds))
        sender.start()
        began, scrapes, cpu, texts = time.monotonic(), [], [], []
        for window in range(WARM_UP_WINDOWS, WARM_UP_WINDOWS + WINDOWS + 1):
            # Each scrape falls a little later in its window, so that some meet the scoring.
            time.sleep(max(0, began + 5.4 * window - 0.4 * WARM_UP_WINDOWS - time.monotonic()))
            asked = time.monotonic()
            texts.append(daemon.get("/metrics")[1])
            scrapes.append(time.monotonic() - asked)
            cpu.append((asked, cpu_seconds(daemon.process.pid)))
        sender.join()
        time.sleep(0.5)
        received, drops = daemon.total("qoemon_input_total"), daemon.total("qoemon_drops_total")
        megabytes = peak_megabytes(daemon.process.pid)
        histories = [stream["history"] for stream in daemon.api("?limit=1000")["streams"]]

    def total(text, name, **labels):
        return sum(sample.value for sample in samples_of(text, name, **labels))

    unscored = [total(text, "qoemon_unscored_windows_total") for text in (texts[0], texts[-1])]
    skipped = sum((h["time"][-1] - h["time"][0]) / 5 + 1 - len(h["time"]) for h in histories)
    return (
        f"{streams:,}",
        f"{(cpu[-1][1] - cpu[0][1]) / (cpu[-1][0] - cpu[0][0]):.1%}",
        f"{megabytes:.0f}",
        f"{min(total(text, 'qoemon_streams', state='scored') for text in texts):.0f}",
        f"{unscored[1] - unscored[0] + skipped:.0f}",
        f"{max(scrapes):.3f}",
        f"{4 * streams * rounds - received + drops:.0f}",
    )


def main():
    head = ("streams", "of a core", "MB", "fewest scored", "windows missed", "slowest scrape s")
    print(table([(*head, "datagrams lost"), measure(1000), measure(10_000)]))

    report = list(reports_of(1, 60))[1]
    for name, parse in (("aiortc", RtcpPacket.parse), ("qoemon", lambda r: parse_rtcp(r, len(r)))):
        seconds = timeit.timeit(
            lambda parse=parse: parse(report), timer=time.process_time, number=10**5
        )
        print(f"{name} parses an RR with SDES in {10 * seconds:.1f} µs")
    registry = CollectorRegistry()
    gauge = Gauge("plain", "", ["number"], registry=registry)
    for number in range(80_000):
        gauge.labels(number).set(number)
    seconds = timeit.timeit(lambda: generate_latest(registry), timer=time.process_time, number=1)
    print(f"prometheus-client writes 80,000 plain gauges in {seconds:.2f} s")
