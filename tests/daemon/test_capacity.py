"""The daemon's choice of how many streams to score, against a made-up CPU."""

import random
from dataclasses import dataclass, field

import pytest

from qoemon.daemon.capacity import FEWEST_STREAMS, Capacity

STREAM_SECONDS, SHED_STREAM_SECONDS, STEP = 1e-5, 1e-6, 0.25


@dataclass
class Machine:
    """A whole core scores 100,000 streams. Half of the work comes as the windows close."""

    streams: int
    kept_streams: int
    cores: float = 1.0
    time: float = 0.0
    engine_time: float = 0.0
    most_lag: float = 0.0
    cuts: list = field(default_factory=list)

    def __post_init__(self):
        self.capacity, self._done = Capacity(self), 0.0

    def shed_down_to(self, streams):
        self.kept_streams = min(self.kept_streams, streams)
        self.cuts.append(self.time)

    def resume_up_to(self, streams):
        self.kept_streams = min(self.streams, max(streams, self.kept_streams))

    def _cost(self):
        scoring = self.kept_streams * STREAM_SECONDS * (STEP + 5 * (self.engine_time % 5 == 0)) / 2
        return scoring + (self.streams - self.kept_streams) * SHED_STREAM_SECONDS * STEP

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            self.time += STEP
            left = self.cores * STEP
            while self.engine_time < self.time and left >= (due := self._cost() - self._done):
                left, self._done, self.engine_time = left - due, 0.0, self.engine_time + STEP
                self.capacity.move_on(STEP)
            if self.engine_time < self.time:
                left, self._done = 0, self._done + left
            self.capacity.add(STEP, self.cores * STEP - left)
            self.capacity.add_rest(left / self.cores, 0)
            self.capacity.revise(
                self.kept_streams < self.streams, self.time - self.engine_time, False
            )
            self.most_lag = max(self.most_lag, self.time - self.engine_time)
        return self


@pytest.mark.parametrize("cores", [1, 0.3, 0.05])
def test_nothing_is_shed_of_a_load_that_fits(cores):
    streams = round(85_000 * cores)
    assert not Machine(streams, streams, cores).run(300).cuts


@pytest.mark.parametrize("seed", range(10))
def test_an_overload_is_cut_soon_and_for_good_and_all_returns_when_it_is_over(seed):
    draw = random.Random(seed)
    cores, load = draw.uniform(0.05, 0.2), draw.uniform(1.2, 4)
    machine = Machine(streams := round(100_000 * cores * load), streams).run(draw.uniform(10, 20))
    machine.cores = cores
    machine.run(300)
    assert machine.most_lag < 10 and machine.cuts[-1] < 60
    assert machine.kept_streams > 0.2 * 100_000 * cores
    machine.cores = 1.5
    assert machine.run(45).kept_streams == streams


def test_a_daemon_that_catches_up_after_a_hitch_sheds_nothing():
    machine = Machine(60_000, 60_000).run(20)
    machine.time += 8
    machine.capacity.add(8, 0.01)
    assert not machine.run(60).cuts


def test_a_few_streams_are_kept_however_little_cpu_there_is():
    assert Machine(5000, 5000, 0.001).run(120).kept_streams == FEWEST_STREAMS


def test_late_wake_ups_on_a_busy_host_shed_nothing_while_the_engine_keeps_up():
    machine = Machine(12_000, 12_000)
    for _ in range(400):
        # The listeners take a fifth of a core, the engine a little, and each rest ends 30 ms late.
        machine.capacity.add(STEP, 0.055)
        machine.capacity.add_rest(STEP - 0.035, 0.05)
        machine.capacity.move_on(STEP)
        machine.capacity.revise(False, 0.3, False)
    assert not machine.cuts
