"""Gives out what SIP says of each call: its endpoints, its people and its outcome."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf

from qoemon.counters import Counters
from qoemon.dialects.sip.calls import PhoneCall, SipCalls
from qoemon.dialects.sip.legs import Leg, Side, ports_of
from qoemon.dialects.sip.people import Subscriber
from qoemon.engine.sip.media import CONNECTED, MediaCheck, PhoneMedia
from qoemon.inputs import Connection, Endpoint
from qoemon.rooms.descriptions import Descriptions
from qoemon.rooms.endpoints import Endpoints
from qoemon.windows import GRACE_SECONDS, WINDOW_SECONDS
from qoemon.wire.datagrams import host_text

SOURCE = "sip"
_ENDINGS = {486: "busy", 600: "busy", 603: "declined", 487: "cancelled"}
"""Status codes that are somebody's choice, and no fault."""
_UNANSWERED = (408, 480)

_host_text = lru_cache(8192)(host_text)


@dataclass(slots=True)
class _Progress:
    media: MediaCheck = field(default_factory=MediaCheck)
    outcome: str | None = None
    announced: set[str] = field(default_factory=set)


class PhoneCalls:
    def __init__(
        self,
        endpoints: Endpoints,
        descriptions: Descriptions,
        media: PhoneMedia,
        counters: Counters,
        give: Callable[[Connection], None],
    ) -> None:
        self.signalling = SipCalls(counters, descriptions.add)
        self._endpoints, self._descriptions, self._media = endpoints, descriptions, media
        self._give = give
        self._answered: dict[PhoneCall, _Progress] = {}
        self._troubled: dict[PhoneCall, None] = {}
        """These are looked at each second, and the others once a window."""

    def take(self, messages: Iterable[tuple[bytes, int, float]], source: str, now: float) -> None:
        """Each message comes with the host that sent it, and its time."""
        for data, host, time in messages:
            self.signalling.take(data, host, time, source)
        changed, self.signalling.changed = self.signalling.changed, {}
        for call in changed:
            for leg in call.legs:
                if leg.ended_at == inf and (leg.callee.own or leg.is_answered):
                    self._name_endpoints(call, leg, now)
            if call.is_answered:
                self._announce(call)

    def _name_endpoints(self, call: PhoneCall, leg: Leg, now: float) -> None:
        own_hosts = {m.host for each in call.legs for side in _people(each) for m in side.own}
        for side, other in leg.sides():
            if side.is_gateway:
                self._leave(side, now)  # it may have answered by itself at first, as a menu does
                continue
            # The ports that the other side's SDP gives are the ones for this side to send to.
            given = other.relayed or (other.own if other.is_gateway else [])
            endpoint = Endpoint(
                *(now, SOURCE, side.subscriber.person, None, None, call.tenant, call.call_id),
                connection=leg.call_id,
                addresses=ports_of(side.own),
                gateway_ports=ports_of(
                    given if other.relayed else [m for m in given if m.host not in own_hosts]
                ),
                peer=_far_end(call, leg, other).person,
            )
            before = side.state and side.state.fact
            if before and before.person.key != endpoint.person.key:
                self._leave(side, now)
            if (not before or before[1:] != endpoint[1:]) and (side.own or given):
                side.state = self._endpoints.take(endpoint)

    def _leave(self, side: Side, now: float) -> None:
        if side.state is not None:
            fact, side.state = side.state.fact, None
            self._endpoints.take(fact._replace(time=now, addresses=(), gateway_ports=()))

    def _announce(self, call: PhoneCall) -> None:
        if (progress := self._answered.get(call)) is None:
            progress = self._answered[call] = _Progress()
            self._media.expect(call)
        for leg in call.legs:
            for side in _people(leg) if leg.is_answered else ():
                if (key := side.subscriber.person.key) not in progress.announced:
                    progress.announced.add(key)
                    status = {"status_code": float(leg.status)}
                    self._say(call, side, leg.answered_at, _facts(call, side) | status)

    def settle(
        self,
        now: float,
        seen_until: float,
        has_missed: bool,
        sheds: Callable[[str | None, str], bool],
    ) -> None:
        """Call each second. Nothing is known of the time after `seen_until`."""
        is_due = now % WINDOW_SECONDS == GRACE_SECONDS
        for call in list(self._answered if is_due else self._troubled):
            progress = self._answered[call]
            check = progress.media
            if sheds(call.tenant, call.call_id):
                check.blind_until = check.alive_at = now
            elif has_missed:
                check.blind_until = now
            outcome = self._media.look_at(call, check, min(now, seen_until))
            if outcome is not None and outcome != progress.outcome:
                progress.outcome = outcome
                self._say(call, call.legs[0].caller, min(now, seen_until), {"outcome": outcome})
            if check.missing or check.is_in_doubt:
                self._troubled[call] = None
            else:
                self._troubled.pop(call, None)
            if now > check.given_up_at:
                check.timed_out = True
                self.signalling.end(call, check.alive_at)
        for call in self.signalling.over(now):
            self._end(call, now, seen_until)

    def end_all(self, time: float) -> None:
        """For when the input has ended. Of a call that was still ringing nothing is said."""
        for call, progress in self._answered.items():
            progress.media.timed_out |= any(leg.ended_at == inf for leg in call.legs)
            self.signalling.end(call, time)

    def _end(self, call: PhoneCall, now: float, seen_until: float) -> None:
        first, ended_at = call.legs[0], max(leg.ended_at for leg in call.legs)
        if (progress := self._answered.pop(call, None)) is not None:
            self._troubled.pop(call, None)
            self._media.look_at(call, progress.media, min(now, seen_until))
            ending = "timeout" if progress.media.timed_out else "BYE"
            facts = {"ended": ending, "outcome": progress.outcome or CONNECTED}
            self._say(call, first.caller, min(ended_at, now), dict(facts))
        elif first.is_whole and (ended_at < inf or now <= seen_until):
            self._refuse(call, first, min(first.ended_at, now))
        for leg in call.legs:
            self._leave(leg.caller, now)
            self._leave(leg.callee, now)
        self._descriptions.release(call.call_id)

    def _refuse(self, call: PhoneCall, leg: Leg, time: float) -> None:
        status = leg.status or 408
        if 300 <= status < 400 or (status in (401, 407) and not leg.has_credentials):
            return  # the caller was only asked to try again, elsewhere or with a password
        facts = _facts(call, leg.caller)
        facts["outcome"], facts["status_code"] = "failed", float(status)
        rang_out = status in _UNANSWERED and leg.rang
        if ending := "no answer" if rang_out else _ENDINGS.get(status):
            facts["ended"] = ending
        else:
            reason = leg.reason if leg.status else "Request Timeout"
            facts |= {"ended": "refused", "failed": f"{status} {reason}".strip()}
        self._say(call, leg.callee, time, _facts(call, leg.callee))
        self._say(call, leg.caller, time, facts)

    def _say(self, call: PhoneCall, side: Side, time: float, facts: dict[str, str | float]) -> None:
        person = side.subscriber.person
        self._give(Connection(time, SOURCE, None, None, person, facts, call.tenant, call.call_id))


def _people(leg: Leg) -> list[Side]:
    return [side for side in (leg.caller, leg.callee) if not side.is_gateway]


def _far_end(call: PhoneCall, leg: Leg, other: Side) -> Subscriber:
    """Behind a B2BUA, the caller hears whoever answered last, or else is ringing."""
    if not (other.is_gateway and other is leg.callee):
        return other.subscriber
    beyond = [each for each in call.legs if each.caller.is_gateway and each.ended_at == inf]
    last = max(beyond, key=lambda each: (each.is_answered, each.changed_at), default=leg)
    return last.callee.subscriber


def _facts(call: PhoneCall, side: Side) -> dict[str, str | float]:
    subscriber, first = side.subscriber, call.legs[0]
    if first.callee.is_gateway and side is not first.caller:
        subscriber = subscriber.also_reached_as(first.callee.subscriber)
    facts = subscriber.facts()
    if side.host:
        facts["address"] = _host_text(side.host)
    for key, value in call.tags.items():
        facts[f"tag.{key}"] = value
    return facts
