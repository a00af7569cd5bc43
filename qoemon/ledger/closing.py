"""Says which streams' windows are complete, and copies their counters out as tables."""

from math import inf, isnan, nan
from typing import Any

import numpy as np

from qoemon.inputs import Vantage
from qoemon.ledger.index import Index
from qoemon.ledger.intake import WHOLE_AGAIN_SECONDS
from qoemon.ledger.loss_counter import LossCounter
from qoemon.ledger.rtp_stream import AUDIO, VIDEO, RtpStreamState
from qoemon.ledger.stats_deltas import READINGS
from qoemon.ledger.track import StreamState, Track, upstream_of
from qoemon.ledger.transport import TransportDirection
from qoemon.ledger.window_counters import LONGEST_SPAN_SECONDS, Counted, Seen
from qoemon.native import FloatTable, IntView, mixed
from qoemon.windows import GRACE_SECONDS, WINDOW_SECONDS

BY_PACKETS, BY_REPORTS, BY_GATEWAY, BY_BROWSER = range(4)
_REPORT_SECONDS = 8.0
_SUMMED = (Seen.PACKETS, Seen.MISSING, Seen.LATE, Seen.RESENT, Seen.NACKS)


def due_streams(states: list[StreamState], end: float, now: float) -> list[StreamState]:
    """The streams whose next window ends then, but for calls in which some must wait."""
    due: list[StreamState] = []
    waiting = Index()
    for state in states:
        if state.next_end > end or waiting.get(_call_key(state)):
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
    awaited = False
    for track in state.tracks:
        awaited = awaited or _awaits_reading(track, end, now)
    for track in state.tracks if awaited else []:
        # Nothing more will come from the far side of an outage.
        if (packets := track.rtp) is not None:
            packets.transport.look_for_outage(packets, now)
            if packets.counters.value(packets.row, end, Seen.OUTAGE_SECONDS) > 1:
                return False
    return (awaited and now < end + LONGEST_SPAN_SECONDS) or now < state.held_until


def _awaits_reading(track: Track, end: float, now: float) -> bool:
    loss, packets = track.loss, track.rtp
    if loss is None or track.ended or now >= loss.time + loss.patience_seconds:
        return False
    if loss.time >= end:  # but its last gaps may yet be repaired
        return loss.time < end + 1 and loss.open_lost > 0 and track.stats is not None
    if packets is None or not packets.counters.value(packets.row, end, Seen.PACKETS):
        return True
    # Where gaps have been showing all that the receiver reports, waiting only delays an alarm.
    gaps_tell = packets.counters.value(packets.row, end, Seen.MISSING) > 0
    return not (packets.transport.ends_here or (gaps_tell and loss.missed_at < loss.time))


