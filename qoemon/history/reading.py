"""Finds calls, and tells each with the windows that are still in the journal."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import sqlalchemy as sql

from qoemon.export.ids import began_and_place, place_of
from qoemon.export.records import Record, records
from qoemon.history import blobs
from qoemon.history.batch import mark_of, shard_of
from qoemon.history.call_summary import CallSummary
from qoemon.history.call_view import CallView
from qoemon.history.database import Database
from qoemon.history.finding import ID, SETTLED_SECONDS, Search
from qoemon.history.moments import COLUMNS_READ, moments
from qoemon.history.names import Namer, id_term
from qoemon.history.packed import Legend, Packed
from qoemon.history.query import Query
from qoemon.history.schema import blocks, calls, journal, legends, terms
from qoemon.history.writing import in_steps, places_by_call, read_stories
from qoemon.people import Remembered

_MOST_RESUMED_BY_STREAM = 20_000


class Reader:
    def __init__(self, database: Database, now: float, named: bool) -> None:
        self._database, self._teller = database, CallView(now, named)
        self._namer = Namer(database.secret, False)

    def knowing(self, query: Query) -> Self:
        """Names in the query then show in place of their hashes."""
        typed = filter(None, (query.room, query.participant, query.words))
        self._teller = self._teller._replace(typed={self._namer.tag(text): text for text in typed})
        return self

    def find(self, query: Query, limit: int | None = None) -> Iterator[Record]:
        """The limit is the most that the caller will take."""
        teller = self.knowing(query)._teller
        for step in in_steps(self._candidates(query, limit), min(limit or 200, 200)):
            with self._database.reading() as connection:
                told = _stories(connection, step)
            found = (teller.summary(call, told[call]) for call in step if call in told)
            yield from (summary for summary in found if _fits(summary, query))

    def _candidates(self, query: Query, limit: int | None) -> Iterator[str]:
        seen: set[str] = set()
        while True:
            with self._database.reading() as connection:
                search = Search(connection, self._namer, self._teller.named, self._teller.now)
                ids = search.ids(query, limit)
            yield from (call for call in ids if call not in seen)
            if limit is None or len(ids) < limit:
                return
            seen, limit = seen.union(ids), 4 * limit + 1

    def call(self, call: str) -> Record | None:
        """By its id, or the latest call of a stream."""
        if not ID.fullmatch(call := call.strip().lower()):
            return None
        with self._database.reading() as connection:
            latest = sql.select(sql.func.max(terms.c.call)).where(terms.c.term == id_term(call))
            call = connection.scalar(latest) or call
            story = _stories(connection, [call]).get(call)
        return self._teller.whole(call, story) if story else None

    def windows(self, call: str, stream: str, since: float = -math.inf) -> list[Record] | None:
        return self.windows_by_stream(call, [stream], since).get(stream)

    def windows_by_stream(
        self, call: str, streams: Iterable[str], since: float = -math.inf
    ) -> dict[str, list[Record]]:
        """Of those that the call has."""
        if not ID.fullmatch(call):
            return {}
        with self._database.reading() as connection:
            story = read_stories(connection, [call], lock=False).get(call)
            tallies = story.streams if story else {}
            found: dict[str, list[Record]] = {each: [] for each in streams if each in tallies}
            groups = {tallies[each].group for each in found}
            query = sql.select(blocks.c.windows, legends.c.legend)
            query = query.where(blocks.c.call == call, blocks.c.part.in_(groups))
            query = query.where(blocks.c.legend == legends.c.id, blocks.c.latest > since)
            parts = [
                blobs.load_block(data, call, blobs.load(legend, Legend)).of_streams(found)
                for data, legend in connection.execute(query)
            ]
            parts += [part.of_streams(found) for part in _unsettled(connection, [call])]
        if found and parts:
            packed = Packed.join(parts)
            order = packed.ends.argsort()
            for each in records(packed.select(order[packed.ends[order] > since]).windows(), False):
                found[each["stream"]].append(each)
        return found

    def interrupted(
        self, gateway: str, since: float
    ) -> tuple[dict[str, str], dict[str, Remembered]]:
        """By place, the calls that a gateway did not see end; and their told streams."""
        query = sql.select(calls.c.id).where(calls.c.heard > since - SETTLED_SECONDS)
        query = query.where(calls.c.gateway == gateway, ~calls.c.closed).order_by(calls.c.id)
        places: dict[str, str] = {}
        told: dict[str, Remembered] = {}
        with self._database.reading() as connection:
            ids = connection.scalars(query).all()
            for step in in_steps(ids[-_MOST_RESUMED_BY_STREAM:]):
                for call, story in read_stories(connection, step, lock=False).items():
                    # A call whose name is not told, or not told again, is keyed by any stream.
                    places |= dict.fromkeys(map(place_of, latest := story.latest_streams()), call)
                    for it in (story.streams[stream].member for stream in latest):
                        told |= {it.told_id: Remembered(it.stream, it.ssrcs)} if it.told_id else {}
        return places | {began_and_place(call)[1]: call for call in ids}, told


def _fits(summary: Record, query: Query) -> bool:
    in_time = (query.since is None or summary["end"] >= query.since) and (
        query.until is None or summary["start"] <= query.until
    )
    return in_time and (summary["live"] or not query.live)


def _unsettled(
    connection: sql.Connection, ids: Sequence[str], names: Sequence[str] | None = None
) -> Iterator[Packed]:
    groups, wanted = defaultdict(list), set(ids)
    query = sql.select(calls.c.id, calls.c.gateway).where(calls.c.id.in_(ids))
    for call, gateway in connection.execute(query):
        groups[shard_of(call), gateway].append(journal.c.calls.contains(mark_of(call)))
    for (shard, gateway), marked in groups.items():
        own = (journal.c.shard == shard, journal.c.gateway == gateway, sql.or_(*marked))
        for entry in connection.scalars(sql.select(journal.c.windows).where(*own)).all():
            packed = blobs.load_entry(entry, names)
            yield packed.select(np.fromiter(map(wanted.__contains__, packed.calls), np.bool_))


def _stories(connection: sql.Connection, ids: Sequence[str]) -> dict[str, CallSummary]:
    told = read_stories(connection, ids, lock=False)
    if parts := list(_unsettled(connection, list(told), COLUMNS_READ)):
        packed = Packed.join(parts)
        windows = list(moments(packed.windows()))
        for call, places in places_by_call(packed).items():
            told[call].add(map(windows.__getitem__, places))
    return told
