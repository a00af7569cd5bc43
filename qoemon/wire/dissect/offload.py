"""Splits what UDP's segmentation offload (GSO) or receive offload (GRO) shows as one datagram.

Its segments have one size, but for a shorter last one. A capture does not say what size, so the
second segment is found by its RTP header. Where the snap length cut that off, segments are counted
from the length, and the SSRC's next sequence number corrects the count.
"""

import numpy as np

from qoemon.native import ByteBuffer, mixed
from qoemon.wire.dissect.packet import Packet

_LARGEST_UNSPLIT, _USUAL_SEGMENT, _SMALLEST_FULL_SEGMENT = 1472, 1200, 1000
_SMALLEST_SEGMENT, _SMALLEST_SENT_SEGMENT, _MOST_SEGMENTS = 32, 300, 128
_SENDERS = 1 << 16
_MEMORY_SECONDS = 60.0
# To search every small datagram would cost more than all the rest, so offload has to show first.
_FIRST_SEARCHES, _SEARCH_EVERY = 2000, 256


class Sender:
    """One SSRC on one flow."""

    key: int
    sequence: int
    offloads_until: float
    sends_large: bool
    segment: int
    """The largest size that its segments were seen to have."""
    cut_size: int
    """Of its last datagram, if the snap length may have hidden segments in it."""
    cut_count: int
    """How many packets that has been counted as."""
    header: int
    timestamp: int


