"""Tracks that a gateway describes in its own statistics."""

from qoemon.tracking.origin import GatewayStats, Origin
from qoemon.tracking.registry import Registry
from qoemon.tracking.reports import ReceiverLog, SenderLog
from qoemon.tracking.rtp_intake import media_route
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

_LEAST_NEW_SHARE = 0.75


class OwnedTracks:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def add(self, stats: GatewayStats) -> None:
        route = (stats.origin.scope, stats.track)
        track = self._registry.routes.get(route)
        if track is None:
            track = self._registry.create(stats.origin, stats.ssrc, stats.end)
            if track is None:
                return
            track.kind, track.sender, track.receiver = stats.kind, SenderLog(), ReceiverLog()
            track.clock_rate = VIDEO_CLOCK_RATE if stats.kind == "video" else None
            self._registry.route(route, track)
        assert track.sender is not None and track.receiver is not None
        log, start = track.receiver, max(stats.start, track.receiver.time)
        # Counts squeezed into part of their time would pass for a higher rate.
        if track.ended or stats.end - start <= _LEAST_NEW_SHARE * (stats.end - stats.start):
            return
        if not track.in_stream or track.origin != stats.origin:
            self._registry.changed[track.number] = track
        track.origin, track.last_heard = stats.origin, max(track.last_heard, stats.end)
        track.codec = stats.codec or track.codec
        log.jitter_seconds, log.rtt_seconds = stats.jitter_seconds, stats.rtt_seconds
        log.estimated = stats.estimated
        expected = min(max(stats.packets_expected, 0), 2**31)
        lost = min(max(stats.packets_lost, 0), expected)
        log.append(start, stats.end, expected, lost, track.unexplained(lost))
        if stats.payload_bytes_per_packet and expected:
            octets = expected * stats.payload_bytes_per_packet
            track.sender.append(start, stats.end, expected, octets)

    def expect_forward(self, origin: Origin, track: str, mirror: Origin, ssrc: int) -> bool:
        found = self._registry.routes.get((origin.scope, track))
        route = media_route(mirror, ssrc)
        if found is not None and self._registry.routes.get(route) is not found:
            self._registry.route(route, found)
        return found is not None and self._registry.routes.get(route) is found
