"""Finds calls, and shows each with the windows that are still in the journal."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, Self

from qoemon.export.records import Record
from qoemon.history import loading
from qoemon.history.call_view import CallView
from qoemon.history.database import Database
from qoemon.history.finding import ID, Search
from qoemon.history.matching import phrases, reasons
from qoemon.history.names import Namer, plain
from qoemon.history.query import Cursor, Query
from qoemon.history.statements import in_steps

_CALLS_A_STEP = 200


class Hit(NamedTuple):
    rank: int
    call: str
    record: Record
    left: int
    """How many calls match, from this one on."""
    exact: bool


class Reader:
    def __init__(self, database: Database, now: float, named: bool) -> None:
        self._database, self._view = database, CallView(now, named)
        self._namer = Namer(database.secret, False)

    def knowing(self, query: Query) -> Self:
        """Names in the query then show in place of their hashes."""
        texts = (query.room, query.participant, query.words, *query.words.split(","))
        typed = {self._namer.tag(form): t.strip() for t in texts if t for form in (t, plain(t))}
        self._view = self._view._replace(typed=typed)
        return self

    def started_at(self, time: float) -> Self:
        self._view = self._view._replace(started=time)
        return self

    def find(self, query: Query, limit: int | None = None) -> Iterator[Record]:
        """The limit is the most that the caller will take."""
        return (hit.record for hit in self._hits(query, limit))

    def page(self, query: Query, limit: int) -> list[Hit]:
        return list(islice(self._hits(query, limit), limit))

    def _hits(self, query: Query, limit: int | None) -> Iterator[Hit]:
        view = self.knowing(query)._view
        sought = phrases(query, self._namer, view.named)
        countable = not any(each.is_loose for phrase in sought for each in phrase.words)
        while True:
            with self._database.reading() as connection:
                found = Search(connection, self._namer, view.now).find(query, sought, limit)
            ranks, left = {call: rank for rank, call in found.calls}, found.total + 1
            for step in in_steps(ranks, _CALLS_A_STEP):
                with self._database.reading() as connection:
                    summaries = loading.summaries(connection, step)
                for call in step:
                    left -= 1
                    if not (summary := summaries.get(call)):
                        continue
                    why = reasons(sought, summary, record := view.summary(call, summary))
                    if why is not None and _fits(record, query):
                        record |= {"matched": why} if sought else {}
                        yield Hit(
                            ranks[call],
                            call,
                            record,
                            left if countable else 1,
                            found.exact and countable,
                        )
            if limit is None or len(found.calls) < limit:
                return
            query = query._replace(cursor=Cursor(*found.calls[-1], 0))
            limit = max(limit, _CALLS_A_STEP)

    def call(self, call: str) -> Record | None:
        """By its id, or the latest call of a stream."""
        if not ID.fullmatch(call := call.strip().lower()):
            return None
        with self._database.reading() as connection:
            call = loading.call_of(connection, call)
            summary = loading.summaries(connection, [call]).get(call)
        return self._view.whole(call, summary) if summary else None

    def windows(self, call: str, stream: str, since: float = -math.inf) -> list[Record] | None:
        return self.windows_by_stream(call, [stream], since).get(stream)

    def windows_by_stream(
        self, call: str, streams: Iterable[str], since: float = -math.inf, until: float = math.inf
    ) -> dict[str, list[Record]]:
        """Of those that the call has."""
        if not ID.fullmatch(call):
            return {}
        with self._database.reading() as connection:
            return loading.windows_by_stream(connection, call, list(streams), since, until)


def _fits(summary: Record, query: Query) -> bool:
    in_time = (query.since is None or summary["end"] >= query.since) and (
        query.until is None or summary["start"] <= query.until
    )
    return in_time and (summary["live"] or not query.live)
