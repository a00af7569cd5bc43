"""When each stream's next window closes."""

from collections import defaultdict
from math import inf
from typing import Any

import numpy as np

from qoemon.ledger.index import Index
from qoemon.ledger.track import Track
from qoemon.ledger.window_counters import LONGEST_SPAN_SECONDS, Seen, end_of_window
from qoemon.native import IntView, mixed
from qoemon.rooms.state import StreamState, placement_of, state_of
from qoemon.windows import WINDOW_SECONDS


class Schedule:
    """Streams by the end of their next window, so that only those that may be due are visited."""

    _calendar: Any
    _lists: int
    _serial: int

    def __init__(self) -> None:
        self._calendar = defaultdict(list)

    def add(self, state: StreamState, end: float) -> None:
        self._serial += 1
        state.calendar, state.serial = self._calendar, self._serial
        state.close_next_at(end)

    def earliest_end(self) -> float:
        end: float = min(self._calendar, default=inf)
        return end

    def until(self, end: float) -> list[StreamState]:
        """The streams whose next window ends then or before."""
        found: list[StreamState] = []
        self._lists += 1
        state: StreamState
        own_end: float
        for own_end in sorted(self._calendar):
            if own_end > end:
                break
            first = len(found)
            # A stream that moves on leaves its entry behind, and may come back to it.
            for state in self._calendar.pop(own_end):
                if state.next_end == own_end and state.listed_in != self._lists:
                    state.listed_in = self._lists
                    found.append(state)
            if len(found) > first:
                self._calendar[own_end] = found[first:]
        return found


def first_open_window(track: Track, now: float) -> float:
    """The end of the first that has something of the track, and has not been closed."""
    began, closed, rtp, loss = track.heard_at, -inf, track.rtp, track.loss
    if rtp is not None and rtp.shape is None:
        began, closed = rtp.first_at, rtp.counters.closed_until[rtp.row]
    elif loss is not None:
        began, closed = loss.began_at, loss.counters.closed_until[loss.row]
    if closed > -inf:
        is_reopened: bool = closed == placement_of(track).reopened_from
        began = closed if is_reopened else max(closed, now - WINDOW_SECONDS)
    return end_of_window(max(min(began, now), now - LONGEST_SPAN_SECONDS))


def due_streams(states: list[StreamState], end: float, now: float) -> list[StreamState]:
    """The streams whose next window ends then, but for calls in which some must wait."""
    due: list[StreamState] = []
    waiting = Index()
    for state in states:
        if state.next_end > end or now < state.deferred_until or waiting.get(_call_key(state)):
            continue
        if state.next_end == end and not _must_wait(state, end, now):
            due.append(state)
        elif state.seats is not None:
            waiting.put(_call_key(state), 1)
    return [state for state in due if not waiting.get(_call_key(state))]


def _call_key(state: StreamState) -> int:
    return mixed(state.call, 0) | 1


def stale_streams(states: list[StreamState], end: float, now: float) -> list[StreamState]:
    """Those that must be looked up before it can be said which are due."""
    found: list[StreamState] = []
    for state in states:
        if state.stale and state.next_end <= end:
            is_alone: bool = state.seats is None and _is_only_mirrored(state)
            if not (is_alone and (state.next_end < end or _must_wait(state, end, now))):
                found.append(state)
    return found


def _is_only_mirrored(state: StreamState) -> bool:
    """Then it is a call of its own, for which no other stream waits."""
    for track in state.tracks:
        if track.stats is not None or track.call_id is not None or track.transport.addressed:
            return False
    return True


def with_packets(states: list[StreamState], end: float) -> list[StreamState]:
    return [state for state in states if state.has_packets and state.next_end == end]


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


def stream_numbers(states: list[StreamState]) -> Any:
    """Columns of row, upstream, call, sender, receiver, fresh and screen."""
    count = len(states)
    numbers = np.zeros((7, count), np.int64)
    rows: IntView = numbers.reshape(-1)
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
            if track.described is not None and track.described.screen:
                rows[6 * count + place] = 1
    return numbers


def move_on(states: list[StreamState], end: float) -> None:
    """Ends these streams' window: whatever comes late is counted in the next."""
    for state in states:
        upstream, stream = state.upstream(), state.stream
        assert stream is not None
        stream.upstream = above = None if upstream is None else upstream.stream
        if above is not None:
            stream.sender = above.sender
        state.fresh = False
        state.close_next_at(end + WINDOW_SECONDS)
        for track in state.tracks:
            _close_until(track, end)


def note_empty(states: list[StreamState], end: float) -> None:
    """These streams had no media at all in the window that has just ended."""
    for state in states:
        for track in state.tracks:
            placement = placement_of(track)
            if placement.empty_until != end - WINDOW_SECONDS:
                placement.empty_from = end - WINDOW_SECONDS
            placement.empty_until = end


def reopen_empty(track: Track, since: float, now: float) -> float:
    """Windows that seemed empty will close again, now that they are known to hold an outage.

    Returns the start of the track's oldest open window.
    """
    placement, state, rtp, loss = placement_of(track), state_of(track), track.rtp, track.loss
    start = -inf if loss is None else loss.counters.closed_until[loss.row]
    start = start if rtp is None else rtp.counters.closed_until[rtp.row]
    if placement.empty_until == start:
        oldest = max(placement.empty_from - 1, since - WINDOW_SECONDS, now - LONGEST_SPAN_SECONDS)
        start = placement.reopened_from = end_of_window(oldest)
    elif state is None and start > -inf:  # its stream went on without it
        start = end_of_window(now) - WINDOW_SECONDS
    else:
        return start
    for each in [track] if state is None else state.tracks:
        _close_until(each, start)
    if state is not None and start + WINDOW_SECONDS < state.next_end:
        state.close_next_at(start + WINDOW_SECONDS)
    return start


def _close_until(track: Track, end: float) -> None:
    if (rtp := track.rtp) is not None:
        rtp.note_closed(end)
    if (loss := track.loss) is not None:
        loss.counters.note_closed(loss.row, end)
