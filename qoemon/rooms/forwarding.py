"""Finds the uplink that a downlink carries on, without a key.

An SFU may rewrite all of a header, drop frames, and add or strip RED. But it sends each frame on
at once, with its timestamp shifted and its size changed by a constant. So a downlink is compared
with the uplinks whose frames came just before its own. Agreement counts for as much as it was
unlikely: sizes that never change count for nothing, and so does what two senders have in common.
"""

from math import inf, log2
from typing import Annotated

import numpy as np

from qoemon.ledger.frames import REMEMBERED_FRAMES, Frames
from qoemon.ledger.packet import UNKNOWN, VIDEO, Packet
from qoemon.ledger.registry import Registry
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.track import Track
from qoemon.ledger.transport import Host, TransportDirection
from qoemon.native import FloatView, IntTable, IntView, signed
from qoemon.rooms.state import Placement, placement_of

_FORWARDING_SECONDS = 0.3
_KEPT_ARRIVALS, _HOST_CHAINS = 8192, 1024
_FIRST_DEPTH, _MOST_DEPTH = 32, 1024
_ARRIVAL_TRACK, _ARRIVAL_FRAME, _ARRIVAL_TIMESTAMP, _ARRIVAL_HOST, _ARRIVAL_BEFORE = range(5)
_COMPARED_STEPS, _MOST_RED_BLOCKS = 12, 3
_SURE_BITS, _LEAST_BITS, _MOST_BITS_OF_A_STEP = 30, 12, 8.0
"""Evidence of n bits comes by chance once in 2**n comparisons."""
_LEAST_RANDOM_TIMESTAMP = 1 << 24
"""RFC 3550 has timestamps begin at random. Lower ones may be of two clocks that began at 0."""
_RIVAL_FACTOR, _RIVAL_SECONDS = 4, 0.003
"""Of two uplinks that agree alike, the later one wins only if the other came this much earlier."""
_FRAMES_BETWEEN_CHECKS, _MOST_DOUBLINGS = 8, 5
"""A link is checked this often. Searches that fail thin out from every 2 frames to every 64."""
_ORPHAN_SECONDS = 2.0
"""A downlink that outlasts its publisher's media by this is another's. LiveKit pads for 1 s."""


