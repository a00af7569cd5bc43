"""Describes the tracks of mediasoup's transports, and passes their counters on."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import inf, nan

from qoemon.counters import Counters
from qoemon.dialects.mediasoup import notes
from qoemon.dialects.mediasoup.losses import OwnLoss
from qoemon.dialects.mediasoup.schema import (
    Consumer,
    Post,
    Producer,
    Stream,
    Track,
    Transport,
    Who,
    parse_post,
)
from qoemon.dialects.rows import Rows
from qoemon.dialects.timeline import Timeline
from qoemon.inputs import Connection, Described, Input, Left, Person, Reading, Vantage

SOURCE = "mediasoup"
MOST_PROCESSES = 1024
FORGOTTEN_SECONDS = 60.0
_READ_A_SECOND, _LONGEST_ROUND_SECONDS = 8000, 5.0
_CONNECT_SECONDS = 15.0
"""By then libwebrtc has given up on ICE."""
_HEADER_BYTES_IN, _HEADER_BYTES_OUT = 24, 36
"""RTP's header with the usual extensions. mediasoup counts them, and a codec's rate does not."""
_BOTH = (Reading.PACKETS, Reading.PAYLOAD_BYTES, Reading.LOST, Reading.REPAIRS, Reading.NACKS)
_BOTH_WAYS = (*_BOTH, Reading.RTT_SECONDS, Reading.HEARD, Reading.MUTED)
_OUT = (Reading.KEYFRAME_REQUESTS, Reading.LAST_REPORT, Reading.WITHHELD)


@dataclass(slots=True)
class RtpStream:
    number: int
    described: Described | None = None
    bytes: int = 0
    rise_bytes: int = 0
    """Between its last two readings."""
    time: float = -inf
    loss: OwnLoss | None = None


@dataclass(slots=True)
class TrackState:
    """Of a producer or a consumer."""

    streams: dict[int, RtpStream] = field(default_factory=dict)
    noted: notes.Notes = field(default_factory=notes.Notes)
    most_layers: int = 0
    sends_all_layers: bool = False
    height: float | None = None
    """Of a producer's largest layer, once its picture has been decoded."""


@dataclass(slots=True)
class _TransportState:
    tracks: dict[str, TrackState] = field(default_factory=dict)
    heard_at: float = -inf
    clock: float = -inf
    waiting_since: float = inf
    was_connected: bool = False
    last: Connection | None = None


@dataclass(slots=True)
class Process:
    """One application that has loaded the module."""

    line: Timeline = field(default_factory=Timeline)
    transports: dict[str, _TransportState] = field(default_factory=dict)
    videos: dict[str, TrackState] = field(default_factory=dict)
    """Its video producers, by id."""
    heard_at: float = -inf
    named: bool | None = None
    """Whether any appData has said who someone is. None until there is a transport."""


