"""Finds calls, and tells each with the windows that are still in the journal."""

import math
from collections.abc import Iterable, Iterator
from typing import Self

from qoemon.export.records import Record
from qoemon.history import loading
from qoemon.history.call_view import CallView
from qoemon.history.database import Database
from qoemon.history.finding import ID, Search
from qoemon.history.names import Namer
from qoemon.history.query import Query
from qoemon.history.statements import in_steps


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
                told = loading.summaries(connection, step)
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
            call = loading.call_of(connection, call)
            story = loading.summaries(connection, [call]).get(call)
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
            return loading.windows_by_stream(connection, call, list(streams), since)


def _fits(summary: Record, query: Query) -> bool:
    in_time = (query.since is None or summary["end"] >= query.since) and (
        query.until is None or summary["start"] <= query.until
    )
    return in_time and (summary["live"] or not query.live)
