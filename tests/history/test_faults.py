"""Nothing that befalls the store stops scoring, and what could not be written is written later."""

import contextlib
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
import zstandard

from qoemon.config import load_settings
from qoemon.errors import UserError
from qoemon.export.prometheus import Scrape
from qoemon.history import messages, spool
from qoemon.history.database import Database
from qoemon.history.query import Query
from qoemon.history.reading import Reader
from tests.deploy.base_image import output
from tests.support import needs
from tests.support.made_up import T0, room, stream

PAIR = ["Ann", "Bob"]
ENDLESS_CALL = """
import sys
from tests.history.gateway import Gateway, room
gateway = Gateway(sys.argv[1], float(sys.argv[2]))
streams = room(sys.argv[2], [str(number) for number in range(6)], gateway.now)
while True:
    gateway.play(streams, 5)
    print(gateway.now, flush=True)
"""


def windows_kept(reader, call):
    return [each["time"] for each in reader.windows(call["call"], stream(0).id)]


def rides_out(gateway, fault, cause):
    streams = room("red", PAIR)
    gateway.play(streams, 30)
    with fault():
        gateway.play(streams, 120, streams)
        assert cause in gateway.status.notices.current["history"]
        assert "hunter2" not in gateway.status.notices.current["history"]
        metrics = Scrape(gateway.status).text().decode()
        assert "qoemon_history_up 0.0" in metrics
        assert "qoemon_history_errors_total 0.0" not in metrics
        (call,) = gateway.find(participant="ann", live=True)
        assert call["poor_seconds"] > 60
    gateway.play(streams, 10)
    assert (gateway.status.notices.current, gateway.status.history.queued_bytes) == ({}, 0)
    (call,) = gateway.find()
    assert call["poor_seconds"] == 120
    assert windows_kept(gateway.reader(), call) == [T0 + 5 * n for n in range(1, 33)]


@pytest.fixture
def small_disk(tmp_path):
    needs.root()
    output("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path)
    yield tmp_path
    output("umount", "--lazy", tmp_path)


def test_a_full_disk(start, small_disk):
    @contextlib.contextmanager
    def full():
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(5 << 20))
        yield
        (small_disk / "filler").unlink()

    rides_out(start(small_disk / "history.db"), full, "disk")


def test_a_database_that_is_down(start, postgres):
    @contextlib.contextmanager
    def down():
        postgres.stop()
        try:
            yield
        finally:
            postgres.start()

    rides_out(start(postgres.new_database()), down, "refused")


def test_a_folder_that_is_read_only_at_first(start, small_disk):
    output("mount", "-o", "remount,ro", small_disk)
    gateway = start(place := small_disk / "qoemon/history.db")
    gateway.meeting()
    assert "Read-only file system" in gateway.status.notices.current["history"]
    before = gateway.find()
    output("mount", "-o", "remount,rw", small_disk)
    gateway.wait(10)
    gateway.history_service.close()
    output("mount", "-o", "remount,ro", small_disk)
    assert list(Reader(Database(str(place), False), gateway.now, True).find(Query())) == before


def test_the_queue_is_bounded_and_calls_begun_after_it_filled_are_kept_from_then_on(
    start, tmp_path, monkeypatch
):
    monkeypatch.setattr(messages, "MOST_QUEUED_BYTES", 5000)
    (obstacle := tmp_path / "state").touch()
    gateway = start(obstacle / "history.db")
    gateway.play(room("first", PAIR), 120)
    gateway.play(later := room("later", PAIR, gateway.now, 10), 60)
    assert gateway.status.history.queued_bytes < 7000
    assert gateway.status.counters.drops["history_queue_full"] > 10
    obstacle.unlink()
    gateway.play(later, 20)
    assert gateway.worker.queue_writer.stand_in is None
    assert [(call["room"], call["live"]) for call in gateway.find()] == [
        ("later", True),
        ("first", False),
    ]


def test_a_file_that_is_no_store_is_left_as_it_is(start, tmp_path):
    (place := tmp_path / "notes.txt").write_text(notes := "my notes\n" * 100)
    gateway = start(place)
    assert gateway.find() == []
    gateway.meeting()
    assert "not a database" in gateway.status.notices.current["history"]
    assert place.read_text() == notes


