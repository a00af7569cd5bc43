"""Simulated days of clean, churning rooms through the engine, the exporter and history.

Each day has one busy spell, so that a week takes minutes. History keeps two days.
"""

import ctypes
import gc
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import loads
from benchmarks.rows import Row
from qoemon.counters import Counters
from qoemon.engine import Engine, Options
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.prometheus import Scrape
from qoemon.export.status import Status
from qoemon.history import options
from qoemon.history.service import HistoryService
from qoemon.inputs import Origin, Traffic
from qoemon.notices import Notices
from qoemon.scoring.scorer import Scorer
from qoemon.simulate import SFUS, T0, Camera, Microphone, Person, Room, capture_of
from tests.deploy.test_rules import RULES, is_read, series
from tests.history.gateway import InProcess

_DAYS, _KEPT_DAYS, _DAY_SECONDS = 7, 2, 86_400
_ROOMS_A_DAY, _BUSY_SECONDS, _QUIET_SECONDS, _SCRAPE_SECONDS = 12, 600, 420, 15
_MOST_GROWTH, _SMALL_OBJECT_BYTES = 0.05, 64
_MALLINFO_FIELDS = "arena chunks fast regions mapped unused fast_bytes used free top"


class _Mallinfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in _MALLINFO_FIELDS.split()]


def rooms_of(day):
    """People come and go, mute, turn their cameras off, and hide their tiles."""
    rng = np.random.default_rng(day)
    for number in range(_ROOMS_A_DAY):
        seconds = rng.uniform(40, 300)

        def sometimes(seconds=seconds):
            return [tuple(np.sort(rng.uniform(10, seconds, 2)))] * int(rng.random() < 0.3)

        people = [
            Person(
                f"person {day}.{number}.{place}",
                Camera(300_000, 20, 360, 1 + 2 * (place % 2), off=sometimes()),
                Microphone(muted=sometimes(), dtx=rng.random() < 0.5),
                rtt_seconds=rng.uniform(0.01, 0.1),
                joins=rng.uniform(0, seconds / 3) * (place > 1),
                leaves=rng.uniform(seconds / 2, 2 * seconds),
                hides=sometimes(),
            )
            for place in range(rng.integers(2, 5))
        ]
        start = T0 + day * _DAY_SECONDS + rng.uniform(0, _BUSY_SECONDS - seconds)
        yield Room(people, seconds, str(number), start, SFUS[number % len(SFUS)])


class Gateway:
    """The daemon's parts, on a clock of the soak's."""

    def __init__(self, store):
        self.now, counters = T0, Counters()
        counters.start_at_zero(["capture"])
        kept = options.Options(str(store), True, options.Limits(_KEPT_DAYS * _DAY_SECONDS))
        self.history = HistoryService(kept, lambda: self.now, None, InProcess)
        self.engine = Engine(Scorer(), Options(id_key=self.history.id_key), counters)
        self.status = Status(Board(500), Fleet(["capture"]), counters, Notices())
        self.status = replace(self.status, calls=self.history.call_ids)
        self.windows = self.blamed = 0

    def advance(self, now):
        self.now = now
        for update in self.engine.advance(now):
            self.status.apply(update)
            self.history.apply(update)
            if update.windows:
                self.windows += np.isfinite(update.windows["mos"]).sum()
                self.blamed += update.windows["blame"].astype(bool).sum()
        self.history.tick(self.status)
        self.history.process.work()

    def stored_bytes(self):
        database = self.history.process.worker.database()
        with database.reading() as connection:
            return database.used_bytes(connection)


def memory_in_use():
    """Roughly: Python's small objects, and all that malloc has handed out."""
    gc.collect()
    (mallinfo := ctypes.CDLL(None).mallinfo2).restype = _Mallinfo
    return _SMALL_OBJECT_BYTES * sys.getallocatedblocks() + (info := mallinfo()).used + info.mapped


def soak(days, folder):
    """For each day: the memory in use, and the store's bytes for each window that it holds."""
    gateway, found, windows = Gateway(folder / "history.db"), [], [0]
    with (folder / "scrapes").open("w") as scrapes:
        for day in range(days):
            capture, midnight = capture_of(rooms_of(day)), T0 + day * _DAY_SECONDS
            for now in midnight + np.arange(5, _BUSY_SECONDS + _QUIET_SECONDS + 1, 5):
                datagrams = capture.between(now - 5, now).datagrams(100)
                gateway.engine.take(Traffic(Origin("capture"), datagrams))
                gateway.advance(now)
                if now % _SCRAPE_SECONDS == 0:
                    lines = filter(is_read, Scrape(gateway.status).text().decode().splitlines())
                    print(json.dumps("\n".join(lines)), file=scrapes)
            del capture
            for now in np.arange(gateway.now, midnight + _DAY_SECONDS, 600):
                gateway.advance(now)
            windows.append(gateway.windows)
            held = windows[-1] - windows[max(-len(windows), -1 - _KEPT_DAYS)]
            found.append((memory_in_use(), gateway.stored_bytes() / held))
    return gateway, np.array(found)


def alerts(folder):
    """Whether the shipped rules fire, by promtool. The nights are left out."""
    values, lines = defaultdict(dict), (folder / "scrapes").read_text().splitlines()
    for scrape, line in enumerate(lines):
        values[series("up")][scrape] = 1
        for family in text_string_to_metric_families(json.loads(line)):
            for sample in family.samples:
                values[series(sample.name, **sample.labels)][scrape] = sample.value

    def text(seen):
        first, last = min(seen), max(seen)
        points = (seen.get(n, "stale" if n - 1 in seen else "_") for n in range(first, last + 2))
        return " ".join([f"_x{first}"] * bool(first) + list(map(str, points)))

    minutes = len(lines) * _SCRAPE_SECONDS // 60 - 1
    ever = f'count by (alertname) (last_over_time(ALERTS{{alertstate="firing"}}[{minutes}m]))'
    test = {
        "interval": f"{_SCRAPE_SECONDS}s",
        "input_series": [{"series": name, "values": text(seen)} for name, seen in values.items()],
        "promql_expr_test": [{"expr": ever, "eval_time": f"{minutes}m", "exp_samples": []}],
    }
    file = {"rule_files": [str(RULES)], "evaluation_interval": f"{_SCRAPE_SECONDS}s"}
    (folder / "test.yml").write_text(json.dumps(file | {"tests": [test]}))
    done = subprocess.run(["promtool", "test", "rules", folder / "test.yml"], capture_output=True)
    print(done.stderr.decode(), end="", file=sys.stderr)
    return done.returncode != 0


def rows(scale):
    days = max(loads.scaled(_DAYS, scale), _KEPT_DAYS + 2)
    with tempfile.TemporaryDirectory() as name:
        gateway, found = soak(days, Path(name))
        fired = alerts(Path(name))
    memory, store = found[-1] / found[_KEPT_DAYS] - 1
    yield Row(
        f"{days} days of clean rooms, {gateway.windows:,} windows",
        f"memory {memory:+.1%}, store {store:+.1%}, {gateway.blamed} windows blamed, "
        + ("an alert" if fired else "no alert"),
        f"itself after {_KEPT_DAYS + 1} days",
        "flat, no alert",
        max(memory, store) <= _MOST_GROWTH and not fired,
    )
