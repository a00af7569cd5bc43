"""Sorts RTP packets to their tracks, and logs their headers until the window closes."""

from collections.abc import Callable

import numpy as np

from qoemon.counters import Counters
from qoemon.tracking.admission import WaitingRoom, convincing
from qoemon.tracking.downlink import EncryptedFeedback
from qoemon.tracking.headers import Headers
from qoemon.tracking.origin import Origin
from qoemon.tracking.picture_feed import PictureFeed
from qoemon.tracking.registry import Registry
from qoemon.tracking.track import Media, Track
from qoemon.wire.columns import Ints, changes, group, mix
from qoemon.wire.datagrams import Datagrams, Flow
from qoemon.wire.rtp import RtpPackets, parse_rtp

MOST_LOGGED_PACKETS = 4_000_000
_LONGEST_GAP = 512


def media_route(origin: Origin, ssrc: int) -> int:
    """The registry's key for RTP of this SSRC, from an origin whose addresses mean nothing."""
    return int(_routes(origin, np.zeros(1, np.int64), np.array([ssrc]))[0])


def _routes(origin: Origin, flow_keys: Ints, ssrc: Ints) -> Ints:
    return mix(ssrc, hash(origin.scope), flow_keys if origin.addressed else 0)


class RtpIntake:
    def __init__(
        self,
        registry: Registry,
        feed: PictureFeed,
        feedback: EncryptedFeedback,
        counters: Counters,
        on_overflow: Callable[[str, float, float], None],
    ) -> None:
        self.log: list[Headers] = []
        self._registry = registry
        self._feed = feed
        self._feedback = feedback
        self._counters = counters
        self._on_overflow = on_overflow
        self._rooms: dict[Origin, WaitingRoom] = {}

    def __bool__(self) -> bool:
        return bool(self.log or self._rooms)

    def add(self, datagrams: Datagrams, origin: Origin) -> None:
        strangers = self._sort(datagrams, origin)
        if len(strangers):
            room = self._rooms.setdefault(origin, WaitingRoom(self._counters))
            room.hold(strangers)
            if room.is_due(now := float(strangers.time[-1])):
                self._review(origin, now)

    def review(self, now: float) -> list[Headers]:
        """Admits what can be. Returns the rest: a few retransmissions make no track, yet count."""
        for origin in list(self._rooms):
            self._review(origin, now)
        strays = []
        for room in self._rooms.values():
            packets = parse_rtp(room.held())
            nothing = np.zeros(len(packets), np.int64)
            strays.append(Headers.of(packets, nothing, room.held().host_keys(), nothing > 0))
        return strays

    def _review(self, origin: Origin, now: float) -> None:
        room = self._rooms[origin]
        held = room.held()
        packets, flow_keys = parse_rtp(held), held.flow_keys()
        routes = _routes(origin, flow_keys, packets.ssrc)
        reply_keys, admitted = held.reversed().flow_keys(), []
        for row in convincing(packets, routes).tolist():
            route, ssrc = routes.item(row), packets.ssrc.item(row)
            media = Media(origin.source, held.flow(row), reply_keys.item(row), held.time.item(row))
            if route in self._registry.routes or self._registry.bind_media(
                route, origin, ssrc, media
            ):
                admitted.append(route)
                self._feedback.expect(media.reply_key)
        released = room.release(np.isin(routes, admitted), now)
        if len(released):
            self._sort(released, origin)
        if not room:
            del self._rooms[origin]

    def _sort(self, datagrams: Datagrams, origin: Origin) -> Datagrams:
        """Logs the packets of known tracks, and returns the others."""
        packets = parse_rtp(datagrams)
        if malformed := len(datagrams) - len(packets):
            self._counters.rejects["rtp_malformed"] += malformed
        packets = packets.select(packets.ssrc != 0)  # bandwidth probes
        if not len(packets):
            return datagrams.select(slice(0))
        hosts = datagrams.host_keys()
        routes = _routes(origin, datagrams.flow_keys(hosts)[packets.datagram], packets.ssrc)
        hosts = hosts[packets.datagram]
        order, starts = group(routes)
        found = self._registry.routes.get
        tracks = [found(route) for route in routes[order[starts]].tolist()]
        for track in tracks:
            if track is not None and track.media is None:  # a gateway's forward, just begun
                track.media = Media(origin.source, Flow(), 0, packets.time.item(0))

        _note_arrivals(packets, order, starts, tracks)
        groups = np.empty(len(packets), np.int64)
        groups[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
        numbers = np.array([track.number if track else 0 for track in tracks])[groups]
        keyframes = self._feed.add(packets, groups, tracks)

        headers = Headers.of(packets, numbers, hosts, keyframes).select(numbers > 0)
        if sum(map(len, self.log)) + len(headers) > MOST_LOGGED_PACKETS:
            self._counters.drops["too_many_packets"] += len(headers)
            self._on_overflow(origin.source, packets.time.min(), packets.time.max())
        elif len(headers):
            self.log.append(headers)
        return datagrams.select(packets.datagram[numbers == 0])


def _note_arrivals(
    packets: RtpPackets, order: Ints, starts: Ints, tracks: list[Track | None]
) -> None:
    """Counts gaps as they open, so that a report of them is not taken for further loss."""
    sequence, sizes = packets.sequence[order], np.diff(starts, append=len(order))
    ends = starts + sizes - 1
    before = np.roll(sequence, 1)
    known = np.array([t.media.highest_sequence if t and t.media else -1 for t in tracks])
    before[starts] = np.where(known < 0, sequence[starts], known)
    steps = (sequence - before).astype(np.int16).astype(np.int64)
    steps[np.abs(steps) > _LONGEST_GAP] = 1
    position = np.cumsum(steps)
    # Each track counts from a base of its own, above all before it, so one running maximum serves.
    bases = np.arange(len(starts)) << 32
    position += np.repeat(bases - position[starts] + steps[starts], sizes)
    highest = np.maximum.accumulate(np.maximum(position, np.repeat(bases, sizes)))
    advances = changes(highest)
    advances[starts] = steps[starts] > 0
    gap_counts = highest[ends] - bases - np.add.reduceat(advances, starts, dtype=np.int64)
    for track, gap_count, highest_sequence, time in zip(
        tracks,
        gap_counts.tolist(),
        ((sequence[ends] + highest[ends] - position[ends]) & 0xFFFF).tolist(),
        packets.time[order[ends]].tolist(),
        strict=True,
    ):
        if track is None or (media := track.media) is None:
            continue
        media.highest_sequence, media.last_time = highest_sequence, time
        if gap_count:
            media.gaps_seen += gap_count
            media.last_gap_time = time
        if time > track.last_heard and not track.ended:
            track.last_heard = time
