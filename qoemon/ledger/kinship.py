"""Finds which tracks repeat another's frames, and which carry them on, without a key.

A retransmission keeps its original's timestamp and transport. An SFU rewrites all of a header, but
sends on payloads of the sizes that it gets, at once.
"""

from qoemon.ledger.index import Recent
from qoemon.ledger.registry import Registry
from qoemon.ledger.rtp_stream import SIDE, Packet, RtpStreamState
from qoemon.ledger.track import Track
from qoemon.ledger.transport import GAPPY_TRACKS, Host
from qoemon.native import ByteView, be16, mixed

_VOTES, _MOST_COMPARED = 3, 128
_RTX_HEADER_BYTES = 2
_FORWARDING_SECONDS = 0.3


class Kinship:
    _registry: Registry
    _frames: Recent
    _echoes: Recent

    def __init__(self, registry: Registry) -> None:
        self._registry, self._frames, self._echoes = registry, Recent(19), Recent(15)

    def note_frame(self, packets: RtpStreamState, packet: Packet) -> None:
        self._frames.put(mixed(packets.transport.number << 32, packet.timestamp), packets.number)

    def note_late(self, packets: RtpStreamState, packet: Packet) -> None:
        """Its viewer has asked for it by now. Videos may share a timestamp, but hardly a size."""
        self._frames.put(_late_key(packets, packet, packet.size), packets.number)

    def _sibling(
        self, number: int, packets: RtpStreamState, packet: Packet
    ) -> RtpStreamState | None:
        other: RtpStreamState | None = self._registry.rtp[number]
        if other is None or other.transport is not packets.transport or other.role == SIDE:
            return None
        # Simulcast layers may share timestamps too, but they share a payload type as well.
        return other if other.payload_type != packet.payload_type and other is not packets else None

    def repair(
        self, packets: RtpStreamState, packet: Packet, data: ByteView
    ) -> RtpStreamState | None:
        """Gives a possible retransmission to the track that it repeats, and returns that."""
        late = self._frames.get(_late_key(packets, packet, packet.size - _RTX_HEADER_BYTES))
        tied = self._sibling(late or packets.original, packets, packet)
        original = tied
        if tied is None:
            key = mixed(packets.transport.number << 32, packet.timestamp)
            original = self._sibling(self._frames.get(key), packets, packet)
            original = original and self._by_size(packets, packet, original)
        if original is not None and _mends(original, packet, data, tied is not None):
            return self._vote(packets, original)
        # A frame that was lost whole left only a gap between the timestamps of its neighbours.
        for place in range(GAPPY_TRACKS if tied is None else 0):
            other = self._sibling(packets.transport.gappy[place], packets, packet)
            if other is not None and other is not original and _mends(other, packet, data, False):
                return self._vote(packets, other)
        if original is not None and tied is None:
            self._vote(packets, original)
        elif original is None and packets.role == SIDE and packets.votes > 1:
            original = self._sibling(packets.candidate, packets, packet)
        if original is not None:
            original.repeat(packet)
        return original

    def _by_size(
        self, packets: RtpStreamState, packet: Packet, likeliest: RtpStreamState
    ) -> RtpStreamState:
        """Janus starts each video's timestamps at 0, so a viewer's videos often share one."""
        other: RtpStreamState
        for other in packets.transport.media[:_MOST_COMPARED]:
            if other.began_frame_like(packet.timestamp, packet.size - _RTX_HEADER_BYTES):
                return self._sibling(other.number, packets, packet) or likeliest
        return likeliest

    def _vote(self, packets: RtpStreamState, original: RtpStreamState) -> RtpStreamState:
        packets.votes = packets.votes + 1 if packets.candidate == original.number else 1
        packets.candidate = original.number
        if packets.votes >= _VOTES and packets.role == SIDE:
            packets.original = original.number
        return original

    def link(self, packets: RtpStreamState, packet: Packet) -> None:
        """Takes a frame's first packet. Equal sizes say nothing, but a kept timestamp may."""
        transport = packets.transport
        mark = packets.frames.fingerprint or mixed(packet.timestamp, packet.size << 32)
        number = (
            0 if transport.ends_here else self._echoes.get(mixed(mark, _side(transport.source)))
        )
        if number and number == packets.upstream:
            packets.votes = 0
        elif number:
            self._suspect(packets, number, packet.time)
        elif not packets.upstream and not transport.source.is_gateway:
            self._echoes.put(mixed(mark, _side(transport.destination)), packets.number)

    def _suspect(self, packets: RtpStreamState, number: int, time: float) -> None:
        other: RtpStreamState | None = self._registry.rtp[number]
        if other is None or other.upstream or time - other.advanced_at > _FORWARDING_SECONDS:
            return
        transport = packets.transport
        if other.transport is transport or other.transport is transport.reverse:
            return
        if (
            transport.source is transport.destination
            and transport.address[2] != other.transport.address[5]
        ):
            return
        packets.votes = packets.votes + 1 if packets.candidate == number else 1
        packets.candidate = number
        track: Track | None = self._registry.tracks[packets.number]
        source: Track | None = self._registry.tracks[number]
        if packets.votes >= _VOTES and track is not None and source is not None:
            if track.feed and track.feed[0].transport is not other.transport:
                track.has_new_sender, track.handovers = True, track.handovers + 1
            packets.upstream, track.feed = number, [source]
            self._registry.touch(track)


def _late_key(packets: RtpStreamState, packet: Packet, size: int) -> int:
    return mixed(mixed(packets.transport.number << 32, packet.timestamp), size)


def _side(host: Host) -> int:
    """A gateway may send from another of its addresses than it receives on."""
    return 0 if host.is_gateway else host.key


def _mends(original: RtpStreamState, packet: Packet, data: ByteView, is_own: bool) -> bool:
    if not (original.has_gaps or is_own):
        return False
    readable = original.frames.readable and packet.captured >= 2
    return original.repair(packet, be16(data, packet.offset) if readable else -1, is_own)