class ForwardingMatcher:
    _registry: Registry
    _arrivals: IntTable
    """A ring of the latest frames that may be sent on, chained by the host that they came to."""
    _arrival_times: FloatView
    _latest_of_host: IntView
    _count: int
    _bits: Annotated[list[float], _COMPARED_STEPS + 1]
    """What it shows if so many steps back from the downlink's frame agree."""

    def __init__(self, registry: Registry) -> None:
        self._registry, self._latest_of_host = registry, np.zeros(_HOST_CHAINS, np.int64)
        self._arrivals = np.zeros((_KEPT_ARRIVALS, _ARRIVAL_BEFORE + 1), np.int64)
        self._arrival_times = np.zeros(_KEPT_ARRIVALS)

    def take_frame(
        self, own: Placement, rtp: RtpStreamState, transport: TransportDirection, packet: Packet
    ) -> int:
        """Takes a frame's first packet, once `rtp.frames` has.

        Returns the count of frames below which it needs no more of this track's.
        """
        if rtp.frames.count >= own.next_match and not transport.ends_here:
            self._match(own, rtp, transport, packet)
        if own.upstream or (not transport.ends_here and transport.source.is_gateway):
            return own.next_match
        self._count += 1
        place, host = self._count & _KEPT_ARRIVALS - 1, _host_key(transport.destination)
        self._arrival_times[place] = packet.time
        self._arrivals[place, _ARRIVAL_TRACK] = rtp.number
        self._arrivals[place, _ARRIVAL_FRAME] = rtp.frames.count - 1
        self._arrivals[place, _ARRIVAL_TIMESTAMP] = packet.timestamp
        self._arrivals[place, _ARRIVAL_HOST] = host
        self._arrivals[place, _ARRIVAL_BEFORE] = self._latest_of_host[host & _HOST_CHAINS - 1]
        self._latest_of_host[host & _HOST_CHAINS - 1] = self._count
        return 0

    def _match(
        self, own: Placement, rtp: RtpStreamState, transport: TransportDirection, packet: Packet
    ) -> None:
        uplink: RtpStreamState | None = self._registry.rtp[own.upstream]
        if uplink is None or not _still_carries(rtp, uplink, packet.time):
            self._search(own, rtp, transport, packet)
        else:
            own.votes = own.failed_matches = 0
        failures = own.failed_matches
        wait = 2 << min(failures // 4, _MOST_DOUBLINGS) if failures else _FRAMES_BETWEEN_CHECKS
        own.next_match = rtp.frames.count + wait

    def _search(
        self, own: Placement, rtp: RtpStreamState, transport: TransportDirection, packet: Packet
    ) -> None:
        track: Track | None = self._registry.tracks[rtp.number]
        assert track is not None
        source = self._vote(track, rtp, transport, packet)
        own.failed_matches = 0 if source is not None else own.failed_matches + 1
        if source is not None and source.number != own.upstream:
            self._link(track, own, source)
        elif source is None and own.upstream and _is_orphan(own, rtp, packet.time):
            self._link(track, own, None)

    def _link(self, track: Track, own: Placement, source: Track | None) -> None:
        if own.feed and (source is None or own.feed[0].transport is not source.transport):
            own.has_new_sender, own.handovers = True, own.handovers + 1
        own.upstream, own.feed = (0, None) if source is None else (source.number, [source])
        self._registry.touch(track)

    def _vote(
        self, track: Track, rtp: RtpStreamState, transport: TransportDirection, packet: Packet
    ) -> Track | None:
        """Adds this frame's evidence to the likeliest uplink's, and gives that if it is sure."""
        own = placement_of(track)
        host, earliest = _host_key(transport.source), packet.time - _FORWARDING_SECONDS
        arrival: int = self._latest_of_host[host & _HOST_CHAINS - 1]
        sizes_tell: bool = arrival > 0 and self._weigh(rtp.frames) >= _LEAST_BITS
        best: Track | None = None
        most_bits, rival_bits, best_steps = 0.0, -inf, 0
        # Searches that fail look further back, as they become fewer.
        depth, rivals_from = (
            _FIRST_DEPTH << min(own.failed_matches // 2, _MOST_DOUBLINGS),
            inf,
        )
        for compared in range(_MOST_DEPTH):
            place = arrival & _KEPT_ARRIVALS - 1
            time: float = self._arrival_times[place]
            if arrival <= max(self._count - _KEPT_ARRIVALS, 0) or time < earliest:
                break
            if time < rivals_from and (compared >= depth or most_bits >= _SURE_BITS):
                break
            arrival = self._arrivals[place, _ARRIVAL_BEFORE]
            kept: bool = self._arrivals[place, _ARRIVAL_TIMESTAMP] == packet.timestamp
            if not (kept or sizes_tell) or self._arrivals[place, _ARRIVAL_HOST] != host:
                continue
            source: Track | None = self._registry.tracks[self._arrivals[place, _ARRIVAL_TRACK]]
            if source is None or source.rtp is None or not _may_feed(source, rtp, transport):
                continue
            frame: int = self._arrivals[place, _ARRIVAL_FRAME]
            steps = _agreeing_steps(rtp, source.rtp, frame, _COMPARED_STEPS)
            bits = self._bits[steps] if sizes_tell else 0.0
            if kept and (packet.timestamp >= _LEAST_RANDOM_TIMESTAMP or source.ssrc == track.ssrc):
                bits += _SURE_BITS
            # The layers of one sender are not rivals.
            if best is not None and source.transport is not best.transport:
                rival_bits = max(rival_bits, min(bits, most_bits))
            if bits > most_bits:
                best, most_bits, best_steps = source, bits, steps
                if bits >= _LEAST_BITS:
                    rivals_from = (
                        packet.time - _RIVAL_FACTOR * (packet.time - time) - _RIVAL_SECONDS
                    )
        if best is None or most_bits < _LEAST_BITS or most_bits < rival_bits + _LEAST_BITS / 2:
            return None
        # Only the last two steps are certain not to have been counted before.
        votes = own.votes + self._bits[min(best_steps, 2)] if own.candidate == best.number else 0
        own.candidate, own.votes = best.number, int(min(max(votes, most_bits), _SURE_BITS))
        return best if own.votes >= _SURE_BITS else None

    def _weigh(self, frames: Frames) -> float:
        """Fills in `_bits`, and gives their most. A size that has occurred already adds none."""
        newest, total = frames.count - 1, 0.0
        for step in range(1, min(_COMPARED_STEPS, newest) + 1):
            size, later = frames.head_bytes_of(newest - step), newest - step + 1
            change = abs(size - frames.head_bytes_of(later))
            while later <= newest and frames.head_bytes_of(later) != size:
                later += 1
            if later > newest:
                total += min(1 + log2(change), _MOST_BITS_OF_A_STEP)
            self._bits[step] = total
        return total


def _host_key(host: Host) -> int:
    """A gateway may send from another of its addresses than it receives on."""
    return 0 if host.is_gateway else host.key


def _may_feed(source: Track, rtp: RtpStreamState, transport: TransportDirection) -> bool:
    uplink, theirs = source.rtp, source.transport
    if uplink is None or theirs is transport or theirs is transport.reverse:
        return False
    if placement_of(source).upstream:
        return False
    if transport.source is transport.destination and transport.address[2] != theirs.address[5]:
        return False
    return uplink.role == rtp.role or UNKNOWN in (uplink.role, rtp.role)


def _still_carries(rtp: RtpStreamState, uplink: RtpStreamState, time: float) -> bool:
    if time - uplink.advanced_at < _FORWARDING_SECONDS:
        for ahead in range(4):
            if _agreeing_steps(rtp, uplink, uplink.frames.count - 1 - ahead, 2) == 2:
                return True
    return False


def _is_orphan(own: Placement, rtp: RtpStreamState, time: float) -> bool:
    if not own.feed or time - rtp.flowing_since < _ORPHAN_SECONDS:
        return False
    source: Track = own.feed[0]
    for each in source.transport.media:
        if each.role == rtp.role and time - each.advanced_at < _ORPHAN_SECONDS:
            return False
    return True


def _agreeing_steps(rtp: RtpStreamState, uplink: RtpStreamState, frame: int, most: int) -> int:
    """How many frames back the two agree, if the downlink's newest is this one of the uplink's."""
    down, up = rtp.frames, uplink.frames
    steps = _steps_alike(down, 1, up, 1, frame, most)
    if steps < 2 and rtp.role != VIDEO and uplink.role != VIDEO:
        # A packet of RED holds its own frame and one or two before it.
        for blocks in range(2, _MOST_RED_BLOCKS + 1):
            steps = max(steps, _steps_alike(down, blocks, up, 1, frame, most))
            steps = max(steps, _steps_alike(down, 1, up, blocks, frame, most))
    return steps


def _steps_alike(
    down: Frames, down_blocks: int, up: Frames, up_blocks: int, frame: int, most: int
) -> int:
    """Each side's sizes are summed over that many frames."""
    newest, oldest = down.count - 1, max(up.count - REMEMBERED_FRAMES, 0) + up_blocks - 1
    if not oldest <= frame < up.count:
        return 0
    added = _summed(down, newest, down_blocks) - _summed(up, frame, up_blocks)
    ticks, steps = up.ticks_of(frame) - down.ticks_of(newest), 0
    while steps < min(most, newest - down_blocks + 1):
        own, frame = newest - steps - 1, frame - 1
        wanted = down.ticks_of(own) + ticks
        while frame > oldest and signed(up.ticks_of(frame) - wanted, 32) > 0:
            frame -= 1  # the SFU dropped it
        if frame < oldest or signed(up.ticks_of(frame) - wanted, 32):
            break
        if _summed(down, own, down_blocks) - _summed(up, frame, up_blocks) != added:
            break
        steps += 1
    return steps


def _summed(frames: Frames, frame: int, blocks: int) -> int:
    total = frames.head_bytes_of(frame)
    for each in range(frame - blocks + 1, frame):
        total += frames.head_bytes_of(each)
    return total
