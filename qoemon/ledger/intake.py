"""The one loop over datagrams. Each is taken in order of arrival, and updates its track."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qoemon.inputs import Origin
from qoemon.ledger.ends import Ends
from qoemon.ledger.kinship import Kinship
from qoemon.ledger.lookahead import Lookahead
from qoemon.ledger.payload import Payloads, shows_keyframe
from qoemon.ledger.registry import FOR_RTP, Registry
from qoemon.ledger.reports import Reports
from qoemon.ledger.rtp_stream import AUDIO, OLD, SIDE, UNKNOWN, VIDEO, Packet, RtpStreamState
from qoemon.ledger.track import Track
from qoemon.ledger.transport import TransportDirection
from qoemon.native import ByteView, FloatView, IntTable, IntView, mixed, u8
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.demux import Content
from qoemon.wire.rtcp import Item, Rtcp, parse_rtcp
from qoemon.wire.rtp import Rtp, parse_rtp

WHOLE_AGAIN_SECONDS = 10.0
_MOST_SAMPLE_BYTES = 16 << 20
_MOST_MEDIA_ON_A_TRANSPORT = 4096
_FIND_AHEAD, _FETCH_AHEAD = 12, 5
_REFUSALS = {
    Item.ENCRYPTED: "rtcp_encrypted",
    Item.TRUNCATED: "rtcp_truncated",
    Item.MALFORMED: "rtcp_malformed",
}


class Intake:
    reports: Reports
    blind_from: float
    blind_until: float
    """While qoemon was missing some of this source's input."""
    decoded: list[int]
    """Pairs of a row and its track's number, for the packets of video that can be decoded."""
    _registry: Registry
    _kinship: Kinship
    _lookahead: Lookahead
    _sniff: Callable[[Track], None]
    _ends: Ends
    _packet: Packet
    _origin: Origin
    _data: ByteView
    _headers: IntTable
    _ahead: IntTable

    def __init__(self, registry: Registry, sniff: Callable[[Track], None]) -> None:
        """`sniff` is called when a track's `payloads` have a sample that may tell its codec."""
        self._registry, self._sniff, self._kinship = registry, sniff, Kinship(registry)
        self.reports, self._ends, self._packet = Reports(registry), Ends(), Packet()
        self._lookahead = Lookahead()

    def take(
        self, origin: Origin, scope: int, datagrams: Datagrams, content: IntView, notes: Any
    ) -> Any:
        """Returns the table of RTP headers, in which the `decoded` rows are numbered and repaired.

        `notes` is None, or has each datagram's Call-ID and its time on an agent's clock.
        """
        ends, reports, headers = self._ends, self.reports, parse_rtp(datagrams, content)
        self._origin = reports.origin = origin
        reports.by_agent = notes is not None
        self._data = reports.data = datagrams.data
        self._headers, reports.items = headers, parse_rtcp(datagrams, content)
        self.decoded, ends.scope, ends.addressed = [], scope, origin.addressed
        times: FloatView = datagrams.time
        sizes: IntView = datagrams.size
        ends.attach(datagrams)
        item, registry = 0, self._registry
        routes: IntTable = self._routes(content)
        self._ahead = routes
        changes = registry.routes.changes
        for row in range(len(content)):
            self._look_ahead(row, times[row])
            if content[row] == Content.RTP:
                number = routes[row, 1] if changes == registry.routes.changes else 0
                self._take_rtp(row, times[row], routes[row, 0], number)
                continue
            ends.aim(row)
            transport: TransportDirection | None = registry.transport(routes[row, 0])
            first = item
            while item < len(reports.items) and reports.items[item, Rtcp.DATAGRAM] == row:
                item += 1
            if item > first and reports.items[first, Rtcp.ITEM] < Item.ENCRYPTED:
                reports.time = times[row]
                reports.call_id, reports.stamp = (None, times[row]) if notes is None else notes[row]
                transport = transport or self._new_transport(times[row])
                transport.heard_at = times[row]
                reports.take(transport, ends, first, item)
                self._registry.tidy(transport)
            elif transport is not None and ends.addressed:
                unread: bool = item > first and reports.items[first, Rtcp.ITEM] != Item.MALFORMED
                self._take_signal(transport, content[row], unread, times[row], sizes[row])
        counts = np.bincount(np.asarray(reports.items)[:, Rtcp.ITEM], minlength=len(Item))
        for refusal, reason in _REFUSALS.items():
            if counts[refusal]:
                self._registry.counters.rejects[reason] += counts.item(refusal)
        self._data = reports.data = b""
        return headers

    def _routes(self, content: IntView) -> Any:
        """Each datagram's key, and its track's number so far, or else its lane's, negated."""
        table = np.zeros((len(content) + _FIND_AHEAD, 2), np.int64)
        routes: IntTable = table
        tracks, transports = self._registry.routes, self._registry.transport_keys
        for row in range(len(content)):
            self._ends.aim(row)
            routes[row, 0] = self._ends.key(False)
            if content[row] == Content.RTP:
                routes[row, 0] = mixed(routes[row, 0], self._headers[row, Rtp.SSRC]) | 1
        for row in range(len(content)):
            tracks.fetch(routes[row + _FIND_AHEAD, 0])
            if content[row] == Content.RTP:
                routes[row, 1] = tracks.get(routes[row, 0])
            else:
                routes[row, 1] = -transports.get(routes[row, 0])
        return table

    def _look_ahead(self, row: int, time: float) -> None:
        far: int = self._ahead[row + _FIND_AHEAD, 1]
        near: int = self._ahead[row + _FETCH_AHEAD, 1]
        if far >= 0:
            self._lookahead.find(far)
        else:
            self._registry.lookahead.find(-far)
        if near < 0:
            self._registry.lookahead.fetch(-near)
        elif near != self._ahead[row + _FETCH_AHEAD - 1, 1]:
            self._registry.seen.fetch(self._lookahead.fetch(near), time)

    def _take_signal(
        self, transport: TransportDirection, content: int, unread: bool, time: float, size: int
    ) -> None:
        ends = self._ends
        transport.heard_at, was_encrypted, users = time, transport.encrypted, transport.ice_users
        if unread and ends.captured >= 12:
            transport.reverse.take_encrypted(time, self._data, ends.offset, ends.captured, size)
        elif content == Content.STUN and ends.captured >= 20:
            transport.take_stun(time, self._data, ends.offset, ends.captured)
        elif content == Content.DTLS_ALERT:
            transport.closed = transport.reverse.closed = True
        if transport.encrypted != was_encrypted or transport.ice_users is not users:
            packets: RtpStreamState
            for packets in transport.media + transport.reverse.media:
                self._registry.touch(self._registry.tracks[packets.number])

    def _new_transport(self, time: float) -> TransportDirection:
        ends = self._ends
        ends.content = 0
        for at in range(ends.offset, ends.offset + min(ends.captured, 32)):
            ends.content = mixed(ends.content, u8(self._data, at))
        return self._registry.new_transport(ends, time)

    def _take_rtp(self, row: int, time: float, key: int, number: int) -> None:
        ssrc, packet, registry = self._headers[row, Rtp.SSRC], self._packet, self._registry
        if ssrc <= 0:  # SSRC 0 is a bandwidth probe's
            if ssrc < 0:
                registry.counters.rejects["rtp_malformed"] += 1
            return
        second = self._headers[row, Rtp.MARKER_AND_TYPE]
        packet.time, packet.marker, packet.payload_type = time, second > 127, second & 127
        packet.sequence = self._headers[row, Rtp.SEQUENCE]
        packet.timestamp = self._headers[row, Rtp.TIMESTAMP]
        packet.filler, packet.key = self._headers[row, Rtp.FILLER] == 1, False
        packet.offset, packet.size = self._headers[row, Rtp.OFFSET], self._headers[row, Rtp.SIZE]
        packet.captured = self._headers[row, Rtp.CAPTURED]
        packet.blind = self.blind_from <= time <= self.blind_until
        packets: RtpStreamState | None = registry.rtp[
            number if number else registry.routes.get(key)
        ]
        if packets is None:
            self._ends.aim(row)
            packets = self._admit(key, ssrc).rtp
        assert packets is not None
        transport, frames = packets.transport, packets.frames.count
        payloads: Payloads | None = packets.payloads if time >= packets.unread_until else None
        if packet.captured < packet.size:
            packets.cut_at = time
        if payloads is not None and payloads.payload_type == packet.payload_type:
            packet.key = shows_keyframe(payloads.codec, self._data, packet.offset, packet.captured)
        packets.take(packet)
        if not packet.is_copy:
            transport.note_packet(packets.role, time, packet.blind)
        if packet.position < packets.position and packets.role == VIDEO and not transport.ends_here:
            self._kinship.note_late(packets, packet)
        begins: bool = packets.frames.count != frames
        may_repeat: bool = packets.role in (UNKNOWN, SIDE) and not packet.is_copy
        if (may_repeat and self._repeats(packets, row, begins)) or packet.position == OLD:
            return
        if begins and packets.role != SIDE:
            if packets.role != AUDIO:
                self._kinship.note_frame(packets, packet)
            if transport.addressed:
                self._kinship.link(packets, packet)
        if payloads is not None:
            self._look_inside(packets, payloads, row)

    def _repeats(self, packets: RtpStreamState, row: int, begins: bool) -> bool:
        packet, shape = self._packet, packets.shape
        if shape is not None and shape.is_rtp():
            self._registry.touch(self._registry.tracks[packets.number])
        position, ticks, packet.position = packet.position, packet.ticks, OLD
        original = None if packet.filler else self._kinship.repair(packets, packet, self._data)
        if shape is not None and begins:
            shape.frames, shape.repeats = shape.frames + 1, shape.repeats + (original is not None)
        if original is None:
            packet.position, packet.ticks = position, ticks
            return False
        payloads = original.payloads
        if packet.position != OLD and payloads is not None and payloads.codec:
            packet.offset, packet.size = packet.offset + 2, packet.size - 2
            packet.captured, packet.payload_type = packet.captured - 2, payloads.payload_type
            packet.key = shows_keyframe(payloads.codec, self._data, packet.offset, packet.captured)
            self._pass_on(original, payloads, row)
        return True

    def _look_inside(self, packets: RtpStreamState, payloads: Payloads, row: int) -> None:
        packet, registry = self._packet, self._registry
        new: bool = (
            packet.payload_type != payloads.payload_type and packet.time >= payloads.retry_at
        )
        if new and packet.captured and not packet.filler:
            registry.sample_bytes -= payloads.sample_bytes
            if not payloads.is_plausible(u8(self._data, packet.offset)):
                payloads.fail(packet.time, True)
            elif registry.sample_bytes < _MOST_SAMPLE_BYTES:
                payload = bytes(self._data[packet.offset : packet.offset + packet.captured])
                second = packet.marker << 7 | packet.payload_type
                header = 0, packet.position, packet.ticks, second, 0, 0, packet.size, len(payload)
                payloads.sample.append((packet.time, payload, header))
                payloads.sample_bytes += len(payload)
                if payloads.is_full() and (track := registry.tracks[packets.number]):
                    self._sniff(track)
            registry.sample_bytes += payloads.sample_bytes
            if packet.payload_type == payloads.payload_type:
                return  # it went on with the sample
        if payloads.codec:
            self._pass_on(packets, payloads, row)
        else:
            packets.unread_until = payloads.retry_at

    def _pass_on(self, packets: RtpStreamState, payloads: Payloads, row: int) -> None:
        packet = self._packet
        if packet.time - packets.cut_at < WHOLE_AGAIN_SECONDS:
            return
        self._headers[row, Rtp.SEQUENCE] = packet.position
        self._headers[row, Rtp.TIMESTAMP] = packet.ticks
        self._headers[row, Rtp.FILLER] = packet.key
        self._headers[row, Rtp.OFFSET], self._headers[row, Rtp.SIZE] = packet.offset, packet.size
        # Packets of other payload types go too, but empty, lest they pass for loss.
        plain = packet.payload_type == payloads.payload_type
        self._headers[row, Rtp.CAPTURED] = packet.captured if plain else 0
        self.decoded.append(row)
        self.decoded.append(packets.number)

    def _admit(self, key: int, ssrc: int) -> Track:
        registry, ends, packet = self._registry, self._ends, self._packet
        transport: TransportDirection | None = registry.transport(ends.key(False))
        track: Track | None = None
        # A sender that has moved, or is seen on both sides of NAT, goes on where it left off.
        moved = ends.addressed and (transport is None or not transport.media)
        for other in registry.first_legs(ends.scope, ssrc) if moved else []:
            known = other.rtp
            if (
                known is not None
                and ends.shares_end(known.transport, 3)
                and known.continues(packet)
            ):
                transport = known.transport
                registry.move(transport, ends)
        transport = transport or self._new_transport(packet.time)
        for other in registry.legs(transport, ssrc):
            heard = other.receiver_transport
            if other.rtp is not None and other.transport is transport:
                track = other
            elif other.rtp is not None and heard is transport:  # its reports were this leg's
                transport.users += 1
                registry.take_loss_counter(other)
                registry.unroute(other)
                transport.users -= 1
        if track is None:
            track = registry.nearest(transport, ssrc, None, FOR_RTP)
            track = track or registry.create(self._origin, transport, ssrc, packet.time)
            packets = registry.give_rtp(track, transport, packet)
            packets.payloads, track.origin = Payloads(), self._origin
            if transport.addressed and len(transport.media) < _MOST_MEDIA_ON_A_TRANSPORT:
                transport.media.append(packets)
            self._look_ahead_for(packets)
        registry.route(key, track)
        return track

    def _look_ahead_for(self, packets: RtpStreamState) -> None:
        """The sizes cover the fields that come first in each, which most packets need."""
        parts: list[tuple[Any, int]] = [(packets, 184), (packets.frames, 152)]
        parts += [(packets.playout, 136), (packets.transport, 112), (packets.payloads, 40)]
        self._lookahead.remember(packets.number, packets.row, parts)
