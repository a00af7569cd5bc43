"""Gives each stream its id, its call and its two people: as told, or else by who reaches whom."""

import hashlib
import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from qoemon.inputs import Described, Person
from qoemon.ledger import VIDEO, Host, StreamState, Track, TransportDirection, upstream_of
from qoemon.people import Call, Identity, Participant, Remembered, Stream
from qoemon.windows import KINDS, WINDOW_SECONDS
from qoemon.wire.datagrams import host_text


@dataclass(slots=True, eq=False)
class _Meeting:
    call: Call
    states: dict[StreamState, list[Hashable]] = field(default_factory=dict)
    """Each with the keys by which others can find the meeting."""
    people: dict[Hashable, Participant] = field(default_factory=dict)
    seats: dict[Hashable, int] = field(default_factory=dict)
    """The transport by which a host sends, or gets one feed. A second one is another person's."""


class Calls:
    def __init__(self, id_key: bytes, remembered: Mapping[str, Remembered]) -> None:
        self._remembered = remembered
        self._earlier_ids = {ssrc: it.id for it in remembered.values() for ssrc in it.ssrcs}
        self._hasher = hashlib.blake2b(digest_size=5, key=id_key)
        self._numbers = itertools.count()
        self._ids: set[str] = set()
        self._meetings: dict[Hashable, _Meeting] = {}
        self._users: dict[Hashable, int] = {}

    def _digest(self, *parts: object) -> str:
        hasher = self._hasher.copy()
        hasher.update(repr(parts).encode())
        return hasher.hexdigest()

    def _told_id(self, fact: Described) -> str:
        return self._digest(fact.source, fact.server, fact.stream, 0)

    def _recalled(self, fact: Described) -> Remembered | None:
        return self._remembered.get(self._told_id(fact)) if self._remembered else None

    def completed(self, fact: Described) -> Described:
        """Janus tells an SSRC only once, and without it no capture can be joined."""
        known = self._recalled(fact) if fact.ssrc is None else None
        return fact._replace(ssrc=known.ssrcs[KINDS.index(fact.kind)]) if known else fact

    def refresh(self, state: StreamState) -> None:
        """Call when its tracks have changed, or what is known of them."""
        tracks = state.tracks
        told = [each.described for each in tracks if each.described is not None]
        told.sort(key=lambda fact: not fact.trusted)
        wires = [each for each in tracks if each.stats is None]
        wire = min(wires, key=_precedence) if wires else None
        if state.stream is None:
            state.stream = Stream(self._new_id(told, wire), state.row)
        stream, state.stale = state.stream, False
        stream.told_id = self._told_id(told[0]) if told and told[0].source == "janus" else None
        stream.identity = _identity(told, wire, wires)
        state.source = told[0].source if told else tracks[0].origin.source
        state.direction = told[0].direction if told else _direction(wires[0])
        meeting = self._attend(state, stream, told, wire)
        stream.call = meeting.call
        stream.sender = self._person(meeting, state, told, wire, "sender")
        uplink = state.direction == "uplink"
        stream.receiver = None if uplink else self._person(meeting, state, told, wire, "receiver")
        state.call = stream.call.number
        state.sender = stream.sender.number if stream.sender else -1
        state.receiver = stream.receiver.number if stream.receiver else -1

    def forget(self, state: StreamState) -> None:
        self._leave(state)
        if state.stream is not None:
            self._ids.remove(state.stream.id)

    def _new_id(self, told: list[Described], wire: Track | None) -> str:
        parts: tuple[object, ...]
        if told:
            parts = told[0].source, told[0].server, told[0].stream
            known = self._recalled(told[0])
            earlier = known.id if known else None
        else:
            assert wire is not None
            earlier = self._earlier_ids.get(wire.ssrc)
            leg = wire.transport.flow() if wire.transport.addressed else wire.reporter_cname
            parts = wire.origin.source, wire.origin.name or leg, wire.ssrc
        count = 0 if told or wire is None or not wire.state else _handovers(wire.state)
        name = earlier
        while name is None or name in self._ids:
            name, count = self._digest(*parts, count), count + 1
        self._ids.add(name)
        return name

    def _attend(
        self, state: StreamState, stream: Stream, told: list[Described], wire: Track | None
    ) -> _Meeting:
        who, before = stream.identity, state.seats
        server = next((fact.server for fact in told if fact.server), None)
        named = who.room or who.call_id
        keys: list[Hashable] = [(server, who.room, who.call_id)] if named else []
        if wire is not None and wire.transport.addressed:
            keys += _links(state, wire.transport)
        found = [each for each in (before, *map(self._meetings.get, keys)) if each is not None]
        fitting = [each for each in found if _fits(each.call, server, who)]
        self._leave(state)
        if fitting:
            meeting = max(fitting, key=lambda each: (_is_named(each.call), -each.call.number))
        else:
            call = None if keys else stream.call
            call = call or Call(next(self._numbers), stream.id, state.next_end - WINDOW_SECONDS)
            meeting = _Meeting(call)
        call = meeting.call
        if named and (not _is_named(call) or (server and not call.server)):
            call.server, call.room, call.call_id = server, who.room, who.call_id
            call.key = self._digest(server, named)
        for other in dict.fromkeys(fitting):
            if other is not meeting and _fits(
                other.call, call.server, who._replace(room=call.room)
            ):
                self._absorb(meeting, other)
        if keys:
            state.seats, meeting.states[state] = meeting, keys
        for key in keys:
            self._meetings[key], self._users[key] = meeting, self._users.get(key, 0) + 1
        return meeting

    def _absorb(self, meeting: _Meeting, other: _Meeting) -> None:
        meeting.call.began = min(meeting.call.began, other.call.began)
        meeting.people = other.people | meeting.people
        meeting.states |= other.states
        for state, keys in other.states.items():
            state.seats, state.stale = meeting, True
            self._meetings.update(dict.fromkeys(keys, meeting))

    def _leave(self, state: StreamState) -> None:
        meeting, state.seats = state.seats, None
        for key in meeting.states.pop(state) if meeting else ():
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key], self._meetings[key]
        if meeting and len(meeting.people) + len(meeting.seats) > 64 + 8 * len(meeting.states):
            streams = [each.stream for each in meeting.states]
            here = {each for stream in streams for each in (stream.sender, stream.receiver)}
            meeting.people = {key: each for key, each in meeting.people.items() if each in here}
            meeting.seats.clear()

    def _person(
        self,
        meeting: _Meeting,
        state: StreamState,
        told: list[Described],
        wire: Track | None,
        end: str,
    ) -> Participant | None:
        people: list[Person] = [person for fact in told if (person := getattr(fact, end))]
        guess = wire and _guessed_name(meeting, state, wire, end)
        keys = [("told", person.key) for person in people]
        name = next((person.name for person in people if person.name), None)
        found = next(filter(None, map(meeting.people.get, keys)), None)
        if found is None and (seated := meeting.people.get(guess)) is not None:
            found = seated if not people or seated.name == guess else None
        if found is None and (first := people[0].key if people else guess):
            found = Participant(next(self._numbers), self._digest(first), first)
        if found is not None:
            found.name = name or found.name
            for key in [*keys, guess] if guess else keys:
                meeting.people.setdefault(key, found)
        return found


