"""Stores of each released schema open whole. Each holds `Gateway.meeting()`, partly unsettled."""

import gzip
import signal
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from qoemon.history import migration
from qoemon.history.database import Database
from qoemon.history.query import Query
from qoemon.history.reading import Reader
from qoemon.state import is_url
from tests.support.made_up import T0, stream

KILLED_MIDWAY = """
import os, sys
from qoemon.history import database, saving
saving.add_terms = lambda *_: os.kill(os.getpid(), 9)
database.Database(sys.argv[1])
"""


def fill(place, schema):
    name = f"schema-{schema}.{'sql' if is_url(place) else 'db'}.gz"
    data = gzip.decompress(Path(__file__).with_name(name).read_bytes())
    if is_url(place):
        with psycopg.connect(place) as connection:
            connection.execute(data)
    else:
        Path(place).parent.mkdir()
        Path(place).write_bytes(data)


def assert_whole(reader):
    (call,) = reader.find(Query(participant="ann lee", room="red room"))
    assert (call["poor_seconds"], call["end"]) == (60, T0 + 180)
    assert "Ann Lee's uplink" in call["verdict"]
    kept = reader.windows(call["call"], stream(0).id)
    assert [each["mos"] for each in kept] == [4.3] * 12 + [1.7] * 8 + [4.3] * 16


@pytest.mark.parametrize("schema", [1, 2])
def test_it_opens_whole_and_its_calls_are_summed(start, place, schema):
    fill(place, schema)
    gateway = start(place, T0 + 200)
    assert_whole(gateway.reader())
    gateway.wait(400)
    assert_whole(gateway.reader())
    poor = gateway.sums("participant", "poor_seconds")
    assert poor == {"Bob": (60,), "Cy": (40,), "Ann Lee": (0,)}
    assert gateway.sql("SELECT poor_seconds FROM qoemon_daily WHERE key1 = ''") == [(100,)]


def test_kill_9_in_the_migration_loses_nothing_and_a_reader_changes_nothing(start, place):
    fill(place, 1)
    assert (
        subprocess.run([sys.executable, "-c", KILLED_MIDWAY, place]).returncode == -signal.SIGKILL
    )
    assert_whole(Reader(Database(place, may_write=False), T0 + 200, True))
    assert (
        subprocess.run([sys.executable, "-c", KILLED_MIDWAY, place]).returncode == -signal.SIGKILL
    )
    assert_whole(start(place, T0 + 200).reader())


def test_a_migration_runs_once_and_an_older_qoemon_then_keeps_off(start, tmp_path, monkeypatch):
    fill(place := str(tmp_path / "state/history.db"), 1)
    runs = []
    with monkeypatch.context() as patch:
        patch.setattr(migration, "MIGRATIONS", [*migration.MIGRATIONS, runs.append])
        for _ in range(2):
            Database(place).close()
    gateway = start(place)
    gateway.wait(5)
    assert len(runs) == 1
    assert "a newer qoemon wrote it" in gateway.status.notices.current["history"]
