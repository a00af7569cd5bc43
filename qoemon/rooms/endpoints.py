"""Names captured tracks by what signalling says of each person's SSRCs and addresses."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from qoemon.counters import Counters
from qoemon.inputs import Described, Direction, Endpoint, Person
from qoemon.ledger import AUDIO, VIDEO, Registry, Track
from qoemon.rooms.state import feed_of, placement_of

MOST_ENDPOINTS = 100_000
KEPT_SECONDS = 12 * 3600.0
"""With no media and no further word. A gateway's word that someone has left can get lost."""
_MOST_CLUES = 64
_SWEEP_SECONDS = 600.0
_GATEWAY_PORT = "gateway"


@dataclass(slots=True, eq=False)
class Party:
    """An endpoint, with the tracks that have been found to be its own."""

    fact: Endpoint
    heard_at: float
    clues: list[Hashable] = field(default_factory=list)
    learnt: list[Hashable] = field(default_factory=list)
    """The addresses that its SSRCs came from."""
    sent: list[Track] = field(default_factory=list)
    received: list[Track] = field(default_factory=list)
    meeting: Any = None
    """For `Calls` alone. It keeps a call whole while no media flows, as on hold."""


class Owners(NamedTuple):
    """Of one track. At least one is known."""

    sender: Party | None
    receiver: Party | None
    direction: Direction

    @property
    def party(self) -> Party:
        found = self.sender or self.receiver
        assert found is not None
        return found

    @property
    def people(self) -> tuple[Person | None, Person | None]:
        sender, receiver, other = self.sender, self.receiver, self.party.fact.peer
        return sender.fact.person if sender else other, receiver.fact.person if receiver else other

    def described(self) -> Described:
        fact, (sender, receiver) = self.party.fact, self.people
        return Described(
            *(fact.time, fact.source, -1, "", "audio", self.direction, fact.server, fact.room),
            sender=sender,
            receiver=None if self.direction == "uplink" else receiver,
            tenant=fact.tenant,
            call_id=fact.call_id,
        )


class _Feed(list[Track]):
    """One person's uplink tracks of one role. It lasts while any track refers to it."""


