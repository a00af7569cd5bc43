"""A store with a week of a million simulated calls, and 13 months of sums. It has no windows."""

import contextlib
from itertools import chain, repeat

import numpy as np
import sqlalchemy as sql

from qoemon.demo.fleet import attendance, trouble
from qoemon.export.ids import call_id
from qoemon.history import daily_sums, schema
from qoemon.history.daily_sums import day_of
from qoemon.history.database import Database
from qoemon.history.filters import DAY_SECONDS
from qoemon.history.names import PERSON, ROOM, Namer
from qoemon.history.retention import SUMS_KEPT_DAYS
from tests.history.weeks import START, columns_of, rows_in

END = START + 7 * DAY_SECONDS
PLANTED = {"browser": "Firefox", "release": "4.2"}


def week(count):
    """The columns of `participants`. There are 50 tenants, 100 networks and a person in 5 calls."""
    rng = np.random.default_rng(0)
    rows = attendance(rng, START, 7, count, max(count // 5, 2000), 50, 100)
    columns = columns_of(rows, harm := trouble(rng, rows, rows_in(rows, PLANTED)))
    firsts = np.unique(rows.call, return_index=True)[1]
    ids = np.array([call_id(rows.start[n], f"{rows.call[n]:010x}") for n in firsts], object)
    scored, poor = rows.seconds * ~harm.failed, harm.own_seconds + harm.shared_seconds
    columns |= {"call": ids[rows.call], "part": ids[rows.call], "number": rows.person}
    columns |= {"id": np.array([key[:8] for key in columns["person"]], object)}
    columns |= {"outcome": np.array(["connected", "failed"], object)[harm.failed.astype(int)]}
    columns |= {"scored_seconds": scored, "good_seconds": scored - poor, "poor_seconds": poor}
    columns |= {
        "frozen_seconds": poor,
        "blamed_seconds": harm.own_seconds,
        "mean_mos": scored * 0 + 4.2,
    }
    columns |= {"rating": np.full(len(poor), None), "tags": np.array(columns["tags"], object)}
    days = rows.start // DAY_SECONDS
    sums = [
        row
        for day in np.unique(days)
        for row in daily_sums.sums({name: each[days == day] for name, each in columns.items()})
    ]
    return columns, firsts, sums


def fill(place, columns, firsts, sums):
    """People are `guest1` and so on. All calls have Bob, and the first tenth the room Early."""
    database = Database(place)
    namer, own = Namer(database.secret, True), {k: v.tolist() for k, v in columns.items()}
    names = [namer.name(f"guest{number}") for number in range(max(own["number"]) + 1)]
    own["hashes"] = np.array([name.tag.hex() for name in names], object)[columns["number"]].tolist()
    ids, start, end = (
        columns[name][firsts].tolist() for name in ("call", "start_time", "end_time")
    )
    poor = np.maximum.reduceat(columns["poor_seconds"], firsts).tolist()
    fixed = map(repeat, (True, "connected"))
    rest = map(repeat, (4.2, 1, True, 0, 0))
    of_people = [sorted(set(name.terms(PERSON))) for name in names]
    bob, early = set(namer.name("Bob").terms(PERSON)), set(namer.name("Early").terms(ROOM))
    terms = chain(
        (
            (call, t)
            for call, n in zip(own["call"], own["number"], strict=True)
            for t in of_people[n]
        ),
        ((call, t) for call in ids for t in bob),
        ((call, t) for call in ids[: len(ids) // 10] for t in early),
    )
    persons = dict(zip(own["person"], own["number"], strict=True))
    tables = {
        schema.participants: zip(*(own[it.name] for it in schema.participants.c), strict=True),
        schema.calls: zip(ids, repeat(None), start, end, end, *fixed, poor, *rest),
        schema.terms: terms,
        schema.people: ((key, f"guest{n}", None, None, END) for key, n in sorted(persons.items())),
        schema.daily: ([row[it.name] for it in schema.daily.c] for row in sums),
    }
    with database._transaction("BEGIN", "SET LOCAL maintenance_work_mem = '500MB'") as connection:
        if not database.shared:
            connection.exec_driver_sql("PRAGMA cache_size = -1000000")
        for table, rows in tables.items():
            for index in table.indexes:
                index.drop(connection)
            _load(connection, table, rows)
            if table is schema.daily:
                _repeat_a_day(connection)
            for index in table.indexes:
                index.create(connection)
    if database.shared:
        with database._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as it:
            it.exec_driver_sql("VACUUM ANALYZE")
    database.close()


def _load(connection, table, rows):
    with contextlib.closing(connection.connection.cursor()) as cursor:
        if connection.dialect.name == "sqlite":
            cursor.executemany(
                f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(table.c))})", rows
            )
            return
        with cursor.copy(f"COPY {table.name} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def _repeat_a_day(connection):
    daily = schema.daily
    days = [day_of(START - n * DAY_SECONDS) for n in range(SUMS_KEPT_DAYS - 7, 0, -1)]
    earlier = sql.union_all(*(sql.select(sql.literal(day).label("day")) for day in days)).subquery()
    copies = sql.select(*(earlier.c.day if it.name == "day" else it for it in daily.c))
    copies = copies.select_from(daily.join(earlier, sql.true())).where(
        daily.c.day == day_of(END - 1)
    )
    connection.execute(daily.insert().from_select(list(daily.c), copies))
