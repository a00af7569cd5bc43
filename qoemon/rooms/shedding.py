"""Leaves whole calls unscored while there is no room for all, and takes them back afterwards.

Part of a call could be scored wrongly, since a viewer's stream is read against its sender's.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from qoemon.counters import Counters
from qoemon.ledger import AUDIO, Registry, Track, TransportDirection
from qoemon.ledger.closing import REPORT_SECONDS
from qoemon.rooms.state import StreamState
from qoemon.rooms.streams import AT_ONCE, Streams
from qoemon.wire.datagrams import Flow

_LIMIT_SECONDS = 30.0
"""A limit that has shed nothing lapses after this. By then its streams have their calls."""
_ROOMY_SHARE = 0.8
"""Nearer to `max_streams`, the room goes to new calls, which are seen from their start."""


@dataclass(slots=True, eq=False)
class _ShedCall:
    tracks: dict[Track, None] = field(default_factory=dict)
    names: list[Hashable] = field(default_factory=list)
    streams: int = 0


class Shedding:
    def __init__(
        self, registry: Registry, streams: Streams, max_streams: int, counters: Counters
    ) -> None:
        self.resumed_at = -math.inf
        self._registry, self._streams, self._counters = registry, streams, counters
        self._calls: dict[_ShedCall, None] = {}
        self._named: dict[Hashable, _ShedCall] = {}
        self._call_of: dict[Track, _ShedCall] = {}
        self._counted: set[Track] = set()
        """One track of each shed stream, by which it is counted."""
        self._flows: dict[TransportDirection, Flow] = {}
        """RTCP and STUN show that their calls go on, even if no RTP is captured."""
        self._limit = self._max_streams = max_streams
        """The limit is lower while CPU time is short."""
        self._limited_at = -math.inf
        self._wanted: tuple[int, bool] | None = None
        self._has_shed_senders = False
        """Whether a shed call was known to be one only by who forwards whose packets."""

    @property
    def kept_streams(self) -> int:
        return len(self._streams.live)

    def shed_down_to(self, streams: int) -> None:
        """It takes effect when the engine next moves on, as `resume_up_to` does."""
        self._wanted = streams, False

    def resume_up_to(self, streams: int) -> None:
        self._wanted = streams, True

    def flows(self) -> Collection[Flow]:
        """Those whose RTP need not be captured."""
        return self._flows.values()

    def sheds(self, tenant: str | None, name: str) -> bool:
        """Takes a room or a Call-ID."""
        return (tenant, name) in self._named

    def shed_with_room(self, track: Track) -> bool:
        """Says whether it is a described track of a shed room. Its source gives no readings now."""
        fact = track.described
        if not (fact and fact.room and (call := self._named.get((fact.tenant, fact.room)))):
            return False
        self._shed_track(call, track)
        return True

    def follow_limit(self, now: float) -> Iterator[None]:
        """Call between steps."""
        if self._wanted is not None:
            (streams, resumes), self._wanted, self._limited_at = self._wanted, None, now
            self._limit = min(streams, self._max_streams)
            if not resumes:
                yield from self._shed_scored(now)
            elif self.kept_streams < _ROOMY_SHARE * self._max_streams:
                yield from self._resume(now)
        elif not self._calls and now > self._limited_at + _LIMIT_SECONDS:
            self._limit, self._has_shed_senders = self._max_streams, False

    def admit(self, now: float) -> Iterator[None]:
        """Call once streams have been given their calls, and before their windows close."""
        waiting = self._streams.unadmitted
        if not self._calls and self.kept_streams <= self._limit:
            waiting.clear()
        kept, kept_names = self._streams.introduced - len(waiting), None
        for count, (key, states) in enumerate(_by_call(waiting), 1):
            if count % AT_ONCE == 0:
                yield
            if kept_names is None and not isinstance(key, int):
                scored = (it for it in self._streams.live if it not in waiting)
                kept_names = set(map(_key, scored))
            members = states[0].seats.states if states[0].seats else ()
            if key not in (kept_names or ()) and all(it in waiting for it in members):
                if any(now < _call_known_at(key, it) for it in states):
                    for state in states:
                        state.defer(now + 1)
                    continue
                whole = next(filter(None, map(self._named.get, _names(key, states))), None)
                is_part = whole or (self._has_shed_senders and _lacks_senders(states))
                # A call that is larger than `max_streams` gets as much of that as it can.
                if is_part or kept + min(len(states), self._max_streams) > self._limit:
                    self._shed(whole or _ShedCall(), key, states)
                    continue
            states.sort(key=lambda it: bool(it.upstream()))
            if surplus := states[self._max_streams - kept :]:
                self._shed_streams(_ShedCall(), surplus)
            kept += len(states) - len(surplus)
            for state in states:
                waiting.pop(state, None)

    def _shed_scored(self, now: float) -> Iterator[None]:
        """The oldest calls are kept, so that the same ones go on being scored."""
        kept, waiting = 0, self._streams.unadmitted
        scored = (it for it in self._streams.live if it.stream and it not in waiting)
        for count, (key, states) in enumerate(_by_call(scored), 1):
            if kept + len(states) <= self._limit or now < _call_known_at(key, states[0]):
                kept += len(states)
            else:
                self._shed(self._named.get(key) or _ShedCall(), key, states)
            if count % AT_ONCE == 0:
                yield

    def _shed(self, call: _ShedCall, key: Hashable, states: list[StreamState]) -> None:
        for name in _names(key, states):
            if self._named.get(name) is not call:
                self._named[name] = call
                call.names.append(name)
        transports = {track.transport for it in states for track in it.tracks if track.rtp}
        if transports and isinstance(key, int):
            self._has_shed_senders |= any(it.upstream() for it in states)
        self._shed_streams(call, states)
        for transport in transports:
            # Retransmissions and probes are in no stream.
            for track in self._tracks_on(transport):
                if not track.has_stream and self._registry.prove(track):
                    self._shed_track(call, track)
            is_new = transport.reverse not in self._flows
            if is_new and transport.addressed and transport.encrypted and transport.is_shed():
                self._flows[transport] = transport.flow()

    def _tracks_on(self, transport: TransportDirection) -> Iterator[Track]:
        media = transport.media + transport.reverse.media
        return filter(None, (self._registry.tracks[rtp.number] for rtp in media))

    def _shed_streams(self, call: _ShedCall, states: list[StreamState]) -> None:
        self._calls[call] = None
        for state in states:
            self._counted.add(state.tracks[0])
            for track in list(state.tracks):
                self._shed_track(call, track)
        call.streams += len(states)
        self._count()

    def _shed_track(self, call: _ShedCall, track: Track) -> None:
        if track not in self._call_of:
            self._streams.detach(track)
            self._registry.shed(track)
            self._call_of[track], call.tracks[track] = call, None

    def forget(self, track: Track) -> None:
        """Call before a shed track is removed."""
        call = self._call_of.pop(track)
        del call.tracks[track]
        call.streams -= track in self._counted
        self._counted.discard(track)
        if not call.tracks:
            del self._calls[call]
            for name in call.names:
                if self._named.get(name) is call:
                    del self._named[name]
        self._count()

    def _resume(self, now: float) -> Iterator[None]:
        streams = self.kept_streams
        # One call is let past a limit of CPU time, or one that is larger would never come back.
        most = self._max_streams
        for count, call in enumerate(list(self._calls), 1):
            if streams + min(call.streams, self._max_streams) <= most:
                streams, most, self.resumed_at = streams + call.streams, self._limit, now
                for track in list(call.tracks):
                    self._resume_track(track, now)
            if count % AT_ONCE == 0:
                yield
        limit = max(self._limit, streams) if self._calls else self._max_streams
        self._limit = min(limit, self._max_streams)

    def _resume_track(self, track: Track, now: float) -> None:
        self.forget(track)
        if track.stats is not None:
            self._registry.resume(track)
            track.hear(track.heard_at if track.ended else now)
        elif track.number:
            self._flows.pop(track.transport, None)
            self._streams.remove(track)

    def expire(self, now: float) -> Iterator[None]:
        """Call once a window, after idle tracks have been removed."""
        self._flows = {it: flow for it, flow in self._flows.items() if it.reverse}
        for transport in self._flows:
            for track in self._tracks_on(transport):
                if not track.ended:
                    track.hear(max(transport.heard_at, transport.reverse.heard_at))
        is_short = self._limit < self._max_streams
        if self._calls and not is_short and self.kept_streams < _ROOMY_SHARE * self._max_streams:
            yield from self._resume(now)
        if self._calls and is_short:
            self._counters.drops["overload"] += self._counters.shed_streams
        elif self._calls:
            self._counters.drops["too_many_streams"] += self._counters.shed_streams

    def _count(self) -> None:
        self._counters.shed_calls, self._counters.shed_streams = (
            len(self._calls),
            len(self._counted),
        )


def _key(state: StreamState) -> Hashable:
    """Rooms that a source cannot tell apart by name are one here."""
    call = state.stream.call if state.stream else None
    if call is None or not (name := call.room or call.call_id):
        return state.call
    return None if call.server else call.tenant, name


def _by_call(states: Iterable[StreamState]) -> list[tuple[Hashable, list[StreamState]]]:
    """The oldest call is first."""
    calls: defaultdict[Hashable, list[StreamState]] = defaultdict(list)
    for state in sorted(states, key=attrgetter("call")):
        calls[_key(state)].append(state)
    return list(calls.items())


def _names(key: Hashable, states: list[StreamState]) -> list[Hashable]:
    """What a stream that joins the call later will have in common with it."""
    if not isinstance(key, int):
        facts = filter(None, (track.described for state in states for track in state.tracks))
        return [key, *{(fact.tenant, fact.room) for fact in facts if fact.room}]
    legs = (it.tracks[0].transport for it in states if it.direction != "unknown")
    ends = {host for leg in legs if leg and leg.addressed for host in (leg.source, leg.destination)}
    return [host for host in ends if not host.is_gateway]


def _call_known_at(key: Hashable, state: StreamState) -> float:
    """Reports of a stream's audio and video come seconds apart, and neither may be shed alone."""
    may_be_half = isinstance(key, int) and not state.has_packets and state.lone_role()
    return state.held_until + (REPORT_SECONDS if may_be_half else 0)


def _lacks_senders(states: list[StreamState]) -> bool:
    """So it is with one who joins a shed call. Silent audio shows no sender in any call."""
    downlinks = [it for it in states if it.direction == "downlink" and it.tracks[0].rtp]
    unlinked = [it for it in downlinks if it.upstream() is None]
    has_video = any(it.lone_role() != AUDIO for it in unlinked)
    return has_video or len(unlinked) == len(downlinks) > 0
