"""Gets frames to score out of image and video files."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av

from qoemon.errors import UserError
from qoemon.pictures.headers import HIGHEST_QP, Headers
from qoemon.pictures.stills import MAX_PIXELS, NotAnImageError, as_frame, open_picture, too_large

# A playlist names other files and URLs. With no protocol allowed, FFmpeg opens none of them.
_OPTIONS = {"protocol_whitelist": "none", "max_pixels": str(MAX_PIXELS)}
# FFmpeg would draw a text file as a terminal shows it.
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
_USUAL_FRAME_RATE = 25


class Sampled(NamedTuple):
    time: float | None
    """Seconds from a video's first frame. None for an image."""
    frame: av.VideoFrame
    qp: float | None = None
    """On H.264's scale, if it can be read and no damage was met since the last keyframe."""


def sampled_frames(path: Path, every_seconds: float) -> Iterator[Sampled]:
    try:
        yield Sampled(None, as_frame(open_picture(path)))
    except NotAnImageError:
        due = 0.0
        for time, frame, qp in _video_frames(path):
            if time >= due:
                yield Sampled(time, frame, qp)
                if every_seconds:
                    due = (math.floor(time / every_seconds) + 1) * every_seconds


def _video_frames(path: Path) -> Iterator[tuple[float, av.VideoFrame, float | None]]:
    start, count = None, 0
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", options=_OPTIONS, metadata_errors="ignore") as container,
        ):
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or container.format.name in _TEXT_FORMATS:
                raise UserError(f"{path}: holds no picture")
            if stream.codec_context is None:
                raise UserError(f"{path}: no decoder for its video")
            if stream.width * stream.height > MAX_PIXELS:
                raise too_large(path)
            # With slice threads, FFmpeg does not conceal damage as a player does.
            stream.thread_count = 1
            rate = float(stream.guessed_rate or _USUAL_FRAME_RATE)
            headers, intact = _headers_of(stream), True
            for packet in container.demux(stream):
                if headers and packet.size:
                    headers.read([bytes(packet)])
                frames = _decode(stream, packet)
                intact &= frames is not None
                for frame in frames or ():
                    intact = (intact or frame.key_frame) and not frame.is_corrupt
                    time = count / rate if frame.time is None else frame.time
                    start = time if start is None else start
                    count += 1
                    yield time - start, frame, headers.recent_qp if headers and intact else None
    except (av.FFmpegError, OSError) as error:
        cause = "cannot be read to its end" if count else "not a readable image or video"
        raise UserError(f"{path}: {cause}") from error
    if not count:
        raise UserError(f"{path}: no frame could be decoded")


def _headers_of(stream: av.VideoStream) -> Headers | None:
    codec = stream.codec_context.codec.canonical_name.replace("hevc", "h265")
    try:
        return Headers(codec, stream) if codec in HIGHEST_QP else None
    except av.FFmpegError:  # parameter sets that the decoder may still make do with
        return None


def _decode(
    stream: av.VideoStream, packet: "av.Packet[av.VideoStream]"
) -> list[av.VideoFrame] | None:
    try:
        return stream.decode(packet)
    except av.FFmpegError:  # a damaged packet costs its own frame, not the rest of the file
        return None
