"""Reads capture files as one run of datagrams, in order of time."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from qoemon.counters import Counters
from qoemon.errors import UserError
from qoemon.sources.input_file import InputFile
from qoemon.wire.clockwork import DISORDER_SECONDS
from qoemon.wire.columns import NO_BYTES, Bytes
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.dissect import Dissector
from qoemon.wire.forward_steps import ForwardSteps
from qoemon.wire.frames import Frames
from qoemon.wire.order import in_order, merged
from qoemon.wire.pcap import Pcap, Pcapng, capture_format
from qoemon.wire.unread import unread_sentence

_CHUNK_BYTES = 4 << 20


class Batch(NamedTuple):
    datagrams: Datagrams
    begins_timeline: bool
    """The clock stepped back before it, or far forward."""


def is_capture(head: bytes) -> bool:
    return capture_format(head) is not None


class Captures:
    """The files may follow each other or overlap, and be named in any order."""

    def __init__(self, files: Sequence[InputFile], counters: Counters | None = None) -> None:
        self.warnings: list[str] = []
        """Complete once all has been read."""
        self._files = files
        self._counters = counters or Counters()

    def __iter__(self) -> Iterator[Batch]:
        dissector, steps = Dissector(), ForwardSteps()
        for number, timeline in groupby(self._numbered(dissector), itemgetter(0)):
            is_first = number > 0
            for datagrams, stepped in steps.mended(datagrams for _, datagrams in timeline):
                yield Batch(datagrams, stepped or is_first)
                is_first = False
        packets, sizes = dissector.take_unread()
        self._counters.rejects.update(packets)
        self.warnings = [warning for file in self._files for warning in file.warnings]
        self.warnings += [unread_sentence(why, count, sizes[why]) for why, count in packets.items()]
        if seconds := steps.seconds:
            self.warnings.append(
                f"the capture's clock stepped forward by {seconds:.1f} s, which counts as no stall"
            )

    def _numbered(self, dissector: Dissector) -> Iterator[tuple[int, Datagrams]]:
        """Each batch with the number of times that the clock has stepped back."""
        number, now = 0, -math.inf
        for frames in merged([(_start(file), in_order(_frames(file))) for file in self._files]):
            number += frames.time.item(0) < now
            now = frames.time.item(-1)
            if datagrams := dissector.datagrams(frames):
                yield number, datagrams


def _format(file: InputFile) -> Pcap | Pcapng:
    if (capture := capture_format(file.head)) is None:
        raise UserError(f"{file.name} is not a pcap or pcapng capture")
    return capture


def _start(file: InputFile) -> float:
    """A time that none of the file's first timeline precedes."""
    capture = _format(file)
    times = capture.records(np.frombuffer(file.head, np.uint8)[capture.header_size :]).frames.time
    return float(times.min() - DISORDER_SECONDS) if len(times) else 0.0


def _frames(file: InputFile) -> Iterator[Frames]:
    capture, rest = _format(file), NO_BYTES
    skipped = capture.header_size
    with file:
        while len(buffer := _with_more(rest, file)) > len(rest):
            frames, used, damaged = capture.records(buffer[skipped:])
            yield frames
            if damaged:
                return file.warn("damaged")
            rest, skipped = buffer[skipped + used :], 0
    if len(rest):
        file.warn("cut short")


def _with_more(rest: Bytes, file: InputFile) -> Bytes:
    """A new buffer: the rest of the last one, then a chunk, or what a pipe has given for now."""
    buffer, size = np.empty(len(rest) + _CHUNK_BYTES, np.uint8), len(rest)
    buffer[:size] = rest
    while size < len(buffer) and (count := file.readinto(buffer.data[size:])):
        size += count
        if file.is_slow():
            break
    return buffer if size == len(buffer) else buffer[:size].copy()
