"""Turns the budget's choices into work for one decoder process, and keeps its reports. No I/O."""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import count
from typing import cast

import numpy as np

from qoemon.counters import Counters
from qoemon.pictures.budget import Budget, Claim
from qoemon.pictures.interface import PictureReading
from qoemon.pictures.messages import Failure, Reply, Report, Start, Status, Work
from qoemon.pictures.parameter_sets import ParameterSets, collect
from qoemon.pictures.results import Results
from qoemon.wire.columns import Ints
from qoemon.wire.rtp import RtpPackets
from qoemon.wire.video_payload import NAL_FORMATS

_LAG_SECONDS = 3.0
_BARRED_SECONDS = 300.0
_LONGEST_PAUSE_SECONDS = 60.0


@dataclass(slots=True, eq=False)
class _Track(Claim):
    codec: str = ""
    parameter_sets: ParameterSets | None = None
    results: Results = field(default_factory=Results)
    turn: int = 0  # The one in progress, or 0.
    opened: bool = False  # Whether its latest turn came to a picture.
    highest_sequence: int = -(2**63)
    keyframe_timestamp: int | None = None
    crashes: int = 0
    barred_until: float = -math.inf


class Sampler:
    def __init__(self, budget_cores: float, counters: Counters) -> None:
        self.budget, self._counters = Budget(budget_cores), counters
        self.tracks: dict[int, _Track] = {}
        self._turns: dict[int, _Track] = {}
        self._turn_numbers = count(1)
        self._work = Work()
        self._unanswered: deque[float] = deque()  # The times of the work that is under way.
        self._now = self._sent_now = self._paused_until = -math.inf
        self._pause_seconds = 0.0

    def watch(self, track: int, codec: str, fmtp: str) -> None:
        known = self.tracks.get(track)
        self.forget(track)
        parameter_sets = ParameterSets(NAL_FORMATS[codec], fmtp) if codec in NAL_FORMATS else None
        if known and known.codec == codec and not fmtp:
            parameter_sets = known.parameter_sets
        self.tracks[track] = _Track(codec=codec, parameter_sets=parameter_sets)

    def forget(self, track: int) -> None:
        if state := self.tracks.pop(track, None):
            self._end_turn(state)
            self.budget.waiting.pop(state, None)

    def advance(self, now: float) -> None:
        self._now = max(self._now, now)
        for state in self.budget.advance(self._now, self._is_behind()):
            self._end_turn(cast(_Track, state))

    def feed(self, packets: RtpPackets, tracks: Ints, congested: bool = False) -> None:
        """Ignores tracks that it does not watch. `congested`: the decoder can take no more."""
        if not len(packets):
            return
        self.advance(float(packets.time.max()))
        # A packet that nobody decodes costs no Python.
        distinct, places = np.unique(tracks, return_inverse=True)
        states = [self.tracks.get(track, _UNWATCHED) for track in distinct.tolist()]
        collect(packets, [each.parameter_sets for each in states], places)
        # Packets that overtook a keyframe's first were passed over, and would look lost.
        highest = np.array([each.highest_sequence for each in states])
        in_time = packets.sequence >= highest[places]
        for row in np.flatnonzero(packets.keyframe & in_time & (not congested)):
            self._offer(states[places[row]], int(packets.timestamp[row]))
        np.maximum.at(highest, places, packets.sequence)
        for state, sequence in zip(states, highest.tolist(), strict=True):
            state.highest_sequence = sequence
        turns = np.array([each.turn for each in states])[places]
        if congested and turns.any():
            # With its turn ended, a track shows nothing of the packets that we dropped.
            self._counters.drops["decoder_queue"] += int(np.count_nonzero(turns))
            for state in states:
                self._end_turn(state)
        else:
            self._work.add(packets.select(turns > 0), turns[turns > 0])

    def take_work(self) -> Work | None:
        """What the decoder has yet to be told, which may be only the time."""
        ticking = self._turns and self._now > self._sent_now
        if not (ticking or self._work.starts or self._work.packets or self._work.stops):
            return None
        work, self._work = self._work, Work()
        work.now = self._sent_now = self._now
        self._unanswered.append(work.now)
        return work

    def take_outcome(self, outcome: Reply | Failure) -> None:
        self.budget.credit -= outcome.cost_seconds
        if isinstance(outcome, Failure):
            self._recover(outcome)
            return
        while self._unanswered and self._unanswered[0] <= outcome.now:
            self._unanswered.popleft()
        for turn, report in outcome.reports.items():
            if state := self._turns.get(turn):
                self._record(state, report, outcome.now)

    def reading(self, track: int, window_end: float) -> PictureReading:
        state = self.tracks.get(track, _UNWATCHED)
        why = Status.NO_TURN if state in self.budget.waiting else Status.NO_KEYFRAME
        if self._now < max(state.barred_until, self._paused_until):
            why = Status.DECODER_FAILED
        elif state.turn and state.results.frozen_seconds:
            why = Status.NO_FRAMES
        return state.results.reading(window_end, why)

    def _is_behind(self) -> bool:
        return bool(self._unanswered) and self._unanswered[0] < self._sent_now - _LAG_SECONDS

    def _offer(self, state: _Track, timestamp: int) -> None:
        if state is _UNWATCHED or timestamp == state.keyframe_timestamp:
            return
        state.keyframe_timestamp = timestamp
        barred = self._now < max(state.barred_until, self._paused_until)
        if barred or (self._turns and self._is_behind()) or not self.budget.offer(state):
            return
        state.turn = next(self._turn_numbers)
        self._turns[state.turn] = state
        # A viewer conceals a keyframe's gap from the picture before, which we lack. So one
        # damaged keyframe is passed over, and only lasting loss is scored in this harsher way.
        self._work.starts[state.turn] = Start(
            state.codec,
            bytes(state.parameter_sets or b""),
            self._now,
            keyframe_only=state not in self.budget.followed,
            whole_only=state.opened,
            encrypted=state.results.encrypted,
        )
        state.opened = False

    def _record(self, state: _Track, report: Report, now: float) -> None:
        state.results.add(report)
        if any(sample.status is Status.TOO_LARGE for sample in report.samples):
            self._counters.rejects["oversize_frame"] += 1
        if report.opening_seconds is not None:
            state.opened = True
            self.budget.opened(state, report.opening_seconds)
        if state in self.budget.followed:
            state.measure(report.running_seconds, now, report.least_cores)
        if report.finished:
            self._end_turn(state)

    def _recover(self, failure: Failure) -> None:
        self._counters.restarts["decoder"] += 1
        self._counters.drops["decoder_failed"] += failure.packets_lost
        self._unanswered.clear()
        if culprit := self._turns.get(failure.turn):
            culprit.crashes += 1
            if culprit.crashes > 1:  # Once may be chance, such as a kill from outside.
                culprit.barred_until = self._now + _BARRED_SECONDS
        for state in list(self._turns.values()):
            self._end_turn(state)
        # Starting a process costs CPU too, so failures in a row are answered ever more slowly.
        if self._now > self._paused_until + _LONGEST_PAUSE_SECONDS:
            self._pause_seconds = 0.0
        self._paused_until = self._now + self._pause_seconds
        self._pause_seconds = min(2 * self._pause_seconds + 2, _LONGEST_PAUSE_SECONDS)

    def _end_turn(self, state: _Track) -> None:
        if self._turns.pop(state.turn, None):
            self._work.stops.append(state.turn)
            self.budget.release(state)
            state.turn = 0


_UNWATCHED = _Track()
