"""Who is at each end of a call's streams: as signalling names them, or else by CNAME or address."""

from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Literal

from qoemon.inputs import Described, Person
from qoemon.ledger import Host, Track
from qoemon.people import Participant, Stream
from qoemon.rooms.state import StreamState
from qoemon.wire.datagrams import host_text

End = Literal["sender", "receiver"]
MOST_UNCONFIRMED_SENDERS = 32
"""People whom one browser may add to its call on its own word, however long the call lasts."""
_host_text = lru_cache(8192)(host_text)


class Participants:
    """Of one call."""

    __slots__ = ("_by_key", "_new", "_transports", "_unconfirmed")

    def __init__(self, new: Callable[[str], Participant]) -> None:
        self._new = new
        self._by_key: dict[Hashable, Participant] = {}
        self._transports: dict[Hashable, int] = {}
        """The one by which a host sends, or gets one feed. A second one is another person's."""
        self._unconfirmed: dict[str, set[str]] = {}
        """By viewer, the senders whom nobody else had named."""

    def __len__(self) -> int:
        return len(self._by_key) + len(self._transports)

    def absorb(self, other: "Participants") -> None:
        self._by_key = other._by_key | self._by_key
        self._unconfirmed = other._unconfirmed | self._unconfirmed

    def keep_only(self, streams: Iterable[Stream]) -> None:
        here = {each for stream in streams for each in (stream.sender, stream.receiver)}
        self._by_key = {key: each for key, each in self._by_key.items() if each in here}
        self._transports.clear()

    def find(
        self, state: StreamState, facts: list[Described], wire: Track | None, end: End
    ) -> Participant | None:
        hearsay: list[Described] = []
        people: list[Person] = []
        for fact in facts:
            if _is_hearsay(fact, end):
                hearsay.append(fact)
            elif person := getattr(fact, end):
                people.append(person)
        for fact in () if people else hearsay:
            if found := self._on_hearsay(fact):
                return found
        guess = wire and self._guess(state, wire, end)
        if not people:
            if guess and guess not in self._by_key:
                self._by_key[guess] = self._new(guess)
            return self._by_key.get(guess)
        keys = [("named", person.key) for person in people]
        found = next(filter(None, map(self._by_key.get, keys)), None)
        if found is None and (guessed := self._by_key.get(guess)) is not None:
            found = guessed if guessed.name == guess else None
        if found is None and people[0].key:
            found = self._new(people[0].key)
        if found is not None:
            found.name = next((person.name for person in people if person.name), found.name)
            for key in [*keys, guess] if guess else keys:
                self._by_key.setdefault(key, found)
        return found

    def _on_hearsay(self, fact: Described) -> Participant | None:
        """A viewer's word can neither rename a person, nor fill the call with made-up ones."""
        assert fact.sender is not None
        key = fact.sender.key
        if (found := self._by_key.get(("named", key))) is None:
            own = self._unconfirmed.setdefault(fact.receiver.key if fact.receiver else "", set())
            if key not in own and len(own) >= MOST_UNCONFIRMED_SENDERS:
                return None
            own.add(key)
            found = self._by_key["named", key] = self._new(key)
            found.name = fact.sender.name or key
        return found

    def _guess(self, state: StreamState, wire: Track, end: End) -> str | None:
        sends, transport = end == "sender", wire.transport
        host = transport.source if sends else transport.destination
        if cname := wire.cname if sends else wire.reporter_cname:
            if transport.addressed and transport.encrypted:
                return None
            # A gateway may pass on a sender's CNAME, but its reports can be its own.
            return cname if sends or not (transport.addressed and _is_gateway(wire, host)) else None
        if not transport.addressed or _is_gateway(wire, host):
            return None
        if sends and state.direction == "downlink":
            return None
        upstream = state.upstream()
        use = host.key, "sends" if sends else upstream and upstream.row
        first = self._transports.setdefault(use, transport.number)
        own = first == transport.number or not transport.is_browser
        if upstream and any(t.transport and t.transport.source is host for t in upstream.tracks):
            own = False
        flow = transport.flow()
        return (
            _host_text(host.number)
            if own
            else address_text(host, flow.source_port if sends else flow[3])
        )


def _is_hearsay(fact: Described, end: End) -> bool:
    by_viewer = not fact.trusted and fact.direction != "uplink"
    return by_viewer and end == "sender" and fact.sender is not None


def _is_gateway(wire: Track, host: Host) -> bool:
    """A client on the gateway's own host has the gateway's address, and is a person."""
    return host.is_gateway and wire.transport.source is not wire.transport.destination


def address_text(host: Host, port: int) -> str:
    return f"[{text}]:{port}" if ":" in (text := _host_text(host.number)) else f"{text}:{port}"
