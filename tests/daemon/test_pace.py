"""A daemon that is short of CPU, on a clock of the test's."""

import asyncio
import json
from collections import Counter

import pytest

from qoemon.clock import Clock
from qoemon.config import Settings
from qoemon.daemon import capacity, service
from qoemon.dialects.janus.follower import Follower
from qoemon.engine import Engine
from qoemon.export.records import records
from qoemon.inputs import Traffic
from qoemon.simulate import T0, Meeting, Person, Room, janus_events
from qoemon.simulate.crowds import busy_rooms, capture_of
from qoemon.sources import pace
from qoemon.sources.capture import CAPTURE
from tests.support.daemon import free_port

ROOM = Meeting(Room([Person("Ann"), Person("Ben")], 50))


class Starved:
    """Its time moves only when the test says."""

    def __init__(self, monkeypatch, **settings):
        self.now, self.windows, self.ended = T0, [], []
        monkeypatch.setattr(Clock, "now", lambda _: self.now)
        monkeypatch.setattr(Clock, "ahead_of_wall", lambda _: 0.0)
        real_sleep = asyncio.sleep
        monkeypatch.setattr(asyncio, "sleep", lambda _: real_sleep(0))
        usual = {"picture_budget_cores": 0, "history": "off", "gateway_addresses": ["10.0.0.1"]}
        self.daemon = service.Daemon(Settings(**usual, **settings))
        self.inlet = self.daemon.inlet
        monkeypatch.setattr(self.daemon.history, "apply", self._note)

    def _note(self, update):
        self.windows += records(update.windows, False) if update.windows else []
        self.ended += update.ended

    async def __aenter__(self):
        self._scoring = asyncio.create_task(self.daemon._keep_scoring())
        return await self.wait(0)

    async def __aexit__(self, *_):
        self._scoring.cancel()
        self.daemon.history.close()

    async def wait(self, seconds):
        self.now += seconds
        for _ in range(5):
            await asyncio.sleep(0)
        return self

    def is_unharmed(self, until):
        scored = [each["time"] - T0 for each in self.windows if (each["mos"] or 0) > 4.3]
        return not self.ended and sorted(scored) == sorted([*range(5, until + 1, 5)] * 4)


async def test_a_backlog_is_not_taken_for_silence(monkeypatch):
    capture = ROOM.capture()
    async with Starved(monkeypatch) as run:
        with run.inlet.pace.reading(T0) as progress:
            for second in range(47):
                await run.wait(25 if second == 12 else 0.1 if 12 < second < 39 else 1)
                datagrams = capture.between(T0 + second, T0 + second + 1).datagrams(100)
                run.inlet.take(Traffic(CAPTURE, datagrams))
                await progress.reach(T0 + second + 1, 0)
            await run.wait(0)
    assert run.is_unharmed(45)


async def test_a_daemon_with_a_third_of_the_cpu_that_it_needs_sheds_says_so_and_recovers(
    monkeypatch,
):
    rooms = busy_rooms(4, 2, 140, hurt=False, churn=False)
    capture, cpu_seconds, is_slow = capture_of(rooms), 0.0, False
    monkeypatch.setattr(capacity, "FEWEST_STREAMS", 4)
    monkeypatch.setattr(service.time, "thread_time", lambda: cpu_seconds)
    async with Starved(monkeypatch) as run:
        engine, status, real_step = run.daemon._engine, run.daemon.status, Engine._step

        def step(self, time):
            nonlocal cpu_seconds
            cost = 0.004 * engine.shedding.kept_streams * min(time - step.time, 1)
            step.time, cpu_seconds = time, cpu_seconds + cost
            run.now += cost * (48 if is_slow else 1)
            return real_step(self, time)

        step.time, sent, shed = T0, T0, {}
        monkeypatch.setattr(Engine, "_step", step)
        with run.inlet.pace.reading(T0) as progress:
            while run.now < T0 + 138:
                is_slow = 12 < run.now - T0 < 45
                run.inlet.take(Traffic(CAPTURE, capture.between(sent, run.now).datagrams(100)))
                await progress.reach(sent := run.now, 0)
                run.now += 0.25 * (run.inlet.pace.engine_time > sent - 0.5)
                await asyncio.sleep(0)
                shed[int(run.now - T0)] = (
                    status.counters.shed_calls,
                    " ".join(status.notices.current.values()),
                )
    assert max(calls for calls, _ in shed.values()) == 3
    assert any("short of CPU" in notice for _, notice in shed.values())
    counts = Counter(each["time"] - T0 for each in run.windows if each["mos"])
    assert (counts[10], counts[40], counts[135]) == (16, 4, 16)
    assert not any(each["blame"] or each["outage_seconds"] for each in run.windows)


async def test_after_a_stop_it_waits_for_what_is_posted_again(monkeypatch):
    async with Starved(monkeypatch, janus_events=f"127.0.0.1:{free_port()}") as run:
        janus, stopped = Follower(run.inlet.counters, 100), False
        for event in janus_events(ROOM):
            if (due := event["timestamp"] / 1e6) > T0 + 48:
                break
            if due > T0 + 12 and not stopped:
                stopped = True
                await run.wait(25)
                await run.wait(1.5)
            await run.wait(max(due - run.now, 0))
            for each in janus.take(json.dumps(event).encode(), run.now):
                run.inlet.take(each)
    assert run.is_unharmed(45)


async def test_a_source_waits_while_the_engine_has_too_much_of_it():
    steps = pace.Pace()
    steps.engine_time, half = 100.0, pace.MOST_QUEUED_BYTES // 2 + 1
    with steps.reading(100.0) as progress:
        for until in (100.2, 100.4, 100.6, 102.0):
            await asyncio.wait_for(progress.reach(until, half), 5)
        waiting = asyncio.create_task(progress.reach(103.0, half))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.shield(waiting), 0.05)
        steps.engine_time = steps.complete_until(110.0)
        await asyncio.wait_for(waiting, 5)
    assert (steps.engine_time, steps.complete_until(110.0)) == (103.0, 110.0)
