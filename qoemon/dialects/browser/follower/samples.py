"""Follows browsers through their samples.

A browser is not trusted: its clock is not used, and each participant has limits of its own.
"""

from collections.abc import Hashable
from math import inf, isnan, nan
from operator import attrgetter

from qoemon.counters import Counters
from qoemon.dialects.browser.follower.peer import (
    NO_REPORT,
    SOURCE,
    Stats,
    StatsTrack,
    group,
    new_rows,
)
from qoemon.dialects.browser.follower.people import (
    MOST_CONNECTIONS,
    Member,
    Quota,
    Room,
    person_facts,
    tenant_of,
    text_of,
)
from qoemon.dialects.browser.schema import STALE_SECONDS, Report, Sample, add_old_track
from qoemon.dialects.places import Places
from qoemon.dialects.rows import Outbox, Rows, Sheds, short
from qoemon.dialects.timeline import Timeline
from qoemon.inputs import Connection, Described, Input, Person

_SHORTEST_SECONDS = 0.2
_GONE_SECONDS = 60.0
_ABSENT_SECONDS = 12.0
_PATIENCE_SECONDS = 10.0
"""A connection that is closed after trying for this long has failed. SDKs give up before ICE."""
_USUAL_DELAY_SECONDS = 3.0
"""Posts that come later by less than this are taken to be delayed, and their clock to be right."""
_SLEW_RATIO, _MOST_SLEWED_SECONDS = 0.02, 10.0
"""Windows do not wait for posts that are later than that, so their tracks begin anew."""
_MOST_FACTS = 128
_PROBES = (0, 1234)
"""SSRCs on which libwebrtc and mediasoup test the bandwidth."""
_CODECS = {"opus", "multiopus", "red", "pcmu", "pcma", "g722", "vp8", "vp9", "h264", "h265", "av1"}
_TIME = attrgetter("time")
_WAYS = ("inbound-rtp", "outbound-rtp")


class _Peer:
    room: Room
    member: Member
    quota: Quota
    name: str | None
    number: int
    began: float = nan
    connecting_since: float = nan
    has_connected: bool = False
    heard_at: float = -inf
    line: Timeline
    offset: float = inf
    """What is added to its timestamps."""
    stamp: float = -inf
    time: float = -inf
    progress: float = -inf
    tracks: dict[tuple[str, int], StatsTrack]
    streams: int = 0
    new_tracks: int = 0
    """That have no stream yet."""
    facts: dict[str, str | float]
    identity: tuple[object, ...] = ()
    """What the person's facts were last made from."""
    awaits_picture: bool = False
    ice_user: str | None = None
    person: Person | None = None
    """As its tracks were last described."""

    def __init__(
        self, room: Room, member: Member, quota: Quota, name: str | None, number: int
    ) -> None:
        self.room, self.member, self.quota, self.name = room, member, quota, name
        self.number, self.line, self.tracks, self.facts = number, Timeline(), {}, {}


