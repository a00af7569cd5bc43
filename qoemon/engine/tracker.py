"""Hands each kind of input to the ledger or to the rooms."""

import functools
import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from qoemon import inputs
from qoemon.counters import Counters
from qoemon.dialects.hep import HEP, open_frames
from qoemon.engine.missed import MissedInput
from qoemon.engine.queue import Piece
from qoemon.engine.sip.calls import PhoneCalls
from qoemon.engine.sip.media import PhoneMedia
from qoemon.inference.packet_loop import PacketLoop
from qoemon.inference.reading_loop import ReadingLoop
from qoemon.inference.window_end import expired, last_heard, may_resume
from qoemon.ledger import IDLE_SECONDS, Intake, Registry, Track
from qoemon.people import Remembered
from qoemon.pictures.feed import PictureFeed
from qoemon.pictures.interface import Pictures
from qoemon.readings import Readings
from qoemon.rooms.calls import Calls
from qoemon.rooms.descriptions import Descriptions
from qoemon.rooms.endpoints import Endpoints
from qoemon.rooms.shedding import Shedding
from qoemon.rooms.streams import Streams
from qoemon.wire.datagrams import Datagrams, host_of_halves
from qoemon.wire.demux import Content
from qoemon.wire.sdp import Format, parse_sdp

_TRACKS_PER_STREAM, _FEWEST_TRACKS = 8, 4000
"""Calls past `max_streams` need their tracks too, to be known as calls and shed whole."""
_FORGOTTEN_SECONDS = 600.0
"""A described track that is neither read nor said to have left is kept this long."""
_EXPIRED_AT_ONCE = 2000


@dataclass(frozen=True, slots=True)
class Options:
    max_streams: int = 20_000
    gateway_hosts: frozenset[int] = frozenset()
    payload_types: Mapping[int, Format] = field(default_factory=dict)
    hep_key: bytes | None = None
    id_key: bytes = b""
    """Without a secret one, a stream's id would confirm a guess at its addresses."""
    remembered: Mapping[str, Remembered] = field(default_factory=dict)
    """By `Stream.told_id`."""


