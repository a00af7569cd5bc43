"""Reads a capture file, gzipped or not, as batches of datagrams in order of time."""

import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qoemon.errors import UserError
from qoemon.wire.columns import Floats, read
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.demux import HEP_START, SIP_STARTS
from qoemon.wire.hep import MAGIC, split_frames
from qoemon.wire.link import Frames, unwrap
from qoemon.wire.pcap import FILE_HEADER_SIZE, capture_format

_CHUNK_BYTES = 4 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_STEP_SECONDS = 1.0
_MOST_STEPS_BACK = 8
_LATEST_TIME = 2.0**33
_MOST_HEP_CONNECTIONS = 1024


class Batch(NamedTuple):
    datagrams: Datagrams
    clock_stepped_back: bool
    """What came before belongs to another timeline."""


class CaptureFile:
    def __init__(self, file: io.BufferedReader, name: str) -> None:
        self.warnings: list[str] = []
        self._name = name
        zipped = file.peek(2).startswith(_GZIP_MAGIC)
        self._file: io.BufferedIOBase = gzip.GzipFile(fileobj=file) if zipped else file
        self._now = 0.0
        self._hep_streams: dict[int, bytes] = {}

    def __iter__(self) -> Iterator[Batch]:
        unknown_links = 0
        for frames in self._frames():
            udp, tcp, unknown = unwrap(frames)
            unknown_links += unknown
            yield from self._in_order(self._with_messages_of(tcp, udp))
        if unknown_links:
            self.warnings.append(f"{unknown_links} frames have a link type that is not supported")

    def _frames(self) -> Iterator[Frames]:
        buffer = self._read()
        capture = capture_format(buffer[:FILE_HEADER_SIZE])
        if capture is None:
            raise UserError(f"{self._name} is not a pcap or pcapng capture")
        buffer = buffer[capture.header_size :]
        while True:
            frames, used, damaged = capture.records(buffer)
            yield frames.select((frames.time >= 0) & (frames.time < _LATEST_TIME))
            more = b"" if damaged or len(buffer) - used > _CHUNK_BYTES else self._read()
            buffer = buffer[used:] + more
            if damaged or not (used or more):
                break
        if buffer and not self.warnings:
            self._warn("damaged" if damaged else "cut short")

    def _read(self) -> bytes:
        """A chunk, or as much as there is before the end or a fault."""
        pieces, size = [], 0
        try:
            while size < _CHUNK_BYTES and not self.warnings:
                if not (piece := self._file.read1(_CHUNK_BYTES)):
                    break
                pieces.append(piece)
                size += len(piece)
        except EOFError:
            self._warn("cut short")
        except (OSError, zlib.error):
            self._warn("damaged")
        return b"".join(pieces)

    def _warn(self, fault: str) -> None:
        self.warnings.append(f"{self._name} is {fault}; the part before that was read")

    def _with_messages_of(self, tcp: Datagrams, udp: Datagrams) -> Datagrams:
        """Adds the HEP frames and SIP messages that TCP carries."""
        keys = tcp.flow_keys()
        starts = read(tcp.data, tcp.offset, 4)
        hep_keys = [*self._hep_streams, *keys[starts == HEP_START].tolist()]
        rows = np.flatnonzero(np.isin(starts, SIP_STARTS) | np.isin(keys, hep_keys))
        times, messages = [], []
        for key, (segment, time) in zip(
            keys[rows].tolist(), tcp.select(rows).timed_payloads(), strict=True
        ):
            whole = [segment]
            if key in self._hep_streams or segment.startswith(MAGIC):
                # A segment that begins a frame also ends the wait for one that was not captured.
                begun = b"" if segment.startswith(MAGIC) else self._hep_streams[key]
                whole, rest = split_frames(begun + segment)
                if key in self._hep_streams or len(self._hep_streams) < _MOST_HEP_CONNECTIONS:
                    self._hep_streams[key] = rest or b""
            messages += whole
            times += [time] * len(whole)
        if not messages:
            return udp
        added = Datagrams.of(times, messages, [tcp.flow(0)], [0] * len(times))
        both = Datagrams.join([udp, added], "offset")
        return both.select(np.argsort(both.time, kind="stable"))

    def _in_order(self, datagrams: Datagrams) -> Iterator[Batch]:
        if not len(datagrams):
            return
        time = _without_glitches(datagrams.time)
        steps = np.flatnonzero(np.diff(time, prepend=self._now) < -_STEP_SECONDS).tolist()
        if len(steps) > _MOST_STEPS_BACK:  # not a clock that steps, but several interleaved
            order = np.argsort(time, kind="stable")
            datagrams, time = datagrams.select(order), time[order]
            steps = [0] if time[0] < self._now - _STEP_SECONDS else []
        starts = sorted({0, *steps})
        for start, stop in zip(starts, [*starts[1:], len(time)], strict=True):
            # Small disorder is the capture's own, and the file's order is the truer.
            floor = 0.0 if start in steps else self._now
            rising = np.maximum(np.maximum.accumulate(time[start:stop]), floor)
            self._now = rising.item(-1)
            yield Batch(replace(datagrams.select(slice(start, stop)), time=rising), start in steps)


def _without_glitches(time: Floats) -> Floats:
    """Gives a lone wild time that of the packet before it."""
    far = np.abs(np.diff(time)) > _STEP_SECONDS
    if not far.any():
        return time
    wild = far[:-1] & far[1:] & (np.abs(time[2:] - time[:-2]) < _STEP_SECONDS)
    # Two clocks that take turns make every time look wild.
    lone = np.flatnonzero(wild & ~np.roll(wild, 1) & ~np.roll(wild, -1)) + 1
    mended = time.copy()
    mended[lone] = time[lone - 1]
    return mended