class Follower:
    outbox: Outbox
    _counters: Counters
    _trusted: bool
    _peer_places: Places
    _stream_places: Places
    _track_places: Places
    _rooms: dict[tuple[str | None, str | None], Room]
    _quotas: dict[Hashable, Quota]
    _peers: dict[tuple[str | None, str | None, str, str], _Peer]
    _received: Rows
    _sent: Rows
    _swept_at: float = -inf

    def __init__(self, counters: Counters, most_streams: int, trusted: bool) -> None:
        self._counters, self._trusted = counters, trusted
        self._peer_places, self._stream_places = Places(most_streams), Places(most_streams)
        self._track_places = Places(4 * most_streams)
        self._rooms, self._quotas, self._peers = {}, {}, {}
        self._received, self._sent = new_rows()
        self.outbox = Outbox(SOURCE, self._received, self._sent)

    def take(
        self, samples: list[Sample], now: float, poster: str = "", signer: Hashable = None
    ) -> list[Input]:
        """The inputs in one post."""
        self.read(samples, now, poster, signer)
        return self.outbox.take(now)

    def read(self, samples: list[Sample], now: float, poster: str, signer: Hashable) -> None:
        """Adds the inputs in one post to the outbox.

        `poster` tells apart browsers that give no name. `signer` stands for the post's token, whose
        limits hold whichever tenants its samples name.
        """
        self._counters.inputs[SOURCE] += len(samples)
        self._sweep(now)
        posted: dict[_Peer, list[Sample]] = {}
        for sample in sorted(samples, key=_TIME):
            if (peer := self._peer(sample, poster, signer, now)) is not None:
                posted.setdefault(peer, []).append(sample)
        for peer, its in posted.items():
            self._read_all(peer, its, now)

    def skips(self, sample: Sample, now: float, sheds: Sheds) -> bool:
        """Whether it can be left unread, as its room is shed. Its sender then counts as heard."""
        tenant, name = tenant_of(sample), text_of(sample.room)
        is_outcome = sample.rating is not None or sample.state in ("closed", "failed")
        if name is None or is_outcome or not sheds(tenant, name):
            return False
        room, who = self._rooms.get((tenant, name)), text_of(sample.participant)
        if room is not None and who is not None and who in room.members:
            room.members[who].shed_at = now
        self._sweep(now)
        return True

    def _sweep(self, now: float) -> None:
        if now > self._swept_at + _GONE_SECONDS / 6:
            self._swept_at = now
            peer: _Peer
            for key, peer in list(self._peers.items()):
                if now - max(peer.heard_at, peer.member.shed_at) > _GONE_SECONDS:
                    self._forget(self._peers.pop(key))

    def _peer(self, sample: Sample, poster: str, signer: Hashable, now: float) -> _Peer | None:
        tenant, room, named = tenant_of(sample), text_of(sample.room), text_of(sample.participant)
        connection = text_of(sample.connection)
        # What has no name is known by its ICE user, or else by what it carries.
        known_by = connection or Stats(sample).transport.ice_local_username_fragment
        known_by = known_by or " ".join(sorted({it.type for it in sample.stats} & set(_WAYS)))
        key = tenant, room, (who := named or f" {poster or known_by}"), known_by
        if (peer := self._peers.get(key)) is None:
            payer = signer or key[:3]
            quota = self._quotas.get(payer) or Quota(payer, None if self._trusted else tenant, now)
            if quota.peers >= MOST_CONNECTIONS or not self._peer_places.has_room(quota.tenant):
                self._counters.drops["client_too_many_connections"] += 1
                return None
            self._quotas[payer] = quota
            self._peer_places.add(quota.tenant, 1)
            place = self._rooms.setdefault((tenant, room), Room(tenant, room))
            member = place.members.setdefault(who, Member(Person(who, named)))
            quota.peers, member.peers = quota.peers + 1, member.peers + 1
            peer = self._peers[key] = _Peer(
                place, member, quota, connection, next(self.outbox.numbers)
            )
        if sample.name and sample.name != peer.member.person.name:
            peer.member.person = Person(who, short(sample.name))
        if peer.member.shed_at > peer.heard_at:  # it may have connected meanwhile
            peer.connecting_since, peer.awaits_picture = nan, False
        peer.heard_at = now
        return peer

    def _forget(self, peer: _Peer) -> None:
        self._end(peer, list(peer.tracks))
        room, member, quota = peer.room, peer.member, peer.quota
        self._peer_places.add(quota.tenant, -1)
        quota.peers, member.peers = quota.peers - 1, member.peers - 1
        if not quota.peers:
            del self._quotas[quota.key]
        if not member.peers:
            room.remove(member)
        if not room.members:
            del self._rooms[room.tenant, room.name]

    def _read_all(self, peer: _Peer, its: list[Sample], now: float) -> None:
        latest = its[-1]
        if latest.time <= peer.stamp and Stats(latest).progress > peer.progress:
            # Its clock went back.
            peer.line.restart(latest.time, now)
            peer.stamp, peer.offset = -inf, peer.line.offset
        elif latest.time > peer.stamp:
            peer.line.note(latest.time, now)
            self._follow_offset(peer, latest.time - peer.stamp)
        for sample in its:
            time = sample.time + peer.offset
            if sample.rating is not None:
                facts = person_facts(sample, peer.member.person) | {"rating": sample.rating}
                self.outbox.facts.append(_connection(peer, facts, now))
                if not sample.stats and sample.state is None:
                    continue
            if time < now - STALE_SECONDS:
                self._counters.drops["client_stale_samples"] += 1
            elif sample.state == "closed" and sample.time >= peer.stamp:
                gave_up = (
                    not peer.has_connected and time - peer.connecting_since >= _PATIENCE_SECONDS
                )
                failure = (
                    _failure(peer, "timed out") if gave_up and "failed" not in peer.facts else {}
                )
                self._report(peer, sample, failure | {"ended": "closed"}, time)
                self._end(peer, list(peer.tracks))
                peer.stamp = sample.time
            elif sample.time > peer.stamp and time >= peer.time + _SHORTEST_SECONDS:
                self._read(peer, sample, time)

    def _follow_offset(self, peer: _Peer, seconds: float) -> None:
        """Posts that begin to come late must not stretch an interval, and so lower its rates."""
        rise: float = peer.line.offset - peer.offset
        if 0 < rise < _USUAL_DELAY_SECONDS:
            return
        if rise > _MOST_SLEWED_SECONDS:
            self._end(peer, list(peer.tracks))
        is_slewed: bool = _SLEW_RATIO * seconds < rise <= _MOST_SLEWED_SECONDS
        peer.offset = peer.offset + _SLEW_RATIO * seconds if is_slewed else peer.line.offset

    def _read(self, peer: _Peer, sample: Sample, time: float) -> None:
        stats = Stats(sample)
        peer.time, peer.stamp, peer.progress = time, sample.time, stats.progress
        changed: bool = peer.person is not peer.member.person
        for it in stats.received + stats.sent:
            if it.ssrc is not None:
                changed |= self._read_track(peer, it, stats.by_id)
        # A sample that does not name its connection may be of another.
        since = time if peer.name else time - _ABSENT_SECONDS
        self._end(peer, [key for key, each in peer.tracks.items() if each.seen_at < since])
        ice_user = stats.transport.ice_local_username_fragment or None
        if changed or ice_user != peer.ice_user:
            self._describe(peer, stats.by_id, ice_user)
        track: StatsTrack
        for track in peer.tracks.values():
            if (stream := track.group) is not None and stream.read_at != time:
                stream.read_at = time
                if track.is_received:
                    stream.receive(stats, time, self._received.cells)
                else:
                    stream.send(stats, time, self._sent.cells)
        self._report(peer, sample, _connection_facts(peer, sample, stats), time)

    def _read_track(self, peer: _Peer, it: Report, reports: dict[str, Report]) -> bool:
        """True if it must be described anew."""
        assert it.ssrc is not None
        track: StatsTrack | None
        if it.track_id in reports:
            add_old_track(it, reports[it.track_id])
        if (track := peer.tracks.get(key := (it.type, it.ssrc))) is None:
            if (track := self._begin(peer, it, reports.get(it.remote_id, NO_REPORT))) is None:
                return False
            peer.tracks[key] = track
        elif track.seen_at == peer.time:
            return False
        track.seen_at, track.report, sender = peer.time, it, track.sender
        if (origin := it.cname if it.sender is None else it.sender) != track.origin:
            track.leave_group()
            track.origin, sender = origin, None
        looks: int = hash((it.codec_id, it.screen, it.content_type))
        changed: bool = track.group is None or looks != track.looks
        track.looks = looks
        if not track.is_received:
            if it.publication is not None:
                peer.room.publish(peer.member, it.publication)
        elif (sender := peer.room.sender_of(it, sender)) != track.sender:
            track.sender, changed = sender, True
        return changed

    def _begin(self, peer: _Peer, it: Report, remote: Report) -> StatsTrack | None:
        kind, tenant = it.kind or it.media_type, peer.quota.tenant
        receives = it.type == "inbound-rtp"
        probes = it.ssrc in _PROBES and not it.frames_decoded > 0 and receives
        # A sender report shows a track of which nothing has ever arrived.
        sent = remote.packets_sent if receives else it.packets_sent
        is_sent = sent > 0 or (receives and it.packets_received > 0)
        if kind not in ("audio", "video") or not is_sent or (probes and kind == "video"):
            return None
        # The engine limits streams in all, and this limits a tenant's share of them.
        if tenant is not None and not self._stream_places.has_room(tenant, peer.new_tracks):
            self._counters.drops["too_many_streams"] += 1
            return None
        if not (self._track_places.has_room(tenant) and peer.quota.take_track(peer.heard_at)):
            self._counters.drops["client_too_many_tracks"] += 1
            return None
        self._track_places.add(tenant, 1)
        peer.new_tracks += 1
        described = Described(
            peer.time,
            SOURCE,
            next(self.outbox.numbers),
            stream="",
            kind="audio" if kind == "audio" else "video",
            direction="downlink" if receives else "uplink",
            room=peer.room.name,
            tenant=peer.room.tenant,
            ssrc=(it.ssrc or 0) % 2**32,
            screen=it.screen or it.content_type == "screenshare",
            trusted=self._trusted,
            transport=peer.number + 1,
        )
        return StatsTrack(described, it, peer.tracks.values())

    def _describe(self, peer: _Peer, reports: dict[str, Report], ice_user: str | None) -> None:
        me, tenant = peer.member.person, peer.room.tenant
        room = (tenant, peer.room.name) if tenant else peer.room.name
        peer.ice_user, peer.person = ice_user, me
        for way in _WAYS:
            group([each for (its_way, _), each in peer.tracks.items() if its_way == way])
        self._count_streams(peer)
        for track in peer.tracks.values():
            it, old = track.report, track.described
            assert track.group is not None
            if it is NO_REPORT:  # it is not in this sample
                track.looks = 0
                continue
            named = text_of(track.origin)
            sender = me if old.direction == "uplink" else track.sender
            codec = reports[it.codec_id].mime_type if it.codec_id in reports else ""
            screen = it.screen or it.content_type == "screenshare"
            described = old._replace(
                stream=repr((room, me.key, peer.name, old.direction, named, track.group.name)),
                sender=sender,
                receiver=me if old.direction == "downlink" else None,
                publication=sender and (room, sender.key, old.kind, old.screen),
                repair_ssrcs=tuple(each for each in (it.rtx_ssrc, it.fec_ssrc) if each),
                codec=_codec(codec) or old.codec,
                has_rtx=True if it.rtx_ssrc else None if old.kind == "video" else False,
                screen=screen,
                ice_user=ice_user,
            )
            if described != old:
                track.described = described._replace(time=peer.time)
                self.outbox.facts.append(track.described)

    def _end(self, peer: _Peer, keys: list[tuple[str, int]]) -> None:
        for key in keys:
            track = peer.tracks.pop(key)
            track.leave_group()
            peer.quota.tracks -= 1
            self._track_places.add(peer.quota.tenant, -1)
            self.outbox.ended.append(track.number)
        if keys:
            self._count_streams(peer)

    def _count_streams(self, peer: _Peer) -> None:
        streams = len({each.group for each in peer.tracks.values() if each.group})
        self._stream_places.add(peer.quota.tenant, streams - peer.streams)
        peer.streams, peer.new_tracks = streams, 0

    def _report(
        self, peer: _Peer, sample: Sample, facts: dict[str, str | float], time: float
    ) -> None:
        """Passes on the facts that have changed."""
        tags = sample.tags and hash(repr(sample.tags))  # they may be large
        identity = peer.member.person, sample.id, tags, sample.address, sample.user_agent
        if identity != peer.identity:
            peer.identity, facts = identity, facts | person_facts(sample, peer.member.person)
        if changed := {name: it for name, it in facts.items() if peer.facts.get(name) != it}:
            if len(peer.facts) > _MOST_FACTS:  # a page can make up ever new tags
                peer.facts = {}
            peer.facts |= facts
            self.outbox.facts.append(_connection(peer, changed, time))


