"""Encodes a short loop of video, once, for everyone to send."""

from fractions import Fraction

import av
import numpy as np
from aiortc.codecs.base import EncoderConfig
from aiortc.codecs.h264 import H264Encoder
from av.video.codeccontext import VideoCodecContext
from PIL import Image, ImageDraw, ImageFont

from qoemon.simulate import Camera

_LOOP_SECONDS = 5
_WIDTH, _HEIGHT, _FRAME_RATE, _VIDEO_BITRATE = 1280, 720, 25, 900_000
_PACKING = EncoderConfig(max_payload_size=1200)


def camera() -> Camera:
    """A slide with moving text and a moving chart, with one keyframe a loop."""
    encoder = av.CodecContext.create("libx264", "w")
    assert isinstance(encoder, VideoCodecContext)
    encoder.width, encoder.height, encoder.pix_fmt = _WIDTH, _HEIGHT, "yuv420p"
    encoder.time_base, encoder.framerate = Fraction(1, _FRAME_RATE), Fraction(_FRAME_RATE)
    encoder.bit_rate, encoder.thread_count = _VIDEO_BITRATE, 1
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "profile": "baseline"}
    packetiser, frames = H264Encoder(), []
    for number in range(_LOOP_SECONDS * _FRAME_RATE):
        frame = av.VideoFrame.from_ndarray(np.asarray(_scene(number)), "rgb24")
        frame.pts = number
        frames += [packetiser.pack(packet, config=_PACKING)[0] for packet in encoder.encode(frame)]
    return Camera(_VIDEO_BITRATE, _FRAME_RATE, _HEIGHT, clip=frames)


def _scene(number: int) -> Image.Image:
    phase = 2 * np.pi * number / (_LOOP_SECONDS * _FRAME_RATE)
    image = Image.new("RGB", (_WIDTH, _HEIGHT), (246, 247, 250))
    draw = ImageDraw.Draw(image)
    for bar in range(24):
        top = 520 - 110 * np.sin(2 * phase + bar / 3)
        colour = (40 + 8 * bar, 110 + 3 * bar, 220 - 6 * bar)
        draw.rectangle((40 + 50 * bar, top, 80 + 50 * bar, 690), colour)
    left = 240 + round(200 * np.sin(phase))
    draw.text((left, 30), "qoemon demo", (20, 30, 60), ImageFont.load_default(72))
    font = ImageFont.load_default(34)
    for line, text in enumerate(("Real H.264 in RTP", "A simulated network", "A score every 5 s")):
        draw.text(
            (480 - left + 60 * line, 150 + 70 * line), f"{line + 1}. {text}", (50, 60, 80), font
        )
    return image
