"""Writes news at once, and later settles the journal into stories and blocks."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import sqlalchemy as sql
from msgspec.structs import asdict
from sqlalchemy import bindparam

from qoemon.history import blobs
from qoemon.history.batch import Batch, CallNews
from qoemon.history.call_summary import CallSummary
from qoemon.history.database import Database
from qoemon.history.moments import COLUMNS_READ, moments
from qoemon.history.names import Namer
from qoemon.history.packed import Packed
from qoemon.history.schema import blocks, calls, journal, legends, stories, terms
from qoemon.windows import WINDOW_SECONDS

_CALLS_A_STEP, _BACKLOG_STEP_SECONDS = 200, 150
_BYTES_A_PASS = 1_500_000
"""Unpacked, windows are twenty times as large."""
# What rows and indexes add to the blobs, as measured on PostgreSQL.
_CALL_BYTES, _STREAM_BYTES, _BLOCK_BYTES = 700, 400, 150
_Row = dict[str, Any]
_THE_CALL = calls.c.id == bindparam("the_call")
_TERMS_AT_ONCE = 50
_TERM_NAMES = [f"{name}{place}" for place in range(_TERMS_AT_ONCE) for name in ("call", "term")]
_MANY_TERMS = sql.text(
    f"INSERT INTO {terms.name} (call, term) VALUES "
    + ", ".join(f"(:call{place}, :term{place})" for place in range(_TERMS_AT_ONCE))
)


def in_steps(ids: Iterable[str], size: int = _CALLS_A_STEP) -> Iterator[list[str]]:
    remaining = iter(ids)
    while step := list(islice(remaining, size)):
        yield step


def read_stories(
    connection: sql.Connection, ids: Collection[str], lock: bool
) -> dict[str, CallSummary]:
    query = stories.select().where(stories.c.call.in_(ids)).order_by(stories.c.call)
    rows = connection.execute(query.with_for_update() if lock else query)
    return {call: blobs.load(story, CallSummary) for call, story in rows}


def forget(connection: sql.Connection, ids: Collection[str]) -> None:
    for key in (stories.c.call, terms.c.call, blocks.c.call, calls.c.id) if ids else ():
        connection.execute(key.table.delete().where(key.in_(ids)))


def places_by_call(packed: Packed) -> dict[str, list[int]]:
    """Each call's in order of time."""
    places, order = defaultdict(list), packed.ends.argsort(kind="stable")
    for place, call in zip(order.tolist(), packed.calls[order].tolist(), strict=True):
        places[call].append(place)
    return places


def _each(
    connection: sql.Connection, statement: sql.Insert | sql.Update | sql.Delete, rows: list[_Row]
) -> None:
    """Straight to the driver: SQLAlchemy's work on each row costs more than the database's."""
    if rows:
        columns = [key for key in rows[0] if key in statement.table.c]
        compiled = statement.compile(connection, column_keys=columns)
        fixed = {name: value for name, value in compiled.params.items() if name not in rows[0]}
        connection.exec_driver_sql(str(compiled), [fixed | row for row in rows] if fixed else rows)


def _add_terms(connection: sql.Connection, pairs: list[tuple[str, bytes]]) -> None:
    """Many to a statement, since SQLite's driver waits for the event loop after each."""
    whole = len(pairs) - len(pairs) % _TERMS_AT_ONCE
    if whole:
        steps = (pairs[at : at + _TERMS_AT_ONCE] for at in range(0, whole, _TERMS_AT_ONCE))
        rows = [dict(zip(_TERM_NAMES, chain(*step), strict=True)) for step in steps]
        connection.execute(_MANY_TERMS, rows)
    _each(
        connection, terms.insert(), [{"call": call, "term": term} for call, term in pairs[whole:]]
    )