class Closed:
    """One window of some streams."""

    tables: dict[tuple[int, int], Any]
    """By role and way, where any stream has such evidence. Column 0 is 1 for those that do."""
    codecs: dict[int, Any]
    videos: dict[int, Track]
    """By place, those whose codec can be read."""
    numbers: Any
    """Columns of row, upstream, call, sender, receiver, fresh and screen."""
    _end: float
    _now: float
    _count: int
    _dropped: set[str]

    def __init__(
        self, states: list[StreamState], end: float, now: float, dropped: set[str]
    ) -> None:
        """`dropped` has the sources of which qoemon missed some input in the window."""
        self._end, self._now, self._count, self._dropped = end, now, len(states), dropped
        self.tables, self.videos = {}, {}
        self.codecs = {role: np.full(self._count, None) for role in (AUDIO, VIDEO)}
        self.numbers = np.zeros((7, self._count), np.int64)
        for state in states:
            for track in state.tracks:
                if (packets := track.rtp) is not None:
                    heard_until = min(
                        now, max(packets.transport.heard_at, packets.transport.reverse.heard_at)
                    )
                    packets.transport.look_for_outage(packets, now)
                    if (source := upstream_of(track)) is not None and source.rtp is not None:
                        packets.look_for_starving(source.rtp, now)
                        packets.redundancy = max(packets.redundancy, source.rtp.redundancy)
                    packets.settle(now if packets.transport.heard_at > end else heard_until)
                    packets.frames.book_damage(min(end, max(packets.advanced_at, end - 60)))
        for way in range(4):
            self._fill(states, VIDEO, way)
            self._fill(states, AUDIO, way)
        self._number(states)

    def _number(self, states: list[StreamState]) -> None:
        rows: IntView = self.numbers.reshape(-1)
        count = self._count
        for place in range(count):
            state: StreamState = states[place]
            upstream, stream = state.upstream(), state.stream
            assert stream is not None
            sender = state.sender
            if upstream is not None and (above := upstream.stream) is not None:
                stream.upstream, sender = above, upstream.sender
                stream.sender = above.sender
            else:
                stream.upstream = upstream = None
            rows[place], rows[count + place] = state.row, -1 if upstream is None else upstream.row
            rows[2 * count + place], rows[3 * count + place] = state.call, sender
            rows[4 * count + place], rows[5 * count + place] = state.receiver, state.fresh
            state.fresh, state.next_end = False, self._end + WINDOW_SECONDS
            for track in state.tracks:
                if track.codec is not None:
                    self.codecs[track.role][place] = track.codec
                if track.described is not None and track.described.screen:
                    rows[6 * count + place] = 1
                if (packets := track.rtp) is not None:
                    packets.note_closed(self._end)
                if (loss := track.loss) is not None:
                    loss.counters.note_closed(loss.row, self._end)

    def _fill(self, states: list[StreamState], role: int, way: int) -> None:
        """Of simulcast layers the largest counts. Tracks that follow one another add up."""
        out: FloatTable = np.zeros((0, 0))
        place = -1
        for state in states:
            place += 1
            best: Track | None = None
            most = -1.0
            for track in state.tracks:
                if track.role == role and (weight := self._weight(track, way)) > most:
                    best, most = track, weight
            if best is None:
                continue
            if not len(out):
                width = Seen.LIVE_SECONDS + 1 if way == BY_PACKETS else Counted.READINGS + READINGS
                out = self.tables[role, way] = np.zeros((width, self._count)).T
            out[place, 0] = 1
            for track in state.tracks:
                if track.role == role and self._weight(track, way) >= 0:
                    self._add(out, place, track, best, way)
            if way == BY_PACKETS:
                self._describe_packets(out, place, best)
            else:
                self._describe_loss_counter(out, place, best)

    def _weight(self, track: Track, way: int) -> float:
        """Below 0 if the track has no such evidence."""
        packets, loss, told = track.rtp, track.loss, track.stats
        if way == BY_PACKETS:
            if packets is None or packets.shape is not None:
                return -1
            stalled = packets.counters.value(packets.row, self._end, Seen.OUTAGE_SECONDS)
            size = packets.counters.value(packets.row, self._end, Seen.BYTES)
            return size + stalled + 1 / (2 + max(self._now - packets.advanced_at, 0.0))
        own = BY_REPORTS
        if told is not None:
            own = BY_BROWSER if told.vantage in (Vantage.SENDER, Vantage.RECEIVER) else BY_GATEWAY
        if own != way or (loss is None and (track.sender is None or packets is not None)):
            return -1
        if loss is None:
            return 0
        stalled = loss.counters.value(loss.row, self._end, Counted.OUTAGE_SECONDS)
        count = loss.counters.value(loss.row, self._end, Counted.EXPECTED)
        return count + stalled / 10 + 0.1 / (2 + max(self._now - loss.flowed_at, 0.0))

    def _add(self, out: FloatTable, place: int, track: Track, best: Track, way: int) -> None:
        packets, lead = track.rtp, best.rtp
        if way == BY_PACKETS and packets is not None and lead is not None:
            overlap = min(packets.advanced_at, lead.advanced_at)
            if track is best or overlap < max(packets.first_at, lead.first_at) + 0.1:
                packets.counters.close(packets.row, self._end, out, place)
        elif way != BY_PACKETS and (loss := track.loss) is not None:
            other = best.loss
            assert other is not None
            overlap = min(loss.flowed_at, other.flowed_at)
            apart = way == BY_REPORTS and overlap < max(loss.began_at, other.began_at) + 0.1
            if track is best or apart:
                loss.counters.close(loss.row, self._end, out, place)

    def _describe_packets(self, out: FloatTable, place: int, track: Track) -> None:
        packets = track.rtp
        assert packets is not None
        transport, end, payloads = packets.transport, self._end, packets.payloads
        # One of the two is no journey at all.
        rtt = (
            transport.reverse.rtt_seconds if isnan(transport.rtt_seconds) else transport.rtt_seconds
        )
        rtt = transport.reverse.rtt_seconds if transport.reverse.rtt_seconds > rtt else rtt
        out[place, Seen.SSRC], out[place, Seen.CLOCK_RATE] = track.ssrc, packets.clock_rate
        out[place, Seen.BUFFER_SECONDS] = packets.playout.buffer_seconds
        out[place, Seen.RTT_SECONDS] = rtt
        out[place, Seen.REPAIRS] = packets.playout.adaptive = packets.asks_for_repairs()
        out[place, Seen.DROPPED] = bool(self._dropped) and track.origin.source in self._dropped
        out[place, Seen.ANSWERED] = transport.is_answered(end)
        out[place, Seen.STALLS_SHOW] = transport.shows_stalls()
        out[place, Seen.UNHEARD] = self._is_unheard(track, packets.flowing_since)
        out[place, Seen.FORWARDED] = not transport.addressed
        start = max(end - WINDOW_SECONDS, packets.first_at)
        out[place, Seen.LIVE_SECONDS] = min(end, self._now) - start
        paused = packets.first_at < end < packets.advanced_at + 2 * WINDOW_SECONDS
        out[place, Seen.PAUSED] = paused and not out[place, Seen.PACKETS]
        if payloads is not None:
            out[place, Seen.CUT] = end - packets.cut_at < WHOLE_AGAIN_SECONDS
            if payloads.codec:
                self.videos[place] = track
        if transport.encrypted and transport.totals_end != end:
            _sum_transport(transport, end)
        for column in range(5):
            out[place, Seen.ALL_PACKETS + column] = transport.totals[column]

    def _describe_loss_counter(self, out: FloatTable, place: int, track: Track) -> None:
        loss, sender, told = track.loss, track.sender, track.stats
        out[place, Counted.SSRC] = nan if track.ssrc < 0 else track.ssrc
        out[place, Counted.PACKET_BYTES] = nan if sender is None else sender.packet_bytes
        out[place, Counted.JITTER_SECONDS] = out[place, Counted.RTT_SECONDS] = nan
        if loss is None:
            assert sender is not None
            sends = sender.sending_since > self._end - WINDOW_SECONDS - _REPORT_SECONDS
            out[place, Counted.UNREPORTED] = sends and sender.time > self._end - WINDOW_SECONDS
            out[place, Counted.UNHEARD] = sends and self._is_unheard(track, sender.sending_since)
            return
        out[place, Counted.JITTER_SECONDS] = _jitter_seconds(track, loss)
        out[place, Counted.RTT_SECONDS] = loss.rtt_seconds
        out[place, Counted.REPAIRS] = loss.asks or told is not None or track.transport.is_browser
        out[place, Counted.CLOCK_RATE] = track.clock_rate
        out[place, Counted.MISSES] = loss.missed_at > loss.time - 2 * WINDOW_SECONDS
        if told is not None:
            out[place, Counted.VANTAGE] = told.vantage
            told.mark_unknown(out, place)

    def _is_unheard(self, track: Track, sending_since: float) -> bool:
        """Whether the receiver has said twice that it hears no one, and once well after a start."""
        transport = track.sender_transport
        if transport is None or transport.unheard_until < track.transport.unheard_until:
            transport = track.transport
        since = max(transport.unheard_from + GRACE_SECONDS, sending_since + 2)
        return transport.unheard_until > max(since, self._end - WINDOW_SECONDS - _REPORT_SECONDS)


def _jitter_seconds(track: Track, loss: LossCounter) -> float:
    if track.stats is not None or isnan(loss.jitter):
        return loss.jitter
    return loss.jitter / track.clock_rate if track.clock_rate else nan


def _sum_transport(transport: TransportDirection, end: float) -> None:
    transport.totals_end = end
    packets: RtpStreamState
    for place in range(5):
        column: int = _SUMMED[place]
        transport.totals[place] = 0
        for packets in transport.media:
            if packets.role == VIDEO:
                transport.totals[place] += packets.counters.value(packets.row, end, column)


def expired(tracks: list[Track | None], now: float) -> list[Track]:
    """Those that have ended or fallen idle, and whose last window has been closed."""
    found = []
    for track in tracks:
        if track is None or track.expires_at(now) > now:
            continue
        state = track.state
        if state is None or state.next_end - WINDOW_SECONDS > track.last_heard():
            found.append(track)
    return found
