"""Finds the transport and the track that a packet or a report belongs to, and keeps tables bounded.

RTP, sender reports and receiver reports of one track may each have ports of their own, and a
relay repeats an SSRC on several legs. So the first of each is matched to the nearest leg that
still lacks one, and the choice is remembered as a route.
"""

import struct
from math import inf
from typing import Annotated, Any

import numpy as np

from qoemon.counters import Counters
from qoemon.inputs import Origin
from qoemon.ledger.ends import Ends
from qoemon.ledger.index import Index
from qoemon.ledger.lookahead import Lookahead
from qoemon.ledger.loss_counter import LossCounter, Sender
from qoemon.ledger.packet import Packet
from qoemon.ledger.payload import Payloads, SampleBudget
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.stats_deltas import StatsDeltas
from qoemon.ledger.track import Track
from qoemon.ledger.transport import Host, TransportDirection
from qoemon.ledger.window_counters import (
    COUNTED_COLUMNS,
    SEEN_COLUMNS,
    Counted,
    WindowCounters,
    doubled,
)
from qoemon.native import FloatView, Int32, mixed

_NAT_SECONDS, _MOST_FIRSTS = 0.005, 1024
_MOST_COMPARED_LEGS = 32
_TRANSPORT_BYTES = 512
_WEAK, _SAME_HOSTS, _SAME_TRANSPORT = 1, 2, 6
FOR_RTP, FOR_SENDER, FOR_RECEIVER = range(3)
_ROUTES = 4


class Listing:
    """How the registry finds one track."""

    legs_key: int
    routes: Annotated[list[int], _ROUTES]
    route_count: Int32
    earlier_leg: Int32
    proven: bool
    changed: bool


