"""Follows browsers through their samples.

A browser is not trusted: its clock is not used, and each participant has limits of its own.
"""

import itertools
from collections.abc import Iterator
from math import inf, isnan, nan
from operator import attrgetter

from qoemon.counters import Counters
from qoemon.dialects.browser.follower.peer import (
    NO_REPORT,
    SOURCE,
    Group,
    SelectedPair,
    StatsTrack,
    group,
    new_rows,
)
from qoemon.dialects.browser.schema import Report, Sample, add_old_track
from qoemon.dialects.rows import Rows, short
from qoemon.dialects.timeline import Timeline
from qoemon.inputs import Connection, Described, Input, Left, Person

MOST_TRACKS = 256
"""Of one participant at once. It may begin as many at a stroke, and then one a second."""
MOST_CONNECTIONS = 128
STALE_SECONDS = 30.0
_SHORTEST_SECONDS = 0.2
_GONE_SECONDS = 60.0
_ABSENT_SECONDS = 12.0
_PROBES = (0, 1234)
"""SSRCs on which libwebrtc and mediasoup test the bandwidth."""
_CODECS = {"opus", "multiopus", "red", "pcmu", "pcma", "g722", "vp8", "vp9", "h264", "h265", "av1"}
_WAYS = {"inbound-rtp": "downlink", "outbound-rtp": "uplink"}


class _Participant:
    room: str | None
    person: Person
    credit_at: float
    credit: float = MOST_TRACKS
    tracks: int = 0
    peers: int = 0

    def __init__(self, room: str | None, person: Person, now: float) -> None:
        self.room, self.person, self.credit_at = room, person, now


class _Peer:
    owner: _Participant
    name: str | None
    began: float = nan
    heard_at: float
    line: Timeline
    stamp: float = -inf
    time: float = -inf
    sample: Sample | None = None
    pair: Report = NO_REPORT
    number: int
    tracks: dict[tuple[str, int], StatsTrack]
    facts: dict[str, str | float]
    awaits_picture: bool = False
    ice_user: str | None = None

    def __init__(self, owner: _Participant, name: str | None, number: int) -> None:
        self.owner, self.name, self.line, self.number = owner, name, Timeline(), number
        self.tracks, self.facts = {}, {}