class Offload:
    _senders: list[Sender | None]
    _watch_until: float
    _count: int
    _header: ByteBuffer

    def __init__(self) -> None:
        self._senders = [None] * _SENDERS
        self._header = np.zeros(12, np.uint8)

    def emit(self, packet: Packet, at: int, size: int) -> int:
        first = packet.byte(at)
        if first >> 6 == 1:
            return self._emit_channels(packet, at, size)
        self._count += 1
        sampled = self._count < _FIRST_SEARCHES or self._count % _SEARCH_EVERY == 0
        if size > _LARGEST_UNSPLIT or sampled or packet.time < self._watch_until:  # noqa: SIM102
            if _is_rtp(packet, at):
                return self._emit_rtp(packet, at, size, sampled)
        return packet.emit(at, size)

    def _emit_channels(self, packet: Packet, at: int, size: int) -> int:
        """TURN's ChannelData says its own length, which a sender may pad to four bytes."""
        header, step = packet.word(at), 4 + packet.half(at + 2)
        if size >= step + 8:
            step = step if packet.half(at + step) == header >> 16 else step + 3 & ~3
            if packet.half(at + step) == header >> 16:
                return _emit_segments(packet, at, size, step)
        return packet.emit(at, size)

    def _emit_rtp(self, packet: Packet, at: int, size: int, sampled: bool) -> int:
        flow = packet.key(True, packet.outgoing)
        sender = self._sender(flow, packet, at)
        if sender.cut_size:
            self._correct(packet, sender, packet.half(at + 2), packet.word(at + 8))
        sender.sequence = packet.half(at + 2)
        offloads = packet.time < sender.offloads_until
        if not (offloads or sampled or size > _LARGEST_UNSPLIT):
            return packet.emit(at, size)
        if step := self._second_segment(packet, flow, at, size):
            self._saw_offload(sender, packet.time, step)
            for start in range(at + step, at + size, step):
                if _is_rtp(packet, start):
                    self._sender(flow, packet, start).sequence = packet.half(start + 2)
            if packet.end - at >= size:
                return _emit_segments(packet, at, size, step)
        elif packet.end - at >= min(size, _LARGEST_UNSPLIT + 12):
            return packet.emit(at, size)
        if not (offloads or step or size > _LARGEST_UNSPLIT):
            return packet.emit(at, size)
        return self._emit_counted(packet, sender, at, size, step)

    def _second_segment(self, packet: Packet, flow: int, at: int, size: int) -> int:
        """The offset of a packet that follows on from one of this flow's, or 0."""
        first: int = at + max(_SMALLEST_SEGMENT, size // _MOST_SEGMENTS)
        with_csrcs = packet.byte(at) & 0xCF
        for start in range(first, min(at + size, packet.end) - 11):
            if packet.data[start] & 0xCF in (0x80, with_csrcs):
                key = mixed(flow, packet.word(start + 8))
                known: Sender | None = self._senders[key >> 32 & _SENDERS - 1]
                if known is not None and known.key == key:
                    ahead = packet.half(start + 2) - known.sequence & 0xFFFF
                    if 0 < ahead <= _MOST_SEGMENTS:
                        return start - at
        return 0

    def _emit_counted(self, packet: Packet, sender: Sender, at: int, size: int, step: int) -> int:
        count: int = 1
        if packet.time < sender.offloads_until and (step or size > _LARGEST_UNSPLIT):
            count = (size - 1) // (step or max(sender.segment, _USUAL_SEGMENT)) + 1
        sender.header, sender.timestamp = packet.half(at), packet.word(at + 4)
        sender.sequence = packet.half(at + 2)
        sender.cut_size, sender.cut_count = size, count
        self._watch_until = packet.time + _MEMORY_SECONDS
        packet.emit(at, size // count)
        self._emit_hidden(packet, sender, packet.word(at + 8), 1, count)
        if step:  # the count is exact, so a gap after it is a loss
            sender.cut_size = 0
        return count

    def _correct(self, packet: Packet, sender: Sender, sequence: int, ssrc: int) -> None:
        """The datagram before this one held the packets between, if it had room for them."""
        count, size = sequence - sender.sequence & 0xFFFF, sender.cut_size
        fewest = (size - 1) // _LARGEST_UNSPLIT + 1
        most = (size - 1) // max(sender.segment, _SMALLEST_FULL_SEGMENT) + 1
        if packet.outgoing == 1:  # where a gap is seldom a loss
            most = max(most, size // _SMALLEST_SENT_SEGMENT) if fewest > 1 else most
        if count == 1 and fewest > 1:  # a large packet, on a link that takes them
            sender.offloads_until, sender.sends_large = 0, True
        elif count == 1:
            sender.segment = max(sender.segment, size)
        elif max(fewest, 2) <= count <= most and not sender.sends_large:
            self._saw_offload(sender, packet.time, size // count)
        if packet.time < sender.offloads_until and count <= _MOST_SEGMENTS:
            self._emit_hidden(packet, sender, ssrc, sender.cut_count, min(count, most))
        sender.cut_size = 0

    def _emit_hidden(self, packet: Packet, sender: Sender, ssrc: int, first: int, stop: int) -> int:
        """Writes headers for segments that were not captured. The last is taken to end a frame."""
        if first >= stop:
            return stop
        data, end, borrowed = packet.data, packet.end, packet.borrowed
        packet.borrow(self._header, 12)
        for index in range(first, stop):
            start = 0x8000 | sender.header & 0x7F | (0x80 if index == stop - 1 else 0)
            words = (start << 16 | sender.sequence + index & 0xFFFF) << 32 | sender.timestamp
            for place in range(12):
                value = words >> 56 - 8 * place if place < 8 else ssrc >> 88 - 8 * place
                self._header[place] = value & 255
            packet.emit(0, sender.cut_size // stop)
        packet.data, packet.end, packet.borrowed = data, end, borrowed
        return stop

    def _saw_offload(self, sender: Sender, time: float, segment: int) -> None:
        sender.offloads_until = self._watch_until = time + _MEMORY_SECONDS
        sender.segment = max(sender.segment, segment)

    def _sender(self, flow: int, packet: Packet, at: int) -> Sender:
        key = mixed(flow, packet.word(at + 8))
        sender: Sender | None = self._senders[key >> 32 & _SENDERS - 1]
        if sender is None:
            sender = self._senders[key >> 32 & _SENDERS - 1] = Sender()
        if sender.key != key:
            sender.key, sender.sends_large = key, False
            sender.offloads_until = sender.segment = sender.cut_size = 0
        return sender


def _is_rtp(packet: Packet, at: int) -> bool:
    return at + 12 <= packet.end and packet.byte(at) >> 6 == 2 and packet.byte(at + 1) >> 5 != 6


def _emit_segments(packet: Packet, at: int, size: int, step: int) -> int:
    end = at + size
    while at < end:
        packet.emit(at, min(step, end - at))
        at += step
    return size
