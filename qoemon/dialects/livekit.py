"""LiveKit's webhooks: who is in which room, which SSRCs they send, and who could not join."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from qoemon.counters import Counters
from qoemon.dialects.browser.schema import tags_from
from qoemon.dialects.rows import UNREADABLE, short
from qoemon.inputs import Connection, Endpoint, Input, Person
from qoemon.wire.rejected import Rejected

SOURCE = "livekit"
_MOST_SSRCS = 64
_PATIENCE_SECONDS = 10
"""Someone who gives up a join sooner than this has changed their mind."""
_NO_FAULT = (
    *("DUPLICATE_IDENTITY", "PARTICIPANT_REMOVED", "ROOM_DELETED", "ROOM_CLOSED", "MIGRATION"),
    *("USER_UNAVAILABLE", "USER_REJECTED"),
)

# The body is protobuf's JSON: 64-bit numbers are text, and default values are left out.
_Ssrc = Annotated[int, Meta(ge=0, lt=2**32)]


class _Layer(Struct):
    ssrc: _Ssrc = 0


class _Codec(Struct):
    layers: list[_Layer] = []


class _Track(_Codec):
    codecs: list[_Codec] = []


class _Participant(Struct, rename="camel"):
    sid: str = ""
    identity: str = ""
    name: str = ""
    joined_at: int = 0
    attributes: dict[str, Any] = {}
    tracks: list[_Track] = []
    disconnect_reason: str | int = ""


class _Room(Struct):
    sid: str = ""
    name: str = ""


class _Event(Struct, rename="camel"):
    event: str
    id: str = ""
    created_at: int = 0
    room: _Room = field(default_factory=_Room)
    participant: _Participant | None = None
    track: _Track = field(default_factory=_Track)


@dataclass(slots=True)
class _Session:
    room: tuple[str, str | None]
    """Its name and sid. A later room of the same name has another sid."""
    person: Person
    tenant: str | None = None
    ssrcs: tuple[int, ...] = ()


class Follower:
    def __init__(self, counters: Counters, most_sessions: int) -> None:
        self._counters, self._most = counters, most_sessions
        self._rooms: dict[tuple[str, str | None], set[tuple[str, str]]] = {}
        self._sessions: OrderedDict[tuple[str, str], _Session] = OrderedDict()
        """By room and participant's sid, the longest unheard first."""
        self._done: OrderedDict[str, None] = OrderedDict()
        """The ids of recent events and of participants who left, since webhooks are retried."""

    def take(self, body: bytes, now: float) -> list[Input]:
        try:
            event = msgspec.json.decode(body, type=_Event, strict=False)
        except UNREADABLE as error:
            raise Rejected("livekit_bad_json") from error
        self._counters.inputs[SOURCE] += 1
        if not (room := short(event.room.name)) or not self._is_new(event.id):
            return []
        place = room, short(event.room.sid)
        if event.event == "room_finished":
            return [self._end(key, now) for key in sorted(self._rooms.get(place, ()))]
        who = event.participant
        if who is None or not (identity := short(who.identity)) or short(who.sid) in self._done:
            return []
        key = room, short(who.sid) or identity
        session = self._sessions.pop(key, None) or _Session(place, Person(identity, identity))
        self._sessions[key] = session
        self._rooms.setdefault(session.room, set()).add(key)
        inputs = self._read(event, who, key, session, now)
        if len(self._sessions) > self._most:
            self._counters.drops["livekit_too_many_participants"] += 1
            inputs.append(self._end(next(iter(self._sessions)), now))
        return inputs

    def _read(
        self, event: _Event, who: _Participant, key: tuple[str, str], session: _Session, now: float
    ) -> list[Input]:
        inputs: list[Input] = []
        # Events about tracks give only a participant's identity.
        tags = tags_from(who.attributes)
        if session.tenant is None and "tenant" in tags:
            if session.ssrcs:  # a track's event overtook the join, and gave no tenant
                inputs.append(_endpoint(key, session, now, ()))
            session.tenant = tags["tenant"]
        session.person = session.person._replace(name=short(who.name) or session.person.name)
        codecs = (it for track in (event.track, *who.tracks) for it in (track, *track.codecs))
        ssrcs = (layer.ssrc for codec in codecs for layer in codec.layers if layer.ssrc)
        # An SSRC is kept after its track ends, since it still names the person's address.
        session.ssrcs = tuple(dict.fromkeys((*session.ssrcs, *ssrcs)))[-_MOST_SSRCS:]
        if session.ssrcs:
            inputs.append(_endpoint(key, session, now, session.ssrcs))
        if facts := _facts(event, who):
            facts |= {"id": session.person.key} | {f"tag.{k}": v for k, v in tags.items()}
            inputs.append(
                Connection(now, SOURCE, None, key[0], session.person, facts, session.tenant)
            )
        if event.event in ("participant_left", "participant_connection_aborted"):
            self._is_new(who.sid)
            inputs.append(self._end(key, now))
        return inputs

    def _end(self, key: tuple[str, str], now: float) -> Endpoint:
        session = self._sessions.pop(key)
        self._rooms[session.room].remove(key)
        if not self._rooms[session.room]:
            del self._rooms[session.room]
        return _endpoint(key, session, now, ())

    def _is_new(self, name: str) -> bool:
        """It is then remembered."""
        if not (name := short(name) or ""):
            return True
        if name in self._done:
            return False
        self._done[name] = None
        if len(self._done) > self._most:
            self._done.popitem(last=False)
        return True


def _endpoint(
    key: tuple[str, str], session: _Session, now: float, ssrcs: tuple[int, ...]
) -> Endpoint:
    room, sid = key
    person, tenant = session.person, session.tenant
    return Endpoint(now, SOURCE, person, room=room, tenant=tenant, connection=sid, ssrcs=ssrcs)


def _facts(event: _Event, who: _Participant) -> dict[str, str | float]:
    reason = who.disconnect_reason if isinstance(who.disconnect_reason, str) else ""
    words = short(reason.lower().replace("_", " "))
    if event.event == "participant_joined":  # it is sent once the media connection is up
        return {"outcome": "connected"}
    if event.event == "participant_left":
        return {"ended": words or "closed"}
    if event.event != "participant_connection_aborted" or reason in _NO_FAULT:
        return {}
    if reason == "CLIENT_INITIATED" and 0 <= event.created_at - who.joined_at < _PATIENCE_SECONDS:
        return {}
    return {"outcome": "failed", "failed": words or "connection aborted"}