def _precedence(track: Track) -> tuple[bool, bool, int]:
    return not track.transport.addressed, track.role != VIDEO, track.ssrc


def _handovers(state: StreamState) -> int:
    return max(track.handovers for track in state.tracks)


def _is_named(call: Call) -> bool:
    return bool(call.room or call.call_id)


def _fits(call: Call, server: str | None, who: Identity) -> bool:
    names = (call.server, server), (call.room, who.room), (call.call_id, who.call_id)
    return all(ours == theirs for ours, theirs in names if ours and theirs)


def _direction(track: Track) -> str:
    if track.origin.viewer is not None:
        return "downlink"
    sends, receives = track.transport.source.is_gateway, track.transport.destination.is_gateway
    known = track.transport.addressed and sends != receives
    return ("downlink" if sends else "uplink") if known else "unknown"


def _links(state: StreamState, transport: TransportDirection) -> list[Hashable]:
    """Streams that share a transport, a publisher or their two people are of one call."""
    keys: list[Hashable] = [min(transport.number, transport.reverse.number)]
    for track in state.tracks:
        if track.stats is None and (upstream := upstream_of(track)) is not None:
            above = upstream.transport
            keys.append(min(above.number, above.reverse.number))
            if above.source is not transport.destination:
                keys.append(frozenset((above.source.key, transport.destination.key)))
            break
    return keys


def _host(host: Host) -> str:
    host.text = host.text or host_text(host.number)
    return host.text


def _endpoint(host: Host, port: int) -> str:
    return f"[{text}]:{port}" if ":" in (text := _host(host)) else f"{text}:{port}"


def _guessed_name(meeting: _Meeting, state: StreamState, wire: Track, end: str) -> str | None:
    sends, transport = end == "sender", wire.transport
    if cname := wire.cname if sends else wire.reporter_cname:
        return cname if not (transport.addressed and transport.encrypted) else None
    if not transport.addressed or (sends and state.direction == "downlink"):
        return None
    host = transport.source if sends else transport.destination
    upstream = state.upstream()
    seat = host.key, "sends" if sends else upstream and upstream.row
    own = (
        meeting.seats.setdefault(seat, transport.number) == transport.number
        or not transport.is_browser
    )
    own = own and not (
        upstream and any(t.transport and t.transport.source is host for t in upstream.tracks)
    )
    flow = transport.flow()
    return _host(host) if own else _endpoint(host, flow.source_port if sends else flow[3])


def _identity(told: list[Described], wire: Track | None, wires: list[Track]) -> Identity:
    sender = receiver = cname = call_id = None
    for each in wires:
        cname, call_id = cname or each.cname, call_id or each.call_id
    if wire is not None and wire.transport.addressed:
        # By HEP, sender and receiver are each seen talking to the relay between them.
        sent = wire.transport if wire.rtp else wire.sender_transport or wire.transport
        sender = _endpoint(sent.source, sent.flow().source_port)
        receiver = _endpoint(wire.transport.destination, wire.transport.flow().destination_port)
    if not told:
        return Identity(sender, receiver, cname, call_id, None, wire.origin.name if wire else None)
    source, viewer = (
        next((person.name for fact in told if (person := getattr(fact, end)) and person.name), None)
        for end in ("sender", "receiver")
    )
    name = source or viewer
    if told[0].direction == "downlink" and source:
        name = f"{source} to {viewer or 'a viewer'}"
    room = next((fact.room for fact in told if fact.room), None)
    return Identity(sender, receiver, cname, call_id, room, name)
