"""Finds the uplink that a downlink carries on, without a key.

An SFU rewrites all of a header, but sends on payloads of the sizes that it gets, at once.
"""

from qoemon.ledger.index import Recent
from qoemon.ledger.packet import Packet
from qoemon.ledger.registry import Registry
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.track import Track
from qoemon.ledger.transport import Host, TransportDirection
from qoemon.native import mixed

_FORWARDING_VOTES, _FORWARDING_SECONDS = 3, 0.3


class ForwardingMatcher:
    _registry: Registry
    _uplink_frames: Recent

    def __init__(self, registry: Registry) -> None:
        self._registry, self._uplink_frames = registry, Recent(15)

    def take_frame(
        self, rtp: RtpStreamState, transport: TransportDirection, packet: Packet
    ) -> None:
        """Takes a frame's first packet. Equal sizes say nothing, but a kept timestamp may."""
        mark = rtp.frames.fingerprint or mixed(packet.timestamp, packet.size << 32)
        key = mixed(mark, _side(transport.source))
        number = 0 if transport.ends_here else self._uplink_frames.get(key)
        if number and number == rtp.upstream:
            rtp.votes = 0
        elif number:
            self._vote(rtp, transport, number, packet.time)
        elif not rtp.upstream and not transport.source.is_gateway:
            self._uplink_frames.put(mixed(mark, _side(transport.destination)), rtp.number)

    def _vote(
        self, rtp: RtpStreamState, transport: TransportDirection, number: int, time: float
    ) -> None:
        track: Track | None = self._registry.tracks[rtp.number]
        source: Track | None = self._registry.tracks[number]
        if track is None or source is None or (other := source.rtp) is None:
            return
        if other.upstream or time - other.advanced_at > _FORWARDING_SECONDS:
            return
        theirs = source.transport
        if theirs is transport or theirs is transport.reverse:
            return
        if transport.source is transport.destination and transport.address[2] != theirs.address[5]:
            return
        rtp.votes = rtp.votes + 1 if rtp.candidate == number else 1
        rtp.candidate = number
        if rtp.votes >= _FORWARDING_VOTES:
            if track.feed and track.feed[0].transport is not theirs:
                track.has_new_sender, track.handovers = True, track.handovers + 1
            rtp.upstream, track.feed = number, [source]
            self._registry.touch(track)


def _side(host: Host) -> int:
    """A gateway may send from another of its addresses than it receives on."""
    return 0 if host.is_gateway else host.key
