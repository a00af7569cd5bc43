"""FFmpeg's decoders, on one thread and with a limit on the size of a picture."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import av
import av.logging

from qoemon.pictures.assembly import TooLargeError

MAX_PIXELS = 8192 * 4352
_REFUSAL = re.compile(r"size [1-9]\d*x[1-9]\d* (exceeds|is invalid)")
_NAMES = {"h264": "h264", "h265": "hevc", "vp8": "vp8", "vp9": "vp9", "av1": "libdav1d"}


class Decoder:
    def __init__(self, codec: str) -> None:
        self._context = cast(av.VideoCodecContext, av.CodecContext.create(_NAMES[codec], "r"))
        self._context.thread_count = 1  # With slice threads, FFmpeg does not conceal loss.
        self._context.options = {"max_pixels": str(MAX_PIXELS), "flags": "+output_corrupt"}
        self.failed = False
        """Whether the last call met an error."""

    def decode(self, chunks: list[bytes], flush: bool = False) -> av.VideoFrame | None:
        """The last picture to come out. `flush` ends the stream, to get one that is held back."""
        packets = [*map(padded, chunks), *([None] if flush else [])]
        picture, self.failed = None, False
        for packet in packets:
            try:
                pictures = self._context.decode(packet)
            except av.FFmpegError:
                self.failed = True
            else:
                picture = pictures[-1] if pictures else picture
        return picture

    def decode_keyframe(self, chunks: list[bytes], flush: bool) -> av.VideoFrame | None:
        """As `decode`, but tells a refused size from other errors, which only FFmpeg's log does."""
        with logged(av.logging.ERROR) as log:
            picture = self.decode(chunks, flush)
        if picture is None and any(_REFUSAL.search(message) for _, _, message in log):
            raise TooLargeError
        return picture


@contextmanager
def logged(level: int) -> Iterator[list[tuple[int, str, str]]]:
    av.logging.set_level(level)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            yield log
    finally:
        av.logging.set_level(None)


def padded(chunk: bytes) -> "av.Packet[Any]":
    """A copy in FFmpeg's own memory, which ends in the zeros that its decoders read ahead into."""
    packet = av.Packet(len(chunk))
    packet.update(chunk)
    return packet
