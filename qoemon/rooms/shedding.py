"""Leaves whole calls unscored while there is no room for all, and takes them back afterwards.

Part of a call could be scored wrongly, since a viewer's stream is read against its sender's.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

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
    tracks: dict[Track, Hashable] = field(default_factory=dict)
    """Each with what stands for its stream, or None if it has none."""
    names: set[Hashable] = field(default_factory=set)
    streams: int = 0
    transports: dict[TransportDirection, Flow] = field(default_factory=dict)
    """Those on which RTCP and STUN show that the call goes on, even if no RTP is captured."""

    def count_streams(self) -> None:
        self.streams = len(set(self.tracks.values()) - {None})


class Shedding:
    def __init__(
        self, registry: Registry, streams: Streams, max_streams: int, counters: Counters
    ) -> None:
        self.resumed_at = -math.inf
        self._registry, self._streams, self._counters = registry, streams, counters
        self._calls: dict[_ShedCall, None] = {}
        self._named: dict[Hashable, _ShedCall] = {}
        self._flows: tuple[Flow, ...] = ()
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

    def flows(self) -> tuple[Flow, ...]:
        """Those whose RTP need not be captured."""
        return self._flows

    def sheds(self, tenant: str | None, name: str) -> bool:
        """Takes a room or a Call-ID."""
        return (tenant, name) in self._named

    def shed_with_room(self, track: Track) -> bool:
        """Says whether it is a described track of a shed room. Its source gives no readings now."""
        fact = track.described
        if not (fact and fact.room and (call := self._named.get((fact.tenant, fact.room)))):
            return False
        if track not in call.tracks:
            self._shed_track(call, track, fact.stream)
        return True

    def follow_limit(self, now: float) -> Iterator[None]:
        """Call between steps."""
        if self._wanted is not None:
            (streams, resumes), self._wanted, self._limited_at = self._wanted, None, now
            self._limit = min(streams, self._max_streams)
            if not resumes:
                yield from self._shed_excess(now, True)
            elif self.kept_streams < _ROOMY_SHARE * self._max_streams:
                yield from self._resume(now)
        elif not self._calls and now > self._limited_at + _LIMIT_SECONDS:
            self._limit, self._has_shed_senders = self._max_streams, False

    def admit(self, states: list[StreamState], now: float) -> Iterator[None]:
        """Call once streams have been given their calls, and before their windows close."""
        is_full = self._calls or self.kept_streams > self._limit
        if is_full and any(it.fresh and it.stream for it in states):
            yield from self._shed_excess(now, False)

    def _shed_excess(self, now: float, may_shed_scored: bool) -> Iterator[None]:
        """The oldest calls are kept, so that the same ones go on being scored."""
        calls = sorted(self._live_calls().items(), key=lambda item: item[1][0].call)
        calls.sort(key=lambda item: _is_new(item[1]))
        kept, room = 0, self._max_streams - sum(not it.fresh for it in self._streams.live)
        for count, (key, states) in enumerate(calls, 1):
            if count % AT_ONCE == 0:
                yield
            is_new = _is_new(states)
            if is_new and any(now < _call_known_at(key, it) for it in states):
                for state in states:
                    state.defer(now + 1)
                continue
            # A call that is larger than `max_streams` gets as much of that as it can.
            fits = kept + min(len(states), self._max_streams) <= self._limit
            names = _names(key, states) if is_new else [key]
            whole = next(filter(None, map(self._named.get, names)), None)
            is_part = is_new and (whole or (self._has_shed_senders and _lacks_senders(states)))
            if is_part or (not fits and (is_new or may_shed_scored)):
                self._shed(whole or _ShedCall(), key, states)
                continue
            fresh = sorted((it for it in states if it.fresh), key=lambda it: bool(it.upstream()))
            if surplus := fresh[room:]:
                self._shed_streams(_ShedCall(), surplus)
            kept, room = kept + len(states) - len(surplus), max(room - len(fresh), 0)
        self._count()

    def _live_calls(self) -> dict[Hashable, list[StreamState]]:
        """Rooms that a source cannot tell apart by name are one here."""
        calls: defaultdict[Hashable, list[StreamState]] = defaultdict(list)
        for state in self._streams.live:
            if state.stream is not None and (call := state.stream.call) is not None:
                name, tenant = call.room or call.call_id, None if call.server else call.tenant
                calls[(tenant, name) if name else call.number].append(state)
        return calls

    def _shed(self, call: _ShedCall, key: Hashable, states: list[StreamState]) -> None:
        call.names.update(names := _names(key, states))
        self._named |= dict.fromkeys(names, call)
        self._has_shed_senders |= isinstance(key, int) and any(it.upstream() for it in states)
        transports = {track.transport for it in states for track in it.tracks if track.rtp}
        self._shed_streams(call, states)
        for transport in transports:
            # Retransmissions and probes are in no stream.
            for track in self._tracks_on(transport):
                if not track.has_stream:
                    self._shed_track(call, track, call.tracks.get(track))
            is_new = transport.reverse not in call.transports
            if is_new and transport.addressed and transport.encrypted and transport.is_shed():
                call.transports[transport] = transport.flow()

    def _tracks_on(self, transport: TransportDirection) -> Iterator[Track]:
        media = transport.media + transport.reverse.media
        return filter(None, (self._registry.tracks[rtp.number] for rtp in media))

    def _shed_streams(self, call: _ShedCall, states: list[StreamState]) -> None:
        for state in states:
            for track in list(state.tracks):
                self._shed_track(call, track, state)
        self._calls[call] = None
        call.count_streams()

    def _shed_track(self, call: _ShedCall, track: Track, stream: Hashable) -> None:
        self._streams.detach(track)
        self._registry.shed(track)
        call.tracks[track] = stream

    def _resume(self, now: float) -> Iterator[None]:
        streams = self.kept_streams
        # One call is let past a limit of CPU time, or one that is larger would never come back.
        most = self._max_streams
        for count, call in enumerate(list(self._calls), 1):
            if streams + min(call.streams, self._max_streams) <= most:
                streams, most, self.resumed_at = streams + call.streams, self._limit, now
                self._forget(call)
                for track in call.tracks:
                    self._resume_track(track, now)
            if count % AT_ONCE == 0:
                yield
        limit = max(self._limit, streams) if self._calls else self._max_streams
        self._limit = min(limit, self._max_streams)
        self._count()

    def _resume_track(self, track: Track, now: float) -> None:
        if track.number and track.stats is not None:
            self._registry.resume(track)
            track.hear(track.heard_at if track.ended else now)
        elif track.number:
            self._streams.remove(track)

    def _forget(self, call: _ShedCall) -> None:
        del self._calls[call]
        for name in call.names:
            if self._named.get(name) is call:
                del self._named[name]

    def expire(self, now: float) -> Iterator[None]:
        """Call once a window, after idle tracks have been removed."""
        if not self._calls:
            return
        for call in list(self._calls):
            call.transports = {it: flow for it, flow in call.transports.items() if it.reverse}
            for transport in call.transports:
                for track in self._tracks_on(transport):
                    if not track.ended:
                        track.hear(max(transport.heard_at, transport.reverse.heard_at))
            if not all(track.number for track in call.tracks):
                call.tracks = {track: it for track, it in call.tracks.items() if track.number}
                call.count_streams()
            if not call.tracks:
                self._forget(call)
        is_short = self._limit < self._max_streams
        if not is_short and self.kept_streams < _ROOMY_SHARE * self._max_streams:
            yield from self._resume(now)
        self._count()
        reason = "overload" if is_short else "too_many_streams"
        self._counters.drops[reason] += self._counters.shed_streams

    def _count(self) -> None:
        self._flows = tuple(flow for call in self._calls for flow in call.transports.values())
        self._counters.shed_calls = len(self._calls)
        self._counters.shed_streams = sum(call.streams for call in self._calls)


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


def _is_new(states: list[StreamState]) -> bool:
    return all(state.fresh for state in states)


def _lacks_senders(states: list[StreamState]) -> bool:
    """So it is with one who joins a shed call. Silent audio shows no sender in any call."""
    downlinks = [it for it in states if it.direction == "downlink" and it.tracks[0].rtp]
    unlinked = [it for it in downlinks if it.upstream() is None]
    has_video = any(it.lone_role() != AUDIO for it in unlinked)
    return has_video or len(unlinked) == len(downlinks) > 0