class Registry:
    tracks: list[Track | None]
    rtp: list[RtpStreamState | None]
    """Each track's, so that a packet need not visit its track."""
    routes: Index
    transports: list[TransportDirection | None]
    transport_keys: Index
    lookahead: Lookahead
    """Of transports."""
    hosts: dict[int, Host]
    seen: WindowCounters
    reported: WindowCounters
    stats: WindowCounters
    changed: list[Track]
    """Tracks that may now be fit for a stream, or pair differently."""
    counters: Counters
    count: int
    has_shed: bool
    """Ever."""
    _listings: list[Listing]
    _samples: SampleBudget
    _shed_heard_at: FloatView
    """By number, when a shed track was last told of a packet. Infinite for the others."""
    _free: list[int]
    _free_transports: list[int]
    _legs: Index
    """The latest track of each scope and SSRC; by the two hosts too, if an SSRC has many legs."""
    # One packet or report makes a track, so a flood of them must push out only its own kind.
    _unproven: int
    _unproven_rtp: int
    _hand: int
    _most_tracks: int
    _serial: int
    _crowded: bool
    _firsts: dict[int, tuple[TransportDirection, float]]

    def __init__(self, most_tracks: int, counters: Counters) -> None:
        self.tracks, self.routes, self.transports, self.hosts = [None], Index(), [None], {}
        self.rtp, self._listings, self._samples = [None], [Listing()], SampleBudget()
        self._shed_heard_at = np.full(1, inf)
        self.transport_keys, self.lookahead, self._free_transports = Index(), Lookahead(), []
        self.seen, self.reported = WindowCounters(SEEN_COLUMNS), WindowCounters(Counted.SSRC)
        self.stats = WindowCounters(COUNTED_COLUMNS)
        self.changed, self._free, self._legs = [], [], Index()
        self.counters, self._most_tracks, self._firsts = counters, most_tracks, {}

    def host(self, high: int, low: int) -> Host:
        key = mixed(high, low) >> 4
        host = self.hosts.get(key)
        if host is None:
            host = self.hosts[key] = Host(key, high, low)
        return host

    def known_host(self, number: Any) -> Host | None:
        """`number` is as `host_number` gives it."""
        high, low = struct.unpack(">qq", number.to_bytes(16))
        return self.hosts.get(mixed(high, low) >> 4)

    def add_gateways(self, hosts: list[Host]) -> None:
        for host in hosts:
            host.become_gateway()
        for transport in self.transports:
            if transport is not None:
                transport.orient()

    def new_transport(self, ends: Ends, content: int, time: float) -> TransportDirection:
        """`content` is a hash of the first datagram. Call `tidy` after, lest it stay unused."""
        # A packet that came in, and at once goes out with one end changed, went through NAT.
        if ends.outgoing == 1 and content in self._firsts:
            twin: TransportDirection = self._firsts[content][0]
            if time - self._firsts[content][1] < _NAT_SECONDS and twin.reverse is not None:
                if twin.shares_end(ends, 0):
                    self.alias(twin, ends)
                    return twin
                if twin.shares_end(ends, 3):
                    self.move(twin, ends)
                    return twin
        has_reverse: bool = ends.addressed and ends.key(False) != ends.key(True)
        transport = self._new_direction(
            ends, self._new_direction(ends, None) if has_reverse else None
        )
        each: TransportDirection
        for each in (transport, transport.reverse):
            self.lookahead.remember(
                each.place, 0, [(each, _TRANSPORT_BYTES), (each.reverse, _TRANSPORT_BYTES)]
            )
        self.move(transport, ends)
        if ends.outgoing == 0:
            if len(self._firsts) == _MOST_FIRSTS:
                self._firsts.clear()
            self._firsts[content] = transport, time
        return transport

    def _new_direction(self, ends: Ends, reverse: TransportDirection | None) -> TransportDirection:
        if not self._free_transports:
            self._free_transports.append(len(self.transports))
            self.transports.append(None)
        self._serial += 1
        transport = TransportDirection(self._serial, self._free_transports.pop(), ends, reverse)
        self.transports[transport.place] = transport
        return transport

    def move(self, transport: TransportDirection, ends: Ends) -> None:
        """Gives a transport these addresses. It still answers to its earlier ones."""
        left, has = [transport.source, transport.destination], ends.addressed
        source = self.host(ends.address[0] * has, ends.address[1] * has)
        transport.move(ends, source, self.host(ends.address[3] * has, ends.address[4] * has))
        self._forget_unused([*left, source])
        self.alias(transport, ends)

    def alias(self, transport: TransportDirection, ends: Ends) -> None:
        self._name(transport.reverse, ends.key(True))
        self._name(transport, ends.key(False))

    def _name(self, transport: TransportDirection, key: int) -> None:
        self.transport_keys.put(key, transport.place)
        if oldest := transport.add_key(key):
            self.transport_keys.remove(oldest, transport.place)

    def transport(self, key: int) -> TransportDirection | None:
        return self.transports[self.transport_keys.get(key)]

    def _forget_unused(self, hosts: list[Host]) -> None:
        for host in hosts:
            if host is not None and not host.users and not host.is_gateway:
                self.hosts.pop(host.key, None)

    def tidy(self, transport: TransportDirection) -> None:
        if transport.reverse is None or transport.users or transport.reverse.users:
            return
        each: TransportDirection
        for each in {transport.reverse: None, transport: None}:
            for key in each.keys:
                self.transport_keys.remove(key, each.place)
            self.transports[each.place] = None
            self._free_transports.append(each.place)
        transport.dissolve()
        self._forget_unused([transport.source, transport.destination])

    def _listing(self, number: int) -> Listing:
        return self._listings[number]

    def _chain(self, key: int) -> list[Track]:
        """The latest, in the order of their making."""
        found: list[Track] = []
        track: Track | None = self.tracks[self._legs.get(key)]
        while track is not None and len(found) < _MOST_COMPARED_LEGS:
            found.append(track)
            track = self.tracks[self._listing(track.number).earlier_leg]
        found.reverse()
        return found

    def first_legs(self, scope: int, ssrc: int) -> list[Track]:
        return self._chain(mixed(scope, ssrc) | 1)

    def legs(self, transport: TransportDirection, ssrc: int) -> list[Track]:
        """The tracks of an SSRC that are worth comparing with this transport."""
        legs = self.first_legs(transport.scope, ssrc)
        return legs + self._chain(_hosts_key(transport, ssrc)) if self._crowded else legs

    def _unchain(self, track: Track) -> None:
        own = self._listing(track.number)
        later = self._legs.get(own.legs_key)
        if later == track.number and own.earlier_leg:
            self._legs.put(own.legs_key, own.earlier_leg)
        elif later == track.number:
            self._legs.remove(own.legs_key, track.number)
        while later and later != track.number:
            listing = self._listing(later)
            later = listing.earlier_leg
            if later == track.number:
                listing.earlier_leg = own.earlier_leg

    def nearest(
        self, transport: TransportDirection, ssrc: int, call_id: str | None, purpose: int
    ) -> Track | None:
        """Of the tracks that still lack what this purpose brings."""
        best, most = None, (_SAME_HOSTS if purpose == FOR_RTP else _WEAK) - 1
        for track in self.legs(transport, ssrc):
            has = track.rtp if purpose == FOR_RTP else track.sender_transport
            lacks = (track.loss if purpose == FOR_RECEIVER else has) is None
            if (
                lacks
                and not (track.is_shed and purpose == FOR_RTP)
                and (near := nearness(track, transport, call_id)) > most
            ):
                best, most = track, near
        return best

    def create(
        self, origin: Origin, transport: TransportDirection | None, ssrc: int, now: float
    ) -> Track:
        if transport is not None:
            transport.add_users(1)  # before the oldest goes, which may be its only other user
        # A track of packets takes several times the memory of one of reports.
        while self._unproven and self._unproven + self._unproven_rtp >= self._most_tracks:
            self._hand = self._hand % (len(self.tracks) - 1) + 1
            oldest: Track | None = self.tracks[self._hand]
            if oldest is not None and not self._listing(self._hand).proven:
                self.counters.drops["too_many_new_tracks"] += 1
                self.remove(oldest)
        listing = Listing()
        if not self._free:
            self._free.append(len(self.tracks))
            self.tracks.append(None)
            self.rtp.append(None)
            self._listings.append(listing)
            if len(self.tracks) > len(self._shed_heard_at):
                self._shed_heard_at = doubled(self._shed_heard_at)
        self._serial, self.count = self._serial + 1, self.count + 1
        track = Track(self._free.pop(), self._serial, origin, ssrc, now)
        self.tracks[track.number], self._listings[track.number] = track, listing
        self._shed_heard_at[track.number] = inf
        self._unproven += 1
        if transport is not None:
            track.move(transport)
            listing.legs_key = mixed(transport.scope, ssrc) | 1
            legs = self._chain(listing.legs_key)
            if legs:
                # One sender's reports serve each of its receivers, until their legs show their own.
                other: Track = legs[len(legs) - 1]
                track.count_sender_reports(other.sender, None)
                track.name_sender(other.cname)
            if len(legs) >= _MOST_COMPARED_LEGS:
                listing.legs_key, self._crowded = _hosts_key(transport, ssrc), True
            listing.earlier_leg = self._legs.get(listing.legs_key)
            self._legs.put(listing.legs_key, track.number)
        return track

    def create_described(self, source: str, now: float) -> Track | None:
        """One whose counts come as readings. None if there is no room."""
        track = self.create(Origin(source, addressed=False), None, -1, now)
        if not self.prove(track):
            self.remove(track)
            return None
        track.count_readings(StatsDeltas(LossCounter(self.stats)))
        return track

    def reseat(self, track: Track, transport: TransportDirection) -> None:
        transport.add_users(1)
        old = track.transport
        track.move(transport)
        self._release(old)

    def give_sender(self, track: Track, transport: TransportDirection) -> None:
        track.count_sender_reports(Sender(), transport)
        transport.add_users(1)
        for other in self.legs(transport, track.ssrc):
            if other.sender is None:
                other.count_sender_reports(track.sender, None)

    def give_loss_counter(self, track: Track, transport: TransportDirection) -> None:
        track.count_receiver_reports(LossCounter(self.reported), transport)
        transport.add_users(1)
        if track.rtp is None:
            self.reseat(track, transport)

    def take_loss_counter(self, track: Track) -> None:
        if track.loss is not None:
            track.loss.counters.release(track.loss.row)
        self._release(track.receiver_transport)
        track.count_receiver_reports(None, None)

    def route(self, key: int, track: Track) -> None:
        listing = self._listing(track.number)
        place = listing.route_count % _ROUTES
        if listing.route_count >= _ROUTES:
            self.routes.remove(listing.routes[place], track.number)
        listing.routes[place], listing.route_count = key, listing.route_count + 1
        self.routes.put(key, track.number)

    def unroute(self, track: Track) -> None:
        listing = self._listing(track.number)
        for place in range(min(listing.route_count, _ROUTES)):
            self.routes.remove(listing.routes[place], track.number)
        listing.route_count = 0

    def touch(self, track: Track | None) -> None:
        if track is None or track.is_shed or not track.number:
            return
        if not self._listing(track.number).changed:
            self._listing(track.number).changed = True
            self.changed.append(track)

    def take_changed(self) -> list[Track]:
        changed = [track for track in self.changed if track.number]
        for track in changed:
            self._listing(track.number).changed = False
        self.changed = []
        return [track for track in changed if not track.is_shed]

    def shed(self, track: Track) -> None:
        """From now on its packets, reports and readings only keep it from expiring."""
        if not track.is_shed:
            self.has_shed = True
            track.note_shed(True)
            self._shed_heard_at[track.number] = -inf
            if track.rtp is not None:
                track.transport.note_shed(track.rtp)

    def resume(self, track: Track) -> None:
        """For a described track. Any other is removed, and its next packet starts a new one."""
        assert track.stats is not None
        track.note_shed(False)
        track.stats.forget_readings()

    def skips_packet(self, number: int, time: float) -> bool:
        """Says whether the track is shed. It is visited only once a second, to spare the cache."""
        heard_at: float = self._shed_heard_at[number]
        if time > heard_at + 1 and (track := self.tracks[number]) is not None:
            self._shed_heard_at[number] = time
            track.hear(time)
        return heard_at < inf

    def prove(self, track: Track) -> bool:
        """Counts a track as real, so that nothing pushes it out. False if there is no room."""
        if not self._listing(track.number).proven:
            if self.count - self._unproven >= self._most_tracks:
                self.counters.drops["too_many_tracks"] += 1
                return False
            self._count_as_proven(track)
        return True

    def _count_as_proven(self, track: Track) -> None:
        if not self._listing(track.number).proven:
            self._unproven -= 1
            self._unproven_rtp -= track.rtp is not None
            self._listing(track.number).proven = True

    def give_rtp(
        self, track: Track, transport: TransportDirection, first: Packet, origin: Origin
    ) -> None:
        self.reseat(track, transport)
        self._unproven_rtp += not self._listing(track.number).proven
        rtp = RtpStreamState(track.number, self.seen, first, Payloads(self._samples))
        self.rtp[track.number] = rtp
        track.count_packets(rtp, origin)
        transport.add_media(rtp)

    def remove(self, track: Track | None) -> None:
        assert track is not None and not track.has_stream
        self.unroute(track)
        self.take_loss_counter(track)
        if (rtp := track.rtp) is not None:
            if rtp.shape is not None and not self._listing(track.number).proven:
                self.counters.rejects["rtp_unconfirmed"] += rtp.shape.count
            if rtp.payloads is not None:
                rtp.payloads.clear()
            self.seen.release(rtp.row)
            track.transport.remove_media(rtp, track.is_shed)
        if track.transport is not None:
            self._unchain(track)
        self._release(track.transport)
        self._release(track.sender_transport)
        self._count_as_proven(track)
        self.tracks[track.number] = self.rtp[track.number] = None
        self._free.append(track.number)
        track.retire()
        self.count -= 1
        if len(self.changed) > self.count + self._most_tracks // 4:
            self.changed = [each for each in self.changed if each.number]

    def _release(self, transport: TransportDirection | None) -> None:
        if transport is not None:
            transport.add_users(-1)
            self.tidy(transport)


def _hosts_key(transport: TransportDirection, ssrc: int) -> int:
    return mixed(mixed(transport.scope, ssrc) + transport.source.key, transport.destination.key) | 1


def nearness(track: Track, transport: TransportDirection, call_id: str | None) -> int:
    known = track.transport
    if known is transport:
        return _SAME_TRANSPORT + 1
    if known.source is transport.source and known.destination is transport.destination:
        apart = (
            abs(known.address[2] - transport.address[2]),
            abs(known.address[5] - transport.address[5]),
        )
        return _SAME_HOSTS + max(0, 2 - apart[0]) + max(0, 2 - apart[1])
    if call_id is not None and track.call_id is not None:
        return _WEAK if call_id == track.call_id else 0
    shared = known.source is transport.source or known.source is transport.destination
    return (
        shared
        or known.destination is transport.source
        or known.destination is transport.destination
    )