class Writer:
    def __init__(self, database: Database, gateway: str, keeps_names: bool) -> None:
        self.database, self.gateway = database, gateway
        self._namer = Namer(database.secret, keeps_names)

    def write(self, many: Iterable[Batch]) -> int:
        """All or nothing. Returns how many streams and connections their calls had no room for."""
        refused, entries, poor = 0, [], []
        with self.database.writing() as connection:
            for news in many:
                for ids in in_steps(sorted(news.calls)):
                    refused += self._learn(connection, {call: news.calls[call] for call in ids})
                poor += news.poor
                entries += [asdict(entry) | {"gateway": self.gateway} for entry in news.entries]
            _each(connection, journal.insert(), entries)
            # At once, so that a call ranks among the worst while it is still going wrong.
            worse = calls.update().values(poor_seconds=calls.c.poor_seconds + WINDOW_SECONDS)
            _each(connection, worse.where(_THE_CALL), [{"the_call": call} for call in sorted(poor)])
        return refused

    def _learn(self, connection: sql.Connection, news: dict[str, CallNews]) -> int:
        known = read_stories(connection, list(news), lock=True)
        kept, added, dropped, refused = {}, [], [], 0
        for call, told in news.items():
            story = known.get(call) or CallSummary(told.time)
            before = story.terms()
            refused += story.learn(told, self._namer)
            if story.streams or any(facts.get("failed") for _, facts in story.connections):
                kept[call], after = story, story.terms()
                added += [(call, term) for term in after - before]
                dropped += [{"the_call": call, "the_term": term} for term in before - after]
        forget(connection, known.keys() - kept.keys())
        new = {call: _row(story) for call, story in kept.items() if call not in known}
        _each(connection, stories.insert(), [{"call": c, "story": d} for c, (d, _) in new.items()])
        fresh = {"gateway": self.gateway, "poor_seconds": 0, "window_bytes": 0}
        _each(connection, calls.insert(), [{"id": c, **fresh, **r} for c, (_, r) in new.items()])
        _update(connection, {call: story for call, story in kept.items() if call in known}, {})
        _add_terms(connection, added)
        the_term = (terms.c.call == bindparam("the_call"), terms.c.term == bindparam("the_term"))
        _each(connection, terms.delete().where(*the_term), dropped)
        return refused

    def settle(self, shard: int, until: float, others_until: float) -> bool:
        """Takes its own windows up to a time, and older ones that other gateways left behind.

        Returns whether there may be more.
        """
        own = (journal.c.gateway == self.gateway) & (journal.c.latest <= until)
        due = (journal.c.shard == shard, own | (journal.c.latest <= others_until))
        with self.database.writing() as connection:
            # A backlog is taken a part at a time, to bound the memory.
            oldest = connection.scalar(sql.select(sql.func.min(journal.c.latest)).where(*due))
            if oldest is None:
                return False
            take = journal.delete().where(*due, journal.c.latest <= oldest + _BACKLOG_STEP_SECONDS)
            entries = connection.scalars(take.returning(journal.c.windows)).all()
            passes = math.ceil(sum(map(len, entries)) / _BYTES_A_PASS)
            for turn in range(passes):
                if packed := Packed.join([_share(entry, turn, passes) for entry in entries]):
                    self._settle(connection, packed)
            return bool(oldest + _BACKLOG_STEP_SECONDS < until)

    def _settle(self, connection: sql.Connection, packed: Packed) -> None:
        legend = blobs.dump(packed.legend)
        number = int.from_bytes(hashlib.blake2b(legend, digest_size=7).digest())
        places, latest = places_by_call(packed), float(packed.ends.max())
        for ids in in_steps(sorted(places)):
            told, rows = read_stories(connection, ids, lock=True), []
            part = packed.select(np.array([n for call in told for n in places[call]], np.intp))
            windows, start = moments(part.only(COLUMNS_READ).windows()), 0
            streams, sizes = part.streams.tolist(), defaultdict[str, int](int)
            for call, story in told.items():
                story.add(islice(windows, count := len(places[call])))
                for group, own in _groups(story, streams, range(start, start := start + count)):
                    data = blobs.dump_block(part.select(np.array(own)))
                    rows.append({"call": call, "part": group, "windows": data})
                    sizes[call] += len(data) + _BLOCK_BYTES
            _each(connection, blocks.insert().values(latest=latest, legend=number), rows)
            _update(connection, told, sizes)
        values = {"id": number, "used": latest, "legend": legend}
        connection.execute(self.database.upsert(legends, values))


def _share(entry: bytes, turn: int, passes: int) -> Packed:
    packed = blobs.load_entry(entry)
    return packed.select(np.fromiter(map(hash, packed.calls), np.int64) % passes == turn)


def _groups(
    story: CallSummary, streams: list[str], places: range
) -> Iterable[tuple[int, list[int]]]:
    """Each stream's windows side by side, as they then pack best."""
    groups = defaultdict(list)
    for place in sorted(places, key=streams.__getitem__):
        if tally := story.streams.get(streams[place]):
            groups[tally.group].append(place)
    return groups.items()


def _row(story: CallSummary) -> tuple[bytes, _Row]:
    data = blobs.dump(story)
    size = len(data) + _CALL_BYTES + _STREAM_BYTES * len(story.streams)
    return data, {"heard": story.told, "closed": story.closed, "story_bytes": size}


def _update(
    connection: sql.Connection, told: dict[str, CallSummary], added: dict[str, int]
) -> None:
    rows = {call: _row(story) for call, story in told.items()}
    of_story = stories.update().where(stories.c.call == bindparam("the_call"))
    _each(connection, of_story, [{"the_call": c, "story": data} for c, (data, _) in rows.items()])
    of_call = calls.update().values(window_bytes=calls.c.window_bytes + bindparam("added"))
    each = [{"the_call": c, "added": added.get(c, 0), **row} for c, (_, row) in rows.items()]
    _each(connection, of_call.where(_THE_CALL), each)
