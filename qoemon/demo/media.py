"""Encodes a short loop of video and audio, once, for every call to send."""

from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from aiortc.codecs.base import EncoderConfig
from aiortc.codecs.h264 import H264Encoder
from av.audio.codeccontext import AudioCodecContext
from av.video.codeccontext import VideoCodecContext
from PIL import Image, ImageDraw, ImageFont

from qoemon.wire.sdp import VIDEO_CLOCK_RATE

LOOP_SECONDS = 5
_WIDTH, _HEIGHT, _FRAME_RATE, _VIDEO_BITRATE = 1280, 720, 25, 900_000
_SAMPLE_RATE, _AUDIO_FRAME_SAMPLES = 48_000, 960
_PACKING = EncoderConfig(max_payload_size=1200)


class Clip(NamedTuple):
    clock_rate: int
    payload_type: int
    frames: list[list[bytes]]
    """The RTP payloads of each frame."""


def encode_video() -> Clip:
    """A slide with moving text and a moving chart, with one keyframe a loop."""
    encoder = av.CodecContext.create("libx264", "w")
    assert isinstance(encoder, VideoCodecContext)
    encoder.width, encoder.height, encoder.pix_fmt = _WIDTH, _HEIGHT, "yuv420p"
    encoder.time_base, encoder.framerate = Fraction(1, _FRAME_RATE), Fraction(_FRAME_RATE)
    encoder.bit_rate, encoder.thread_count = _VIDEO_BITRATE, 1
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "profile": "baseline"}
    packetiser, frames = H264Encoder(), []
    for number in range(LOOP_SECONDS * _FRAME_RATE):
        frame = av.VideoFrame.from_ndarray(np.asarray(_scene(number)), "rgb24")
        frame.pts = number
        frames += [packetiser.pack(packet, config=_PACKING)[0] for packet in encoder.encode(frame)]
    return Clip(VIDEO_CLOCK_RATE, 96, frames)


def encode_audio() -> Clip:
    encoder = av.CodecContext.create("libopus", "w")
    assert isinstance(encoder, AudioCodecContext)
    encoder.sample_rate, encoder.layout, encoder.format = _SAMPLE_RATE, "mono", "flt"
    encoder.bit_rate = 32_000
    seconds = np.arange(LOOP_SECONDS * _SAMPLE_RATE) / _SAMPLE_RATE
    melody = 0.3 * np.sin(2 * np.pi * 220 * seconds * 2 ** (np.floor(seconds * 2) % 5 / 6))
    frames: list[list[bytes]] = []
    for samples in melody.astype(np.float32).reshape(-1, 1, _AUDIO_FRAME_SAMPLES):
        frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
        frame.sample_rate = _SAMPLE_RATE
        frames += [[bytes(packet)] for packet in encoder.encode(frame)]
    return Clip(_SAMPLE_RATE, 111, frames)


def _scene(number: int) -> Image.Image:
    phase = 2 * np.pi * number / (LOOP_SECONDS * _FRAME_RATE)
    image = Image.new("RGB", (_WIDTH, _HEIGHT), (246, 247, 250))
    draw = ImageDraw.Draw(image)
    for bar in range(24):
        top = 520 - 110 * np.sin(2 * phase + bar / 3)
        colour = (40 + 8 * bar, 110 + 3 * bar, 220 - 6 * bar)
        draw.rectangle((40 + 50 * bar, top, 80 + 50 * bar, 690), colour)
    left = 240 + round(200 * np.sin(phase))
    draw.text((left, 30), "qoemon demo", (20, 30, 60), ImageFont.load_default(72))
    font = ImageFont.load_default(34)
    for line, text in enumerate(("Real H.264 and Opus", "Real RTP and RTCP", "A score every 5 s")):
        draw.text(
            (480 - left + 60 * line, 150 + 70 * line), f"{line + 1}. {text}", (50, 60, 80), font
        )
    return image
