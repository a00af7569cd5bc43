"""Finds the lane and the track that a packet or a report belongs to, and keeps tables bounded.

RTP, sender reports and receiver reports of one track may each have ports of their own, and a
relay repeats an SSRC on several legs. So the first of each is matched to the nearest leg that
still lacks one, and the choice is remembered as a route.
"""

from qoemon.counters import Counters
from qoemon.inputs import Origin
from qoemon.ledger.account import Account, Sender
from qoemon.ledger.book import Book, Counted, Seen
from qoemon.ledger.ends import Ends
from qoemon.ledger.index import Index
from qoemon.ledger.lane import Host, Lane
from qoemon.ledger.lookahead import Lookahead
from qoemon.ledger.packets import Packet, Packets
from qoemon.ledger.told import READINGS
from qoemon.ledger.track import ROUTES, Track
from qoemon.native import mixed
from qoemon.wire.datagrams import host_of_halves

_NAT_SECONDS, _MOST_FIRSTS = 0.005, 1024
_MOST_COMPARED_LEGS = 32
_LANE_BYTES = 512
_WEAK, _SAME_HOSTS, _SAME_LANE = 1, 2, 6
FOR_RTP, FOR_SENDER, FOR_RECEIVER = range(3)


class Registry:
    tracks: list[Track | None]
    packets: list[Packets | None]
    """Each track's, so that a packet need not visit its track."""
    routes: Index
    lanes: list[Lane | None]
    lane_keys: Index
    lookahead: Lookahead
    """Of lanes."""
    hosts: dict[int, Host]
    seen: Book
    reported: Book
    told: Book
    changed: list[Track]
    """Tracks that may now be fit for a stream, or pair differently."""
    counters: Counters
    sample_bytes: int
    count: int
    _free: list[int]
    _free_lanes: list[int]
    _legs: Index
    """The latest track of each scope and SSRC; by the two hosts too, if an SSRC has many legs."""
    # One packet or report makes a track, so a flood of them must push out only its own kind.
    _unproven: int
    _unproven_rtp: int
    _hand: int
    _most_tracks: int
    _serial: int
    _crowded: bool
    _firsts: dict[int, tuple[Lane, float]]

    def __init__(self, most_tracks: int, counters: Counters) -> None:
        self.tracks, self.routes, self.lanes, self.hosts = [None], Index(), [None], {}
        self.packets = [None]
        self.lane_keys, self.lookahead, self._free_lanes = Index(), Lookahead(), []
        self.seen, self.reported = Book(Seen.SSRC), Book(Counted.SSRC)
        self.told = Book(Counted.READINGS + READINGS)
        self.changed, self._free, self._legs = [], [], Index()
        self.counters, self._most_tracks, self._firsts = counters, most_tracks, {}

    def host(self, high: int, low: int) -> Host:
        key = mixed(high, low) >> 4
        host = self.hosts.get(key)
        if host is None:
            host = self.hosts[key] = Host()
            host.key, host.number = key, host_of_halves(high, low)
        return host

    def new_lane(self, ends: Ends, time: float) -> Lane:
        """It lasts only if a track comes to use it: call `tidy` after."""
        # A packet that came in, and at once goes out with one end changed, went through NAT.
        if ends.outgoing == 1 and ends.content in self._firsts:
            twin: Lane = self._firsts[ends.content][0]
            if time - self._firsts[ends.content][1] < _NAT_SECONDS and twin.back is not None:
                if ends.shares_end(twin, 0):
                    self.alias(twin, ends)
                    return twin
                if ends.shares_end(twin, 3):
                    self.move(twin, ends)
                    return twin
        lane = Lane()
        lane.back = Lane() if ends.addressed and ends.key(False) != ends.key(True) else lane
        lane.back.back = lane
        each: Lane
        for each in {lane.back: None, lane: None}:
            if not self._free_lanes:
                self._free_lanes.append(len(self.lanes))
                self.lanes.append(None)
            each.place = self._free_lanes.pop()
            self.lanes[each.place] = each
            self.lookahead.remember(each.place, 0, [(each, _LANE_BYTES), (each.back, _LANE_BYTES)])
            self._serial += 1
            each.number, each.scope, each.addressed = self._serial, ends.scope, ends.addressed
            each.keys, each.media = [], []
        self.move(lane, ends)
        if ends.outgoing == 0:
            if len(self._firsts) == _MOST_FIRSTS:
                self._firsts.clear()
            self._firsts[ends.content] = lane, time
        return lane

    def move(self, lane: Lane, ends: Ends) -> None:
        """Gives a lane these addresses. It still answers to its earlier ones."""
        if lane.source is not None:
            self._leave_hosts(lane)
        for part in range(6 if ends.addressed else 0):
            lane.address[part] = lane.back.address[(part + 3) % 6] = ends.address[part]
        lane.source = lane.back.destination = self.host(lane.address[0], lane.address[1])
        lane.destination = lane.back.source = self.host(lane.address[3], lane.address[4])
        lane.source.users += 1
        lane.destination.users += 1
        lane.orient()
        lane.back.orient()
        self.alias(lane, ends)

    def alias(self, lane: Lane, ends: Ends) -> None:
        self._name(lane.back, ends.key(True))
        self._name(lane, ends.key(False))

    def _name(self, lane: Lane, key: int) -> None:
        self.lane_keys.put(key, lane.place)
        if key not in lane.keys:
            lane.keys.append(key)
        if len(lane.keys) > ROUTES:
            self.lane_keys.remove(lane.keys.pop(0), lane.place)

    def lane(self, key: int) -> Lane | None:
        return self.lanes[self.lane_keys.get(key)]

    def _leave_hosts(self, lane: Lane) -> None:
        for host in (lane.source, lane.destination):
            host.users -= 1
            if not host.users and not host.is_gateway:
                self.hosts.pop(host.key, None)

    def tidy(self, lane: Lane) -> None:
        if lane.back is None or lane.users or lane.back.users:
            return
        self._leave_hosts(lane)
        each: Lane
        for each in {lane.back: None, lane: None}:
            for key in each.keys:
                self.lane_keys.remove(key, each.place)
            self.lanes[each.place] = None
            self._free_lanes.append(each.place)
        lane.back.back = lane.back = None  # type: ignore[assignment]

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

    def legs(self, lane: Lane, ssrc: int) -> list[Track]:
        """The tracks of an SSRC that are worth comparing with this lane."""
        legs = self.first_legs(lane.scope, ssrc)
        return legs + self._chain(_hosts_key(lane, ssrc)) if self._crowded else legs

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

    def nearest(self, lane: Lane, ssrc: int, call_id: str | None, purpose: int) -> Track | None:
        """Of the tracks that still lack what this purpose brings."""
        best, most = None, (_SAME_HOSTS if purpose == FOR_RTP else _WEAK) - 1
        for track in self.legs(lane, ssrc):
            has = track.packets if purpose == FOR_RTP else track.sender_lane
            lacks = (track.account if purpose == FOR_RECEIVER else has) is None
            if lacks and (near := nearness(track, lane, call_id)) > most:
                best, most = track, near
        return best

    def create(self, origin: Origin, lane: Lane | None, ssrc: int, now: float) -> Track:
        if lane is not None:
            lane.users += 1  # before the oldest goes, which may be its only other user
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
            self.packets.append(None)
        self._unproven += 1
        if lane is not None:
            track.lane = lane
            track.legs_key = mixed(lane.scope, ssrc) | 1
            legs = self._chain(track.legs_key)
            if legs:
                # One sender's reports serve each of its receivers, until their legs show their own.
                other: Track = legs[len(legs) - 1]
                track.sender, track.cname = other.sender, other.cname
            if len(legs) >= _MOST_COMPARED_LEGS:
                track.legs_key, self._crowded = _hosts_key(lane, ssrc), True
            track.earlier_leg = self._legs.get(track.legs_key)
            self._legs.put(track.legs_key, track.number)
        return track

    def reseat(self, track: Track, lane: Lane) -> None:
        lane.users += 1
        old, track.lane = track.lane, lane
        self._release(old)

    def give_sender(self, track: Track, lane: Lane) -> None:
        track.sender, track.sender_lane = Sender(), lane
        lane.users += 1
        for other in self.legs(lane, track.ssrc):
            if other.sender is None:
                other.sender = track.sender

    def give_account(self, track: Track, lane: Lane) -> None:
        track.account, track.receiver_lane = Account(self.reported), lane
        lane.users += 1
        if track.packets is None:
            self.reseat(track, lane)

    def take_account(self, track: Track) -> None:
        if track.account is not None:
            track.account.book.release(track.account.row)
        self._release(track.receiver_lane)
        track.account = track.receiver_lane = None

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
            self._unproven_rtp -= track.packets is not None
            track.proven = True

    def give_packets(self, track: Track, lane: Lane, first: Packet) -> Packets:
        self.reseat(track, lane)
        self._unproven_rtp += not track.proven
        track.packets = self.packets[track.number] = Packets(track.number, lane, self.seen, first)
        return track.packets

    def remove(self, track: Track | None) -> None:
        assert track is not None and track.bundle is None
        self.unroute(track)
        self.take_account(track)
        if (packets := track.packets) is not None:
            if packets.shape is not None and not track.proven:
                self.counters.rejects["rtp_unconfirmed"] += packets.shape.count
            if packets.payloads is not None:
                self.sample_bytes -= packets.payloads.sample_bytes
            self.seen.release(packets.row)
            packets.lane.part_with(packets)
        if track.lane is not None:
            self._unchain(track)
        track.feed = None
        self._release(track.lane)
        self._release(track.sender_lane)
        self._count_as_proven(track)
        self.tracks[track.number] = self.packets[track.number] = None
        self._free.append(track.number)
        track.number, self.count = 0, self.count - 1
        if len(self.changed) > self.count + self._most_tracks // 4:
            self.changed = [each for each in self.changed if each.number]

    def _release(self, lane: Lane | None) -> None:
        if lane is not None:
            lane.users -= 1
            self.tidy(lane)


def _hosts_key(lane: Lane, ssrc: int) -> int:
    return mixed(mixed(lane.scope, ssrc) + lane.source.key, lane.destination.key) | 1


def nearness(track: Track, lane: Lane, call_id: str | None) -> int:
    known = track.lane
    if known is lane:
        return _SAME_LANE + 1
    if known.source is lane.source and known.destination is lane.destination:
        apart = abs(known.address[2] - lane.address[2]), abs(known.address[5] - lane.address[5])
        return _SAME_HOSTS + max(0, 2 - apart[0]) + max(0, 2 - apart[1])
    if call_id is not None and track.call_id is not None:
        return _WEAK if call_id == track.call_id else 0
    shared = known.source is lane.source or known.source is lane.destination
    return shared or known.destination is lane.source or known.destination is lane.destination
