"""What happens to a clip on its way to a viewer: real encoders, rescaling and loss."""

import contextlib
import io
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageFilter

from qoemon.pictures.headers import Headers
from qoemon.training.picture.scenes import from_picture

Frames = list[av.VideoFrame]


class Received(NamedTuple):
    frame: av.VideoFrame
    qp: float | None = None
    """Of the last encoder, on H.264's scale, if all that it sent arrived."""


Damage = Callable[[Frames, np.random.Generator], Received]

_DECODERS = {
    "libx264": "h264",
    "libx265": "hevc",
    "libvpx": "vp8",
    "libvpx-vp9": "vp9",
    "libsvtav1": "libdav1d",
}
_CODECS = dict(zip(_DECODERS, ("h264", "h265", "vp8", "vp9", "av1"), strict=True))
_RUINS = {"smear": 0.4, "streaks": 0.1, "blocks": 0.15, "jpeg": 0.3, "green": 0.05}
_ENCODER_SHARES = (0.42, 0.24, 0.2, 0.1, 0.04)


def untouched(frames: Frames, rng: np.random.Generator) -> Received:
    return Received(frames[-1])


def well_coded(frames: Frames, rng: np.random.Generator) -> Received:
    return _through_codec(frames, rng.uniform(0, 0.25), rng)


def compressed(frames: Frames, rng: np.random.Generator) -> Received:
    if rng.random() < 0.15:  # From 1080 lines, whose artefacts are finer.
        return _through_codec([_resize(frames[-1], 1.5, "LANCZOS")], rng.uniform(0.2, 1), rng)
    return _through_codec(frames, rng.beta(1.5, 1.5), rng)


def rescaled(frames: Frames, rng: np.random.Generator) -> Received:
    """Sent small, and sometimes enlarged by a mixer that encodes it again."""
    scale = 1 / (1.15 * 5.5 ** rng.random())
    small = [_resize(frame, scale, "BICUBIC") for frame in frames]
    frame, qp = small[-1], None
    if rng.random() < 0.85:
        frame, qp = _through_codec(small, rng.uniform(-0.4, 0.95), rng)
    if rng.random() < 0.75:
        return Received(frame, qp)
    method = rng.choice(["BICUBIC", "LANCZOS", "BILINEAR", "POINT"], p=[0.6, 0.15, 0.15, 0.1])
    frame = frame.reformat(frames[0].width, frames[0].height, interpolation=str(method), threads=1)
    return (
        _through_codec([frame], rng.uniform(0, 0.3), rng) if rng.random() < 0.4 else Received(frame)
    )


def lossy(frames: Frames, rng: np.random.Generator) -> Received:
    """Frames, slices or the ends of frames go missing, and the decoder makes do."""
    encoder = rng.choice(list(_DECODERS)[:4], p=[0.7, 0.03, 0.22, 0.05])
    sliced = encoder == "libx264" and rng.random() < 0.3
    if rng.random() < 0.4:
        frames = [_resize(frame, 0.5, "BICUBIC") for frame in frames]
    packets = _encode(frames, encoder, rng.uniform(0.05, 0.5), rng, sliced)
    for index in rng.choice(np.arange(1, len(packets) - 1), rng.integers(1, 4), replace=False):
        packets[index] = _lose(packets[index], rng) if sliced or rng.random() < 0.2 else b""
    if encoder == "libx264" and rng.random() < 0.3:
        packets[0] = packets[0][: int(len(packets[0]) * rng.uniform(0.1, 0.95))]
    return Received(_decode(packets, encoder, conceal=rng.random() < 0.8) or frames[-1])


def ruined(frames: Frames, rng: np.random.Generator, kind: str | None = None) -> Received:
    """Soft shapes, streaks, big blocks, a harsh JPEG, or the green of zeroed memory.

    A model that has not seen a ruined picture takes it for a clean one with a blurred backdrop.
    """
    picture, size = Image.fromarray(frames[-1].to_ndarray(format="rgb24")), 16 ** rng.random()
    match kind or rng.choice(list(_RUINS), p=list(_RUINS.values())):
        case "smear":
            picture = picture.filter(ImageFilter.GaussianBlur(6 * size))
        case "streaks":
            picture = picture.reduce((1, round(30 * size))).resize(picture.size)
        case "blocks":
            picture = picture.reduce(round(4 * size)).resize(picture.size, Image.Resampling.NEAREST)
        case "jpeg":
            file, shrink = io.BytesIO(), int(rng.integers(1, 3))
            picture.reduce(shrink).save(file, "JPEG", quality=int(3 * size))
            picture = Image.open(file)
        case _:
            picture = Image.new("RGB", picture.size, (0, 135, 0))
    return Received(from_picture(picture))


