"""History's real process, killed and stopped while it works."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from qoemon.history import process, spool
from qoemon.history.database import Database
from qoemon.history.messages import Write
from qoemon.history.options import Options
from qoemon.history.query import Query
from qoemon.history.reading import Reader
from qoemon.history.service import HistoryService
from qoemon.windows import Update
from tests.history.gateway import Gateway
from tests.support.daemon import running, wait_for
from tests.support.made_up import T0, room, stream, windows


def history_pid(parent):
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        for pid in children.read_text().split():
            if b"history.worker" in Path(f"/proc/{pid}/cmdline").read_bytes():
                return int(pid)
    return None


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Fed:
    """The daemon's side, on a clock that the test turns, with the real process."""

    def __init__(self, place):
        self.now, self.place, self.streams = T0, str(place), room("red", ["Ann", "Bob"])
        self.status = Gateway().status
        self.service = HistoryService(Options(self.place, True), lambda: self.now)

    def play(self, count):
        for _ in range(count):
            self.now += 5
            scores = [4.0] * len(self.streams)
            self.service.apply(Update([], windows(self.streams.values(), self.now, scores)))

    def health(self):
        self.service.tick(self.status)
        return self.status.history

    def signal(self, number):
        os.kill(pid := self.service.process._process.pid, number)
        return pid

    def wait_until_written(self):
        wait_for(lambda: self.health().up and not self.health().queued_bytes, 60)

    def assert_each_window_is_stored_once(self):
        reader = Reader(Database(self.place, may_write=False), self.now, True)
        (call,) = reader.find(Query(room="red"))
        times = [each["time"] for each in reader.windows(call["call"], stream(0).id)]
        assert times == list(range(int(T0) + 5, int(self.now) + 1, 5))


@pytest.fixture
def fed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    made = []
    yield lambda place=tmp_path / "history.db": made.append(Fed(place)) or made[-1]
    for each in made:
        each.service.close()


def test_killed_as_it_writes_it_starts_again_and_loses_nothing(fed):
    gateway, rng = fed(), random.Random(0)
    for _ in range(2):
        gateway.play(100)
        queued = gateway.health().queued_bytes
        wait_for(lambda queued=queued: gateway.health().queued_bytes < queued)
        gateway.play(100)
        time.sleep(rng.uniform(0, 0.5))
        gateway.signal(signal.SIGKILL)
        wait_for(lambda: not gateway.health().up)
        gateway.wait_until_written()
    gateway.assert_each_window_is_stored_once()
    assert gateway.status.counters.restarts["history"] == 2
    assert gateway.status.counters.stage_seconds["history_process"] > 0


def test_a_batch_that_was_committed_just_before_a_kill_is_not_written_again(start, place):
    first, streams = start(place), room("red", ["Ann", "Bob"])
    sent, send = [], first.history_service.process.send
    first.history_service.process.send = lambda message: (sent.append(message), send(message))
    first.play(streams, 15)
    first.worker.queue_writer.adopt(first.worker.database())
    for number, write in enumerate(each for each in sent if isinstance(each, Write)):
        send(Write(1000 + number, write.batch))
    first.history_service.process.work()
    (call,) = first.find()
    assert len(first.reader().windows(call["call"], stream(0).id)) == 3


def test_one_that_stays_silent_is_replaced(fed, monkeypatch):
    gateway = fed()
    monkeypatch.setattr(process, "_STUCK_SECONDS", 2)
    gateway.signal(signal.SIGSTOP)
    gateway.play(3)
    wait_for(lambda: gateway.health() and gateway.status.counters.restarts["history"])
    monkeypatch.undo()
    gateway.wait_until_written()
    gateway.assert_each_window_is_stored_once()


def test_what_a_stopped_one_leaves_unwritten_waits_for_the_next_daemon(fed):
    first = fed()
    pid = first.signal(signal.SIGSTOP)
    first.play(3)
    first.service.close()
    assert spool.waiting(first.place) and not is_running(pid)
    fed().wait_until_written()
    first.assert_each_window_is_stored_once()
    assert spool.waiting(first.place) == []


def test_a_daemon_wakes_a_stopped_one_replaces_a_killed_one_and_takes_it_along():
    with running(history="off") as daemon:
        os.kill(first := history_pid(daemon.process.pid), signal.SIGSTOP)
        assert json.loads(daemon.get("/api/calls")[1])["calls"] == []
        assert history_pid(daemon.process.pid) == first
        os.kill(first, signal.SIGKILL)
        wait_for(lambda: "Earlier history was lost" in daemon.get("/api/calls")[1])
        assert daemon.total("qoemon_restarts_total", part="history") == 1
        os.kill(second := history_pid(daemon.process.pid), signal.SIGSTOP)
        daemon.process.kill()
        wait_for(lambda: not is_running(second))


def test_the_scoring_process_does_not_load_sqlalchemy():
    code = "import sys, qoemon.daemon.service; print('sqlalchemy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"
