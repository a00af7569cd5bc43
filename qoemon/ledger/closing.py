"""Says which streams' windows are complete, and copies their counters out as tables."""

from math import inf, isnan, nan
from typing import Any

import numpy as np

from qoemon.ledger.index import Index
from qoemon.ledger.intake import WHOLE_AGAIN_SECONDS
from qoemon.ledger.loss_counter import LossCounter
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.track import StreamState, Track
from qoemon.ledger.transport import TransportDirection
from qoemon.ledger.window_counters import (
    COUNTED_COLUMNS,
    LONGEST_SPAN_SECONDS,
    Counted,
    Seen,
    end_of_window,
)
from qoemon.native import FloatTable, IntView, mixed
from qoemon.readings import Reading, Vantage
from qoemon.windows import WINDOW_SECONDS

BY_PACKETS, BY_REPORTS, BY_GATEWAY, BY_BROWSER = range(4)
"""The ways in."""
REPORT_SECONDS = 8.0
"""The longest usual interval of RTCP: 5 s, and half as much again (RFC 3550 §6.3.1)."""
_SUMMED = (Seen.PACKETS, Seen.MISSING, Seen.RESENT)


def due_streams(states: list[StreamState], end: float, now: float) -> list[StreamState]:
    """The streams whose next window ends then, but for calls in which some must wait."""
    due: list[StreamState] = []
    waiting = Index()
    for state in states:
        if state.next_end > end or now < state.deferred_until or waiting.get(_call_key(state)):
            continue
        if state.next_end < end or _must_wait(state, end, now):
            waiting.put(_call_key(state), 1)
        else:
            due.append(state)
    return [state for state in due if not waiting.get(_call_key(state))]


def _call_key(state: StreamState) -> int:
    return mixed(state.call, 0) | 1


def stale_streams(states: list[StreamState], end: float) -> list[StreamState]:
    return [state for state in states if state.stale and state.next_end <= end]


def earliest_end(states: list[StreamState]) -> float:
    end = inf
    for state in states:
        end = min(end, state.next_end)
    return end


def _must_wait(state: StreamState, end: float, now: float) -> bool:
    awaited: bool = awaits_reading(state, end, now)
    for track in state.tracks if awaited else []:
        # Nothing more will come from the far side of an outage.
        if (rtp := track.rtp) is not None and rtp.counters.value(
            rtp.row, end, Seen.OUTAGE_SECONDS
        ) > 1:
            return False
    return (awaited and now < end + LONGEST_SPAN_SECONDS) or now < state.held_until