class Tracker:
    def __init__(self, options: Options, counters: Counters, pictures: Pictures | None) -> None:
        self._options, self._counters = options, counters
        most_tracks = max(_TRACKS_PER_STREAM * options.max_streams, _FEWEST_TRACKS)
        self.registry = Registry(most_tracks, counters)
        self._descriptions = Descriptions(options.payload_types, counters)
        self._endpoints = Endpoints(self.registry, counters)
        self._calls = calls = Calls(options.id_key, options.remembered, self._endpoints)
        self.streams = Streams(self.registry, self._descriptions, calls)
        self.shedding = Shedding(self.registry, self.streams, options.max_streams, counters)
        self.missed = MissedInput()
        self.feed = PictureFeed(pictures, self._descriptions.describe)
        self.connections: list[inputs.Connection] = []
        self.keeps_idle = True
        """False once all input has been given."""
        media = PhoneMedia(self.streams, self.registry.known_host)
        self._phones = PhoneCalls(self._endpoints, self._descriptions, media, counters, self.take)
        self._traffic_at = -math.inf
        self._intake = Intake(self.registry, self.feed.sniff)
        self._packets = PacketLoop(self.registry, self._intake)
        self._readings = ReadingLoop(self.registry)
        self._add_gateways(options.gateway_hosts)

    @property
    def busy(self) -> bool:
        return bool(self.registry.count or self.connections or self._phones.signalling)

    def take(self, item: inputs.Input) -> None:
        described = self.streams.described
        match item:
            case Readings():
                self._readings.take(described.numbers[item.source], item)
            case inputs.Described():
                self.streams.describe(item)
            case inputs.Endpoint():
                self._endpoints.take(item)
            case inputs.Left(time, source, number):
                if (track := described.track(source, number)) is not None:
                    self.streams.leave(track, time)
            case inputs.Forwarded():
                described.forward(item)
            case inputs.Connection():
                self.connections.append(item)
            case inputs.Negotiated(time, sdp):
                self._descriptions.add(parse_sdp(sdp), None, time, live=False)
            case inputs.HungUp(time, origin):
                for track in filter(None, self.registry.tracks):
                    if track.origin == origin:
                        track.leave(min(last_heard(track), time))
            case inputs.GatewayHosts(_, hosts):
                self._add_gateways(hosts)
            case inputs.Stalled(_, until):
                self._intake.reports.note_stall(until)

    def _add_gateways(self, hosts: frozenset[int]) -> None:
        halves = np.array([(host >> 64, host % 2**64) for host in hosts], np.uint64).view(np.int64)
        self.streams.add_gateways([self.registry.host(*each) for each in halves.tolist()])

    def take_messages(self, piece: Piece) -> None:
        """Takes SIP and HEP. A step's SDP goes before the media that it describes."""
        counts = np.bincount(piece.content, minlength=len(Content))
        self._traffic_at = piece.datagrams.time.item(-1)
        if counts[Content.SIP]:
            rows = piece.datagrams.select(piece.content == Content.SIP)
            hosts = map(host_of_halves, rows.source_high.tolist(), rows.source_low.tolist())
            messages = zip(rows.payloads(), hosts, rows.time.tolist(), strict=True)
            self._phones.take(messages, piece.origin.source, self._traffic_at)
        if counts[Content.HEP]:
            self._take_hep(piece.datagrams.select(piece.content == Content.HEP))

    def _take_hep(self, frames: Datagrams) -> None:
        rtcp, notes, sip = open_frames(frames, self._options.hep_key, self._counters)
        self._phones.take(sip, HEP.source, self._traffic_at)
        self._packets.take(
            HEP, _scope(HEP, self._options.id_key), rtcp, np.full(len(rtcp), Content.RTCP), notes
        )

    def take_media(self, piece: Piece) -> None:
        intake, origin, self._traffic_at = self._intake, piece.origin, piece.datagrams.time.item(-1)
        intake.note_missed(*self.missed.latest(origin.source))
        headers = self._packets.take(
            origin, _scope(origin, self._options.id_key), piece.datagrams, piece.content, None
        )
        self.feed.feed(piece.datagrams, headers, intake.decoded, self.registry.tracks)

    def settle(self, now: float) -> Iterator[None]:
        """Call each second, before windows close."""
        seen_until = now if self.keeps_idle else min(now, self._traffic_at)
        if now > seen_until + IDLE_SECONDS:
            self._phones.end_all(seen_until)
        is_blind = self.missed.is_recent(now, self.shedding.resumed_at)
        self._phones.settle(now, seen_until, is_blind, self.shedding.sheds)
        yield from self.streams.settle(now)

    def expire(self, now: float) -> Iterator[None]:
        self._descriptions.expire(now)
        kept_seconds = _FORGOTTEN_SECONDS if self.keeps_idle else 15
        for count, track in enumerate(expired(self.registry.tracks, now), 1):
            is_shed = self.keeps_idle and self.shedding.shed_with_room(track)
            if track.stats and not track.ended and (is_shed or now - track.heard_at < kept_seconds):
                self.streams.detach(track)
            elif track.ended or not self._may_be_missed(track, now):
                # qoemon itself stops a forward, so what it lacks when it resumes was not lost.
                keeps = self.keeps_idle and may_resume(track, now)
                keeps = keeps and not self.streams.described.is_forward(track)
                if track.is_shed:
                    self.shedding.forget(track)
                (self.streams.detach if keeps else self.streams.remove)(track)
            if count % _EXPIRED_AT_ONCE == 0:
                yield
        yield from self.shedding.expire(now)
        self._endpoints.expire(now)
        self._calls.expire()
        self.feed.tidy()

    def _may_be_missed(self, track: Track, now: float) -> bool:
        source = track.origin.source
        return track.has_stream and self.missed.may_explain(source, last_heard(track), now)


@functools.lru_cache(1024)
def _scope(origin: inputs.Origin, key: bytes) -> int:
    """Within which an SSRC means one track. The key keeps a sender from aiming at a hash."""
    # Capture and HEP both give a call's own addresses, so theirs is one.
    name = b"" if origin.addressed else f"{origin.source}/{origin.viewer}".encode()
    return int.from_bytes(hashlib.blake2b(name, digest_size=7, key=key).digest())
