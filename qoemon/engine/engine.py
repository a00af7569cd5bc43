"""Moves time on: takes each step's inputs, and closes and scores the windows that are complete."""

import math
from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from qoemon.blame import Blame
from qoemon.counters import Counters
from qoemon.engine.missed import withhold
from qoemon.engine.queue import STEP_SECONDS, Piece, Queue
from qoemon.engine.tracker import Options, Tracker
from qoemon.experience.audit import Audit
from qoemon.experience.columns import Experience
from qoemon.experience.findings import add_findings
from qoemon.experience.legs import add_legs
from qoemon.inference.window_end import add_inferred, look_while_waiting, settle_window
from qoemon.inputs import Input, Missed, Traffic
from qoemon.ledger import Closed
from qoemon.pictures.interface import Pictures
from qoemon.pictures.sizes import excuse_chosen_size
from qoemon.rooms.schedule import due_streams, move_on, note_empty, stream_numbers, with_packets
from qoemon.rooms.state import StreamState
from qoemon.scoring.scorer import Scorer
from qoemon.windows import GRACE_SECONDS, NO_MEDIA, WINDOW_SECONDS, Update, Windows
from qoemon.wire.demux import Content, demultiplex

BATCH_STREAMS = 1000
"""Windows come in batches of about this many, so that a daemon can read its sockets between."""
_PAUSE, PLACING = Update([]), Update([])
"""Pauses in long work. The second is in the work of finding streams and their calls."""
_NUMBERS = ("row", "upstream", "call", "sender", "receiver")


class Engine:
    def __init__(
        self,
        scorer: Scorer | None,
        options: Options,
        counters: Counters,
        pictures: Pictures | None = None,
    ) -> None:
        """With no scorer, windows have only what was measured."""
        self._tracker, self._queue = Tracker(options, counters, pictures), Queue()
        self._experience, self._scorer, self._blame = Experience(), scorer, Blame()
        self._audit = Audit(counters.rule_checks)
        self._counters, self._time = counters, -math.inf
        """All input from before this has been taken."""
        self.watched, self.shedding = self._tracker.feed.watched, self._tracker.shedding
        self.note_lag = self._tracker.streams.arrivals.note_lag

    def take(self, item: Input) -> None:
        """Queues an input. `advance` reads it when its time has come."""
        if isinstance(item, Traffic):
            if len(item.datagrams):
                datagrams, content = demultiplex(item.datagrams)
                counts = np.bincount(content, minlength=len(Content)).tolist()
                if counts[Content.OTHER]:
                    self._counters.rejects["not_rtp_or_rtcp"] += counts[Content.OTHER]
                has_messages = counts[Content.SIP] + counts[Content.HEP] > 0
                self._queue.add_traffic(Piece(item.origin, datagrams, content, has_messages))
        elif isinstance(item, Missed):
            self._tracker.missed.add(item)
        else:
            self._queue.add(item)

    def advance(self, now: float) -> Iterator[Update]:
        """Scores the windows that are complete by now. Input may be taken between updates.

        An update with nothing in it is a pause in long work.
        """
        tracker = self._tracker
        yield from (_PAUSE for _ in self.shedding.follow_limit(self._time))
        while True:
            # Nothing happens between one input and the next, but for a tick each second.
            first = max(self._queue.next_time(), self._time)
            tick = (
                math.floor(self._time - GRACE_SECONDS) + 1 + GRACE_SECONDS
                if tracker.busy
                else math.inf
            )
            step = (first // STEP_SECONDS + 1) * STEP_SECONDS if first < math.inf else first
            at_once = tick <= now and tick < math.inf and self._queue.has_one_order(tick)
            time = tick if at_once else min(step, tick)
            if time > now or time == math.inf:
                return
            self._time = time
            yield from self._step(time)
            if time % 1 == GRACE_SECONDS:
                yield from self._tick(time)

    def finish(self) -> Iterator[Update]:
        """Scores what is left and ends every stream. Time may then start anywhere."""
        self._tracker.keeps_idle = False
        yield from self.advance(math.inf)
        self._time, self._tracker.keeps_idle = -math.inf, True
        self._queue.restart()

    def _step(self, time: float) -> Iterator[Update]:
        for count, item in enumerate(self._queue.others_before(time), 1):
            self._tracker.take(item)
            if count % 500 == 0:
                yield _PAUSE
        pieces = list(self._queue.traffic_before(time))
        for piece in pieces:
            if piece.has_messages:
                self._tracker.take_messages(piece)
                yield _PAUSE
        for piece in pieces:
            self._tracker.take_media(piece)
            yield _PAUSE

    def _tick(self, now: float) -> Iterator[Update]:
        tracker, streams = self._tracker, self._tracker.streams
        yield from (PLACING for _ in tracker.settle(now))
        end = streams.schedule.earliest_end()
        while end + GRACE_SECONDS <= now:
            states = streams.schedule.until(end)
            yield from (PLACING for _ in streams.introduce(states, end, now))
            yield from (PLACING for _ in self.shedding.admit(now))
            look_while_waiting(with_packets(states, end), streams.live, end, now)
            due = due_streams(states, end, now)
            yield _PAUSE
            for batch in _batches(due):
                yield self._update(self._windows(batch, end, now))
            end = max(end + WINDOW_SECONDS, streams.schedule.earliest_end())
        if now % WINDOW_SECONDS == GRACE_SECONDS:
            yield from (_PAUSE for _ in tracker.expire(now))
        yield self._update(None)

    def _update(self, windows: Windows | None) -> Update:
        connections, self._tracker.connections = tuple(self._tracker.connections), []
        return Update(self._tracker.streams.take_ended(), windows, connections)

    def _windows(self, states: list[StreamState], end: float, now: float) -> Windows:
        settle_window(states, end, now)
        tracks, numbers = list(map(attrgetter("tracks"), states)), stream_numbers(states)
        closed = Closed(tracks, end, now, self._tracker.missed.sources(end))
        spans = add_inferred(closed, states, numbers, end)
        move_on(states, end)
        *numbers, fresh, screen = numbers
        columns = dict(zip(_NUMBERS, numbers, strict=True))
        columns |= {
            "end": np.full(len(states), end),
            "fresh": fresh > 0,
            "video.screen": screen > 0,
        }
        for name in ("source", "direction"):
            columns[name] = np.array(list(map(attrgetter(name), states)), object)
        windows = Windows(list(map(attrgetter("stream"), states)), columns)
        pictures = self._tracker.feed.read(windows, closed)
        self._experience.add(windows, closed)
        add_legs(windows, spans)
        empty = np.flatnonzero(windows["problem"] == NO_MEDIA).tolist()
        note_empty([states[place] for place in empty], end)
        self._tracker.feed.add(windows, closed, pictures)
        add_findings(windows, spans)
        self._audit.add(windows, spans)
        unsure = self._tracker.missed.find_unsure(windows, end, self.shedding.resumed_at)
        if self._scorer is not None:
            self._scorer.score(windows)
            if pictures:
                excuse_chosen_size(windows)
            self._blame.add(windows)
        if unsure is not None:
            withhold(windows, unsure)
        return windows


def _batches(states: list[StreamState]) -> Iterator[list[StreamState]]:
    """Cut only between calls."""
    states.sort(key=attrgetter("serial"))
    states.sort(key=attrgetter("call"))
    start = 0
    while start < len(states):
        stop = start + BATCH_STREAMS
        while stop < len(states) and states[stop].call == states[stop - 1].call:
            stop += 1
        yield states[start:stop]
        start = stop
