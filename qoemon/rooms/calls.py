"""Gives each stream its id and its call: as signalling says, or else by who reaches whom."""

import functools
import hashlib
import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from qoemon.inputs import Described
from qoemon.ledger import VIDEO, Track, TransportDirection
from qoemon.people import Call, Identity, Participant, Remembered, Stream
from qoemon.rooms.endpoints import Endpoints, Owners, direction_of
from qoemon.rooms.participants import Participants, address_text
from qoemon.rooms.state import StreamState, placement_of, upstream_of
from qoemon.windows import KINDS, WINDOW_SECONDS

_LINKING_SECONDS = 3.0
"""In this time a new downlink's packets show whose uplink they come from."""
_REMEMBERED_PEOPLE = 20_000
"""On a mirror port each stream is a call, so the same people come up again and again."""


@dataclass(slots=True, eq=False)
class _Meeting:
    call: Call
    people: Participants
    states: dict[StreamState, list[Hashable]] = field(default_factory=dict)
    """Each with the keys by which others can find the meeting."""


class Calls:
    def __init__(
        self, id_key: bytes, remembered: Mapping[str, Remembered], endpoints: Endpoints
    ) -> None:
        self.identify, self._owners = endpoints.identify, endpoints.owners
        self._remembered = remembered
        self._earlier_ids = {ssrc: it.id for it in remembered.values() for ssrc in it.ssrcs}
        self._hasher = hashlib.blake2b(digest_size=5, key=id_key)
        self._key_of_person = functools.lru_cache(_REMEMBERED_PEOPLE)(self._digest)
        self._numbers = itertools.count()
        self._ids: set[str] = set()
        self._meetings: dict[Hashable, _Meeting] = {}
        self._users: dict[Hashable, int] = {}
        self._meeting_of: dict[Track, _Meeting] = {}
        """Of described tracks. One that is heard of again after a gap goes back to its call."""

    def _digest(self, *parts: object) -> str:
        hasher = self._hasher.copy()
        hasher.update(repr(parts).encode())
        return hasher.hexdigest()

    def _told_id(self, fact: Described) -> str:
        return self._digest(fact.source, fact.server, fact.stream, 0)

    def _recalled(self, fact: Described) -> Remembered | None:
        return self._remembered.get(self._told_id(fact)) if self._remembered else None

    def completed(self, fact: Described) -> Described:
        """Janus gives an SSRC only once, and without it no capture can be joined."""
        known = self._recalled(fact) if fact.ssrc is None else None
        return fact._replace(ssrc=known.ssrcs[KINDS.index(fact.kind)]) if known else fact

    def refresh(self, state: StreamState) -> None:
        """Call when its tracks have changed, or what is known of them."""
        tracks = state.tracks
        facts = [each.described for each in tracks if each.described is not None]
        facts.sort(key=lambda fact: (not fact.trusted, fact.server is None))  # a gateway's first
        wires = [each for each in tracks if each.stats is None]
        wire = min(wires, key=_precedence) if wires else None
        if state.stream is None:
            state.stream = Stream(self._new_id(state, facts, wire), state.row)
        stream, state.stale = state.stream, False
        owners = next(filter(None, map(self._owners.get, wires)), None) if self._owners else None
        if stream.identity.room and not (facts or owners or state.fresh):
            return  # its packets have outlasted the gateway's word on them, which still holds
        stream.told_id = self._told_id(facts[0]) if facts and facts[0].source == "janus" else None
        state.source = facts[0].source if facts else tracks[0].origin.source
        if owners:
            facts.insert(sum(fact.trusted for fact in facts), owners.described())
        state.direction = facts[0].direction if facts else direction_of(wires[0])
        who, before = _identity(facts, wire, wires), stream.call
        meeting = self._attend(state, who, facts, wire, owners)
        sender = meeting.people.find(state, facts, wire, "sender")
        if sender is None and meeting.call is before and stream.sender and facts:
            # The way in that named the sender may end before the others do.
            sender, who = stream.sender, who._replace(name=stream.identity.name)
        elif sender is None and state.direction == "downlink":
            who = who._replace(name=_name(facts, False) or who.name)
        stream.call, stream.identity, stream.sender = meeting.call, who, sender
        uplink = state.direction == "uplink"
        stream.receiver = None if uplink else meeting.people.find(state, facts, wire, "receiver")
        state.call = stream.call.number
        state.sender = stream.sender.number if stream.sender else -1
        state.receiver = stream.receiver.number if stream.receiver else -1
        is_new = state.fresh and meeting.call.began >= state.next_end - WINDOW_SECONDS
        if is_new and not facts and wire and wire.rtp and state.direction != "unknown":
            # Scored now, the first window of one who joins would stay behind as a call of its own.
            state.held_until = max(state.held_until, wire.rtp.first_at + _LINKING_SECONDS)

    def forget(self, state: StreamState) -> None:
        self._leave(state)
        if state.stream is not None:
            self._ids.remove(state.stream.id)

    def expire(self) -> None:
        self._meeting_of = {track: it for track, it in self._meeting_of.items() if track.number}

    def _new_id(self, state: StreamState, facts: list[Described], wire: Track | None) -> str:
        parts: tuple[object, ...]
        if facts:
            parts = facts[0].source, facts[0].server, facts[0].stream
            known = self._recalled(facts[0])
            earlier = known.id if known else None
        else:
            assert wire is not None
            earlier = self._earlier_ids.get(wire.ssrc)
            leg = wire.transport.flow() if wire.transport.addressed else wire.reporter_cname
            parts = wire.origin.source, wire.origin.name or leg, wire.ssrc
        count = 0 if facts else _handovers(state)
        name = earlier
        while name is None or name in self._ids:
            name, count = self._digest(*parts, count), count + 1
        self._ids.add(name)
        return name

    def _new_participant(self, key: str) -> Participant:
        return Participant(next(self._numbers), self._key_of_person(key), key)

    def _attend(
        self,
        state: StreamState,
        who: Identity,
        facts: list[Described],
        wire: Track | None,
        owners: Owners | None,
    ) -> _Meeting:
        server = tenant = None
        for fact in facts:
            server, tenant = server or fact.server or None, tenant or fact.tenant or None
        place = Call(-1, "", 0, server, who.room, who.call_id, tenant)
        keys = _keys(state, place, facts, wire)
        found = [state.seats, owners and owners.party.meeting, *map(self._meetings.get, keys)]
        found += map(self._meeting_of.get, state.tracks)
        fitting = [each for each in dict.fromkeys(found) if each and _fits(each.call, place)]
        self._leave(state)
        if fitting:
            meeting = max(fitting, key=lambda each: (_is_named(each.call), -each.call.number))
        else:
            assert state.stream is not None
            call = None if keys else state.stream.call
            began = state.next_end - WINDOW_SECONDS
            call = call or Call(next(self._numbers), state.stream.id, began)
            meeting = _Meeting(call, Participants(self._new_participant))
        if _is_named(place):
            self._name(meeting.call, place)
        for other in fitting:
            if other is not meeting and _fits(other.call, meeting.call):
                self._absorb(meeting, other)
        if keys:
            state.seats, meeting.states[state] = meeting, keys
            self._meeting_of |= {track: meeting for track in state.tracks if track.stats}
        for key in keys:
            self._meetings[key], self._users[key] = meeting, self._users.get(key, 0) + 1
        for party in filter(None, owners[:2] if owners else ()):
            party.meeting = meeting
        return meeting

    def _name(self, call: Call, place: Call) -> None:
        known = _is_named(call) and (call.server or not place.server)
        if not known:
            call.server, call.room, call.call_id = place.server, place.room, place.call_id
        if not known or (place.tenant and not call.tenant):
            call.tenant = call.tenant or place.tenant
            # A gateway's room is one place, whether or not a browser has yet named its tenant.
            tenant = [call.tenant] if call.tenant and not call.server else []
            call.key = self._digest(call.server, call.room or call.call_id, *tenant)

    def _absorb(self, meeting: _Meeting, other: _Meeting) -> None:
        meeting.call.began = min(meeting.call.began, other.call.began)
        meeting.people.absorb(other.people)
        meeting.states |= other.states
        for state, keys in other.states.items():
            state.seats, state.stale = meeting, True
            self._meetings.update(dict.fromkeys(keys, meeting))
        other.states = {}

    def _leave(self, state: StreamState) -> None:
        meeting, state.seats = state.seats, None
        for key in meeting.states.pop(state) if meeting else ():
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key], self._meetings[key]
        if meeting and len(meeting.people) > 64 + 8 * len(meeting.states):
            meeting.people.keep_only(each.stream for each in meeting.states)


