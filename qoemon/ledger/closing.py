"""Copies the counters of one window out as tables."""

from math import isnan, nan
from typing import Any

import numpy as np

from qoemon.ledger.intake import WHOLE_AGAIN_SECONDS
from qoemon.ledger.loss_counter import LossCounter
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.track import Track
from qoemon.ledger.transport import TransportDirection
from qoemon.ledger.window_counters import (
    COUNTED_COLUMNS,
    Counted,
    Seen,
)
from qoemon.native import FloatTable
from qoemon.readings import Reading, Vantage
from qoemon.windows import WINDOW_SECONDS

BY_PACKETS, BY_REPORTS, BY_GATEWAY, BY_BROWSER = range(4)
"""The ways in."""
REPORT_SECONDS = 8.0
"""The longest usual interval of RTCP: 5 s, and half as much again (RFC 3550 §6.3.1)."""
_SUMMED = (Seen.PACKETS, Seen.MISSING, Seen.RESENT)


def way_of(track: Track) -> int:
    """The way in that its `loss` counts."""
    if track.stats is None:
        return BY_REPORTS
    return BY_BROWSER if track.stats.vantage in (Vantage.SENDER, Vantage.RECEIVER) else BY_GATEWAY


def adds_to(track: Track, lead: Track, way: int) -> bool:
    """Of simulcast layers only the lead counts, but tracks that follow one another add up."""
    if track is lead:
        return True
    rtp, loss, lead_rtp, lead_loss = track.rtp, track.loss, lead.rtp, lead.loss
    if way == BY_PACKETS and rtp is not None and lead_rtp is not None:
        overlap = min(rtp.advanced_at, lead_rtp.advanced_at)
        return overlap < max(rtp.first_at, lead_rtp.first_at) + 0.1
    if way == BY_REPORTS and loss is not None and lead_loss is not None:
        overlap = min(loss.flowed_at, lead_loss.flowed_at)
        return overlap < max(loss.began_at, lead_loss.began_at) + 0.1
    return False