class Follower:
    def __init__(self, counters: Counters, most_streams: int) -> None:
        self.processes: dict[str, Process] = {}
        self._counters = counters
        self._room = self._most = 8 * most_streams
        """For transports, producers, consumers and their RTP streams, all together."""
        self._numbers, self._swept_at = itertools.count(), -inf
        self._facts: list[Input] = []
        self._ends: list[Input] = []
        self._in = Rows(SOURCE, Vantage.GATEWAY_IN, *_BOTH_WAYS, Reading.JITTER_SECONDS)
        self._out = Rows(SOURCE, Vantage.GATEWAY_OUT, *_BOTH_WAYS, *_OUT)

    def take(self, body: bytes, now: float) -> tuple[Post, list[Input]]:
        """A post, and the inputs in it. Raises `Rejected`."""
        post, transports = parse_post(body)
        if malformed := len(post.transports) - len(transports):
            self._counters.rejects["mediasoup_bad_transport"] += malformed
        self._counters.inputs[SOURCE] += len(transports)
        if now > self._swept_at + FORGOTTEN_SECONDS / 6:
            self._sweep(now)
        if post.process in self.processes or len(self.processes) < MOST_PROCESSES:
            process = self.processes.setdefault(post.process, Process())
            process.heard_at = now
            process.line.note(post.clock, now)
            for transport in transports:
                self._read(process, post, transport, now)
            for name in post.closed:
                self._close(process, name, now)
        else:
            self._counters.drops["mediasoup_too_many_gateways"] += 1
        inputs = [*self._facts, *self._in.take(), *self._out.take(), *self._ends]
        self._facts, self._ends = [], []
        return post, inputs

    @property
    def round_seconds(self) -> float:
        """How often it is worth reading each transport. Once in each window is enough."""
        return min((self._most - self._room) / _READ_A_SECOND, _LONGEST_ROUND_SECONDS)

    def _admits(self) -> bool:
        if self._room <= 0:
            self._counters.drops["mediasoup_too_many_tracks"] += 1
            return False
        self._room -= 1
        return True

    def _read(self, process: Process, post: Post, transport: Transport, now: float) -> None:
        if (state := process.transports.get(transport.id)) is None:
            if not self._admits():
                return
            state = process.transports[transport.id] = _TransportState()
        time = min(transport.clock, post.clock) + process.line.offset
        if transport.clock <= state.clock or time < now - FORGOTTEN_SECONDS:
            return
        state.clock, state.heard_at = transport.clock, now
        process.named = process.named or not transport.unnamed
        person = _person(transport.person)
        facts = _connection_facts(state, transport, time)
        where = post.server, transport.room, person
        connection = Connection(time, SOURCE, *where, facts, transport.tenant)
        if state.last is None or connection[1:] != state.last[1:]:
            self._facts.append(connection)
        state.last = connection
        before, state.tracks = state.tracks, {}
        # mediasoup stops sending once it has given up on the far end, so that is no pause.
        tracks = (*transport.producers, *transport.consumers) if _is_connected(transport) else ()
        for track in tracks:
            known = state.tracks.get(track.id) or before.pop(track.id, None)
            if known or self._admits():
                known = state.tracks[track.id] = known or TrackState()
                self._read_track(known, track, transport, connection, now)
                if note := self._note(process, known, track, time):
                    noted = connection._replace(time=known.noted.since, facts={"note": note})
                    self._facts.append(noted)
        self._end(process, before, now)

    def _note(self, process: Process, state: TrackState, track: Track, time: float) -> str | None:
        if isinstance(track, Producer):
            if track.source.kind == "video":
                process.videos[track.id] = state
            state.most_layers = max(state.most_layers, track.layers_sent)
            state.sends_all_layers = track.layers_sent >= len(track.source.scales)
            return state.noted.step(
                notes.of_producer(track, state.most_layers), track.source.kind, time
            )
        assert isinstance(track, Consumer)
        video = process.videos.get(track.producer_id or "")
        sentence = notes.of_consumer(track, video.height if video else None)
        return state.noted.step(sentence, track.source.kind, time)

    def _read_track(
        self, state: TrackState, track: Track, transport: Transport, place: Connection, now: float
    ) -> None:
        for stats in track.streams:
            if (stream := state.streams.get(stats.ssrc)) is None:
                if not self._admits():
                    continue
                stream = state.streams[stats.ssrc] = RtpStream(next(self._numbers))
            described = _described(stream.number, stats, track, transport, place, now)
            if stream.described is None or described[1:] != stream.described[1:]:
                stream.described = described
                self._facts.append(described)
            head = stream.number, place.time, stats.packet_count
            rtt = stats.round_trip_time / 1000 or nan
            if isinstance(track, Consumer):
                # Until the viewer's first report, its figures are 0 whatever happens.
                if stream.loss is None and (stats.round_trip_time or stats.packets_lost):
                    stream.loss = OwnLoss()
                if stream.loss:
                    stream.loss.note(_signed(stats.packets_lost), track, stream.time, place.time)
                self._out.add(
                    *head,
                    _payload_bytes(stats, _HEADER_BYTES_OUT),
                    stream.loss.count if stream.loss else nan,
                    0,
                    stats.packets_repaired,  # what was asked for in vain has not been mended
                    rtt,
                    transport.bytes_received,
                    track.paused or track.producer_paused,
                    stats.pli_count,
                    stats.round_trip_time,  # its fraction differs in every report
                    bool(track.layers and track.layers.withheld),
                )
            else:
                self._in.add(
                    *head,
                    _payload_bytes(stats, _HEADER_BYTES_IN),
                    _signed(stats.packets_lost),
                    # Without RTX, what was repaired has been taken off the loss already.
                    stats.packets_repaired if stats.rtx_ssrc else 0,
                    stats.nack_packet_count,
                    rtt,
                    transport.bytes_received,
                    track.paused,
                    stats.jitter / track.clock_rate if track.clock_rate else nan,
                )
            stream.rise_bytes = 0 if track.paused else stats.byte_count - stream.bytes
            stream.bytes, stream.time = stats.byte_count, place.time

    def _end(self, process: Process, tracks: Mapping[str, TrackState], now: float) -> None:
        for name, state in tracks.items():
            process.videos.pop(name, None)
            self._room += 1 + len(state.streams)
            self._ends += [Left(now, SOURCE, stream.number) for stream in state.streams.values()]

    def _close(self, process: Process, name: str, now: float) -> None:
        if (state := process.transports.pop(name, None)) is not None:
            self._room += 1
            self._end(process, state.tracks, now)

    def _sweep(self, now: float) -> None:
        self._swept_at, long_ago = now, now - FORGOTTEN_SECONDS
        for key, process in list(self.processes.items()):
            for name in [n for n, each in process.transports.items() if each.heard_at < long_ago]:
                self._close(process, name, now)
            if process.heard_at < long_ago:
                del self.processes[key]


