"""Follows SIP dialogs, and joins those that are legs of one call."""

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from math import inf
from urllib.parse import unquote

from qoemon.counters import Counters
from qoemon.dialects.sip.legs import Leg
from qoemon.dialects.sip.people import tags
from qoemon.wire.rejected import Rejected
from qoemon.wire.sdp import Media, parse_sdp
from qoemon.wire.sip import Message, parse_addresses, parse_sip, tag_of

MOST_LEGS = 50_000
MOST_LEGS_OF_A_CALL = 32
MOST_BYTES = 256 << 20
"""Of the messages of all calls in progress. A usual call has 5 KiB."""
_MOST_MESSAGES_KEPT = 64
_RETRY_SECONDS = 4.0
"""After a challenge, a redirect or a transfer, the next INVITE comes within this."""
_SILENT_SECONDS = 32.0
"""Timer B: a caller gives up on an INVITE that nobody has replied to."""
_RINGING_SECONDS = 300.0
_FOLLOWED = {b"INVITE", b"ACK", b"BYE", b"UPDATE", b"PRACK", b"REFER"}
_NIL_SESSION = "0" * 32


@dataclass(slots=True, eq=False)
class PhoneCall:
    call_id: str
    """That of its first leg."""
    source: str
    """The way in by which its signalling came."""
    legs: list[Leg] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)
    tenant: str | None = None
    links: list[Hashable] = field(default_factory=list)
    due_at: float = inf
    size: int = 0

    @property
    def is_answered(self) -> bool:
        return any(leg.is_answered for leg in self.legs)