def _connection(peer: _Peer, facts: dict[str, str | float], time: float) -> Connection:
    room = peer.room
    return Connection(time, SOURCE, None, room.name, peer.member.person, facts, room.tenant)


def _connection_facts(peer: _Peer, sample: Sample, stats: Stats) -> dict[str, str | float]:
    facts: dict[str, str | float] = {}
    transport = stats.transport
    if (local := stats.by_id.get(stats.pair.local_candidate_id)) is not None:
        if (protocol := local.relay_protocol or local.protocol) in ("udp", "tcp", "tls"):
            facts["transport"] = protocol
        facts["relay"] = float(local.candidate_type == "relay")
    if peer.tracks:
        facts["outcome"], peer.member.had_media = "connected", True
    if peer.tracks or sample.state == "connected":
        peer.has_connected = True
    elif sample.state == "connecting" and isnan(peer.connecting_since):
        peer.connecting_since = peer.time
    if "failed" in (sample.state, transport.ice_state, transport.dtls_state):
        cause = "DTLS failed" if transport.dtls_state == "failed" else "ICE failed"
        cause = cause if sample.stats else "reported by the page"
        facts |= {"ended": cause} if peer.has_connected else _failure(peer, cause)
    if isnan(peer.began):
        peer.began, peer.awaits_picture = peer.time, not peer.tracks
    elif peer.awaits_picture and [it for it in peer.tracks.values() if it.frames_decoded > 0]:
        facts["first_frame_seconds"], peer.awaits_picture = round(peer.time - peer.began, 1), False
    return facts


def _failure(peer: _Peer, cause: str) -> dict[str, str | float]:
    """Of a connection that never worked. The join failed, unless another of the person's did."""
    return {"failed": cause} if peer.member.had_media else {"failed": cause, "outcome": "failed"}


def _codec(mime_type: str) -> str | None:
    """It becomes a label, so a browser cannot make one up."""
    name = mime_type.partition("/")[2].lower()
    return name if name in _CODECS else None