class Follower:
    _counters: Counters
    _most_peers: int
    _room_for_tracks: int
    _trusted: bool
    _participants: dict[tuple[str | None, str], _Participant]
    _peers: dict[tuple[str | None, str, str], _Peer]
    _numbers: Iterator[int]
    _received: Rows
    _sent: Rows
    _facts: list[Input]
    _ends: list[Input]
    _swept_at: float = -inf

    def __init__(self, counters: Counters, most_streams: int, trusted: bool) -> None:
        self._counters, self._trusted, self._numbers = counters, trusted, itertools.count()
        self._most_peers, self._room_for_tracks = most_streams, 4 * most_streams
        self._participants, self._peers, self._facts, self._ends = {}, {}, [], []
        self._received, self._sent = new_rows()

    def take(
        self, samples: list[Sample], now: float, poster: str = "", browser: str | None = None
    ) -> list[Input]:
        """The inputs in one post. `poster` tells apart browsers that give no name."""
        self._counters.inputs[SOURCE] += len(samples)
        if now > self._swept_at + _GONE_SECONDS / 6:
            self._swept_at = now
            for key in [k for k, it in self._peers.items() if now - it.heard_at > _GONE_SECONDS]:
                self._forget(key, now)
        posted: dict[_Peer, list[Sample]] = {}
        for sample in sorted(samples, key=attrgetter("time")):
            if (peer := self._peer(sample, poster, now)) is not None:
                posted.setdefault(peer, []).append(sample)
        for peer, its in posted.items():
            self._read_all(peer, its, now, browser)
        inputs = [*self._facts, *self._received.take(), *self._sent.take(), *self._ends]
        self._facts, self._ends = [], []
        return inputs

    def _peer(self, sample: Sample, poster: str, now: float) -> _Peer | None:
        room, name = _text(sample.room), _text(sample.participant)
        connection = _text(sample.connection)
        # What has no name is known by its ICE user, or else by what it carries.
        known_by = connection or _transport(sample.stats).ice_local_username_fragment
        known_by = known_by or _ways(sample.stats)
        key = room, (who := name or f" {poster or known_by}"), known_by
        if (peer := self._peers.get(key)) is None:
            owner = self._participants.get((room, who)) or _Participant(
                room, Person(who, name), now
            )
            if len(self._peers) >= self._most_peers or owner.peers >= MOST_CONNECTIONS:
                self._counters.drops["client_too_many_connections"] += 1
                return None
            self._participants[room, who] = owner
            owner.peers += 1
            peer = self._peers[key] = _Peer(owner, connection, next(self._numbers))
        peer.heard_at = now
        return peer

    def _forget(self, key: tuple[str | None, str, str], now: float) -> None:
        peer = self._peers.pop(key)
        self._end(peer, list(peer.tracks), now)
        peer.owner.peers -= 1
        if not peer.owner.peers:
            del self._participants[key[:2]]

    def _read_all(self, peer: _Peer, its: list[Sample], now: float, browser: str | None) -> None:
        latest = its[-1]
        if latest.time <= peer.stamp and _is_later(latest, peer.sample):  # its clock went back
            peer.line.restart(latest.time, now)
            peer.stamp = -inf
        elif latest.time > peer.stamp:
            peer.line.note(latest.time, now)
        for sample in its:
            time = sample.time + peer.line.offset
            if time < now - STALE_SECONDS:
                self._counters.drops["client_stale_samples"] += 1
            elif sample.state == "closed" and sample.time >= peer.stamp:
                self._tell(peer, {"ended": "closed"}, time)
                self._end(peer, list(peer.tracks), max(time, peer.time))
                peer.stamp = sample.time
            elif sample.time > peer.stamp and time >= peer.time + _SHORTEST_SECONDS:
                peer.stamp, peer.sample = sample.time, sample
                self._read(peer, sample, time, browser)

    def _read(self, peer: _Peer, sample: Sample, time: float, browser: str | None) -> None:
        peer.time = time
        reports = {each.id: each for each in sample.stats}
        reports.pop("", None)
        transport = _transport(sample.stats)
        given_up = not {sample.state, transport.ice_state}.isdisjoint(("disconnected", "failed"))
        pair = SelectedPair(transport, sample.stats, given_up)
        peer.pair = pair.report
        changed = False
        for it in sample.stats:
            if it.type in _WAYS and it.ssrc is not None:
                changed |= self._read_track(peer, it, reports)
        # A sample that does not name its connection may be of another.
        since = time if peer.name else time - _ABSENT_SECONDS
        self._end(peer, [key for key, it in peer.tracks.items() if it.seen_at < since], time)
        if changed or (transport.ice_local_username_fragment or None) != peer.ice_user:
            self._describe(peer, reports, transport.ice_local_username_fragment or None)
        groups: dict[Group, str] = {t.group: key[0] for key, t in peer.tracks.items() if t.group}
        for each, way in groups.items():
            if way == "inbound-rtp":
                each.receive(pair, time, reports, self._received)
            else:
                each.send(pair, time, reports, self._sent)
        self._tell(peer, _facts(peer, sample, transport, reports, browser), time)

    def _read_track(self, peer: _Peer, it: Report, reports: dict[str, Report]) -> bool:
        """True if it must be described anew."""
        assert it.ssrc is not None
        if it.track_id in reports:
            add_old_track(it, reports[it.track_id])
        if (track := peer.tracks.get(key := (it.type, it.ssrc))) is None:
            if track := self._begin(peer, it):
                peer.tracks[key] = track
            return track is not None
        before = track.report
        if track.seen_at == peer.time:
            return False
        track.seen_at, track.before, track.report = peer.time, before, it
        if it.sender != before.sender:
            track.leave_group()
        looks = it.codec_id, it.screen, it.content_type
        return not track.group or looks != (before.codec_id, before.screen, before.content_type)

    def _begin(self, peer: _Peer, it: Report) -> StatsTrack | None:
        kind, owner, now = it.kind or it.media_type, peer.owner, peer.heard_at
        probes = it.ssrc in _PROBES and not it.frames_decoded > 0 and it.type == "inbound-rtp"
        if kind not in ("audio", "video") or not _packets(it) or (probes and kind == "video"):
            return None
        owner.credit = min(owner.credit + now - owner.credit_at, MOST_TRACKS)
        owner.credit_at = now
        if owner.credit < 1 or owner.tracks >= MOST_TRACKS or self._room_for_tracks <= 0:
            self._counters.drops["client_too_many_tracks"] += 1
            return None
        owner.credit, owner.tracks = owner.credit - 1, owner.tracks + 1
        self._room_for_tracks -= 1
        described = Described(
            peer.time,
            SOURCE,
            next(self._numbers),
            stream="",
            kind="audio" if kind == "audio" else "video",
            direction="downlink" if it.type == "inbound-rtp" else "uplink",
            room=owner.room,
            ssrc=(it.ssrc or 0) % 2**32,
            screen=it.screen or it.content_type == "screenshare",
            trusted=self._trusted,
            transport=peer.number + 1,
        )
        return StatsTrack(described, it)

    def _describe(self, peer: _Peer, reports: dict[str, Report], ice_user: str | None) -> None:
        peer.ice_user = ice_user
        room, me = peer.owner.room, peer.owner.person
        for way in _WAYS:
            group([each for (its_way, _), each in peer.tracks.items() if its_way == way])
        for track in peer.tracks.values():
            it, old = track.report, track.described
            assert track.group is not None
            named = _text(it.sender)
            sender = me if old.direction == "uplink" else Person(named, named) if named else None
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
                self._facts.append(track.described)

    def _end(self, peer: _Peer, keys: list[tuple[str, int]], time: float) -> None:
        for key in keys:
            track = peer.tracks.pop(key)
            track.leave_group()
            peer.owner.tracks -= 1
            self._room_for_tracks += 1
            self._ends.append(Left(max(time, peer.heard_at), SOURCE, track.described.track))

    def _tell(self, peer: _Peer, facts: dict[str, str | float], time: float) -> None:
        if news := {name: it for name, it in facts.items() if peer.facts.get(name) != it}:
            peer.facts |= news
            owner = peer.owner
            self._facts.append(Connection(time, SOURCE, None, owner.room, owner.person, news))


