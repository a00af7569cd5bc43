"""Hands each part of a compound RTCP packet to its track."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from qoemon.tracking.origin import Origin
from qoemon.tracking.registry import Registry
from qoemon.tracking.track import Track
from qoemon.wire.datagrams import Flow
from qoemon.wire.rtcp import Compound, ReportBlock

_MOST_COMPARED_BLOCKS = 31  # as many as one report holds


@dataclass(slots=True)
class Arrival:
    origin: Origin
    time: float
    stamp: float
    """When it was seen on the clock nearest the wire, for round trips."""
    flow_key: int
    """Equal for equal flows; 0 where addresses are not the call's."""
    flow: Callable[[], Flow]
    """Costly, and needed only for a first report."""
    call_id: str | None = None


class RtcpIntake:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.untimed_until = -math.inf
        """Reports that arrive before this were held up, so that their spacing means nothing."""

    def add(self, compound: Compound, arrival: Arrival) -> None:
        origin, time, stamp, call_id = arrival.origin, arrival.time, arrival.stamp, arrival.call_id
        registry, cnames = self._registry, compound.cnames

        for report in compound.sender_reports:
            ssrc = report.ssrc
            route = (origin.scope, arrival.flow_key, ssrc)
            track = registry.routes.get(route)
            if track is None and ssrc:
                track = registry.bind_sender(route, origin, ssrc, arrival.flow(), call_id, time)
            if track is not None and track.sender is not None:
                track.sender.add(report, time, stamp)
                self._heard(track, arrival)
                if cnames.get(ssrc, track.cname) != track.cname:
                    self._name(ssrc, cnames[ssrc], arrival)

        reported = []
        for block in compound.blocks:
            if not block.ssrc or block.ssrc == block.reporter:
                continue
            track = self._reported(arrival, block.ssrc, block.reporter, cnames.get(block.reporter))
            if track is not None and (log := track.receiver) is not None:
                if time < self.untimed_until:
                    log.forget_last()
                log.add(block, time, track.unexplained)
                if track.sender is not None:
                    log.rtt_seconds = track.sender.round_trip_seconds(block, stamp)
                self._heard(track, arrival)
                reported.append((block, track))
        for block, track in reported:
            track.lacks_sender_reports = not track.sender and _lacks_sender_reports(block, reported)

        for reporter, ssrc, sequences in compound.nacks:
            track = self._reported(arrival, ssrc, reporter, cnames.get(reporter))
            if track is not None and track.receiver is not None:
                track.receiver.note_nack(sequences)
        for reporter, ssrc in compound.keyframe_requests:
            track = self._reported(arrival, ssrc, reporter, cnames.get(reporter))
            if track is not None and track.receiver is not None:
                track.receiver.note_keyframe_request()

        # Usually the one name is that of the report's own sender, which was dealt with above.
        if len(cnames) > 1 or not (compound.sender_reports or compound.blocks):
            for ssrc in cnames.keys() - {report.ssrc for report in compound.sender_reports}:
                self._name(ssrc, cnames[ssrc], arrival)
        for ssrc in compound.goodbyes:
            for track in registry.sent_along(origin, ssrc, arrival.flow(), call_id):
                track.ended, track.last_heard = True, time

    def _reported(
        self, arrival: Arrival, ssrc: int, reporter: int, cname: str | None
    ) -> Track | None:
        route = (arrival.origin.scope, arrival.flow_key, ssrc, reporter, cname)
        track = self._registry.routes.get(route)
        if track is None and ssrc:
            leg = arrival.flow().reversed()
            track = self._registry.bind_receiver(
                route, arrival.origin, ssrc, leg, arrival.call_id, (reporter, cname), arrival.time
            )
            if track is not None:
                self._registry.changed[track.number] = track
        return track

    def _heard(self, track: Track, arrival: Arrival) -> None:
        if not track.ended and arrival.time > track.last_heard:
            track.last_heard = arrival.time
        track.call_id = track.call_id or arrival.call_id
        if not track.in_stream or track.kind_is_guess:
            self._registry.changed[track.number] = track

    def _name(self, ssrc: int, cname: str, arrival: Arrival) -> None:
        for track in self._registry.sent_along(
            arrival.origin, ssrc, arrival.flow(), arrival.call_id
        ):
            if track.cname != cname:
                track.cname = cname
                self._registry.changed[track.number] = track


def _lacks_sender_reports(block: ReportBlock, reported: list[tuple[ReportBlock, Track]]) -> bool:
    """By the receiver's word. aiortc gives such an SSRC no LSR, and libwebrtc its video's."""
    return any(
        block.last_sender_report in (0, other.last_sender_report if track.sender else 0)
        for other, track in reported[:_MOST_COMPARED_BLOCKS]
        if other.last_sender_report and track.kind != "audio"
    )
