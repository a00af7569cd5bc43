"""A jitter buffer: one track's packets in order of arrival, to frames in order of sending."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from qoemon.pictures.messages import Packet

# Longer than a viewer waits without freezing: concealing a packet that the viewer did get would
# show false damage until the next keyframe.
REPAIR_SECONDS = 1.0
MAX_BYTES = 8 << 20
_FIRST_PACKET_SECONDS = 0.2  # The first packet to arrive may not be the first sent.
_MARKER_SECONDS = 0.05  # Some senders set the marker before a frame's end too.


class TooLargeError(Exception):
    """A frame is past what qoemon will hold or decode."""


@dataclass(slots=True)
class Frame:
    timestamp: int
    missing_before: int
    """Packets lost since the last that came of the frame before."""
    payloads: list[bytes | None] = field(default_factory=list)
    """None stands for one or more lost packets."""
    key: bool = False
    time: float = 0.0
    """When it could be decoded: after any wait for a lost packet."""


class Assembler:
    def __init__(self) -> None:
        self._waiting: dict[int, Packet] = {}
        self._order: list[int] = []  # A heap of the keys of `_waiting`.
        self._waiting_bytes = 0
        self._next: int | None = None
        self._frame: Frame | None = None
        self._frame_bytes = 0
        self._marked = False
        self._missing = 0
        self._clock = -math.inf

    def push(self, packet: Packet) -> Iterator[Frame]:
        """Takes a packet, and gives the frames that were ready by the time that it came."""
        yield from self.release(packet.time)
        number = packet.sequence
        if number not in self._waiting and (self._next is None or number >= self._next):
            self._waiting[number] = packet
            self._waiting_bytes += packet.memory_bytes
            heapq.heappush(self._order, number)

    def release(self, now: float) -> Iterator[Frame]:
        """The frames that are whole by `now`, or whose lost packets are no longer awaited."""
        while self._order:
            number = self._order[0]
            packet = self._waiting[number]
            if number != self._next:
                if self._frame and self._marked and now >= self._clock + _MARKER_SECONDS:
                    yield self._close(self._frame)
                patience = _FIRST_PACKET_SECONDS if self._next is None else REPAIR_SECONDS
                deadline = packet.time + patience
                if now < deadline and self._waiting_bytes <= MAX_BYTES:
                    return
                self._missing += 0 if self._next is None else number - self._next
                self._clock = max(self._clock, min(deadline, now))
            del self._waiting[heapq.heappop(self._order)]
            self._waiting_bytes -= packet.memory_bytes
            self._next = number + 1
            if packet.payload:  # Padding takes a number, and is no part of a frame.
                yield from self._append(packet)
        if self._frame and self._marked and now >= self._clock + _MARKER_SECONDS:
            yield self._close(self._frame)

    def _append(self, packet: Packet) -> Iterator[Frame]:
        if self._frame and self._frame.timestamp != packet.timestamp:
            if self._missing and not self._marked:
                self._frame.payloads.append(None)
            yield self._close(self._frame)
        if self._frame is None:
            self._frame, self._frame_bytes = Frame(packet.timestamp, self._missing), 0
        if self._missing:
            self._frame.payloads.append(None)
        self._frame.payloads.append(packet.payload)
        self._frame.key |= packet.key
        self._frame_bytes += packet.memory_bytes
        self._clock = max(self._clock, packet.time)
        self._marked, self._missing = packet.marker, 0
        if self._frame_bytes > MAX_BYTES:
            raise TooLargeError

    def _close(self, frame: Frame) -> Frame:
        frame.time, self._frame = self._clock, None
        return frame
