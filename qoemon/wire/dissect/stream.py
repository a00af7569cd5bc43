"""One direction of a TCP connection: its bytes, in order, cut into messages."""

from qoemon.native import ByteBuffer, copy_bytes
from qoemon.wire.columns import NO_BYTES
from qoemon.wire.dissect.framing import (
    HEADER_BYTES,
    HEP,
    UNKNOWN,
    guess_framing,
    is_sure,
    message_size,
    prefix_size,
    shows_webrtc,
    ssrc_of,
)
from qoemon.wire.dissect.packet import TCP_CUT, Packet, enlarged

_KEPT_PLAIN_BYTES, _KEPT_ENCRYPTED_BYTES = 2048, 256
"""Of a larger message that spans segments, the rest counts as not captured."""
PROOF = 4
"""Messages in a row that show a stream to be what it seemed."""


class Budget:
    """Bytes that all streams together may still hold."""

    left: int


class Early:
    """A segment that came before its turn."""

    sequence: int
    size: int
    captured: bytes


class Stream:
    key: int
    framing: int
    trust: int
    expected: int
    """The sequence number of the next byte."""
    heard_at: float
    port: int
    in_step: bool
    """It is known where the next message begins."""
    early: list[Early]
    """In order of sequence."""
    early_bytes: int
    early_since: float
    _budget: Budget
    _ssrc: int
    _kept_media_bytes: int = _KEPT_PLAIN_BYTES
    _cut_at: int
    """The snap length, since it hid a message. Such a stream would seem to lose packets."""
    # The message that the last segment began and did not end:
    _begun: ByteBuffer
    _arrived: int
    _kept: int
    _size: int
    _trusted: bool

    def __init__(self, budget: Budget) -> None:
        self._budget, self._begun, self.early = budget, NO_BYTES, []

    def release(self) -> None:
        self._budget.left += len(self._begun) + self.early_bytes

    def lose_step(self) -> None:
        self.in_step, self._arrived = False, 0

    def take(self, packet: Packet, at: int, size: int) -> None:
        """Reads the next `size` bytes, of which the packet may hold only the first."""
        self.expected = self.expected + size & 0xFFFFFFFF
        stop, captured = at + size, packet.end - at
        if self._cut_at:
            if captured <= self._cut_at:
                packet.unread(TCP_CUT, 1, size)
                return
            self._cut_at = 0
        if self._arrived:
            at = self._continue(packet, at, stop)
        while at < stop:
            if not self.in_step and (at := self._find_step(packet, at, stop)) == stop:
                break
            if packet.end < min(at + HEADER_BYTES, stop):
                self._cut(captured)
                break
            length = message_size(self.framing, packet, at) if at + HEADER_BYTES <= stop else -1
            if length == 0:
                self.lose_step()
                at += 1
            elif length < 0 or at + length > stop:
                self._kept, self._size = 0, max(length, 0)
                self._trusted = self._look_at(packet, at, False)
                at = self._continue(packet, at, stop)
            else:
                if self._look_at(packet, at, at + length == stop):
                    packet.emit(at + prefix_size(self.framing), length - prefix_size(self.framing))
                self.trust += 1
                at += length

    def _find_step(self, packet: Packet, at: int, stop: int) -> int:
        """Where a message begins, or `stop`. Only a new stream's start is taken on a guess."""
        for start in range(at, min(stop, packet.end)):
            framing = guess_framing(packet, start)
            if framing == UNKNOWN or (self.trust >= PROOF and framing != self.framing):
                continue
            fills = start == at and start + message_size(framing, packet, start) == stop
            new = start == at and self.framing == UNKNOWN
            if new or fills or is_sure(framing, packet, start, self._ssrc):
                self.framing, self.in_step = framing, True
                return start
        return stop

    def _continue(self, packet: Packet, at: int, stop: int) -> int:
        """Adds to the message that spans segments. Returns where its bytes in this one end."""
        captured = packet.end - at
        if not self._size:
            at = self._keep(packet, at, min(stop, at + HEADER_BYTES - self._arrived))
            if self._arrived < HEADER_BYTES:
                return at
            if self._kept < HEADER_BYTES:
                self._cut(captured)
                return stop
            self._size = self._size_of_begun(packet)
            if self._size < HEADER_BYTES:
                self.lose_step()
                return at
        at = self._keep(packet, at, min(stop, at + self._size - self._arrived))
        if self._arrived == self._size:
            self._arrived, prefix = 0, prefix_size(self.framing)
            self.trust += 1
            if self._trusted:
                packet.emit_copy(self._begun, prefix, self._size - prefix, self._kept - prefix)
        return at

    def _size_of_begun(self, packet: Packet) -> int:
        data, end, borrowed = packet.data, packet.end, packet.borrowed
        packet.borrow(self._begun, self._kept)
        size = message_size(self.framing, packet, 0)
        packet.data, packet.end, packet.borrowed = data, end, borrowed
        return size

    def _keep(self, packet: Packet, at: int, stop: int) -> int:
        most = self._size if self.framing == HEP else self._kept_media_bytes
        count = min(min(stop, packet.end) - at, max(most, HEADER_BYTES) - self._kept)
        if count > 0 and self._kept == self._arrived:
            held: int = len(self._begun)
            if self._kept + count > held and (self._budget.left > 0 or not held):
                self._begun = enlarged(self._begun, max(self._kept + count, 64))
                self._budget.left -= len(self._begun) - held
            count = min(count, len(self._begun) - self._kept)
            self._kept = copy_bytes(self._begun, self._kept, packet.data, at, count)
        self._arrived += stop - at
        return stop

    def _look_at(self, packet: Packet, at: int, ends_segment: bool) -> bool:
        """Takes the start of a message, and says whether it is likely enough to be one."""
        if shows_webrtc(self.framing, packet, at):
            self._kept_media_bytes = _KEPT_ENCRYPTED_BYTES
        self._ssrc = ssrc_of(self.framing, packet, at) or self._ssrc
        return self.trust > 0 or ends_segment or is_sure(self.framing, packet, at, 0)

    def _cut(self, captured: int) -> None:
        self.lose_step()
        if self.trust:
            self._cut_at = max(captured, 1)