class SipCalls:
    def __init__(
        self, counters: Counters, take_sdp: Callable[[list[Media], str | None, float, bool], None]
    ) -> None:
        """`take_sdp` gets every SDP, with a Call-ID, its time, and whether the call is followed."""
        self.changed: dict[PhoneCall, None] = {}
        """Calls whose people, media or state are new. The reader empties it."""
        self._counters, self._take_sdp = counters, take_sdp
        self._legs: dict[str, tuple[PhoneCall, Leg]] = {}
        self._links: dict[Hashable, PhoneCall] = {}
        self._due: list[tuple[float, int, PhoneCall]] = []
        self._numbers = itertools.count()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._legs)

    def take(self, data: bytes, host: int, time: float, source: str) -> None:
        """Takes what that host sent."""
        try:
            while data and not _says_nothing(data):
                message = parse_sip(data)
                self._take(message, len(data) - len(message.rest), host, time, source)
                data = message.rest
        except Rejected as rejection:
            self._counters.rejects[rejection.reason] += 1

    def _take(self, message: Message, size: int, host: int, time: float, source: str) -> None:
        method, status, body = message.method, message.status, message.body
        found = self._legs.get(message.call_id)
        if found is None and message.call_id and method == b"INVITE" and status < 300:
            found = self._begin(message, time, source)
        has_sdp = b"m=" in body and status < 300
        media = parse_sdp(body.decode(errors="replace")) if has_sdp else []
        if found is None or method not in _FOLLOWED:
            if media:
                self._take_sdp(media, message.call_id or None, time, False)
            elif not message.call_id:
                raise Rejected("sip_malformed")
            return
        call, leg = found
        if has_sdp or method == b"INVITE":
            self._weigh(call, size)
        headers, was = message.headers, (leg.answered_at, leg.ended_at, leg.rang)
        from_tag, to_tag = tag_of(headers.get(b"from", b"")), tag_of(headers.get(b"to", b""))
        by_caller = from_tag == leg.caller.tag
        tag = to_tag if by_caller else from_tag
        if method == b"INVITE" and by_caller and not leg.is_answered:
            if status > 100:
                leg.take_response(message, tag, time)
            elif not (status or tag) and leg.take_invite(message) and leg is call.legs[0]:
                # A proxy's copy overrules the caller's own.
                call.tags = tags(message)
                call.tenant = call.tags.get("tenant") or None
        if leg.is_answered and tag and tag != leg.callee.tag:
            return  # another phone that a forked INVITE reached
        author = leg.caller if by_caller != (status > 0) else leg.callee
        if has_sdp and author.take_sdp(message, media, host, tag):
            self._take_sdp(media, call.call_id, time, True)
            leg.changed_at, self.changed[call] = time, None
            author.software = author.software or _software(message)
        if method == b"BYE" and not status and leg.is_answered:
            leg.ended_at = min(leg.ended_at, time)
        elif method == b"REFER" and not status:
            other = leg.callee if by_caller else leg.caller
            for target in parse_addresses(headers.get(b"refer-to", b""))[:1]:
                self._link(call, ("refer", other.subscriber.person.key, target.user))
        if was != (leg.answered_at, leg.ended_at, leg.rang):
            self.changed[call] = None
            self._schedule(call)

    def _weigh(self, call: PhoneCall, size: int) -> None:
        """A call keeps parts of its latest messages."""
        more = max(min(size, _MOST_MESSAGES_KEPT * size - call.size), 0)
        if self._bytes + more > MOST_BYTES:
            raise Rejected("sip_too_large")
        call.size, self._bytes = call.size + more, self._bytes + more

    def _begin(self, message: Message, time: float, source: str) -> tuple[PhoneCall, Leg] | None:
        if len(self._legs) >= MOST_LEGS or self._bytes > 0.9 * MOST_BYTES:
            self._counters.drops["sip_too_many_calls"] += 1
            return None
        leg = Leg.of(message, time)
        call, links = self._find_call(leg, message)
        call = call or PhoneCall(leg.call_id, source)
        call.legs.append(leg)
        for link in links:
            self._link(call, link)
        self._legs[leg.call_id] = call, leg
        self._schedule(call)
        return call, leg

    def _find_call(self, leg: Leg, message: Message) -> tuple[PhoneCall | None, list[Hashable]]:
        """The call that a new leg is of, if any, and what further legs may find it by."""
        caller, callee = leg.caller.subscriber.person, leg.callee.subscriber.person
        transferred = self._links.get(("refer", caller.key, callee.key))
        if b"replaces" in message.headers and transferred is None:
            transferred = self._call_of(unquote(message.text(b"replaces")).partition(";")[0])
        # Only the caller's half of a Session-ID is the same on each leg (RFC 7989).
        session = message.text(b"session-id").partition(";")[0].strip().lower()
        links: list[Hashable] = [("session", session)] if session not in ("", _NIL_SESSION) else []
        bridged = None
        if other := message.text(b"x-cid"):
            bridged, links = self._call_of(other), [*links, ("x-cid", other)]
        bridged = bridged or next(filter(None, map(self._links.get, links)), None)
        call = transferred or bridged
        if call is None or len(call.legs) >= MOST_LEGS_OF_A_CALL:
            return None, links
        if not transferred:
            live = [each for each in call.legs if each.ended_at == inf]
            if not live:  # a new attempt
                return None, links
            live[0].callee.is_gateway = leg.caller.is_gateway = True
            leg.caller.subscriber = live[0].caller.subscriber
        return call, links

    def _call_of(self, call_id: str) -> PhoneCall | None:
        found = self._legs.get(call_id.strip())
        return found[0] if found else None

    def _link(self, call: PhoneCall, link: Hashable) -> None:
        if self._links.get(link) is not call and len(call.links) < 4 * MOST_LEGS_OF_A_CALL:
            self._links[link] = call
            call.links.append(link)

    def _schedule(self, call: PhoneCall) -> None:
        if (due_at := max(map(_over_at, call.legs))) < call.due_at:
            heapq.heappush(self._due, (due_at, next(self._numbers), call))
            call.due_at = due_at

    def end(self, call: PhoneCall, time: float) -> None:
        """For a call whose BYE was missed."""
        for leg in call.legs:
            leg.ended_at = min(leg.ended_at, time)
        self._schedule(call)

    def over(self, now: float) -> Iterator[PhoneCall]:
        """Forgets the calls that have ended by now, and gives them out."""
        while self._due and self._due[0][0] <= now:
            due_at, _, call = heapq.heappop(self._due)
            if due_at != call.due_at:
                continue
            call.due_at = inf
            if max(map(_over_at, call.legs)) > now:
                self._schedule(call)
                continue
            self._bytes -= call.size
            for leg in call.legs:
                del self._legs[leg.call_id]
            for link in call.links:
                if self._links.get(link) is call:
                    del self._links[link]
            yield call


def _over_at(leg: Leg) -> float:
    if leg.ended_at < inf or leg.is_answered:
        return leg.ended_at + _RETRY_SECONDS
    return leg.began_at + (_RINGING_SECONDS if leg.rang else _SILENT_SECONDS)


def _says_nothing(data: bytes) -> bool:
    """Nearly half of all messages are such, and are not worth parsing."""
    answers_bye = data.startswith(b"SIP/") and b" BYE\r\n" in data
    routine = answers_bye or data.startswith((b"SIP/2.0 100", b"ACK "))
    return routine and data.find(b"\r\n\r\n") == len(data) - 4


def _software(message: Message) -> bytes:
    return (message.headers.get(b"user-agent") or message.headers.get(b"server") or b"")[:128]
