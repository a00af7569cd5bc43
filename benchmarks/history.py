"""Searching a store of a million calls, and opening a long call of many people."""

import contextlib
import sqlite3
import tempfile
import time
from functools import partial
from itertools import islice

import msgspec
import numpy as np

from benchmarks.meter import cost
from benchmarks.rows import Row
from qoemon.history import blobs
from qoemon.history.call_summary import CallSummary
from qoemon.history.database import Database
from qoemon.history.names import PERSON, Namer
from qoemon.history.query import Query
from qoemon.history.reading import Reader
from tests.history.gateway import Gateway
from tests.support.daemon import QOEMON
from tests.support.made_up import T0, room

TARGET_SECONDS = 0.3
_WEEK = 604_800


def rows(scale):
    with tempfile.TemporaryDirectory() as folder:
        yield search(many := f"{folder}/many.db", round(1_000_000 * scale))
        line = *QOEMON, "calls", "--search", "guest123", "--history"
        ours, least = (cost(*line, place, runs=2) for place in (many, _one_call(f"{folder}/1.db")))
        yield Row("`qoemon calls --search` among them", str(ours), f"in one call: {least}")
        yield opening(f"{folder}/long.db", max(round(50 * scale**0.5), 3))


def cpu_seconds(work):
    began = time.process_time()
    assert work()
    return time.process_time() - began


def _one_call(place):
    gateway = Gateway(place)
    gateway.meeting()
    gateway.wait(150)
    gateway.history_service.close()
    return place


def search(place, count):
    """One real call is copied over a week, under 50,000 people's names. All have Bob in them."""
    namer = Namer(Database(_one_call(place), may_write=False).secret, True)
    people = [f"guest{number}" for number in range(50_000)]
    tags = [PERSON + namer.tag(name) for name in people]
    with contextlib.closing(sqlite3.connect(place)) as store, store:
        store.create_function("tag", 1, lambda number: tags[number % len(tags)])
        store.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -300000;
            CREATE TEMP TABLE copies AS
              WITH RECURSIVE numbers(n) AS
                (VALUES (0) UNION ALL SELECT n + 1 FROM numbers LIMIT {count})
              SELECT n, at, printf('%08x%010x', at, n) AS id
              FROM (SELECT n, {int(T0) - _WEEK} + n * {_WEEK} / {count} AS at FROM numbers);
            INSERT INTO qoemon_calls
              SELECT id, '', at + 180, 1, (n % 7 = 0) * (n % 500), 0, 0 FROM copies;
            INSERT INTO qoemon_stories SELECT id, (SELECT story FROM qoemon_stories) FROM copies;
            DROP INDEX qoemon_terms_term;
            WITH kinds(k) AS (VALUES (0), (1), (2)) INSERT INTO qoemon_terms
              SELECT id, CAST(CASE k WHEN 0 THEN 'Pbob' WHEN 1 THEN 'Pguest' || (n % {len(people)})
                ELSE tag(n) END AS BLOB) FROM copies CROSS JOIN kinds;
            INSERT INTO qoemon_terms SELECT id, CAST('Rearly' AS BLOB) FROM copies
              WHERE n < {count} / 10 AND n % 7 > 0;
            CREATE INDEX qoemon_terms_term ON qoemon_terms (term, call);
        """)  # fmt: skip
        scan = "SELECT call FROM qoemon_terms NOT INDEXED WHERE instr(term, 'guest123')"
        peer = cpu_seconds(lambda: store.execute(scan).fetchall())
    reader = Reader(Database(place, may_write=False), T0 + 200, True)
    queries = [Query(), Query(participant="Guest123"), Query(participant="bob")]
    queries += [Query("guest12"), Query("gu"), Query("bob guest123", recent_first=True)]
    queries += [Query(since=T0 - 3600), Query(since=T0 - 3600, recent_first=True)]
    queries += [Query(since=T0 - 86_400), Query(since=T0 - 300_000, until=T0)]
    # A word that only the week's first calls have, and common words that no call has together.
    queries += [Query("early"), Query("early", recent_first=True)]
    apart = [Query("guest1 guest2"), Query("bob guest3 guest4", recent_first=True)]

    def is_answered(query):
        return bool(list(islice(reader.find(query, 50), 50))) != (query in apart)

    seconds = [cpu_seconds(partial(is_answered, query)) for query in queries + apart]
    return Row(
        f"The slowest of {len(seconds)} kinds of search among {count:,} calls",
        f"{max(seconds):.2f} s",
        f"a scan of the names in SQL: {peer:.2f} s",
        f"{TARGET_SECONDS} s",
        max(seconds) < TARGET_SECONDS,
    )


def opening(place, people):
    """Of a live call, whose last minutes are in the journal. Its first minute is made two hours."""
    gateway, rng = Gateway(place), np.random.default_rng(0)
    streams = room("all hands", [f"person {number}" for number in range(people)])

    def play(seconds):
        for _ in range(seconds // 5):
            bad = f"person {rng.integers(people)}"
            gateway.play(streams, 5, [key for key in streams if key[0] == bad], blame="sender")

    play(60)
    gateway.wait(150)
    with contextlib.closing(sqlite3.connect(place)) as store, store:
        ((call, data),) = store.execute("SELECT call, story FROM qoemon_stories")
        story = blobs.load(data, CallSummary)
        for lane in (
            story.lane,
            *(n for p in story.people.values() for n in (p.sending, p.receiving)),
        ):
            lane.levels = bytearray(rng.integers(100, 225, 1440, np.uint8).tobytes())
        story.incidents = (story.incidents * 120)[:500]
        store.execute("UPDATE qoemon_stories SET story = ?", [blobs.dump(story)])
    gateway.now = T0 + 7200
    play(140)
    seconds = cpu_seconds(lambda: msgspec.json.encode(gateway.reader().call(call)))
    one = cpu_seconds(lambda: gateway.reader().windows(call, next(iter(streams.values())).id))
    gateway.history_service.close()
    return Row(
        f"Opening a live 2-hour call of {people} people, {len(streams):,} streams",
        f"{seconds:.2f} s",
        f"one of its streams: {one:.2f} s",
        f"{TARGET_SECONDS} s",
        seconds < TARGET_SECONDS,
    )