class Closed:
    """One window of some streams. Making it changes nothing in the ledger."""

    tables: dict[tuple[int, int], Any]
    """By role and way, where any stream has such evidence. Column 0 is 1 for those that do."""
    leads: dict[tuple[int, int], list[Track | None]]
    """For each row of those tables, the track that had the most."""
    codecs: dict[int, Any]
    videos: dict[int, Track]
    """By place, those whose codec can be read."""
    _end: float
    _now: float
    _count: int
    _dropped: set[str]
    _summed: dict[TransportDirection, int]
    """The row of video or audio packets that has each transport's `Seen.ALL_` columns."""

    def __init__(
        self, streams: list[list[Track]], end: float, now: float, dropped: set[str]
    ) -> None:
        """Takes each stream's tracks, and the sources of which qoemon missed some input."""
        self._end, self._now, self._count, self._dropped = end, now, len(streams), dropped
        self.tables, self.leads, self.videos = {}, {}, {}
        self.codecs = {role: np.full(self._count, None) for role in (AUDIO, VIDEO)}
        for way in range(4):
            self._fill(streams, VIDEO, way)
            self._fill(streams, AUDIO, way)
        self._name_codecs(streams)

    def _name_codecs(self, streams: list[list[Track]]) -> None:
        track: Track
        for place in range(self._count):
            for track in streams[place]:
                if track.codec is not None:
                    self.codecs[track.role][place] = track.codec

    def _fill(self, streams: list[list[Track]], role: int, way: int) -> None:
        out: FloatTable = np.zeros((0, 0))
        leads: list[Track | None] = []
        self._summed, place = {}, -1
        tracks: list[Track]
        for tracks in streams:
            place += 1
            lead: Track | None = None
            most = -1.0
            for track in tracks:
                if track.role == role and (weight := self._weight(track, way)) > most:
                    lead, most = track, weight
            if lead is None:
                continue
            if not leads:
                width = Seen.LIVE_SECONDS + 1 if way == BY_PACKETS else COUNTED_COLUMNS
                out = self.tables[role, way] = np.zeros((width, self._count)).T
                leads = self.leads[role, way] = [None] * self._count
            out[place, 0], leads[place] = 1, lead
            for track in tracks:
                if track.role != role or self._weight(track, way) < 0:
                    continue
                if way == BY_PACKETS and track.rtp is not None and adds_to(track, lead, way):
                    track.rtp.counters.copy(track.rtp.row, self._end, out, place)
                elif way != BY_PACKETS and track.loss is not None and adds_to(track, lead, way):
                    track.loss.counters.copy(track.loss.row, self._end, out, place)
            if way == BY_PACKETS:
                self._describe_packets(out, place, lead)
                if role == VIDEO and place not in self.videos:
                    self._find_forward(out, place, tracks)
            else:
                self._describe_counts(out, place, lead)

    def _weight(self, track: Track, way: int) -> float:
        """Below 0 if the track has no such evidence."""
        rtp, loss = track.rtp, track.loss
        if way == BY_PACKETS:
            if rtp is None or rtp.shape is not None:
                return -1
            stalled = rtp.counters.value(rtp.row, self._end, Seen.OUTAGE_SECONDS)
            size = rtp.counters.value(rtp.row, self._end, Seen.BYTES)
            return size + stalled + 1 / (2 + max(self._now - rtp.advanced_at, 0.0))
        if way_of(track) != way or (loss is None and (track.sender is None or rtp is not None)):
            return -1
        if loss is None:
            return 0
        stalled = loss.counters.value(loss.row, self._end, Counted.OUTAGE_SECONDS)
        count = loss.counters.value(loss.row, self._end, Counted.EXPECTED)
        return count + stalled / 10 + 0.1 / (2 + max(self._now - loss.flowed_at, 0.0))

    def _describe_packets(self, out: FloatTable, place: int, track: Track) -> None:
        rtp, transport, end = track.rtp, track.transport, self._end
        assert rtp is not None
        out[place, Seen.RTT_SECONDS] = transport.round_trip_seconds()
        out[place, Seen.SSRC], out[place, Seen.CLOCK_RATE] = track.ssrc, rtp.clock_rate
        out[place, Seen.REPAIRS] = transport.asks_for_repairs(rtp)
        dropped: bool = bool(self._dropped) and track.origin.source in self._dropped
        out[place, Seen.DROPPED] = dropped or rtp.missed_at > end - WINDOW_SECONDS
        out[place, Seen.ANSWERED] = transport.is_answered(end)
        out[place, Seen.FORWARDED] = not transport.addressed
        start = max(end - WINDOW_SECONDS, rtp.first_at)
        out[place, Seen.LIVE_SECONDS] = min(end, self._now) - start
        if rtp.payloads is not None:
            out[place, Seen.CUT] = end - rtp.cut_at < WHOLE_AGAIN_SECONDS
            if rtp.payloads.codec:
                self.videos[place] = track
        if transport.encrypted:
            self._sum_video(out, place, transport)

    def _find_forward(self, out: FloatTable, place: int, tracks: list[Track]) -> None:
        """A capture counts an encrypted video best, but only its forward can be decoded."""
        for track in tracks:
            rtp = track.rtp
            if rtp and rtp.payloads and rtp.payloads.codec and not track.transport.addressed:
                self.videos[place], out[place, Seen.CUT] = track, 0

    def _sum_video(self, out: FloatTable, place: int, transport: TransportDirection) -> None:
        first: int = self._summed.setdefault(transport, place)
        rtp: RtpStreamState
        for each in range(len(_SUMMED)):
            column: int = _SUMMED[each]
            total = out[first, Seen.ALL_PACKETS + each]
            for rtp in transport.media if first == place else []:
                if rtp.role == VIDEO:
                    total += rtp.counters.value(rtp.row, self._end, column)
            out[place, Seen.ALL_PACKETS + each] = total

    def _describe_counts(self, out: FloatTable, place: int, track: Track) -> None:
        loss, sender, stats = track.loss, track.sender, track.stats
        out[place, Counted.SSRC] = nan if track.ssrc < 0 else track.ssrc
        out[place, Counted.PACKET_BYTES] = nan if sender is None else sender.packet_bytes
        out[place, Counted.JITTER_SECONDS] = out[place, Counted.RTT_SECONDS] = nan
        if loss is None:
            assert sender is not None
            start = self._end - WINDOW_SECONDS
            sends = sender.sending_since > start - REPORT_SECONDS
            out[place, Counted.UNREPORTED] = sends and sender.time > start
            return
        out[place, Counted.JITTER_SECONDS] = _jitter_seconds(track, loss)
        out[place, Counted.RTT_SECONDS] = loss.rtt_seconds
        out[place, Counted.REPAIRS] = loss.asks or stats is not None or track.transport.is_browser
        out[place, Counted.CLOCK_RATE] = track.clock_rate
        out[place, Counted.MISSES] = loss.missed_at > loss.time - 2 * WINDOW_SECONDS
        if stats is not None:
            out[place, Counted.VANTAGE] = stats.vantage
            stats.mark_unknown(out, place)
            sends = (
                stats.vantage in (Vantage.SENDER, Vantage.GATEWAY_OUT)
                and out[place, Counted.READINGS + Reading.PACKETS] > 0
            )
            out[place, Counted.UNREPORTED] = sends and isnan(stats.last(Reading.LOST))


def _jitter_seconds(track: Track, loss: LossCounter) -> float:
    if track.stats is not None or isnan(loss.jitter):
        return loss.jitter
    return loss.jitter / track.clock_rate if track.clock_rate else nan
