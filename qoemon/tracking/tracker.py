"""Packets, reports and a time in; the windows of streams out."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from qoemon.counters import Counters
from qoemon.pictures.interface import PictureReading, Pictures
from qoemon.tracking.classify import is_fit_for_a_stream
from qoemon.tracking.descriptions import Descriptions
from qoemon.tracking.evidence import awaits_report, track_window
from qoemon.tracking.gateway import Gateway
from qoemon.tracking.hep_intake import HepIntake
from qoemon.tracking.origin import GatewayStats, Origin
from qoemon.tracking.owned import OwnedTracks
from qoemon.tracking.packets import Packets
from qoemon.tracking.picture_feed import PictureFeed
from qoemon.tracking.registry import Registry
from qoemon.tracking.rtcp_intake import Arrival, RtcpIntake
from qoemon.tracking.streams import Stream, Streams
from qoemon.tracking.track import IDLE_SECONDS, Track
from qoemon.tracking.windows import GRACE_SECONDS, WINDOW_SECONDS, StreamWindow, window_end
from qoemon.wire.columns import changes
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.demux import Content, demultiplex
from qoemon.wire.rejected import Rejected
from qoemon.wire.rtcp import ENCRYPTED, TRUNCATED, parse_rtcp
from qoemon.wire.sdp import Format, parse_sdp, parse_sip

BATCH_STREAMS = 500
"""Windows come in batches of at most this many, so that a daemon can read its sockets between."""
_TRACKS_PER_STREAM = 3  # audio, video, and the video's retransmissions


@dataclass(frozen=True, slots=True)
class TrackerOptions:
    max_streams: int = 20_000
    gateway_hosts: frozenset[int] = frozenset()
    payload_types: Mapping[int, Format] = field(default_factory=dict)
    hep_key: bytes | None = None
    id_key: bytes = b""
    """Without a secret one, a stream's id would confirm a guess at its addresses."""


