"""Follows the transports of the applications that post, and what opens and closes on them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import inf

from qoemon.counters import Counters
from qoemon.dialects.mediasoup import notes
from qoemon.dialects.mediasoup.connections import Progress, is_connected
from qoemon.dialects.mediasoup.schema import (
    Consumer,
    Post,
    Producer,
    Track,
    Transport,
    parse_post,
)
from qoemon.dialects.mediasoup.tracks import SOURCE, Tracks, TrackState, person
from qoemon.dialects.rows import Sheds
from qoemon.dialects.timeline import Timeline
from qoemon.inputs import Connection, Described, Input

MOST_PROCESSES = 1024
FORGOTTEN_SECONDS = 60.0
_READ_A_SECOND, _LONGEST_ROUND_SECONDS = 8000, 5.0


@dataclass(slots=True)
class _TransportState:
    tracks: dict[str, TrackState] = field(default_factory=dict)
    heard_at: float = -inf
    clock: float = -inf
    progress: Progress = field(default_factory=Progress)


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
        self._tracks, self._swept_at = Tracks(counters, 8 * most_streams), -inf

    def take(self, body: bytes, now: float, sheds: Sheds | None = None) -> tuple[Post, list[Input]]:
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
                is_shed = sheds is not None and sheds(transport.tenant, transport.room)
                self._read(process, post, transport, now, is_shed)
            for name in post.closed:
                self._close(process, name)
        else:
            self._counters.drops["mediasoup_too_many_gateways"] += 1
        return post, self._tracks.outbox.take(now)

    @property
    def round_seconds(self) -> float:
        """How often it is worth reading each transport. Once in each window is enough."""
        return min(self._tracks.used / _READ_A_SECOND, _LONGEST_ROUND_SECONDS)

    def _read(
        self, process: Process, post: Post, transport: Transport, now: float, is_shed: bool
    ) -> None:
        if (state := process.transports.get(transport.id)) is None:
            if not self._tracks.admits():
                return
            state = process.transports[transport.id] = _TransportState()
        time = min(transport.clock, post.clock) + process.line.offset
        if transport.clock <= state.clock or time < now - FORGOTTEN_SECONDS:
            return
        state.clock, state.heard_at = transport.clock, now
        process.named = process.named or not transport.unnamed
        connection = Connection(
            time,
            SOURCE,
            post.server,
            transport.room,
            person(transport.person),
            {},
            transport.tenant,
        )
        if facts := state.progress.new_facts(transport, time):
            self._tracks.outbox.facts.append(connection._replace(facts=facts))
        if is_shed:
            return
        before, state.tracks = state.tracks, {}
        # mediasoup stops sending once it has given up on the far end, so that is no pause.
        tracks = (*transport.producers, *transport.consumers) if is_connected(transport) else ()
        for track in tracks:
            known = state.tracks.get(track.id) or before.pop(track.id, None)
            if known or self._tracks.admits():
                known = state.tracks[track.id] = known or TrackState()
                self._tracks.read(known, track, transport, connection, now)
                if note := self._note(process, known, track, time):
                    noted = connection._replace(time=known.noted.since, facts={"note": note})
                    self._tracks.outbox.facts.append(noted)
        self._end(process, before)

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

    def _end(self, process: Process, tracks: Mapping[str, TrackState]) -> None:
        for name, state in tracks.items():
            process.videos.pop(name, None)
            self._tracks.end(state)

    def _close(self, process: Process, name: str) -> None:
        if (state := process.transports.pop(name, None)) is not None:
            self._tracks.used -= 1
            self._end(process, state.tracks)

    def _sweep(self, now: float) -> None:
        self._swept_at, long_ago = now, now - FORGOTTEN_SECONDS
        for key, process in list(self.processes.items()):
            for name in [n for n, each in process.transports.items() if each.heard_at < long_ago]:
                self._close(process, name)
            if process.heard_at < long_ago:
                del self.processes[key]


def flowing_videos(process: Process) -> Iterator[tuple[str, TrackState, Described]]:
    """Each video producer that is sending, with its largest layer."""
    for name, state in process.videos.items():
        largest = max(state.streams.values(), key=lambda each: each.rise_bytes, default=None)
        if largest and largest.rise_bytes > 0 and largest.described:
            yield name, state, largest.described
