"""What a picture score costs: beside decoding, beside 0.2.0, and under more video than fits."""

import heapq
import socket
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from itertools import count, takewhile
from pathlib import Path

from benchmarks.meter import cost, cpu_seconds, released
from benchmarks.rows import Row
from qoemon.pictures.decoder import Decoder
from qoemon.pictures.depacketise import depacketise
from qoemon.pictures.model import PictureModel
from tests.picture.processes import decoders
from tests.picture.samples import pebbles
from tests.picture.senders import START, Packet, frames_of, send
from tests.support.daemon import QOEMON, running, wait_for
from tests.support.packets import rtp

FRAME_RATE = 30
KEYFRAME_SECONDS = 1
BITS_PER_PIXEL = 0.055  # 1.5 Mbit/s at 720p, and 14 at 2160p.
STREAMS = 20


def rows(scale: float) -> Iterator[Row]:
    yield _beside_decoding(scale)
    with tempfile.TemporaryDirectory() as folder:
        pebbles().save(photo := Path(folder) / "photo.jpg")
        command = [*QOEMON, "picture", *[photo] * round(1 + 19 * scale)]
        ours, theirs = cost(*command), cost(*released(), *command)
    yield Row("`qoemon picture` on 20 photos of 720p", str(ours), f"0.2.0: {theirs}")
    yield _over_budget(max(10 * scale, 2))


def _clip(size: tuple[int, int], seconds: float) -> tuple[Packet, ...]:
    return send("h264", seconds, size, FRAME_RATE, KEYFRAME_SECONDS * FRAME_RATE, BITS_PER_PIXEL)


def _beside_decoding(scale: float) -> Row:
    frames = frames_of(_clip((3840, 2160), max(scale, 0.1) * KEYFRAME_SECONDS))
    decoder, model = Decoder("h264"), PictureModel()
    decoding = scoring = 0.0
    for sample, frame in enumerate(frames):
        chunks = depacketise("h264", [packet.payload for packet in frame]).chunks
        began = time.process_time()
        picture = decoder.decode(chunks)
        between = time.process_time()
        assert model.judge(picture, sample)
        decoding += (between - began) / len(frames)
        scoring += (time.process_time() - between) / len(frames)
    return Row(
        "Scoring a 3840×2160 frame",
        f"{scoring * 1000:.1f} ms",
        f"decoding it, H.264 at 14 Mbit/s: {decoding * 1000:.1f} ms",
        "no more",
        scoring <= decoding,
    )


def _over_budget(seconds: float) -> Row:
    clip, warm_up_seconds = _clip((1280, 720), KEYFRAME_SECONDS), 4
    with redirect_stdout(None), running() as daemon, ThreadPoolExecutor(1) as pool:
        sending = pool.submit(transmit, clip, STREAMS, warm_up_seconds + seconds, daemon.rtp)
        time.sleep(warm_up_seconds)
        (decoder,) = wait_for(lambda: decoders(daemon.process.pid))
        began, before = time.monotonic(), cpu_seconds(decoder)
        sending.result()
        cores = (cpu_seconds(decoder) - before) / (time.monotonic() - began)
        scored = sum(row["frame_mos"] is not None for row in daemon.api()["streams"])
    return Row(
        f"Pictures of {STREAMS} live 720p streams",
        f"{cores:.2f} cores, {scored} scored",
        "the budget: 0.5 cores",
        "all, within it",
        scored == STREAMS and cores <= 0.55,  # Saved credit adds a little to so short a run.
    )


def transmit(
    clip: tuple[Packet, ...], streams: int, seconds: float, address: tuple[str, int]
) -> None:
    senders = [looped(clip, 1 + n, KEYFRAME_SECONDS * n / streams) for n in range(streams)]
    began = time.monotonic()
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        for due, datagram in takewhile(lambda sent: sent[0] < seconds, heapq.merge(*senders)):
            if (early := began + due - time.monotonic()) > 0:
                time.sleep(early)
            sock.sendto(datagram, address)


def looped(clip: tuple[Packet, ...], ssrc: int, delay: float) -> Iterator[tuple[float, bytes]]:
    for number in count():
        loop, index = divmod(number, len(clip))
        packet = clip[index]
        seconds = packet.time - START + loop * KEYFRAME_SECONDS
        ticks = round(seconds * 90_000)
        yield delay + seconds, rtp(ssrc, number, ticks, packet.payload, marker=packet.marker)