def _facts(
    peer: _Peer, sample: Sample, transport: Report, reports: dict[str, Report], browser: str | None
) -> dict[str, str | float]:
    facts: dict[str, str | float] = {"browser": browser} if browser else {}
    if (local := reports.get(peer.pair.local_candidate_id)) is not None:
        if (protocol := local.relay_protocol or local.protocol) in ("udp", "tcp", "tls"):
            facts["transport"] = protocol
        facts["relay"] = float(local.candidate_type == "relay")
    if "failed" in (sample.state, transport.ice_state, transport.dtls_state):
        cause = "DTLS failed" if transport.dtls_state == "failed" else "ICE failed"
        facts["ended" if peer.tracks else "failed"] = cause
    if isnan(peer.began):
        peer.began, peer.awaits_picture = peer.time, not peer.tracks
    elif peer.awaits_picture and any(it.report.frames_decoded > 0 for it in peer.tracks.values()):
        facts["first_frame_seconds"], peer.awaits_picture = round(peer.time - peer.began, 1), False
    return facts


def _codec(mime_type: str) -> str | None:
    """It becomes a label, so a browser cannot make one up."""
    name = mime_type.partition("/")[2].lower()
    return name if name in _CODECS else None


def _is_later(sample: Sample, last: Sample | None) -> bool:
    def progress(stats: list[Report]) -> float:
        """It rises in any second, even on a dead link."""
        counts = ((_packets(it), it.requests_sent, it.total_samples_received) for it in stats)
        return sum(count for each in counts for count in each if count > 0)

    return last is None or progress(sample.stats) > progress(last.stats)


def _packets(it: Report) -> float:
    count = it.packets_received if it.type == "inbound-rtp" else it.packets_sent
    return count if it.type in _WAYS and count > 0 else 0.0


def _transport(stats: list[Report]) -> Report:
    found = [each for each in stats if each.type == "transport"]
    return found[0] if found else NO_REPORT


def _ways(stats: list[Report]) -> str:
    return " ".join(sorted({it.type for it in stats} & _WAYS.keys()))


def _text(value: str | int | None) -> str | None:
    return None if value is None else short(str(value))
