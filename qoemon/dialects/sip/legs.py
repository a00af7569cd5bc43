"""One dialog: its two sides, their SDP before and after a proxy, and how its INVITE fared."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

from qoemon.dialects.sip.people import Subscriber, nameless, subscriber
from qoemon.wire.datagrams import IPV4_MAPPED
from qoemon.wire.sdp import Media
from qoemon.wire.sip import Message, branch_of, tag_of

Port = tuple[int, int]
_MOST_BRANCHES = 16
_NOWHERE = (None, 0, IPV4_MAPPED)
"""An SDP with the address 0.0.0.0 is RFC 2543's hold."""


@dataclass(slots=True)
class _Copy:
    """An SDP, as seen at one hop."""

    distance: int
    """It rises with each proxy that it has passed."""
    host: int
    """That sent the message."""
    media: list[Media]


@dataclass(slots=True, eq=False)
class Side:
    subscriber: Subscriber
    tag: bytes = b""
    host: int = 0
    """Where its signalling comes from."""
    software: bytes = b""
    is_gateway: bool = False
    """It is a B2BUA, which stands in for the person at the end of another leg."""
    own: list[Media] = field(default_factory=list)
    """Its SDP as it wrote it."""
    relayed: list[Media] = field(default_factory=list)
    """Its SDP as the other side got it, where a relay's ports were put in."""
    relay_signals: bool = False
    """That relay is on the proxy's own host."""
    state: Any = None
    """For whoever follows the call's media."""
    _transaction: tuple[int, bytes, bool] | None = None
    _copies: list[_Copy] = field(default_factory=list)

    @property
    def audio(self) -> Media | None:
        return next((each for each in self.own if each.kind == "audio" and each.port), None)

    def take_sdp(self, message: Message, media: list[Media], host: int, tag: bytes) -> bool:
        """Says whether it is new."""
        is_response = message.status > 0
        if (transaction := (message.sequence, tag, is_response)) != self._transaction:
            self._transaction, self._copies = transaction, []
        copy = _Copy(-message.hops if is_response else message.hops, host, media)
        if copy in self._copies or len(self._copies) >= _MOST_BRANCHES:
            return False
        self._copies.append(copy)
        # A proxy that hides its topology leaves one Via, and then the order of arrival decides.
        first = min(reversed(self._copies), key=self._distance)
        self.own, self.host, self.relayed = first.media, first.host, []
        for later in self._copies:
            if self._distance(later) > self._distance(first):
                self._find_relay(later)
        return True

    def _find_relay(self, later: _Copy) -> None:
        for own, each in zip(self.own, later.media, strict=False):
            # With the port kept, a new address is a proxy's correction for NAT.
            moved = each.port != own.port or own.host != each.host == later.host
            if moved and each.port and each.host not in _NOWHERE:
                self.relayed.append(each)
                self.relay_signals = each.host == later.host
                # In a cloud, SDP gives a public address that the host's packets lack.
                self.relayed += [] if self.relay_signals else [replace(each, host=later.host)]

    def _distance(self, copy: _Copy) -> tuple[int, bool]:
        return copy.distance, copy.host != self._copies[0].host