def flowing_videos(process: Process) -> Iterator[tuple[str, TrackState, Described]]:
    """Each video producer that is sending, with its largest layer."""
    for name, state in process.videos.items():
        largest = max(state.streams.values(), key=lambda each: each.rise_bytes, default=None)
        if largest and largest.rise_bytes > 0 and largest.described:
            yield name, state, largest.described


def _person(who: Who) -> Person:
    return Person(who.id, who.name or who.id)


def _is_connected(transport: Transport) -> bool:
    return transport.ice_state is None or (
        transport.ice_state in ("connected", "completed") and transport.dtls_state == "connected"
    )


def _connection_facts(
    state: _TransportState, transport: Transport, time: float
) -> dict[str, str | float]:
    facts: dict[str, str | float] = {f"tag.{key}": value for key, value in transport.tags.items()}
    given = {"tag.tenant": transport.tenant, "address": transport.address}
    given |= {
        "transport": transport.protocol,
        "id": None if transport.unnamed else transport.person.id,
    }
    facts |= {key: value for key, value in given.items() if value}
    if _is_connected(transport):
        state.was_connected = True
    elif state.was_connected:
        facts["ended"] = "DTLS closed" if transport.dtls_state == "closed" else "ICE disconnected"
    else:
        # A client connects a transport only once it has something to send or to receive on it.
        if any(not each.paused for each in (*transport.producers, *transport.consumers)):
            state.waiting_since = min(state.waiting_since, time)
        if transport.dtls_state == "failed" or time - state.waiting_since > _CONNECT_SECONDS:
            facts["failed"] = "ICE failed" if transport.ice_state == "new" else "DTLS failed"
    return facts


def _described(
    number: int, stats: Stream, track: Track, transport: Transport, place: Connection, now: float
) -> Described:
    source, consumed = track.source, isinstance(track, Consumer)
    leg = transport.id if consumed else (place.tenant, place.room)
    return Described(
        now,
        SOURCE,
        number,
        repr((leg, source.sender.id, source.screen, source.place)),
        source.kind,
        "downlink" if consumed else "uplink",
        server=place.server,
        room=place.room,
        sender=_person(source.sender),
        receiver=place.person if consumed else None,
        publication=track.producer_id if isinstance(track, Consumer) else track.id,
        ssrc=stats.ssrc,
        repair_ssrcs=(stats.rtx_ssrc,) if stats.rtx_ssrc else (),
        codec=track.mime_type.partition("/")[2].lower() or None,
        has_rtx=bool(stats.rtx_ssrc),
        screen=source.screen,
        tenant=place.tenant,
        transport=transport.id,
    )


def _payload_bytes(stats: Stream, header_bytes: int) -> int:
    return max(stats.byte_count - header_bytes * stats.packet_count, 0)


def _signed(lost: float) -> float:
    """A viewer that got a packet twice reports less than no loss, which mediasoup wraps."""
    return (lost + 2**23) % 2**24 - 2**23 if abs(lost) < 2**53 else 0.0
