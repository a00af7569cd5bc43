"""As a window closes: books what is still going on, and collects each stream's spans."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from qoemon.findings import PACKETS_PAUSED, REPORTS_STALLED
from qoemon.inference.ice_checks import is_silent
from qoemon.inference.jitter_buffer import buffer_of
from qoemon.inference.lip_sync import capture_delay
from qoemon.inference.receiver_reports import reports_no_source
from qoemon.inference.relayed_loss import discount_relayed_loss
from qoemon.inference.sequence_gaps import LONGEST_GAP_SECONDS, settle_gaps
from qoemon.inference.spans import OUTAGE, PAUSE, Span, Spans
from qoemon.inference.transport_detectors import detectors_of
from qoemon.ledger.closing import (
    BY_BROWSER,
    BY_PACKETS,
    BY_REPORTS,
    REPORT_SECONDS,
    Closed,
    adds_to,
    way_of,
)
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.track import IDLE_SECONDS, Track
from qoemon.ledger.window_counters import LONGEST_SPAN_SECONDS, Counted, Seen
from qoemon.native import FloatTable
from qoemon.rooms.schedule import awaits_reading
from qoemon.rooms.state import StreamState, state_of, upstream_of
from qoemon.windows import WINDOW_SECONDS

_LONGEST_OUTAGE_SECONDS = 35.0
"""A gateway has given up on a silent peer by then: consent expires after 30 s (RFC 7675 §5.1)."""
_LONGEST_DEFERRED_SECONDS = LONGEST_SPAN_SECONDS - WINDOW_SECONDS
"""The counters of older windows would be overwritten."""
_LEAST_PAUSE_SECONDS = 2.5
"""A still screen sends a frame each second (libwebrtc, frame_cadence_adapter.h)."""


def look_while_waiting(
    due: list[StreamState], states: Iterable[StreamState], end: float, now: float
) -> None:
    """A stream need not wait for a report that an outage keeps away, so that is booked early."""
    _defer_silent_viewers(due, states, now)
    state: StreamState
    for state in due:
        waits: bool = now >= state.deferred_until and awaits_reading(state, end, now)
        for track in state.tracks if waits else []:
            if track.rtp is not None:
                detectors_of(track.transport).look_for_outage(track.rtp, now)


def _defer_silent_viewers(
    due: list[StreamState], states: Iterable[StreamState], now: float
) -> None:
    """A person whose link is dead only toward the gateway is as silent as one who is cut off.

    Their uplink raises the alarm at once. What they received is decided when they are heard again.
    """
    silent: set[int] | None = None
    state: StreamState
    for state in due:
        for track in state.tracks:
            transport = track.transport
            if track.rtp is None or transport.ends_here or transport.closed:
                continue
            heard_at = transport.reverse.heard_at
            if not 1 < transport.heard_at - heard_at < _LONGEST_DEFERRED_SECONDS:
                continue
            if silent is None:
                silent = {each.sender for each in states if _has_fallen_silent(each, now)}
            if state.receiver in silent and detectors_of(transport).defer(transport):
                state.defer(min(now + 2, heard_at + _LONGEST_DEFERRED_SECONDS))


def _has_fallen_silent(state: StreamState, now: float) -> bool:
    for track in state.tracks:
        if track.rtp is not None and track.transport.ends_here and state.sender >= 0:
            heard_at = track.transport.heard_at
            if now - heard_at > 1 and heard_at - track.rtp.advanced_at < 1:
                return True
    return False


def settle_window(states: list[StreamState], end: float, now: float) -> None:
    for state in states:
        for track in state.tracks:
            if (rtp := track.rtp) is None:
                continue
            transport, source = track.transport, upstream_of(track)
            detectors = detectors_of(transport)
            detectors.look_for_outage(rtp, now)
            if source is not None and source.rtp is not None:
                detectors.look_for_withheld(track, source.rtp, now)
                rtp.expect_redundancy(source.rtp.redundancy)
            heard_until = min(now, max(transport.heard_at, transport.reverse.heard_at))
            settle_gaps(rtp, now if transport.heard_at > end else heard_until)
            rtp.frames.book_damage(min(end, max(rtp.advanced_at, end - 2 * LONGEST_SPAN_SECONDS)))
            _look_for_pause(rtp, min(end, transport.heard_at), end)


def _look_for_pause(rtp: RtpStreamState, until: float, end: float) -> None:
    since = rtp.advanced_at
    if rtp.flowing_since > end - WINDOW_SECONDS and until - since < _LEAST_PAUSE_SECONDS:
        since, until = rtp.paused_at, rtp.flowing_since
    if until - since >= _LEAST_PAUSE_SECONDS:
        spans = buffer_of(rtp).own_spans()
        spans.book_new(PACKETS_PAUSED, PAUSE, since, until)


def add_inferred(
    closed: Closed, states: list[StreamState], numbers: Any, end: float
) -> dict[Any, list[Span]]:
    """Fills the columns that are marked as inferred. Returns spans by role, way and place.

    `numbers` are those of `stream_numbers`.
    """
    found: dict[Any, list[Span]] = {}
    for (role, way), leads in closed.leads.items():
        out: FloatTable = closed.tables[role, way]
        for place in range(len(states)):
            lead: Track | None = leads[place]
            if lead is None:
                continue
            spans = _spans_of_stream(states[place], lead, way, end)
            if _describe(out, place, lead, way, end):
                span = Span()
                span.rule, span.kind, span.seconds = REPORTS_STALLED, OUTAGE, WINDOW_SECONDS
                span.start, span.end, spans = end - WINDOW_SECONDS, end, [*(spans or ()), span]
            if spans:
                found[role, way, place] = spans
    if (audio := closed.tables.get((AUDIO, BY_BROWSER))) is not None:
        has_viewers = np.isin(numbers[0], numbers[1])
        discount_relayed_loss(audio, closed.tables.get((VIDEO, BY_BROWSER)), has_viewers)
    return found


def _spans_of_stream(state: StreamState, lead: Track, way: int, end: float) -> list[Span] | None:
    found: list[Span] | None = None
    for track in state.tracks:
        spans: Spans | None = None
        if track.role == lead.role and way == BY_PACKETS and track.rtp is not None:
            spans = buffer_of(track.rtp).spans
        elif track.role == lead.role and track.loss is not None and way_of(track) == way:
            spans = track.loss.inferred
        if spans is not None and spans.open:
            taken = spans.take_until(end)
            found = [*(found or ()), *taken] if adds_to(track, lead, way) else found
    return found


def _describe(out: FloatTable, place: int, lead: Track, way: int, end: float) -> bool:
    """Says whether packets were sent to a receiver that reports no source."""
    rtp, sender = lead.rtp, lead.sender
    if way == BY_PACKETS and rtp is not None:
        buffer = buffer_of(rtp)
        out[place, Seen.BUFFER_SECONDS] = buffer.seconds
        out[place, Seen.CAPTURE_DELAY_SECONDS] = capture_delay(lead, end)
        paused: bool = rtp.first_at < end < rtp.advanced_at + 2 * WINDOW_SECONDS
        out[place, Seen.PAUSED] = paused and not out[place, Seen.PACKETS]
        out[place, Seen.STALLS_SHOW] = detectors_of(lead.transport).shows_stalls()
        out[place, Seen.NO_SOURCE] = reports_no_source(lead, rtp.flowing_since, end)
        return bool(out[place, Seen.NO_SOURCE])
    if way == BY_REPORTS and lead.loss is None and sender is not None:
        sends: bool = sender.sending_since > end - WINDOW_SECONDS - REPORT_SECONDS
        out[place, Counted.NO_SOURCE] = sends and reports_no_source(lead, sender.sending_since, end)
        return bool(out[place, Counted.NO_SOURCE])
    return False


def last_heard(track: Track) -> float:
    """A video that the gateway withholds is kept for as long as its viewer waits for it."""
    rtp = track.rtp
    if rtp is None or track.ended:
        return track.heard_at
    return max(track.heard_at, rtp.advanced_at, buffer_of(rtp).withheld_until)


def expired(tracks: list[Track | None], now: float) -> list[Track]:
    """Those that have ended or fallen idle, and whose last window has been closed."""
    found = []
    for track in tracks:
        if track is None or _expires_at(track, now) > now:
            continue
        state = state_of(track)
        if state is None or state.next_end - WINDOW_SECONDS > last_heard(track):
            found.append(track)
    return found


def may_resume(track: Track, now: float) -> bool:
    """Whether its next packet could still show, by its sequence number, that it never stopped."""
    rtp = track.rtp
    if rtp is None or rtp.role not in (AUDIO, VIDEO) or track.ended or track.transport.closed:
        return False
    if track.is_shed:
        return False
    return now - rtp.advanced_at < LONGEST_GAP_SECONDS


def _expires_at(track: Track, now: float) -> float:
    if track.ended:
        return track.heard_at
    if track.is_shed:
        return last_heard(track) + IDLE_SECONDS
    if track.stats is not None and track.loss is not None:
        return track.loss.flowed_at + max(IDLE_SECONDS, track.loss.patience_seconds)
    if track.rtp is not None and is_silent(track.transport, now):
        return last_heard(track) + _LONGEST_OUTAGE_SECONDS
    slow = track.loss.patience_seconds + IDLE_SECONDS / 2 if track.loss is not None else 0
    return last_heard(track) + max(IDLE_SECONDS, slow)
