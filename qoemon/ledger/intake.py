"""Reads a batch of datagrams row by row, and finds the track or the transport of each."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from qoemon.inputs import Origin
from qoemon.ledger.ends import Ends
from qoemon.ledger.feedback import Feedback
from qoemon.ledger.lookahead import Lookahead
from qoemon.ledger.packet import OLD, Packet
from qoemon.ledger.payload import Payloads, shows_keyframe
from qoemon.ledger.registry import FOR_RTP, Registry
from qoemon.ledger.reports import Reports
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.track import Track
from qoemon.ledger.transport import TransportDirection
from qoemon.native import (
    ByteView,
    FloatView,
    IntTable,
    IntView,
    address_of,
    mixed,
    prefetch,
    prefetch_item,
    u8,
)
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.demux import Content
from qoemon.wire.rtcp import Item, Rtcp, parse_rtcp
from qoemon.wire.rtp import Rtp, parse_rtp

WHOLE_AGAIN_SECONDS = 10.0
NO_SIGNAL, GOT_REPORTS, GOT_SRTCP, GOT_ICE_CHECK = range(4)
"""What a datagram that is not RTP turned out to be."""
_LOOK_AHEAD, _FIND_AHEAD, _FETCH_AHEAD = 24, 16, 8
_RING, _COLUMNS, _ITEMS = 32, 6, 16
_REFUSALS = (
    (Item.ENCRYPTED, "rtcp_encrypted"),
    (Item.TRUNCATED, "rtcp_truncated"),
    (Item.MALFORMED, "rtcp_malformed"),
)


class Intake:
    reports: Reports
    packet: Packet
    feedback: Feedback
    transport: TransportDirection
    """The last datagram that was not RTP came on this."""
    data: ByteView
    lookahead: Lookahead
    _missed_from: float
    _missed_until: float
    """In this time, qoemon was missing some of this source's input."""
    decoded: list[int]
    """Pairs of a row and its track's number, for the packets of video that can be decoded."""
    _registry: Registry
    _sniff: Callable[[Track], None]
    _ends: Ends
    _origin: Origin
    _times: FloatView
    _sizes: IntView
    _headers: IntTable
    _content: IntView
    _offsets: IntView
    _captured: IntView
    _data_address: int
    _headers_address: int
    _column_addresses: Annotated[list[int], _COLUMNS]
    """Of those that the loop reads. The CPU does not see these streams among the tracks' lines."""
    _keys: IntView
    """Of each row's track, or else of its transport."""
    _numbers: Annotated[list[int], _RING]
    _route_changes: Annotated[list[int], _RING]
    """Of the next rows: the track's number or else the transport's negated, and the
    count of changes to the routes when that was looked up."""
    _item: int
    _refused: Annotated[list[int], _ITEMS]

    def __init__(self, registry: Registry, sniff: Callable[[Track], None]) -> None:
        """`sniff` is called when a track's `payloads` have a sample that may tell its codec."""
        self._registry, self._sniff, self.reports = registry, sniff, Reports(registry)
        self._ends, self.packet, self.feedback = Ends(), Packet(), Feedback()
        self.lookahead = Lookahead()

    def note_missed(self, since: float, until: float) -> None:
        """Holds for the batches that follow."""
        self._missed_from, self._missed_until = since, until

    def begin(
        self, origin: Origin, scope: int, datagrams: Datagrams, content_column: Any, notes: Any
    ) -> Any:
        """Returns the table of RTP headers, in which the `decoded` rows will be numbered.

        `notes` is None, or has each datagram's Call-ID and its time on an agent's clock.
        """
        content: IntView = content_column
        self._headers = headers = parse_rtp(datagrams, content_column)
        self._origin, self.data, self.decoded = origin, datagrams.data, []
        self._times, self._sizes, self._item = datagrams.time, datagrams.size, 0
        self.packet.attach(headers)
        self.reports.begin(origin, self.data, parse_rtcp(datagrams, content_column), notes)
        self._ends.attach(datagrams, scope, origin.addressed)
        self._content, self._offsets, self._captured = content, datagrams.offset, datagrams.captured
        self._data_address, self._headers_address = address_of(datagrams.data), address_of(headers)
        self._keys = keys = np.empty(len(content), np.int64)
        rows = datagrams
        columns = keys, content_column, rows.time, rows.offset, rows.size, rows.captured
        for place in range(_COLUMNS):
            self._column_addresses[place] = address_of(columns[place])
        for row in range(len(content)):
            key = self._ends.key_at(row)
            is_rtp: bool = content[row] == Content.RTP
            self._keys[row] = mixed(key, self._headers[row, Rtp.SSRC]) | 1 if is_rtp else key
        for row in range(-_LOOK_AHEAD, 0):
            self.look_ahead(row)
        return headers

    def finish(self) -> None:
        for refusal, reason in _REFUSALS:
            if self._refused[refusal]:
                self._registry.counters.rejects[reason] += self._refused[refusal]
                self._refused[refusal] = 0
        self.data = b""
        self.reports.finish()

    def look_ahead(self, row: int) -> None:
        """Takes three later rows each a step on, while the memory for its next step is fetched."""
        count = len(self._content)
        if row + _LOOK_AHEAD < count:
            self._look_up(row + _LOOK_AHEAD)
        if 0 <= row + _FIND_AHEAD < count:
            self._find(row + _FIND_AHEAD)
        if 0 <= row + _FETCH_AHEAD < count:
            self._fetch(row + _FETCH_AHEAD)

    def _look_up(self, row: int) -> None:
        if row & 7 < _COLUMNS:  # a line holds eight rows, so the columns take turns
            prefetch(self._column_addresses[row & 7] + 8 * (row + _LOOK_AHEAD))
        if self._content[row] == Content.RTP:
            self._registry.routes.fetch(self._keys[row])
            prefetch(self._headers_address + 8 * (Rtp.CAPTURED + 1) * row)
        else:
            self._registry.transport_keys.fetch(self._keys[row])

    def _find(self, row: int) -> None:
        registry, place = self._registry, row & _RING - 1
        if self._content[row] != Content.RTP:
            number = registry.transport_keys.get(self._keys[row])
            self._numbers[place] = -number
            registry.lookahead.find(number)
            prefetch_item(registry.transports, number)
            prefetch(self._data_address + self._offsets[row])
            return
        number = registry.routes.get(self._keys[row])
        if registry.has_shed and registry.skips_packet(number, self._times[row]):
            self._headers[row, Rtp.SSRC] = number = 0
        self._numbers[place], self._route_changes[place] = number, registry.routes.changes
        self.lookahead.find(number)
        prefetch_item(registry.rtp, number)

    def _fetch(self, row: int) -> None:
        number = self._numbers[row & _RING - 1]
        if number < 0:
            self._registry.lookahead.fetch(-number)
        elif number != self._numbers[row - 1 & _RING - 1]:
            self._registry.seen.fetch(self.lookahead.fetch(number), self._times[row])

    def take_signal(self, row: int, content: int) -> int:
        """Takes RTCP, STUN or DTLS. After `GOT_REPORTS`, call the registry's `tidy`."""
        ends, reports, time, first = self._ends, self.reports, self._times[row], self._item
        transport: TransportDirection | None = self._registry.transport(self._keys[row])
        while self._item < len(reports.items) and reports.items[self._item, Rtcp.DATAGRAM] == row:
            self._item += 1
        item = reports.items[first, Rtcp.ITEM] if self._item > first else Item.MALFORMED
        if item < Item.ENCRYPTED:
            ends.aim(row)
            self.transport = transport or self._new_transport(row)
            reports.take(self.transport, ends, time, first, self._item)
            return GOT_REPORTS
        self._refused[item] += self._item > first
        if transport is None or not ends.addressed:
            return NO_SIGNAL
        self.transport = transport
        transport.note_signal(time, False)
        if transport.is_shed():
            return NO_SIGNAL
        at, captured = self._offsets[row], self._captured[row]
        was_encrypted, users, signal = transport.encrypted, transport.ice_users, NO_SIGNAL
        if item != Item.MALFORMED and captured >= 12:
            size = self._sizes[row]
            if transport.reverse.take_srtcp(self.feedback, time, self.data, at, captured, size):
                signal = GOT_SRTCP
        elif content == Content.STUN and captured >= 20:
            if transport.take_stun(time, self.data, at, captured):
                signal = GOT_ICE_CHECK
        elif content == Content.DTLS_ALERT:
            transport.note_alert()
        if transport.encrypted != was_encrypted or transport.ice_users is not users:
            rtp: RtpStreamState
            for rtp in transport.media + transport.reverse.media:
                self._registry.touch(self._registry.tracks[rtp.number])
        return signal

    def _new_transport(self, row: int) -> TransportDirection:
        start, content = self._offsets[row], 0
        for at in range(start, start + min(self._captured[row], 32)):
            content = mixed(content, u8(self.data, at))
        return self._registry.new_transport(self._ends, content, self._times[row])

    def missed_between(self, since: float, until: float) -> bool:
        return self._missed_from <= until and since <= self._missed_until

    def read_rtp(self, row: int) -> RtpStreamState | None:
        """Fills `packet`, and returns the stream that it is of."""
        ssrc, packet, registry = self._headers[row, Rtp.SSRC], self.packet, self._registry
        if ssrc <= 0:  # SSRC 0 is a bandwidth probe's, or marks a shed track's packet
            if ssrc < 0:
                registry.counters.rejects["rtp_malformed"] += 1
            return None
        time = self._times[row]
        packet.read(row, time, self.missed_between(time, time))
        place = row & _RING - 1
        key = self._keys[row]
        is_known: bool = self._route_changes[place] == registry.routes.changes
        number = self._numbers[place] if is_known else 0
        rtp: RtpStreamState | None = registry.rtp[number if number else registry.routes.get(key)]
        if rtp is None:
            self._ends.aim(row)
            rtp = self._admit(row, ssrc).rtp
        assert rtp is not None
        if packet.captured < packet.size:
            rtp.note_cut(time)
        payloads: Payloads | None = rtp.payloads if time >= rtp.unread_until else None
        if payloads is not None and payloads.payload_type == packet.payload_type:
            packet.mark_key(
                shows_keyframe(payloads.codec, self.data, packet.offset, packet.captured)
            )
        return rtp

    def look_inside(self, rtp: RtpStreamState, row: int) -> None:
        """Samples a new packet's payload to find its codec, or passes it on to be decoded."""
        packet, registry = self.packet, self._registry
        payloads: Payloads | None = rtp.payloads if packet.time >= rtp.unread_until else None
        if payloads is None:
            return
        is_new: bool = packet.payload_type != payloads.payload_type
        if is_new and packet.time >= payloads.retry_at and packet.captured and not packet.filler:
            if payloads.add(packet, self.data) and (track := registry.tracks[rtp.number]):
                self._sniff(track)
            if packet.payload_type == payloads.payload_type:
                return  # it was passed on with the sample
        if payloads.codec:
            self._pass_on(rtp, payloads, row)
        else:
            rtp.skip_payloads(payloads.retry_at)

    def pass_on_repair(self, original: RtpStreamState, row: int) -> None:
        packet, payloads = self.packet, original.payloads
        if packet.position != OLD and payloads is not None and payloads.codec:
            packet.unwrap_rtx(payloads.payload_type)
            packet.mark_key(
                shows_keyframe(payloads.codec, self.data, packet.offset, packet.captured)
            )
            self._pass_on(original, payloads, row)

    def _pass_on(self, rtp: RtpStreamState, payloads: Payloads, row: int) -> None:
        packet = self.packet
        if packet.time - rtp.cut_at < WHOLE_AGAIN_SECONDS:
            return
        self._headers[row, Rtp.SEQUENCE] = packet.position
        self._headers[row, Rtp.TIMESTAMP] = packet.ticks
        self._headers[row, Rtp.FILLER] = packet.key
        self._headers[row, Rtp.OFFSET], self._headers[row, Rtp.SIZE] = packet.offset, packet.size
        # Packets of other payload types go too, but empty, lest they pass for loss.
        plain = packet.payload_type == payloads.payload_type
        self._headers[row, Rtp.CAPTURED] = packet.captured if plain else 0
        self.decoded.append(row)
        self.decoded.append(rtp.number)

    def _admit(self, row: int, ssrc: int) -> Track:
        registry, ends, packet = self._registry, self._ends, self.packet
        transport: TransportDirection | None = registry.transport(ends.key(False))
        track: Track | None = None
        # A sender that has moved, or is seen on both sides of NAT, goes on where it left off.
        moved = ends.addressed and (transport is None or not transport.media)
        for other in registry.first_legs(ends.scope, ssrc) if moved else []:
            known = other.rtp
            if (
                known is not None
                and other.transport.shares_end(ends, 3)
                and known.continues(packet)
            ):
                transport = other.transport
                registry.move(transport, ends)
        transport = transport or self._new_transport(row)
        for other in registry.legs(transport, ssrc):
            if other.rtp is not None and other.transport is transport:
                track = other
            elif other.rtp is not None and other.receiver_transport is transport:
                # The reports that it was given are this leg's.
                transport.add_users(1)
                registry.take_loss_counter(other)
                registry.unroute(other)
                transport.add_users(-1)
        if track is None:
            track = registry.nearest(transport, ssrc, None, FOR_RTP)
            track = track or registry.create(self._origin, transport, ssrc, packet.time)
            registry.give_rtp(track, transport, packet, self._origin)
        registry.route(self._keys[row], track)
        return track