class Tracker:
    def __init__(
        self, options: TrackerOptions, counters: Counters, pictures: Pictures | None = None
    ) -> None:
        self._counters = counters
        self._descriptions = Descriptions(options.payload_types, counters)
        self._gateway = Gateway(options.gateway_hosts)
        self._streams = Streams(options.max_streams, options.id_key, counters)
        self._feed = PictureFeed(pictures, self._descriptions)
        self._registry = Registry(_TRACKS_PER_STREAM * options.max_streams, counters, self._forget)
        self._packets = Packets(
            self._registry, self._descriptions, self._gateway, self._feed, counters
        )
        self._rtcp = RtcpIntake(self._registry)
        self._hep = HepIntake(self._rtcp, self._descriptions, options.hep_key, counters)
        self._owned = OwnedTracks(self._registry)
        self._next_end = math.inf

    def add_datagrams(self, datagrams: Datagrams, origin: Origin) -> None:
        """Takes UDP payloads in order of time: RTP, RTCP, HEP or SIP, in TURN or not."""
        if not len(datagrams):
            return
        self._start_at(datagrams.time.item(0))
        datagrams, content = demultiplex(datagrams)
        counts = np.bincount(content, minlength=len(Content))
        if counts[Content.OTHER]:
            self._counters.rejects["not_rtp_or_rtcp"] += int(counts[Content.OTHER])
        if counts[Content.SIP]:
            for message, time in datagrams.select(content == Content.SIP).timed_payloads():
                self.add_sip(message, time)
        if counts[Content.HEP]:
            for frame, time in datagrams.select(content == Content.HEP).timed_payloads():
                self._hep.add(frame, time)
        # RTP goes first, so that a report finds its track, and the gaps that it counts.
        if counts[Content.RTP]:
            self._packets.intake.add(datagrams.select(content == Content.RTP), origin)
        if counts[Content.RTCP]:
            self._add_rtcp(datagrams.select(content == Content.RTCP), origin)

    def add_sip(self, message: bytes, time: float) -> None:
        call_id, sections = parse_sip(message)
        self._descriptions.add(sections, call_id, time)

    def add_sdp(self, text: str, time: float) -> None:
        self._descriptions.add(parse_sdp(text), None, time)

    def add_hep(self, frame: bytes, time: float) -> None:
        self._start_at(time)
        self._hep.add(frame, time)

    def add_stats(self, stats: GatewayStats) -> None:
        self._start_at(stats.end)
        self._owned.add(stats)

    def expect_forward(self, origin: Origin, track: str, mirror: Origin, ssrc: int) -> bool:
        """Makes RTP of this SSRC on that mirror count as an owned track's. False if it cannot."""
        return self._owned.expect_forward(origin, track, mirror, ssrc)

    def pictures_of(self, origin: Origin) -> list[PictureReading]:
        """How an owner's video whose RTP is seen fared in the last closed window."""
        videos = (t for t in self._registry.owned_by(origin) if t.kind == "video" and t.media)
        return [self._feed.reading(track, self._next_end - WINDOW_SECONDS) for track in videos]

    def end_owner(self, origin: Origin, now: float) -> None:
        """Ends an owner's tracks now, rather than when they fall idle."""
        for track in self._registry.owned_by(origin):
            track.ended, track.last_heard = True, min(track.last_heard, now)

    def add_gateway_hosts(self, hosts: Iterable[int]) -> None:
        self._gateway.hosts.update(hosts)

    def missed(self, source: str, since: float, until: float) -> None:
        """Tells that qoemon itself lost some of a source's input. Gaps then are not the calls'."""
        self._packets.missed(source, since, until)

    def stalled(self, until: float) -> None:
        """Tells that input was held up, so that the spacing of reports up to then means nothing."""
        self._rtcp.untimed_until = until

    def take_ended(self) -> list[str]:
        ended, self._streams.ended = self._streams.ended, []
        return ended

    def advance(self, now: float) -> Iterator[list[StreamWindow]]:
        """Batches of the windows that are complete by now; no stream twice in one batch."""
        while (end := self._next_end) + GRACE_SECONDS <= now and end < math.inf:
            self._packets.close(end)
            self._descriptions.expire(end)
            self._next_end += WINDOW_SECONDS
            yield from self._collect(end + GRACE_SECONDS)
            self._expire(end)
            if not self._registry.tracks and not self._packets.intake:
                self._next_end = math.inf
        if self._next_end < math.inf:
            yield from self._collect(now)

    def replay(self, datagrams: Datagrams, origin: Origin) -> Iterator[list[StreamWindow]]:
        """Takes recorded datagrams, in order of time, and advances as their times do."""
        closings = np.floor((datagrams.time - GRACE_SECONDS) / WINDOW_SECONDS)
        starts = np.flatnonzero(changes(closings)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(datagrams)], strict=False):
            if (now := datagrams.time.item(start)) >= self._next_end + GRACE_SECONDS:
                yield from self.advance(now)
            self.add_datagrams(datagrams.select(slice(start, stop)), origin)

    def _start_at(self, time: float) -> None:
        if self._next_end == math.inf:
            self._next_end = window_end(time)

    def _add_rtcp(self, datagrams: Datagrams, origin: Origin) -> None:
        keys = datagrams.flow_keys().tolist() if origin.addressed else [0] * len(datagrams)
        rows = zip(datagrams.timed_payloads(), datagrams.size.tolist(), keys, strict=True)
        for row, ((payload, time), size, key) in enumerate(rows):
            try:
                compound = parse_rtcp(payload, size)
            except Rejected as rejection:
                self._counters.rejects[rejection.reason] += 1
                if rejection.reason in (ENCRYPTED, TRUNCATED):
                    self._packets.feedback.add(key, payload, size, time)
            else:
                flow = partial(datagrams.flow, row)
                self._rtcp.add(compound, Arrival(origin, time, time, key, flow))

    def _collect(self, now: float) -> Iterator[list[StreamWindow]]:
        changed, self._registry.changed = self._registry.changed.values(), {}
        fit = (track for track in changed if is_fit_for_a_stream(track, self._descriptions))
        self._streams.update(filter(self._registry.prove, fit), now)

        closed = self._next_end - WINDOW_SECONDS
        due = list(self._streams.live.values())
        while due := [s for s in due if s.next_end <= closed and self._is_complete(s, now)]:
            for start in range(0, len(due), BATCH_STREAMS):
                yield [self._window(stream) for stream in due[start : start + BATCH_STREAMS]]

    def _is_complete(self, stream: Stream, now: float) -> bool:
        for track in stream.tracks:
            if awaits_report(track, self._gateway, stream.next_end, now):
                return False
        return now >= stream.held_until

    def _window(self, stream: Stream) -> StreamWindow:
        end, lead = stream.next_end, stream.tracks[0]
        stream.next_end += WINDOW_SECONDS
        direction = self._gateway.direction(lead)
        window = StreamWindow(stream.id, end, lead.origin.source, direction, stream.identity)
        for track in stream.tracks:
            if track.kind == "audio":
                window.audio = track_window(track, direction, end)
            else:
                window.picture = self._feed.reading(track, end)
                window.video = track_window(track, direction, end)
        return window

    def _expire(self, end: float) -> None:
        idle_since = end + GRACE_SECONDS - IDLE_SECONDS
        for track in [
            t for t in self._registry.tracks.values() if t.ended or t.last_heard <= idle_since
        ]:
            if track.expires_at <= end + GRACE_SECONDS and not self._streams.owes_window(track):
                self._registry.remove(track)

    def _forget(self, track: Track) -> None:
        self._streams.remove(track)
        self._feed.forget(track)