class Endpoints:
    def __init__(self, registry: Registry, counters: Counters) -> None:
        self.owners: dict[Track, Owners] = {}
        self._registry, self._counters = registry, counters
        self._parties: dict[Hashable, Party] = {}
        self._by_clue: dict[Hashable, Party] = {}
        self._feeds: WeakValueDictionary[Hashable, _Feed] = WeakValueDictionary()
        self._published: dict[Track, _Feed] = {}
        self._unowned: dict[Track, None] | None = None
        """None until the first endpoint, so that a daemon without any pays nothing."""
        self._has_new_clues = False
        self._swept_at = 0.0

    def take(self, fact: Endpoint) -> Party | None:
        """Returns the endpoint's party, unless it has left or there is no room for it."""
        key = _place(fact), fact.person.key, fact.connection
        clues: list[Hashable] = [*fact.ssrcs[:_MOST_CLUES], *fact.addresses[:_MOST_CLUES]]
        clues += [(_GATEWAY_PORT, each) for each in fact.gateway_ports[:_MOST_CLUES]]
        if (party := self._parties.get(key)) is None:
            if not clues:
                return None
            if len(self._parties) >= MOST_ENDPOINTS:
                self._counters.drops["too_many_endpoints"] += 1
                return None
            party = self._parties[key] = Party(fact, fact.time)
        if not clues:
            self._forget(key)
            return None
        self._unlist(party)
        party.fact, party.heard_at, party.clues = fact, fact.time, clues + party.learnt
        self._by_clue.update(dict.fromkeys(party.clues, party))
        for track in party.sent + party.received:
            self._registry.touch(track)
        if self._unowned is None:
            self._unowned = {}
            for each in self._registry.tracks:
                self._registry.touch(each)
        self._has_new_clues = True
        return party

    def _unlist(self, party: Party) -> None:
        for clue in party.clues:
            if self._by_clue.get(clue) is party:
                del self._by_clue[clue]

    def _forget(self, key: Hashable) -> None:
        """Its tracks keep their names until they end."""
        party = self._parties.pop(key)
        self._unlist(party)
        party.clues = []

    def identify(self, track: Track) -> None:
        """Finds whose the track is, and sets its Call-ID and its feed to match."""
        if self._unowned is None or track.stats is not None or not track.transport.addressed:
            return
        before = self.owners.get(track)
        # Once a call is over, its ports may be another's while its last windows are still open.
        owners = before if before and not before.party.clues else self._look_up(track) or before
        if owners is None:
            if track.has_stream or track.role in (AUDIO, VIDEO):
                self._unowned[track] = None
            return
        self._unowned.pop(track, None)
        self._release(track)
        self.owners[track] = owners
        if owners.sender:
            owners.sender.sent.append(track)
        if owners.receiver:
            owners.receiver.received.append(track)
        track.name_call(owners.party.fact.call_id)
        self._link(track, owners)

    def _look_up(self, track: Track) -> Owners | None:
        flow, find = track.transport.flow(), self._by_clue.get
        source, destination = flow[:2], flow[2:]
        # A gateway's port goes first, since NAT makes a phone's own address wrong.
        if sender := find((_GATEWAY_PORT, destination)):
            return Owners(sender, None, "uplink")
        if receiver := find((_GATEWAY_PORT, source)):
            return Owners(None, receiver, "downlink")
        sender, receiver = find(source), find(destination)
        if not (sender or receiver) and (sender := find(track.ssrc)):
            # Some gateways keep the SSRC on the way out.
            if feed_of(track) or track.transport.source.is_gateway:
                return None
            self._learn(sender, source)
        if sender and receiver and _place(sender.fact) != _place(receiver.fact):
            newer = sender.fact.time > receiver.fact.time
            sender, receiver = (sender, None) if newer else (None, receiver)
        if (party := sender or receiver) is None:
            return None
        if party.fact.peer is None:
            return Owners(sender, receiver, "uplink" if sender else "downlink")
        return Owners(sender, receiver, direction_of(track))

    def _learn(self, party: Party, address: Hashable) -> None:
        if len(party.learnt) < _MOST_CLUES:
            party.learnt.append(address)
            party.clues.append(address)
            self._by_clue[address], self._has_new_clues = party, True

    def _link(self, track: Track, owners: Owners) -> None:
        """Signalling says whose media a downlink carries, even where a gateway transcodes it."""
        sender, fact, own = owners.people[0], owners.party.fact, placement_of(track)
        guessed = self.owners.get(own.feed[0]) if own.feed else None
        if sender is None:
            if guessed and _place(guessed.party.fact) != _place(fact):
                own.feed, own.has_new_sender = None, False
            return
        feed = self._feeds.setdefault((_place(fact), sender.key, track.role), _Feed())
        if owners.direction == "uplink":
            self._published[track] = feed
            feed.append(track)
            own.feed, own.has_new_sender = None, False
        elif not own.feed or (guessed and not _is_same(guessed.people[0], sender)):
            own.feed = feed if owners.direction == "downlink" else None
            own.has_new_sender = False

    def _release(self, track: Track) -> None:
        if (owners := self.owners.pop(track, None)) is not None:
            if owners.sender:
                owners.sender.sent.remove(track)
            if owners.receiver:
                owners.receiver.received.remove(track)
        if (feed := self._published.pop(track, None)) is not None:
            feed.remove(track)

    def expire(self, now: float) -> None:
        """Call once a window. It also tries new clues on the tracks that came before them."""
        for track in [each for each in self.owners if not each.number]:
            self.owners[track].party.heard_at = now
            self._release(track)
        if self._unowned:
            self._unowned = {each: None for each in self._unowned if each.number}
            for track in self._unowned if self._has_new_clues else ():
                if self._look_up(track):
                    self._registry.touch(track)
        self._has_new_clues = False
        if abs(now - self._swept_at) > _SWEEP_SECONDS:
            self._swept_at = now
            for key, party in list(self._parties.items()):
                if now - party.heard_at > KEPT_SECONDS and not (party.sent or party.received):
                    self._forget(key)


def direction_of(track: Track) -> Direction:
    """By which of its hosts is a gateway."""
    if track.origin.viewer is not None:
        return "downlink"
    sends, receives = track.transport.source.is_gateway, track.transport.destination.is_gateway
    known = track.transport.addressed and sends != receives
    return ("downlink" if sends else "uplink") if known else "unknown"


def _place(fact: Endpoint) -> Hashable:
    return fact.source, fact.server, fact.tenant, fact.room, fact.call_id


def _is_same(one: Person | None, other: Person) -> bool:
    return one is not None and one.key == other.key
