"""Follows Janus's handles through their events.

Events may come late, twice or out of order, so each is judged by its own timestamp.
"""

import re
from collections.abc import Iterator, Mapping
from math import inf
from operator import attrgetter
from typing import NamedTuple

import msgspec

from qoemon.counters import Counters
from qoemon.dialects.janus import schema
from qoemon.dialects.janus.follower.handles import SOURCE, Directory, Handle, Member
from qoemon.dialects.janus.follower.tracks import Tracks
from qoemon.dialects.janus.schema import Event, Feed, Id, RoomEvent
from qoemon.dialects.rows import Outbox, Sheds, short
from qoemon.dialects.timeline import Timeline
from qoemon.inputs import Connection, Described, Direction, Input
from qoemon.wire.sdp import parse_sdp

MOST_SERVERS = 64
_DEFAULT_NAMES = ("", "MyJanusInstance")
_FLOWING_SECONDS = 12.0
_DISORDER_SECONDS = 60.0
"""How long an end is remembered, to refuse the events that it overtook."""
_SILENT_MEMBER_SECONDS = 24 * 3600.0
"""A participant who only watches has a handle with no events between joining and leaving."""
_FAREWELL_SECONDS = 0.5
"""Janus reports a connection's counts once more just after its end."""
_LONGEST_SDP = 1 << 18
_TIMESTAMP = attrgetter("timestamp")
_ICE_USER = re.compile(r"^a=ice-ufrag:(\S{1,256})", re.MULTILINE)


class PublishedVideo(NamedTuple):
    room: Id
    publisher: Id
    mid: str
    described: Described
    """Of the highest layer that flows."""
    simulcast: bool


class _Server:
    line: Timeline
    restart_stamp: float
    restarted_at: float = -inf

    def __init__(self) -> None:
        self.line = Timeline()