def awaits_reading(state: StreamState, end: float, now: float) -> bool:
    """Whether a report or a reading that covers the window may still come."""
    for track in state.tracks:
        loss, rtp = track.loss, track.rtp
        if loss is None or track.ended or now >= loss.time + loss.patience_seconds:
            continue
        if loss.time >= end:  # but its last gaps may yet be repaired
            if loss.time < end + 1 and loss.open_lost > 0 and track.stats is not None:
                return True
        elif rtp is None or not rtp.counters.value(rtp.row, end, Seen.PACKETS):
            return True
        elif not track.transport.ends_here:
            # Where gaps show all that the receiver reports, waiting only delays an alarm.
            has_gaps: bool = rtp.counters.value(rtp.row, end, Seen.MISSING) > 0
            if not (has_gaps and loss.missed_at < loss.time):
                return True
    return False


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
    numbers: Any
    """Columns of row, upstream, call, sender, receiver, fresh and screen."""
    _end: float
    _now: float
    _count: int
    _dropped: set[str]
    _summed: dict[TransportDirection, int]
    """The row of video or audio packets that has each transport's `Seen.ALL_` columns."""

    def __init__(
        self, states: list[StreamState], end: float, now: float, dropped: set[str]
    ) -> None:
        """`dropped` has the sources of which qoemon missed some input in the window."""
        self._end, self._now, self._count, self._dropped = end, now, len(states), dropped
        self.tables, self.leads, self.videos = {}, {}, {}
        self.codecs = {role: np.full(self._count, None) for role in (AUDIO, VIDEO)}
        self.numbers = np.zeros((7, self._count), np.int64)
        for way in range(4):
            self._fill(states, VIDEO, way)
            self._fill(states, AUDIO, way)
        self._number(states)

    def _number(self, states: list[StreamState]) -> None:
        rows: IntView = self.numbers.reshape(-1)
        count = self._count
        for place in range(count):
            state: StreamState = states[place]
            upstream = state.upstream()
            if upstream is not None and upstream.stream is None:
                upstream = None
            rows[place], rows[count + place] = state.row, -1 if upstream is None else upstream.row
            rows[2 * count + place], rows[4 * count + place] = state.call, state.receiver
            rows[3 * count + place] = state.sender if upstream is None else upstream.sender
            rows[5 * count + place] = state.fresh
            for track in state.tracks:
                if track.codec is not None:
                    self.codecs[track.role][place] = track.codec
                if track.described is not None and track.described.screen:
                    rows[6 * count + place] = 1

    def _fill(self, states: list[StreamState], role: int, way: int) -> None:
        out: FloatTable = np.zeros((0, 0))
        leads: list[Track | None] = []
        self._summed, place = {}, -1
        for state in states:
            place += 1
            lead: Track | None = None
            most = -1.0
            for track in state.tracks:
                if track.role == role and (weight := self._weight(track, way)) > most:
                    lead, most = track, weight
            if lead is None:
                continue
            if not leads:
                width = Seen.LIVE_SECONDS + 1 if way == BY_PACKETS else COUNTED_COLUMNS
                out = self.tables[role, way] = np.zeros((width, self._count)).T
                leads = self.leads[role, way] = [None] * self._count
            out[place, 0], leads[place] = 1, lead
            for track in state.tracks:
                if track.role != role or self._weight(track, way) < 0:
                    continue
                if way == BY_PACKETS and track.rtp is not None and adds_to(track, lead, way):
                    track.rtp.counters.copy(track.rtp.row, self._end, out, place)
                elif way != BY_PACKETS and track.loss is not None and adds_to(track, lead, way):
                    track.loss.counters.copy(track.loss.row, self._end, out, place)
            if way == BY_PACKETS:
                self._describe_packets(out, place, lead)
                if role == VIDEO and place not in self.videos:
                    self._find_forward(out, place, state)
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
        paused = rtp.first_at < end < rtp.advanced_at + 2 * WINDOW_SECONDS
        out[place, Seen.PAUSED] = paused and not out[place, Seen.PACKETS]
        if rtp.payloads is not None:
            out[place, Seen.CUT] = end - rtp.cut_at < WHOLE_AGAIN_SECONDS
            if rtp.payloads.codec:
                self.videos[place] = track
        if transport.encrypted:
            self._sum_video(out, place, transport)

    def _find_forward(self, out: FloatTable, place: int, state: StreamState) -> None:
        """A capture counts an encrypted video best, but only its forward can be decoded."""
        for track in state.tracks:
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
                stats.vantage == Vantage.SENDER
                and out[place, Counted.READINGS + Reading.PACKETS] > 0
            )
            out[place, Counted.UNREPORTED] = sends and isnan(stats.last(Reading.LOST))


def _jitter_seconds(track: Track, loss: LossCounter) -> float:
    if track.stats is not None or isnan(loss.jitter):
        return loss.jitter
    return loss.jitter / track.clock_rate if track.clock_rate else nan


def move_on(states: list[StreamState], end: float) -> None:
    """Ends these streams' window: whatever comes late is counted in the next."""
    for state in states:
        upstream, stream = state.upstream(), state.stream
        assert stream is not None
        stream.upstream = above = None if upstream is None else upstream.stream
        if above is not None:
            stream.sender = above.sender
        state.fresh, state.next_end = False, end + WINDOW_SECONDS
        for track in state.tracks:
            _close_until(track, end)


def note_empty(states: list[StreamState], end: float) -> None:
    """These streams had no media at all in the window that has just ended."""
    for state in states:
        for track in state.tracks:
            if track.empty_until != end - WINDOW_SECONDS:
                track.empty_from = end - WINDOW_SECONDS
            track.empty_until = end


def reopen_empty(track: Track, since: float, now: float) -> float:
    """Windows that seemed empty will close again, now that they are known to hold an outage.

    Returns the start of the track's oldest open window.
    """
    state, rtp, loss = track.state, track.rtp, track.loss
    start = -inf if loss is None else loss.counters.closed_until[loss.row]
    start = start if rtp is None else rtp.counters.closed_until[rtp.row]
    if track.empty_until == start:
        oldest = max(track.empty_from - 1, since - WINDOW_SECONDS, now - LONGEST_SPAN_SECONDS)
        start = track.reopened_from = end_of_window(oldest)
    elif state is None and start > -inf:  # its stream went on without it
        start = end_of_window(now) - WINDOW_SECONDS
    else:
        return start
    for each in [track] if state is None else state.tracks:
        _close_until(each, start)
    if state is not None:
        state.next_end = min(state.next_end, start + WINDOW_SECONDS)
    return start


def _close_until(track: Track, end: float) -> None:
    if (rtp := track.rtp) is not None:
        rtp.note_closed(end)
    if (loss := track.loss) is not None:
        loss.counters.note_closed(loss.row, end)