def _precedence(track: Track) -> tuple[bool, bool, int]:
    return not track.transport.addressed, track.role != VIDEO, track.ssrc


def _handovers(state: StreamState) -> int:
    return max(placement_of(track).handovers for track in state.tracks)


def _is_named(call: Call) -> bool:
    return bool(call.room or call.call_id)


def _fits(one: Call, other: Call) -> bool:
    """Whether nothing that is known of both tells them apart."""
    names = ((each.server, each.room, each.call_id, each.tenant) for each in (one, other))
    return all(ours == theirs for ours, theirs in zip(*names, strict=True) if ours and theirs)


def _keys(
    state: StreamState, place: Call, facts: list[Described], wire: Track | None
) -> list[Hashable]:
    """Streams that have one of these in common are of one call, unless their names differ."""
    keys: list[Hashable]
    if _is_named(place):
        # A gateway may not know the tenant that a browser names, nor a browser the server.
        tenants = dict.fromkeys(fact.tenant for fact in facts) or [None]
        keys = [(place.server, place.room, place.call_id, tenant) for tenant in tenants]
        keys += [(None, place.room, place.call_id, place.tenant)] if place.server else []
    else:
        keys = list({(it.source, it.transport): None for it in facts if it.transport is not None})
    if wire is not None and wire.transport.addressed:
        keys += _links(state, wire.transport)
    return keys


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


def _identity(facts: list[Described], wire: Track | None, wires: list[Track]) -> Identity:
    sender = receiver = cname = None
    call_id = room = None
    for fact in facts:
        call_id, room = call_id or fact.call_id or None, room or fact.room or None
    for each in wires:
        cname, call_id = cname or each.cname, call_id or each.call_id
    if wire is not None and (transport := wire.transport).addressed:
        # By HEP, sender and receiver are each seen talking to the relay between them.
        sent = transport if wire.rtp else wire.sender_transport or transport
        sender = address_text(sent.source, sent.flow().source_port)
        receiver = address_text(transport.destination, transport.flow().destination_port)
    name = _name(facts, True) if facts else wire.origin.name if wire else None
    return Identity(sender, receiver, cname, call_id, room, name)


def _name(facts: list[Described], with_sender: bool) -> str | None:
    sender = next((it.sender.name for it in facts if it.sender and it.sender.name), None)
    viewer = next((it.receiver.name for it in facts if it.receiver and it.receiver.name), None)
    if not (sender and with_sender):
        return viewer
    return sender if facts[0].direction == "uplink" else f"{sender} to {viewer or 'a viewer'}"