def test_after_kill_9_it_opens_with_every_window_written(place):
    rng = random.Random(0)
    for began in range(int(T0), int(T0) + 300_000, 100_000):
        line = [sys.executable, "-c", ENDLESS_CALL, place, str(began)]
        with subprocess.Popen(line, stdout=subprocess.PIPE, cwd=needs.ROOT) as process:
            written = [process.stdout.readline() for _ in range(rng.randrange(20, 40))]
            time.sleep(rng.uniform(0, 0.02))
            process.kill()
            last = float([*written, *process.stdout][-1])
        reader = Reader(Database(place, may_write=False), last, True)
        (call,) = reader.find(Query(room=str(began)))
        assert last <= call["end"] <= last + 5
        assert windows_kept(reader, call) == list(range(began + 5, int(call["end"]) + 1, 5))


def test_a_mistyped_url_does_not_show_its_password(start, postgres):
    place = postgres.new_database()
    with pytest.raises(UserError, match=r"^--history: libpq cannot read [^%]*$"):
        load_settings(None, history=place.replace("hunter2", "hunter%zz"))
    gateway = start(place.replace("/calls", "/hunter2"))
    gateway.wait(5)
    assert "database … does not exist" in gateway.status.notices.current["history"]


def test_daemons_that_start_together_make_one_store(place):
    with ThreadPoolExecutor() as pool:
        databases = list(pool.map(Database, [place] * 4))
    assert len({database.secret for database in databases}) == 1


def test_a_store_that_is_read_only_at_first(start, small_disk):
    first = start(place := small_disk / "history.db")
    first.meeting("before")
    first.history_service.close()
    output("mount", "-o", "remount,ro", small_disk)
    gateway = start(place, first.now)
    gateway.meeting("meanwhile")
    assert not gateway.status.history.up
    output("mount", "-o", "remount,rw", small_disk)
    gateway.wait(10)
    assert gateway.status.history.up
    assert sorted(call["room"] for call in gateway.find()) == ["before", "meanwhile"]


@pytest.mark.parametrize("pattern", ["history.db", "history.db*"])
def test_a_deleted_store_is_reported_and_begun_anew(start, tmp_path, pattern):
    gateway, streams = start(place := tmp_path / "history.db"), room("red", PAIR)
    gateway.play(streams, 30)
    for file in tmp_path.glob(pattern):
        file.unlink()
    gateway.play(streams, 5)
    assert not gateway.status.history.up
    gateway.play(streams, 30)
    assert gateway.status.history.up and "deleted" in gateway.status.notices.current["history_lost"]
    (call,) = Reader(Database(str(place), False), gateway.now, True).find(Query(room="red"))
    assert call["end"] == gateway.now


@pytest.mark.parametrize("whole_bytes", [0, 100, 4096])
def test_a_corrupt_store_is_set_aside(start, tmp_path, whole_bytes):
    first = start(place := tmp_path / "history.db")
    first.meeting("before")
    first.history_service.close()
    data = place.read_bytes()
    place.write_bytes(
        damaged := data[:whole_bytes] + random.Random(0).randbytes(len(data))[whole_bytes:]
    )
    gateway = start(place, first.now)
    gateway.meeting("after")
    (aside,) = tmp_path.glob("history.db.damaged-*[0-9]")
    assert aside.name in gateway.status.notices.current["history_lost"]
    assert aside.read_bytes()[4096:] == damaged[4096:]
    assert gateway.status.history.up and [call["room"] for call in gateway.find()] == ["after"]


def test_behind_pgbouncer_in_transaction_mode(start, postgres):
    with postgres.pooled(postgres.new_database()) as place:
        gateway = start(place)
        gateway.meeting()
        assert gateway.status.history.errors == 0 and gateway.find()[0]["poor_seconds"] == 60
        gateway.history_service.close()


@pytest.mark.parametrize("names", [True, False])
def test_what_waits_for_a_store_outlives_the_daemon(start, postgres, names):
    first = start(place := postgres.new_database(), names=names)
    postgres.stop()
    try:
        first.tell("Ann Lee", "Red Room", id="user 7", address="192.0.2.7")
        first.meeting()
        first.history_service.close()
    finally:
        postgres.start()
    (file,) = spool.waiting(place)
    batches = msgspec.msgpack.decode(file.read_bytes())
    unpacked = b"".join(map(zstandard.decompress, batches))
    assert {each in unpacked for each in (b"Ann", b"Red", b"user 7", b"192.0.2")} == {names}
    assert file.stat().st_mode & 0o077 == 0
    second = start(place, first.now + 60, names)
    second.wait(5)
    (call,) = second.find(room="red room", participant="user 7")
    assert call["poor_seconds"] == 60 and spool.waiting(place) == []