class Follower:
    outbox: Outbox
    _counters: Counters
    _most_handles: int
    _handles: dict[int, Handle]
    _servers: dict[str, _Server]
    _directory: Directory
    _tracks: Tracks
    _swept_at: float = -inf

    def __init__(self, counters: Counters, most_streams: int) -> None:
        self._counters, self._most_handles = counters, 2 * most_streams
        self._handles, self._servers, self._directory = {}, {}, Directory()
        self._tracks = Tracks(self._directory, counters, 4 * most_streams)
        self.outbox = self._tracks.outbox

    def take(self, body: bytes, now: float, poster: str = "") -> list[Input]:
        """The inputs in one post."""
        self.read(body, now, poster)
        return self.outbox.take(now)

    def read(self, body: bytes, now: float, poster: str, sheds: Sheds | None = None) -> None:
        """Adds them to the outbox. Raises `Rejected`. `poster` names a server that has no name."""
        events, malformed = schema.parse_events(body)
        if malformed:
            self._counters.rejects["janus_bad_event"] += malformed
        self._counters.inputs[SOURCE] += len(events)
        if now > self._swept_at + _DISORDER_SECONDS / 6:
            self._sweep(now)
        events.sort(key=_TIMESTAMP)
        servers = {}
        server: _Server
        for emitter, latest in {event.emitter: event.timestamp for event in events}.items():
            name = poster if emitter in _DEFAULT_NAMES else emitter
            servers[emitter] = name, self._server(name, latest / 1e6, now)
        for event in events:
            name, server = servers[event.emitter]
            stamp: float = event.timestamp / 1e6
            if stamp <= server.restart_stamp and now - server.restarted_at < _DISORDER_SECONDS:
                continue
            if not isinstance(event, schema.OfMedia):
                self._apply(event, name, server, stamp, now)
            elif handle := self._handle(event, name, stamp, now):
                is_shed: bool = sheds is not None and sheds(None, str(handle.room))
                for medium in event.event if isinstance(event.event, list) else (event.event,):
                    self._tracks.read(handle, medium, stamp, server.line, now, is_shed)

    def unnegotiated(self) -> list[tuple[int, int, str]]:
        """The session, id and server of each handle whose media began before its events came."""
        return [
            (handle.session, handle.id, handle.server)
            for handle in self._handles.values()
            if (handle.uplinks or handle.downlinks) and not handle.ssrcs
        ]

    def recall(self, info: schema.HandleInfo, server: str, now: float) -> list[Input]:
        """Takes what the admin API says of a handle, where events have not said it."""
        known = self._handles.get(info.handle_id)
        in_a_room = known is not None and known.room is not None
        negotiated = known is not None and bool(known.ssrcs)
        for event in info.events():
            if not (negotiated if isinstance(event, schema.OfJsep) else in_a_room):
                self._apply(event, server, _Server(), 0.0, now)
        return self.outbox.take(now)

    def published_videos(self, now: float) -> Iterator[PublishedVideo]:
        for handle in self._handles.values():
            if handle.room is None or handle.member is None or not handle.member.in_videoroom:
                continue
            layers = [each for _, each in sorted(handle.uplinks.items()) if each.kind == "video"]
            flowing = {each.mid: each for each in layers if now - each.flowed_at < _FLOWING_SECONDS}
            for mid, top in flowing.items():
                simulcast = sum(each.mid == mid for each in layers) > 1
                if top.described is not None:
                    yield PublishedVideo(
                        handle.room, handle.member.id, mid, top.described, simulcast
                    )

    def _server(self, name: str, stamp: float, now: float) -> _Server:
        # Last in the table is the latest heard.
        server = self._servers[name] = self._servers.pop(name, _Server())
        if len(self._servers) > MOST_SERVERS:
            del self._servers[next(iter(self._servers))]
            self._counters.drops["janus_too_many_gateways"] += 1
        server.line.note(stamp, now)
        return server

    def _handle(self, event: Event, server: str, stamp: float, now: float) -> Handle | None:
        """None also if the event is of a connection that has ended."""
        if (handle := self._handles.get(event.handle_id)) is None:
            if not event.handle_id:
                return None
            if len(self._handles) >= self._most_handles:
                self._counters.drops["janus_too_many_handles"] += 1
                return None
            handle = self._handles[event.handle_id] = Handle(event, server)
            self._directory.enter(handle)
        handle.heard_at = now
        overtaken = stamp <= handle.ended_stamp and now - handle.ended_at < _DISORDER_SECONDS
        return None if overtaken else handle

    def _apply(self, event: Event, name: str, server: _Server, stamp: float, now: float) -> None:
        ending = []
        match event:
            case schema.OfCore(schema.State(status="started" | "shutdown")):
                server.restart_stamp, server.restarted_at = stamp, now
                ending = [each for each in self._handles.values() if each.server == name]
            case schema.OfSession(schema.State(name="destroyed" | "timeout")):
                ending = self._directory.of_session(event.session_id)
            case schema.OfHandle(schema.State(name="detached")):
                ending = [handle] if (handle := self._handle(event, name, stamp, now)) else []
            case schema.OfPlugin(schema.Plugin(plugin, {"room": _} as data)):
                try:
                    in_room = msgspec.convert(data, RoomEvent)
                except msgspec.ValidationError:
                    self._counters.rejects["janus_bad_event"] += 1
                else:
                    self._of_a_room(event, in_room, plugin == "janus.plugin.videoroom", name, now)
            case schema.OfJsep(it) if handle := self._handle(event, name, stamp, now):
                sdp, by_janus = it.jsep.sdp[:_LONGEST_SDP], it.owner == "local"
                direction: Direction = "downlink" if by_janus else "uplink"
                handle.negotiate(direction, parse_sdp(sdp), it.jsep.type == "answer")
                if not by_janus and (user := _ICE_USER.search(sdp)):
                    handle.ice_user = user[1]
                self._tracks.describe(handle, handle.tracks, now)
            case schema.OfConnection(state) if handle := self._handle(event, name, stamp, now):
                self._of_a_connection(handle, state, stamp, now)
        for handle in ending:
            if self._hang_up(handle, stamp, now):
                handle.member, handle.feeds = None, {}
                self._directory.enter(handle)

    def _of_a_connection(self, handle: Handle, it: schema.State, stamp: float, now: float) -> None:
        facts: Mapping[str, str | float] = {}
        if it.candidates is not None:
            remote = it.candidates.remote
            facts = {"transport": remote.transport, "relay": float(remote.type == "relay")}
        elif it.connection == "webrtcup":
            handle.connected, facts = True, {"outcome": "connected"}
        elif it.connection == "hangup":
            up = handle.connected or handle.began_stamp < inf
            failed = not up and it.reason.startswith(("ICE", "DTLS"))
            if self._hang_up(handle, stamp, now) and it.reason:
                facts = {"failed" if failed else "ended": it.reason}
        if facts:
            room = None if handle.room is None else str(handle.room)
            person = self._directory.owner(handle).person
            self.outbox.facts.append(
                Connection(now, SOURCE, handle.server or None, room, person, facts)
            )

    def _of_a_room(
        self, event: Event, it: RoomEvent, in_videoroom: bool, server: str, now: float
    ) -> None:
        stamp, what = event.timestamp / 1e6, it.event
        if it.id is not None and it.moderation is not None:
            for viewer in self._directory.watchers(server, it.room, it.id):
                for track in viewer.downlinks.values():
                    if track.feed == it.id and viewer.feeds[track.mid].feed_mid == it.mid:
                        track.muted = float(it.moderation == "muted")
        elif it.id is not None and what in ("unpublished", "leaving", "kicked") and in_videoroom:
            if publisher := self._directory.member(server, it.room, it.id):
                self._hang_up(publisher, stamp, now)
            # Janus reports that the subscribers lost it too, but under the publisher's handle.
            for viewer in self._directory.watchers(server, it.room, it.id):
                kept = [feed for feed in viewer.feeds.values() if feed.feed_id != it.id]
                self._subscribe(viewer, kept, stamp, now)
        elif not (handle := self._handle(event, server, stamp, now)):
            return
        elif it.id is not None and what in ("joined", "published", "configured"):
            name, private_id, before = short(it.display), it.private_id, handle.member
            if before and (handle.room, before.id) == (it.room, it.id):  # later ones say less
                name, private_id = name or before.name, private_id or before.private_id
            handle.room, handle.member = it.room, Member(it.id, name, private_id, in_videoroom)
            self._directory.enter(handle)
            self._tracks.describe(handle, handle.tracks, now)
        elif what in ("subscribing", "updated", "switched") and stamp >= handle.subscription_stamp:
            # Janus 0.x names one feed, and no streams.
            whole = it.feed and [Feed(kind, it.feed, kind) for kind in ("audio", "video")]
            if (feeds := it.streams or whole) or it.streams == []:
                handle.room, handle.private_id = it.room, it.private_id or handle.private_id
                self._subscribe(handle, feeds or [], stamp, now)
                handle.subscription_stamp = stamp
        elif what == "unsubscribed" and it.mid in handle.feeds:
            kept = [feed for feed in handle.feeds.values() if feed.mid != it.mid]
            self._subscribe(handle, kept, stamp, now)

    def _subscribe(self, handle: Handle, feeds: list[Feed], stamp: float, now: float) -> None:
        if stamp >= handle.subscription_stamp:
            before = handle.vacant_mids | handle.feeds.keys()
            handle.feeds = {feed.mid: feed for feed in feeds if feed.feed_id is not None}
            handle.vacant_mids = frozenset(list(before - handle.feeds.keys())[: schema.MOST_MIDS])
            if len(handle.first_feeds) < schema.MOST_MIDS:
                handle.first_feeds = handle.feeds | handle.first_feeds
            self._directory.enter(handle)
            self._tracks.follow_feeds(handle, stamp, now)

    def _hang_up(self, handle: Handle, stamp: float, now: float) -> bool:
        if handle.tracks and stamp < handle.began_stamp:
            return False  # the end of an earlier connection
        self._tracks.end_all(handle)
        handle.began_stamp, handle.connected = inf, False
        handle.connections += 1
        handle.remapped_stamp = max(handle.remapped_stamp, stamp + _FAREWELL_SECONDS)
        handle.ended_stamp, handle.ended_at = max(stamp, handle.ended_stamp), now
        return True

    def _sweep(self, now: float) -> None:
        self._swept_at, long_ago = now, now - _DISORDER_SECONDS
        crowded = len(self._handles) >= self._most_handles
        for handle in [each for each in self._handles.values() if each.heard_at < long_ago]:
            self._tracks.end_all(handle)
            nameless = handle.member is None and not handle.feeds
            if nameless or crowded or now - handle.heard_at > _SILENT_MEMBER_SECONDS:
                self._directory.strike(self._handles.pop(handle.id))
