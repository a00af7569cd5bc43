"""Hands a browser's readings of one stream to its detectors, and books what they find."""

from math import inf
from typing import Any

from qoemon.findings import (
    BROWSER_CONCEALMENT,
    BROWSER_FREEZE,
    ICE_UNANSWERED,
    SENT_NOT_RECEIVED,
    VIDEO_WITHHELD,
)
from qoemon.inference.browser_viewer import LONGEST_SILENCE_SECONDS, BrowserViewer
from qoemon.inference.candidate_pair import CandidatePair, SenderOutage
from qoemon.inference.inbound_track import InboundTrack
from qoemon.inference.spans import (
    CONCEALMENT,
    FREEZE,
    OUTAGE,
    WITHHELD,
    book_reading,
    spans_of_counts,
)
from qoemon.ledger.packet import AUDIO
from qoemon.ledger.stats_deltas import StatsDeltas
from qoemon.ledger.track import Track
from qoemon.ledger.window_counters import Counted
from qoemon.readings import Reading, Vantage
from qoemon.rooms.schedule import reopen_empty


class BrowserStream:
    name: Any
    pair: CandidatePair
    viewer: BrowserViewer
    sender: SenderOutage

    def __init__(self, name: Any) -> None:
        self.name, self.pair = name, CandidatePair()
        self.viewer, self.sender = BrowserViewer(), SenderOutage()


class BrowserTrack:
    inbound: InboundTrack
    stream: BrowserStream | None

    def __init__(self, stats: StatsDeltas) -> None:
        self.inbound = InboundTrack(stats)


def take_browser_sample(tracks: list[Track], name: Any, time: float) -> None:
    """`tracks` are those of one stream, and have all just been read."""
    stream: BrowserStream | None = None
    lead: StatsDeltas | None = None
    own: BrowserTrack
    for track in tracks:
        assert track.stats is not None
        if track.inferred is None:
            track.attach(BrowserTrack(track.stats))
        own = track.inferred
        if stream is None and own.stream is not None and own.stream.name == name:
            stream = own.stream
        lead = track.stats if lead is None or track.stats.since > lead.since else lead
    assert lead is not None
    stream = stream or BrowserStream(name)
    seconds = time - lead.since if time - lead.since < LONGEST_SILENCE_SECONDS else 0.0
    stream.pair.take(lead, seconds)
    audio: InboundTrack | None = None
    video: InboundTrack | None = None
    sent = lost = 0.0
    for track in tracks:
        own = track.inferred
        own.stream = stream
        own.inbound.take(seconds)
        audio, video = (own.inbound, video) if track.role == AUDIO else (audio, own.inbound)
        sent, lost = sent + own.inbound.packets, lost + own.inbound.lost
    if lead.vantage == Vantage.SENDER:
        outage = stream.sender.take(stream.pair, sent, lost)
        for track in tracks if outage else []:
            book_reading(track.stats, ICE_UNANSWERED, OUTAGE, outage, 1.0)
    elif seconds:
        stream.viewer.take(stream.pair, audio, video, seconds)
        for track in tracks:
            assert track.stats is not None
            if stream.viewer.confirmed_seconds:
                _book_confirmed(track, track.stats, stream.viewer)
            _book_viewed(track.stats, stream.viewer, seconds)
            lost_seconds = stream.viewer.lost_audio_seconds if track.role == AUDIO else 0.0
            book_reading(track.stats, SENT_NOT_RECEIVED, OUTAGE, lost_seconds, 1.0)


def _book_confirmed(track: Track, stats: StatsDeltas, viewer: BrowserViewer) -> None:
    end, spans = stats.since, spans_of_counts(stats.loss)
    start = end - viewer.confirmed_seconds
    start = max(start, reopen_empty(track, start, stats.loss.time))
    spans.book(viewer.outage_rule, OUTAGE, start, end, end - start)
    if stats.last(Reading.FRAMES) >= 0:
        spans.book(viewer.outage_rule, FREEZE, start, end, end - start)
        stats.loss.counters.add(stats.loss.row, start, Counted.FREEZES, 1)


def _book_viewed(stats: StatsDeltas, viewer: BrowserViewer, seconds: float) -> None:
    if stats.restarted or stats.since == -inf:
        return
    loss, picture = stats.loss, viewer.picture
    if viewer.suspect_seconds:
        loss.keep_alive(loss.time)
    book_reading(stats, viewer.outage_rule, OUTAGE, viewer.outage_seconds, 1.0)
    if stats.last(Reading.FRAMES) >= 0:
        if picture.is_withheld:
            book_reading(stats, VIDEO_WITHHELD, WITHHELD, picture.seconds, 1.0)
        else:
            book_reading(stats, BROWSER_FREEZE, FREEZE, picture.seconds, 1.0)
        loss.counters.share(
            loss.row, stats.since, loss.time, Counted.FREEZES, picture.freezes, True
        )
        loss.counters.share(loss.row, stats.since, loss.time, Counted.RESTS, picture.rests, False)
    if viewer.concealed_samples and stats.last(Reading.CONCEALED_SAMPLES) >= 0:
        rate = max(stats.rise(Reading.SAMPLES), 1.0) / seconds
        book_reading(stats, BROWSER_CONCEALMENT, CONCEALMENT, viewer.concealed_samples / rate, rate)
