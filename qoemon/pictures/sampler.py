"""Turns the budget's choices into work for one decoder process, and keeps its reports. No I/O."""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from qoemon.counters import Counters
from qoemon.pictures.budget import Budget, Grant
from qoemon.pictures.interface import PictureReading
from qoemon.pictures.messages import Failure, Packet, Reply, Report, Start, Status, Work
from qoemon.pictures.parameter_sets import ParameterSets
from qoemon.pictures.results import Results
from qoemon.pictures.roster import Roster
from qoemon.wire.columns import Ints
from qoemon.wire.rtp import RtpPackets
from qoemon.wire.video_payload import NAL_FORMATS

_LAG_SECONDS = 3.0
_BARRED_SECONDS = 300.0
_LONGEST_PAUSE_SECONDS = 60.0


@dataclass(slots=True)
class _Track:
    codec: str
    parameter_sets: ParameterSets | None
    turn: int = 0
    """The turn in progress, or 0."""
    keyframe_timestamp: int | None = None
    opened: bool = False
    """Whether its latest turn came to a picture."""
    results: Results = field(default_factory=Results)
    crashes: int = 0
    barred_until: float = -math.inf


class Sampler:
    def __init__(self, budget_cores: float, counters: Counters) -> None:
        self._budget, self._counters = Budget(budget_cores), counters
        self._roster = Roster()
        self._tracks: dict[int, _Track] = {}
        self._turns: dict[int, int] = {}  # The track of each turn in progress.
        self._turn_numbers = count(1)
        self._work = Work()
        self._unanswered: deque[float] = deque()  # The times of the work that is under way.
        self._now = self._sent_now = -math.inf
        self._pause_seconds = 0.0
        self._paused_until = -math.inf

    def __len__(self) -> int:
        return len(self._tracks)

    def __contains__(self, track: int) -> bool:
        return track in self._tracks

    def watch(self, track: int, codec: str, fmtp: str) -> None:
        known = self._tracks.get(track)
        self.forget(track)
        parameter_sets = ParameterSets(NAL_FORMATS[codec], fmtp) if codec in NAL_FORMATS else None
        if known and known.codec == codec and not fmtp:
            parameter_sets = known.parameter_sets
        self._tracks[track] = _Track(codec, parameter_sets)
        self._roster.add(track, codec)

    def forget(self, track: int) -> None:
        if track in self._tracks:
            self._end_turn(track)
            self._budget.forget(track)
            self._roster.remove(track)
            del self._tracks[track]

    def advance(self, now: float) -> None:
        self._now = max(self._now, now)
        for track in self._budget.advance(self._now, self._is_behind()):
            self._end_turn(track)

    def feed(self, packets: RtpPackets, tracks: Ints, congested: bool = False) -> None:
        """Ignores tracks that it does not watch. `congested`: the decoder can take no more."""
        packets, tracks, slots = self._roster.find(packets, tracks)
        if not len(packets):
            return
        self.advance(float(packets.time.max()))
        for row in np.flatnonzero(self._roster.hold_parameter_sets(packets, slots)).tolist():
            if parameter_sets := self._tracks[tracks[row]].parameter_sets:
                parameter_sets.read(packets.payload(row))
        # Packets that overtook this one were passed over, and would look lost.
        rows = np.flatnonzero(packets.keyframe & ~self._roster.overtaken(packets, slots))
        if not congested:
            keyframes = zip(tracks[rows].tolist(), packets.timestamp[rows].tolist(), strict=True)
            for track, timestamp in dict.fromkeys(keyframes):
                self._offer(track, timestamp)
        turns = self._roster.turns(slots)
        rows = np.flatnonzero(turns)
        if not len(rows):
            return
        if congested:
            # With its turn ended, a track shows nothing of the packets that we dropped.
            self._counters.drops["decoder_queue"] += len(rows)
            for track in set(tracks[rows].tolist()):
                self._end_turn(track)
        else:
            self._forward(packets.select(rows), turns[rows])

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
        self._budget.charge(outcome.cost_seconds)
        if isinstance(outcome, Failure):
            self._recover(outcome)
            return
        while self._unanswered and self._unanswered[0] <= outcome.now:
            self._unanswered.popleft()
        for turn, report in outcome.reports.items():
            if turn in self._turns:
                self._record(self._turns[turn], report, outcome.now)

    def reading(self, track: int, window_end: float) -> PictureReading:
        if track not in self._tracks:
            return PictureReading(Status.NO_KEYFRAME.value)
        return self._tracks[track].results.reading(window_end, self._why_unscored(track))

    @property
    def spare_cores(self) -> float:
        return self._budget.spare_cores

    def _is_behind(self) -> bool:
        sent = self._unanswered
        return bool(sent) and sent[0] < sent[-1] - _LAG_SECONDS

    def _why_unscored(self, track: int) -> Status:
        state = self._tracks[track]
        if self._now < max(state.barred_until, self._paused_until):
            return Status.DECODER_FAILED
        if state.turn and state.results.frozen_seconds:
            return Status.NO_FRAMES
        return Status.NO_TURN if self._budget.is_waiting(track) else Status.NO_KEYFRAME

    def _offer(self, track: int, timestamp: int) -> None:
        state = self._tracks[track]
        if timestamp == state.keyframe_timestamp:
            return
        state.keyframe_timestamp = timestamp
        if self._now < max(state.barred_until, self._paused_until):
            return
        if self._turns and self._is_behind():
            return
        if grant := self._budget.offer(track):
            self._stop_decoding(track)
            state.turn = next(self._turn_numbers)
            self._turns[state.turn] = track
            self._roster.set_turn(track, state.turn)
            # A viewer conceals a keyframe's gap from the picture before, which we lack. So one
            # damaged keyframe is passed over, and only lasting loss is scored in this harsher way.
            self._work.starts[state.turn] = Start(
                state.codec,
                bytes(state.parameter_sets or b""),
                self._now,
                keyframe_only=grant is Grant.KEYFRAME,
                whole_only=state.opened,
                encrypted=state.results.encrypted,
            )
            state.opened = False

    def _forward(self, packets: RtpPackets, turns: Ints) -> None:
        data = packets.data.data
        ends = packets.payload_offset + packets.payload_captured
        spans = zip(packets.payload_offset.tolist(), ends.tolist(), strict=True)
        payloads = (bytes(data[start:end]) for start, end in spans)
        columns = (
            packets.time,
            packets.sequence,
            packets.timestamp,
            packets.marker,
            packets.keyframe,
        )
        rows = map(Packet, *(column.tolist() for column in columns), payloads)
        for turn, packet in zip(turns.tolist(), rows, strict=True):
            self._work.packets.setdefault(turn, []).append(packet)

    def _record(self, track: int, report: Report, now: float) -> None:
        state = self._tracks[track]
        state.results.add(report)
        if any(sample.status is Status.TOO_LARGE for sample in report.samples):
            self._counters.rejects["oversize_frame"] += 1
        if report.opening_seconds is not None:
            state.opened = True
            self._budget.opened(track, report.opening_seconds)
        self._budget.measured(track, report.running_seconds, now, report.least_cores)
        if report.finished:
            self._end_turn(track)

    def _recover(self, failure: Failure) -> None:
        self._counters.restarts["decoder"] += 1
        self._unanswered.clear()
        self._counters.drops["decoder_failed"] += failure.packets_lost
        if failure.turn in self._turns:
            # Once may be chance, such as a kill from outside.
            culprit = self._tracks[self._turns[failure.turn]]
            culprit.crashes += 1
            if culprit.crashes > 1:
                culprit.barred_until = self._now + _BARRED_SECONDS
        for track in list(self._turns.values()):
            self._end_turn(track)
        # Starting a process costs CPU too, so failures in a row are answered ever more slowly.
        if self._now > self._paused_until + _LONGEST_PAUSE_SECONDS:
            self._pause_seconds = 0.0
        self._paused_until = self._now + self._pause_seconds
        self._pause_seconds = min(2 * self._pause_seconds + 2, _LONGEST_PAUSE_SECONDS)

    def _end_turn(self, track: int) -> None:
        self._stop_decoding(track)
        self._budget.release(track)

    def _stop_decoding(self, track: int) -> None:
        state = self._tracks[track]
        if state.turn:
            self._work.stops.append(state.turn)
            del self._turns[state.turn]
            state.turn = 0
            self._roster.set_turn(track, 0)
