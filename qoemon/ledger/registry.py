"""Finds the transport and the track that a packet or a report belongs to, and keeps tables bounded.

RTP, sender reports and receiver reports of one track may each have ports of their own, and a
relay repeats an SSRC on several legs. So the first of each is matched to the nearest leg that
still lacks one, and the choice is remembered as a route.
"""

import struct
from typing import Any

from qoemon.counters import Counters
from qoemon.inputs import Origin
from qoemon.ledger.ends import Ends
from qoemon.ledger.index import Index
from qoemon.ledger.lookahead import Lookahead
from qoemon.ledger.loss_counter import LossCounter, Sender
from qoemon.ledger.packet import Packet
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.track import ROUTES, Track
from qoemon.ledger.transport import Host, TransportDirection
from qoemon.ledger.window_counters import COUNTED_COLUMNS, Counted, Seen, WindowCounters
from qoemon.native import mixed
from qoemon.wire.datagrams import host_of_halves

_NAT_SECONDS, _MOST_FIRSTS = 0.005, 1024
_MOST_COMPARED_LEGS = 32
_TRANSPORT_BYTES = 512
_WEAK, _SAME_HOSTS, _SAME_TRANSPORT = 1, 2, 6
FOR_RTP, FOR_SENDER, FOR_RECEIVER = range(3)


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
    sample_bytes: int
    count: int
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
        self.rtp = [None]
        self.transport_keys, self.lookahead, self._free_transports = Index(), Lookahead(), []
        self.seen, self.reported = WindowCounters(Seen.SSRC), WindowCounters(Counted.SSRC)
        self.stats = WindowCounters(COUNTED_COLUMNS)
        self.changed, self._free, self._legs = [], [], Index()
        self.counters, self._most_tracks, self._firsts = counters, most_tracks, {}

    def host(self, high: int, low: int) -> Host:
        key = mixed(high, low) >> 4
        host = self.hosts.get(key)
        if host is None:
            host = self.hosts[key] = Host()
            host.key, host.number = key, host_of_halves(high, low)
        return host

    def known_host(self, number: Any) -> Host | None:
        """`number` is as `host_number` gives it."""
        high, low = struct.unpack(">qq", number.to_bytes(16))
        return self.hosts.get(mixed(high, low) >> 4)

    def new_transport(self, ends: Ends, time: float) -> TransportDirection:
        """It lasts only if a track comes to use it: call `tidy` after."""
        # A packet that came in, and at once goes out with one end changed, went through NAT.
        if ends.outgoing == 1 and ends.content in self._firsts:
            twin: TransportDirection = self._firsts[ends.content][0]
            if time - self._firsts[ends.content][1] < _NAT_SECONDS and twin.reverse is not None:
                if ends.shares_end(twin, 0):
                    self.alias(twin, ends)
                    return twin
                if ends.shares_end(twin, 3):
                    self.move(twin, ends)
                    return twin
        transport = TransportDirection()
        transport.reverse = (
            TransportDirection()
            if ends.addressed and ends.key(False) != ends.key(True)
            else transport
        )
        transport.reverse.reverse = transport
        each: TransportDirection
        for each in {transport.reverse: None, transport: None}:
            if not self._free_transports:
                self._free_transports.append(len(self.transports))
                self.transports.append(None)
            each.place = self._free_transports.pop()
            self.transports[each.place] = each
            self.lookahead.remember(
                each.place, 0, [(each, _TRANSPORT_BYTES), (each.reverse, _TRANSPORT_BYTES)]
            )
            self._serial += 1
            each.number, each.scope, each.addressed = self._serial, ends.scope, ends.addressed
            each.keys, each.media = [], []
        self.move(transport, ends)
        if ends.outgoing == 0:
            if len(self._firsts) == _MOST_FIRSTS:
                self._firsts.clear()
            self._firsts[ends.content] = transport, time
        return transport

    def move(self, transport: TransportDirection, ends: Ends) -> None:
        """Gives a transport these addresses. It still answers to its earlier ones."""
        if transport.source is not None:
            self._leave_hosts(transport)
        for part in range(6 if ends.addressed else 0):
            transport.address[part] = transport.reverse.address[(part + 3) % 6] = ends.address[part]
        transport.source = transport.reverse.destination = self.host(
            transport.address[0], transport.address[1]
        )
        transport.destination = transport.reverse.source = self.host(
            transport.address[3], transport.address[4]
        )
        transport.source.users += 1
        transport.destination.users += 1
        transport.orient()
        transport.reverse.orient()
        self.alias(transport, ends)

    def alias(self, transport: TransportDirection, ends: Ends) -> None:
        self._name(transport.reverse, ends.key(True))
        self._name(transport, ends.key(False))

    def _name(self, transport: TransportDirection, key: int) -> None:
        self.transport_keys.put(key, transport.place)
        if key not in transport.keys:
            transport.keys.append(key)
        if len(transport.keys) > ROUTES:
            self.transport_keys.remove(transport.keys.pop(0), transport.place)

    def transport(self, key: int) -> TransportDirection | None:
        return self.transports[self.transport_keys.get(key)]

    def _leave_hosts(self, transport: TransportDirection) -> None:
        for host in (transport.source, transport.destination):
            host.users -= 1
            if not host.users and not host.is_gateway:
                self.hosts.pop(host.key, None)

    def tidy(self, transport: TransportDirection) -> None:
        if transport.reverse is None or transport.users or transport.reverse.users:
            return
        self._leave_hosts(transport)
        each: TransportDirection
        for each in {transport.reverse: None, transport: None}:
            for key in each.keys:
                self.transport_keys.remove(key, each.place)
            self.transports[each.place] = None
            self._free_transports.append(each.place)
        transport.reverse.reverse = transport.reverse = None  # type: ignore[assignment]

    def _chain(self, key: int) -> list[Track]:
        """The latest, in the order of their making."""
        found: list[Track] = []
        track: Track | None = self.tracks[self._legs.get(key)]
        while track is not None and len(found) < _MOST_COMPARED_LEGS:
            found.append(track)
            track = self.tracks[track.earlier_leg]
        found.reverse()
        return found

    def first_legs(self, scope: int, ssrc: int) -> list[Track]:
        return self._chain(mixed(scope, ssrc) | 1)

    def legs(self, transport: TransportDirection, ssrc: int) -> list[Track]:
        """The tracks of an SSRC that are worth comparing with this transport."""
        legs = self.first_legs(transport.scope, ssrc)
        return legs + self._chain(_hosts_key(transport, ssrc)) if self._crowded else legs

    def _unchain(self, track: Track) -> None:
        later: Track | None = self.tracks[self._legs.get(track.legs_key)]
        if later is track and track.earlier_leg:
            self._legs.put(track.legs_key, track.earlier_leg)
        elif later is track:
            self._legs.remove(track.legs_key, track.number)
        while later is not None and later is not track:
            if later.earlier_leg == track.number:
                later.earlier_leg = track.earlier_leg
                return
            later = self.tracks[later.earlier_leg]

    def nearest(
        self, transport: TransportDirection, ssrc: int, call_id: str | None, purpose: int
    ) -> Track | None:
        """Of the tracks that still lack what this purpose brings."""
        best, most = None, (_SAME_HOSTS if purpose == FOR_RTP else _WEAK) - 1
        for track in self.legs(transport, ssrc):
            has = track.rtp if purpose == FOR_RTP else track.sender_transport
            lacks = (track.loss if purpose == FOR_RECEIVER else has) is None
            if lacks and (near := nearness(track, transport, call_id)) > most:
                best, most = track, near
        return best

    def create(
        self, origin: Origin, transport: TransportDirection | None, ssrc: int, now: float
    ) -> Track:
        if transport is not None:
            transport.users += 1  # before the oldest goes, which may be its only other user
        # A track of packets takes several times the memory of one of reports.
        while self._unproven and self._unproven + self._unproven_rtp >= self._most_tracks:
            self._hand = self._hand % (len(self.tracks) - 1) + 1
            oldest: Track | None = self.tracks[self._hand]
            if oldest is not None and not oldest.proven:
                self.counters.drops["too_many_new_tracks"] += 1
                self.remove(oldest)
        track = Track()
        self._serial, self.count = self._serial + 1, self.count + 1
        track.serial, track.origin, track.ssrc, track.heard_at = self._serial, origin, ssrc, now
        if self._free:
            track.number = self._free.pop()
            self.tracks[track.number] = track
        else:
            track.number = len(self.tracks)
            self.tracks.append(track)
            self.rtp.append(None)
        self._unproven += 1
        if transport is not None:
            track.transport = transport
            track.legs_key = mixed(transport.scope, ssrc) | 1
            legs = self._chain(track.legs_key)
            if legs:
                # One sender's reports serve each of its receivers, until their legs show their own.
                other: Track = legs[len(legs) - 1]
                track.sender, track.cname = other.sender, other.cname
            if len(legs) >= _MOST_COMPARED_LEGS:
                track.legs_key, self._crowded = _hosts_key(transport, ssrc), True
            track.earlier_leg = self._legs.get(track.legs_key)
            self._legs.put(track.legs_key, track.number)
        return track

    def reseat(self, track: Track, transport: TransportDirection) -> None:
        transport.users += 1
        old, track.transport = track.transport, transport
        self._release(old)

    def give_sender(self, track: Track, transport: TransportDirection) -> None:
        track.sender, track.sender_transport = Sender(), transport
        transport.users += 1
        for other in self.legs(transport, track.ssrc):
            if other.sender is None:
                other.sender = track.sender

    def give_loss_counter(self, track: Track, transport: TransportDirection) -> None:
        track.loss, track.receiver_transport = LossCounter(self.reported), transport
        transport.users += 1
        if track.rtp is None:
            self.reseat(track, transport)

    def take_loss_counter(self, track: Track) -> None:
        if track.loss is not None:
            track.loss.counters.release(track.loss.row)
        self._release(track.receiver_transport)
        track.loss = track.receiver_transport = None

    def route(self, key: int, track: Track) -> None:
        place = track.route_count % ROUTES
        if track.route_count >= ROUTES:
            self.routes.remove(track.routes[place], track.number)
        track.routes[place], track.route_count = key, track.route_count + 1
        self.routes.put(key, track.number)

    def unroute(self, track: Track) -> None:
        for place in range(min(track.route_count, ROUTES)):
            self.routes.remove(track.routes[place], track.number)
        track.route_count = 0

    def touch(self, track: Track | None) -> None:
        if track is not None and not track.changed:
            track.changed = True
            self.changed.append(track)

    def take_changed(self) -> list[Track]:
        changed = [track for track in self.changed if track.number]
        for track in changed:
            track.changed = False
        self.changed = []
        return changed

    def prove(self, track: Track) -> bool:
        """Counts a track as real, so that nothing pushes it out. False if there is no room."""
        if not track.proven:
            if self.count - self._unproven >= self._most_tracks:
                self.counters.drops["too_many_tracks"] += 1
                return False
            self._count_as_proven(track)
        return True

    def _count_as_proven(self, track: Track) -> None:
        if not track.proven:
            self._unproven -= 1
            self._unproven_rtp -= track.rtp is not None
            track.proven = True

    def give_rtp(
        self, track: Track, transport: TransportDirection, first: Packet
    ) -> RtpStreamState:
        self.reseat(track, transport)
        self._unproven_rtp += not track.proven
        track.rtp = self.rtp[track.number] = RtpStreamState(track.number, self.seen, first)
        return track.rtp

    def remove(self, track: Track | None) -> None:
        assert track is not None and track.state is None
        self.unroute(track)
        self.take_loss_counter(track)
        if (rtp := track.rtp) is not None:
            if rtp.shape is not None and not track.proven:
                self.counters.rejects["rtp_unconfirmed"] += rtp.shape.count
            if rtp.payloads is not None:
                self.sample_bytes -= rtp.payloads.sample_bytes
            self.seen.release(rtp.row)
            track.transport.remove_media(rtp)
        if track.transport is not None:
            self._unchain(track)
        track.feed = track.inferred = None
        self._release(track.transport)
        self._release(track.sender_transport)
        self._count_as_proven(track)
        self.tracks[track.number] = self.rtp[track.number] = None
        self._free.append(track.number)
        track.number, self.count = 0, self.count - 1
        if len(self.changed) > self.count + self._most_tracks // 4:
            self.changed = [each for each in self.changed if each.number]

    def _release(self, transport: TransportDirection | None) -> None:
        if transport is not None:
            transport.users -= 1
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