@dataclass(slots=True, eq=False)
class Leg:
    call_id: str
    caller: Side
    callee: Side
    began_at: float
    hops: int
    """The fewest that its INVITE was seen with."""
    sequence: int
    is_whole: bool = False
    """Its first INVITE was seen. Otherwise qoemon may have come in on a call in progress."""
    answered_at: float = inf
    changed_at: float = -inf
    """When it was answered, or an SDP last said something new."""
    ended_at: float = inf
    status: int = 0
    reason: str = ""
    """The phrase of the refusal with that status, if it can name nobody."""
    rang: bool = False
    has_credentials: bool = False
    _most_hops: int = 0
    _open: list[bytes] = field(default_factory=list)
    """The Vias of the INVITEs that have no final response yet."""
    _early: dict[bytes, Side] = field(default_factory=dict)
    """By tag: each phone that a forked INVITE has reached."""

    @classmethod
    def of(cls, message: Message, time: float) -> "Leg":
        headers = message.headers
        asserted = b"" if message.status else headers.get(b"p-asserted-identity", b"")
        sender = headers.get(b"from", b"")
        caller = Side(subscriber(asserted, sender), tag_of(sender))
        called = subscriber(b"", headers.get(b"to", b""), message.target)
        callee = Side(called.apart_from(caller.subscriber))
        return cls(message.call_id, caller, callee, time, message.hops, message.sequence)

    @property
    def is_answered(self) -> bool:
        return self.answered_at < inf

    def sides(self) -> Iterator[tuple[Side, Side]]:
        """Each with the other."""
        yield self.caller, self.callee
        yield self.callee, self.caller

    def promises_audio(self) -> bool:
        """On hold neither side does: a phone that says `sendonly` often sends nothing."""
        both = self.caller.audio, self.callee.audio
        flowing = all(it and it.direction == "sendrecv" and it.host not in _NOWHERE for it in both)
        return flowing and self.is_answered and self.ended_at == inf

    def take_invite(self, message: Message) -> bool:
        """Takes a copy of the first INVITE. Says whether it has passed the most proxies so far."""
        headers, is_retry = message.headers, message.sequence > self.sequence
        if is_retry:
            self.sequence, self._open, self._most_hops = message.sequence, [], 0
        if message.sequence < self.sequence or (vias := headers.get(b"via", b"")) in self._open:
            return False
        if is_retry or message.hops > self.hops:
            self.ended_at, self.status = inf, 0
        self.is_whole, self.hops = True, min(self.hops, message.hops)
        self._open = [*self._open[1 - _MOST_BRANCHES :], vias[:1024]]
        self.has_credentials |= b"authorization" in headers or b"proxy-authorization" in headers
        if message.hops < self._most_hops:
            return False
        self._most_hops = message.hops
        if (asserted := headers.get(b"p-asserted-identity")) and not self.caller.is_gateway:
            self.caller.subscriber = subscriber(asserted, headers.get(b"from", b""))
        return True

    def take_response(self, message: Message, tag: bytes, time: float) -> None:
        """Takes one to the first INVITE, while that is unanswered."""
        if message.status >= 300:
            self._take_refusal(message, time)
            return
        self.rang = True
        if message.status < 200 and not message.body:
            return
        if tag not in self._early and len(self._early) < _MOST_BRANCHES:
            first = not self._early
            self._early[tag] = self.callee if first else Side(self.callee.subscriber)
        last, self.callee = self.callee, self._early.get(tag, self.callee)
        self.callee.tag, self.callee.is_gateway, self.callee.state = (
            tag,
            last.is_gateway,
            last.state,
        )
        if message.status >= 200:
            self.answered_at = self.changed_at = time
            self.ended_at, self.status, self._open, self._early = inf, message.status, [], {}
            if asserted := message.headers.get(b"p-asserted-identity"):  # who really picked up
                called = subscriber(asserted, b"").apart_from(self.caller.subscriber)
                self.callee.subscriber = called.also_reached_as(self.callee.subscriber)

    def _take_refusal(self, message: Message, time: float) -> None:
        """Of a forked call, only the one that reaches the caller counts, or else the last."""
        if message.sequence < self.sequence:
            return
        branch = branch_of(message.headers.get(b"via", b""))
        self._open = [each for each in self._open if branch_of(each) != branch]
        is_final = not self._open or message.hops <= self.hops < self._most_hops
        if is_final or self.ended_at == inf:
            people = self.caller.subscriber, self.callee.subscriber
            self.status, self.reason = message.status, nameless(message.reason, people)
        if is_final:
            self.ended_at = min(self.ended_at, time)


def ports_of(sections: list[Media]) -> tuple[Port, ...]:
    """Of RTP and of RTCP, which is on the next unless it is given."""
    found: list[Port] = []
    for media in sections:
        if media.port and media.host is not None and media.host not in _NOWHERE:
            found += (media.host, media.port), (media.host, media.rtcp_port or media.port + 1)
    return tuple(found)