def _resize(frame: av.VideoFrame, scale: float, method: str) -> av.VideoFrame:
    width, height = (2 * round(side * scale / 2) for side in (frame.width, frame.height))
    return frame.reformat(width, height, interpolation=method, threads=1)


def _through_codec(frames: Frames, harshness: float, rng: np.random.Generator) -> Received:
    encoder = rng.choice(list(_DECODERS), p=_ENCODER_SHARES)
    recent = frames[-rng.choice([1, 1, 3, 6]) :]
    # Run as root, SVT-AV1 gives its caller real-time priority, which must end with the thread.
    with ThreadPoolExecutor(1) as thread:
        packets = thread.submit(_encode, recent, encoder, harshness, rng).result()
    headers = Headers(_CODECS[encoder])
    for packet in packets:
        headers.read([packet])
    return Received(_decode(packets, encoder) or frames[-1], headers.recent_qp)


def _encode(
    frames: Frames, encoder: str, harshness: float, rng: np.random.Generator, sliced: bool = False
) -> list[bytes]:
    """Harshness runs from 0, where nothing shows, to 1, the coarsest quantiser."""
    qp = round(18 + 33 * harshness)
    level = str(round(np.clip(4 + 66 * harshness, 1, 63)))
    if encoder == "libx264":
        options = {
            "preset": rng.choice(["ultrafast", "veryfast", "medium"], p=[0.15, 0.65, 0.2]),
            "profile": rng.choice(["baseline", "high"], p=[0.65, 0.35]),
            "tune": "zerolatency",
            "qp": str(qp),
            "x264-params": f"slice-max-size={400 if sliced else 0}:scenecut=0",
        }
    elif encoder == "libx265":
        options = {
            "preset": rng.choice(["ultrafast", "fast"]),
            "tune": "zerolatency",
            "x265-params": f"qp={qp}:log-level=none:pools=none:frame-threads=1:info=0",
        }
    elif encoder == "libsvtav1":
        os.environ.setdefault("SVT_LOG", "0")
        options = {"preset": "10", "crf": level, "svtav1-params": "lp=1:pred-struct=1"}
    else:
        options = {"crf": level, "qmin": level, "qmax": level, "lag-in-frames": "0"}
        options |= {"deadline": "realtime", "cpu-used": "6"}
    context = av.VideoCodecContext.create(str(encoder), "w")
    assert isinstance(context, av.VideoCodecContext)
    context.width, context.height, context.pix_fmt = frames[0].width, frames[0].height, "yuv420p"
    context.time_base, context.framerate = Fraction(1, 25), Fraction(25)
    context.thread_count, context.gop_size = 1, 250
    context.options = {key: str(value) for key, value in options.items()}
    packets = []
    for index, frame in enumerate(frames):
        frame.pts, frame.time_base = index, context.time_base
        frame.pict_type = av.video.frame.PictureType.NONE
        packets += context.encode(frame)
    return [bytes(packet) for packet in packets + context.encode(None)]


def _lose(packet: bytes, rng: np.random.Generator) -> bytes:
    """One coded frame, less some of its slices or else its end."""
    units = re.split(b"(?=\0\0\1)", packet)
    if len(units) > 2:
        return b"".join(unit for unit in units if rng.random() < 0.6)
    return packet[: int(len(packet) * rng.uniform(0.2, 0.9))]


def _decode(packets: list[bytes], encoder: str, conceal: bool = True) -> av.VideoFrame | None:
    """The last frame that the decoder gives."""
    context = av.VideoCodecContext.create(_DECODERS[encoder], "r")
    assert isinstance(context, av.VideoCodecContext)
    context.thread_count = 1
    context.options = {"flags": "+output_corrupt"} | ({} if conceal else {"ec": "0"})
    frames: Frames = []
    for packet in [*map(av.Packet, filter(None, packets)), None]:
        with contextlib.suppress(av.FFmpegError):
            frames += context.decode(packet)
    return frames[-1] if frames else None
