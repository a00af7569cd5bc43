"""Searching and summing a million calls, and opening a long call of many people."""

import contextlib
import os
import sqlite3
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import million
from benchmarks.million import END, PLANTED, START
from benchmarks.rows import Row
from qoemon.history import blobs
from qoemon.history.database import Database
from qoemon.history.filters import DIMENSIONS, Scope
from qoemon.history.finding import Search
from qoemon.history.matching import phrases
from qoemon.history.names import Namer
from qoemon.history.overview import Question
from qoemon.history.parts import Part
from qoemon.history.query import Query
from qoemon.history.standouts import search
from tests.history.gateway import Gateway
from tests.history.postgres import Postgres
from tests.history.weeks import rows_in, week
from tests.support.made_up import T0, room

TARGET_SECONDS, SUMS_TARGET_SECONDS = 0.3, 1
_ACME = (("tenant", "acme"),)
_WEEK = Scope((), START, END)
QUESTIONS = {
    "The slowest grouping of a week by one key or two": [
        *((key, _WEEK) for key in ("tenant", "release", *DIMENSIONS, "day")),
        *((key, _WEEK._replace(where=_ACME)) for key in ("network", "browser")),
        ("tenant", Scope((("country", "DE"),), START + 40_000, END - 40_000)),
        ("tenant", Scope((), END - 8 * 3600)),
        ("day", _WEEK._replace(where=(("participant", "guest123"),))),
    ],
    "The same by three keys, by outcome or by person": [
        ("network", _WEEK._replace(where=(*_ACME, ("browser", "Firefox")))),
        ("tenant", _WEEK._replace(where=(("outcome", "failed"),))),
        ("participant", _WEEK),
    ],
    "The same by three keys, with filters that most people meet": [
        ("tenant", _WEEK._replace(where=(("codec", "vp8"), ("transport", "udp")))),
    ],
    "The standouts of that week": [(None, _WEEK)],
    "A trend of 13 months": [
        ("day", Scope(where)) for where in ((), _ACME, (*_ACME, ("browser", "Firefox")))
    ],
}
SEARCHES = [
    *(Query(), Query(participant="Guest123"), Query(participant="bob"), Query("guest12")),
    *(Query("gu"), Query("bob, guest123", recent_first=True), Query(since=END - 6 * 3600)),
    *(Query(since=END - 86_400), Query(since=START + 300_000, until=END), Query("early")),
    *(Query("early", recent_first=True), Query("guest1, guest2"), Query(around=START + 40_000)),
    *(
        Query(where=_ACME),
        Query(where=tuple(PLANTED.items())),
        Query(where=(("outcome", "failed"),)),
    ),
]


def rows(scale):
    many = million.week(count := round(1_000_000 * scale))
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as own:
        server = Postgres(own)
        try:
            places = [f"{folder}/many.db", server.new_database()]
            for place in places:
                million.fill(place, *many)
            yield from among_many(places, count)
        finally:
            server.stop()
        yield standouts(max(round(200 * scale), 10))
        yield opening(f"{folder}/long.db", max(round(50 * scale**0.5), 3))


def standouts(count):
    """On seeds that neither the tests nor the choice of constants used."""
    right = calm = 0
    for seed in range(10_000, 10_000 + count):
        rows, columns, planted = week(seed, True)
        first = search(columns, lambda _: True)[:1]
        right += any((rows_in(rows, each["where"]) == planted).all() for each in first)
        calm += not search(week(seed, False)[1], lambda _: True)
    return Row(
        f"The first standout is the planted segment, in {count} simulated weeks",
        f"{right / count:.1%}",
        f"with none planted, nothing stands out: {calm / count:.1%}",
        "95%",
        min(right, calm) >= 0.95 * count,
    )


def among_many(places, count):
    # One process does all of a query's work, so that its CPU time can be read.
    alone = "?options=-c%20max_parallel_workers_per_gather%3D0"
    stores = [Database(places[0], False), Database(places[1] + alone, False)]
    scan = "SELECT network, sum(poor_seconds) FROM qoemon_participants GROUP BY network"
    with stores[0].reading() as connection:
        plain = cpu_seconds(lambda: connection.exec_driver_sql(scan).all())
    peer = f"one grouping in plain SQL on SQLite: {plain:.2f} s"
    works = {name: (_answer, each, SUMS_TARGET_SECONDS) for name, each in QUESTIONS.items()}
    works[f"The slowest of {len(SEARCHES)} kinds of search"] = _search, SEARCHES, TARGET_SECONDS
    for name, (work, questions, target) in works.items():
        seconds = [max(seconds_on(store, work, each) for each in questions) for store in stores]
        ours = "SQLite {:.2f} s, PostgreSQL {:.2f} s".format(*seconds)
        yield Row(
            f"{name}, among {count:,} calls", ours, peer, f"{target} s", max(seconds) < target
        )


def _answer(store, question):
    lines = Question(store, question[1]).answer(question[0])["lines"]
    return lines and (question[0] or lines[0]["where"] == PLANTED)


def _search(store, query):
    """It finds the first 50, and does not open them."""
    namer = Namer(store.secret, False)
    with store.reading() as connection:
        return Search(connection, namer, END).find(query, phrases(query, namer, True), 50)


def seconds_on(store, work, question):
    """Of this process and of the server's."""
    with store.reading() as connection:
        pid = store.shared and connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()

    def of_the_server():
        fields = Path(f"/proc/{pid}/stat").read_text().split()[13:15] if pid else ()
        return sum(map(int, fields)) / os.sysconf("SC_CLK_TCK")

    before = of_the_server()
    return cpu_seconds(lambda: work(store, question)) + of_the_server() - before


def cpu_seconds(work):
    began = time.process_time()
    assert work()
    return time.process_time() - began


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
        ((call, data),) = store.execute("SELECT call, content FROM qoemon_parts")
        summary = (part := blobs.load(data, Part)).summary
        for lane in (
            summary.scores,
            *(n for p in summary.people.values() for n in (p.sending, p.receiving)),
        ):
            lane.levels = bytearray(rng.integers(100, 225, 1440, np.uint8).tobytes())
        summary.incidents = (summary.incidents * 120)[:500]
        store.execute("UPDATE qoemon_parts SET content = ?", [blobs.dump(part)])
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
