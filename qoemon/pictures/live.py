"""Pictures for the daemon: no method waits for a decoder."""

import math
import threading
from collections import deque
from pathlib import Path
from queue import Empty, SimpleQueue

from qoemon.counters import Counters
from qoemon.pictures.interface import PictureReading
from qoemon.pictures.messages import Failure, Reply, Work
from qoemon.pictures.process import DecoderProcess, check_model
from qoemon.pictures.sampler import Sampler
from qoemon.wire.columns import Ints
from qoemon.wire.rtp import RtpPackets

QUEUE_BYTES = 16 << 20
IDLE_SECONDS = 60.0
_CORES_PER_PROCESS = 0.8  # A process has one thread, and needs slack to catch up after a burst.
_GATHER_SECONDS = 0.1
_STEP_SECONDS = 0.5  # Of packet time in one call, so that a backlog is answered bit by bit.


class _Lane:
    """A sampler, its decoder process, and the thread that waits on that process."""

    def __init__(self, budget_cores: float, model: Path | None, counters: Counters) -> None:
        self.sampler = Sampler(budget_cores, counters)
        self.process = DecoderProcess(model, measured=True)
        self._queue: SimpleQueue[tuple[Work, int]] = SimpleQueue()
        self._outcomes: deque[Reply | Failure] = deque()
        self._queued_bytes = self._done_bytes = 0  # Each has one writer, so needs no lock.
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def congested(self) -> bool:
        return self._queued_bytes - self._done_bytes > QUEUE_BYTES

    def collect(self) -> None:
        while self._outcomes:
            self.sampler.take_outcome(self._outcomes.popleft())

    def dispatch(self) -> None:
        if self._closing.is_set() or (work := self.sampler.take_work()) is None:
            return
        size = sum(packet.memory_bytes for packets in work.packets.values() for packet in packets)
        self._queued_bytes += size
        self._queue.put((work, size))
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="decoder", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._queue.put((Work(), 0))
        while self._thread and self._thread.is_alive():
            self.process.interrupt()
            self._thread.join(_GATHER_SECONDS)

    def _serve(self) -> None:
        backlog: deque[tuple[Work, int]] = deque()
        while not self._closing.is_set():
            if not backlog:
                try:
                    backlog.append(self._queue.get(timeout=IDLE_SECONDS))
                except Empty:
                    if not self.process.busy:
                        self.process.close()
                    continue
                if self._closing.wait(_GATHER_SECONDS):
                    break
            backlog.extend(self._queue.get() for _ in range(self._queue.qsize()))
            work, size = backlog.popleft()
            until = work.now + _STEP_SECONDS
            while backlog and backlog[0][0].now < until:
                later, later_size = backlog.popleft()
                work.extend(later)
                size += later_size
            # A turn that has ended meanwhile is not worth catching up on.
            work.stops += [turn for later, _ in backlog for turn in later.stops]
            self._outcomes.append(self.process.call(work))
            self._done_bytes += size
        self.process.close()


class LivePictures:
    def __init__(self, budget_cores: float, model: Path | None, counters: Counters) -> None:
        check_model(model)
        count = max(math.ceil(budget_cores / _CORES_PER_PROCESS), 1)
        self._lanes = [_Lane(budget_cores / count, model, counters) for _ in range(count)]

    def watch(self, track: int, codec: str, fmtp: str) -> None:
        self._lane_of(track).sampler.watch(track, codec, fmtp)

    def feed(self, packets: RtpPackets, tracks: Ints) -> None:
        for lane in self._lanes:
            lane.collect()
            lane.sampler.feed(packets, tracks, lane.congested)
            lane.dispatch()

    def reading(self, track: int, window_end: float) -> PictureReading:
        lane = self._lane_of(track)
        lane.collect()
        lane.sampler.advance(window_end)
        lane.dispatch()
        return lane.sampler.reading(track, window_end)

    def forget(self, track: int) -> None:
        lane = self._lane_of(track)
        lane.sampler.forget(track)
        lane.dispatch()

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()

    @property
    def cpu_seconds(self) -> float:
        """The CPU time of all decoder processes so far."""
        return sum(lane.process.cpu_seconds for lane in self._lanes)

    @property
    def spare_cores(self) -> float:
        """What would be left if every track were followed. It may be negative."""
        return sum(lane.sampler.budget.spare_cores for lane in self._lanes)

    def _lane_of(self, track: int) -> _Lane:
        """The lane that watches the track, or else the one with fewest tracks."""
        return min(
            self._lanes,
            key=lambda lane: (track not in lane.sampler.tracks, len(lane.sampler.tracks)),
        )
