"""Real encoders behind ffmpeg's RTP packetiser, and batches of their packets."""

import functools
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageDraw

from qoemon.ledger import CODEC_NUMBERS, shows_keyframe
from qoemon.wire.rtp import RtpPackets

os.environ["SVT_LOG"] = "0"

START = 1_700_000_000.0
ENCODERS = {
    "h264": ("libx264", {"preset": "veryfast", "tune": "zerolatency", "sc_threshold": "0"}),
    "h265": (
        "libx265",
        {
            "preset": "ultrafast",
            "tune": "zerolatency",
            "x265-params": "log-level=none:pools=none:open-gop=0:repeat-headers=1",
        },
    ),
    "vp8": ("libvpx", {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0"}),
    "vp9": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0"}),
    "av1": ("libsvtav1", {"preset": "11", "svtav1-params": "pred-struct=1:lp=1:rc=2"}),
}


class Packet(NamedTuple):
    time: float
    sequence: int
    timestamp: int
    marker: bool
    payload: bytes
    key: bool = False


def is_key(codec, payload):
    return shows_keyframe(CODEC_NUMBERS[codec], payload, 0, len(payload))


def frames_of(packets):
    return [list(frame) for _, frame in groupby(packets, lambda packet: packet.timestamp)]


def joined(*parts, rate=10):
    """One sender's packets, from runs of whole seconds."""
    packets = []
    for index, frame in enumerate(frame for part in parts for frame in frames_of(part)):
        for packet in frame:
            time, timestamp = START + index / rate, 90_000 // rate * index
            packets.append(packet._replace(time=time, sequence=len(packets), timestamp=timestamp))
    return packets


def delayed(packets, seconds):
    return [packet._replace(time=packet.time + seconds) for packet in packets]


def feed(pictures, streams, start=-np.inf, end=np.inf):
    """Gives a `Pictures` the packets that arrive between two times, from a dict by track."""
    arrivals = [
        (packet, track)
        for track, packets in streams.items()
        for packet in packets
        if START + start <= packet.time < START + end
    ]
    arrivals.sort(key=lambda arrival: arrival[0].time)
    tracks = np.array([track for _, track in arrivals], np.int64)
    pictures.feed(batch([packet for packet, _ in arrivals]), tracks)


def batch(packets, snap=None):
    sizes = np.array([len(packet.payload) for packet in packets], np.int64)
    payloads = [packet.payload[:snap] for packet in packets]
    captured = np.array([len(payload) for payload in payloads], np.int64)
    zeros = np.zeros(len(packets), np.int64)
    return RtpPackets(
        data=np.frombuffer(b"".join(payloads), np.uint8),
        time=np.array([packet.time for packet in packets], np.float64),
        sequence=np.array([packet.sequence for packet in packets], np.int64),
        timestamp=np.array([packet.timestamp for packet in packets], np.int64),
        payload_type=zeros + 96,
        marker=np.array([packet.marker for packet in packets], bool),
        keyframe=np.array([packet.key for packet in packets], bool),
        payload_offset=np.cumsum(captured) - captured,
        payload_size=sizes,
        payload_captured=captured,
    )


@functools.cache
def scene(width, height):
    """Overlapping discs of all sizes, whose edges have the statistics of a photo."""
    rng = np.random.default_rng(5)
    image = Image.new("RGB", (2 * width, 2 * height), "grey")
    draw = ImageDraw.Draw(image)
    for radius in np.sort(6 / np.sqrt(rng.uniform(0.001, 1, width * height // 300)))[::-1]:
        x, y = rng.uniform(0, image.width), rng.uniform(0, image.height)
        colour = rng.integers(40, 180) + rng.integers(0, 60, 3)
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), tuple(colour.tolist()))
    return np.asarray(image.reduce(2))


class Datagrams(list):
    """A file for the RTP muxer, which writes one datagram at a time."""

    def write(self, datagram):
        if not 200 <= datagram[1] <= 204:
            self.append(bytes(datagram))


@functools.cache
def send(*arguments, **options):
    # Run as root, SVT-AV1 gives its caller real-time priority, which must end with the thread.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_send, *arguments, **options).result()


def _send(
    codec,
    seconds=10,
    size=(320, 180),
    rate=10,
    keyframe_every=20,
    bits_per_pixel=0.4,
    pixels="yuv420p",
    options=(),
):
    """The packets of a panning scene."""
    name, defaults = ENCODERS[codec]
    datagrams = Datagrams()
    muxing = {"strict": "experimental", "packetsize": "1200"}
    with av.open(datagrams, "w", format="rtp", container_options=muxing) as muxer:
        stream = muxer.add_stream(name, rate=rate, options=defaults | dict(options))
        stream.width, stream.height = size
        stream.pix_fmt = pixels
        stream.bit_rate = int(bits_per_pixel * size[0] * size[1] * rate)
        encoder = stream.codec_context
        encoder.gop_size, encoder.thread_count = keyframe_every, 1
        encoder.flags &= ~av.codec.context.Flags.global_header
        for index in range(int(seconds * rate)):
            frame = av.VideoFrame.from_ndarray(np.roll(scene(*size), 3 * index, 1), "rgb24")
            frame.pts, frame.time_base = index, Fraction(1, rate)
            muxer.mux(stream.encode(frame))
        muxer.mux(stream.encode(None))
    packets, frames = [], {}
    (first,) = struct.unpack_from("!I", datagrams[0], 4)
    for index, datagram in enumerate(datagrams):
        ticks = (struct.unpack_from("!I", datagram, 4)[0] - first) % 2**32
        time = START + frames.setdefault(ticks, len(frames)) / rate
        marker = datagram[1] > 127
        key = is_key(codec, datagram[12:])
        packets.append(Packet(time, index, ticks, marker, datagram[12:], key))
    return tuple(packets)
