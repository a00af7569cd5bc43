"""Finds the track that a retransmission repeats, without a key.

RTX has an SSRC of its own, but keeps its original's timestamp and transport (RFC 4588 §4).
"""

from qoemon.inference.jitter_buffer import buffer_of
from qoemon.inference.nack_requests import PROMPT_SECONDS
from qoemon.inference.sequence_gaps import settle_gaps
from qoemon.ledger.index import Recent
from qoemon.ledger.packet import AUDIO, SIDE, VIDEO, Packet
from qoemon.ledger.registry import Registry
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.transport import RECENT_GAP_TRACKS, TransportDirection
from qoemon.native import ByteView, be16, mixed

_RTX_HEADER_BYTES, _TIMESTAMP_BITS = 2, 32
"""RFC 4588 §4, and RFC 3550 §5.1."""
_RTX_VOTES = 3
"""Matches in a row that tie an SSRC to its original. Two came by chance in the Janus calls."""
_MOST_COMPARED_TRACKS, _FRAME_TABLE_BITS = 128, 19
"""Bounds on time and memory."""


class RtxMatcher:
    filled_gap: bool
    """Of the last retransmission that was matched."""
    _registry: Registry
    _frames: Recent

    def __init__(self, registry: Registry) -> None:
        self._registry, self._frames = registry, Recent(_FRAME_TABLE_BITS)

    def note_frame(self, rtp: RtpStreamState, transport: TransportDirection, stamp: int) -> None:
        self._frames.put(_frame_key(transport, stamp), rtp.number)

    def note_late(self, rtp: RtpStreamState, transport: TransportDirection, packet: Packet) -> None:
        """Its viewer has asked for it by now. Videos may share a timestamp, but hardly a size."""
        self._frames.put(mixed(_frame_key(transport, packet.timestamp), packet.size), rtp.number)

    def match(self, rtx: RtpStreamState, packet: Packet, data: ByteView) -> RtpStreamState | None:
        """Gives a possible retransmission to the track that it repeats, and returns that."""
        own = buffer_of(rtx)
        transport, size = own.transport, packet.size - _RTX_HEADER_BYTES
        key, self.filled_gap = _frame_key(transport, packet.timestamp), True
        tied = self._sibling(self._frames.get(mixed(key, size)) or own.original, rtx, packet)
        original = tied
        if tied is None:
            original = self._sibling(self._frames.get(key), rtx, packet)
            # Frames of audio are too many to note, and are sent again only on request.
            if original is not None or packet.time - transport.nack_at < PROMPT_SECONDS:
                original = self._by_size(rtx, packet) or original
        if original is not None and _mends(original, packet, data, tied is not None):
            return _vote(rtx, original)
        # A frame that was lost whole left only a gap between the timestamps of its neighbours.
        for place in range(RECENT_GAP_TRACKS if tied is None else 0):
            other = self._sibling(transport.gap_tracks[place], rtx, packet)
            if other is not None and other is not original and _mends(other, packet, data, False):
                return _vote(rtx, other)
        if original is not None and tied is None:
            _vote(rtx, original)
        elif original is None and rtx.role == SIDE and own.votes > 1:
            original = self._sibling(own.candidate, rtx, packet)
        self.filled_gap = False
        return original

    def _sibling(self, number: int, rtx: RtpStreamState, packet: Packet) -> RtpStreamState | None:
        other: RtpStreamState | None = self._registry.rtp[number]
        if other is None or other is rtx or other.role == SIDE:
            return None
        beside: bool = buffer_of(other).transport is buffer_of(rtx).transport
        # Simulcast layers may share timestamps too, but they share a payload type as well.
        return other if beside and other.payload_type != packet.payload_type else None

    def _by_size(self, rtx: RtpStreamState, packet: Packet) -> RtpStreamState | None:
        """Janus starts each video's timestamps at 0, so a viewer's videos often share one."""
        other: RtpStreamState
        for other in buffer_of(rtx).transport.media[:_MOST_COMPARED_TRACKS]:
            ticks, size = other.extended(packet.timestamp), packet.size - _RTX_HEADER_BYTES
            if other.role in (AUDIO, VIDEO) and other.frames.had(ticks, size):
                return self._sibling(other.number, rtx, packet)
        return None


def _frame_key(transport: TransportDirection, timestamp: int) -> int:
    return mixed(transport.number << _TIMESTAMP_BITS, timestamp)


def _vote(rtx: RtpStreamState, original: RtpStreamState) -> RtpStreamState:
    own = buffer_of(rtx)
    own.votes = own.votes + 1 if own.candidate == original.number else 1
    own.candidate = original.number
    if own.votes >= _RTX_VOTES and rtx.role == SIDE:
        own.original = original.number
    return original


def _mends(original: RtpStreamState, packet: Packet, data: ByteView, is_own: bool) -> bool:
    if not (original.has_gaps or is_own):
        return False
    readable: bool = original.frames.readable and packet.captured >= _RTX_HEADER_BYTES
    buffer = buffer_of(original)
    if not readable and (buffer.placement.upstream or buffer.transport.reverse.ends_here):
        return False  # a gateway repeats only what it has sent
    if original.has_gaps:
        settle_gaps(original, packet.time)
    return original.repair(packet, be16(data, packet.offset) if readable else -1, is_own)
