"""The API's reads, which run in history's process. They give JSON, so the daemon only copies."""

import contextlib
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, TypeVar

import msgspec

from qoemon.export.records import Record
from qoemon.history.database import FAULTS
from qoemon.history.filters import Scope
from qoemon.history.messages import Unreadable
from qoemon.history.overview import Question
from qoemon.history.query import Cursor, Query
from qoemon.history.reading import Hit, Reader
from qoemon.history.tables import csv_lines

if TYPE_CHECKING:
    from qoemon.history.worker import Worker

_Result = TypeVar("_Result")


def calls(worker: "Worker", named: bool, started: float, query: Query, limit: int) -> Record:
    return _encoded(_page([it.started_at(started) for it in worker.readers(named)], query, limit))


def calls_csv(worker: "Worker", named: bool, started: float, query: Query, limit: int) -> str:
    readers = [it.started_at(started) for it in worker.readers(named)]
    return "".join(csv_lines(_page(readers, query, limit)["calls"]))


def call(worker: "Worker", named: bool, started: float, wanted: str) -> Record | None:
    found = _first(worker.readers(named), lambda it: it.started_at(started).call(wanted))
    return found and _encoded(found)


def windows(
    worker: "Worker", call: str, streams: list[str], since: float, until: float
) -> Record | None:
    asked = (call, streams, since, until)
    found = _first(worker.readers(False), lambda it: it.windows_by_stream(*asked))
    return found and _encoded(found)


def insights(
    worker: "Worker",
    scope: Scope,
    public_keys: Collection[str] | None,
    tags: Collection[str],
    method: str,
    *arguments: object,
) -> object:
    """Calls a method of `Question`. With no `public_keys`, the values of any key may be named."""
    if not (database := worker.database()):
        raise Unreadable(worker.queue_writer.problem)
    question = Question(database, scope, lambda key: not public_keys or key in public_keys, tags)
    return getattr(question, method)(*arguments)


def _encoded(record: Record) -> Record:
    return {key: msgspec.Raw(msgspec.json.encode(value)) for key, value in record.items()}


def _first(readers: Iterable[Reader], ask: Callable[[Reader], _Result]) -> _Result | None:
    return next(filter(None, map(ask, readers)), None)


def _page(readers: list[Reader], query: Query, limit: int) -> Record:
    """What a stand-in has is an answer, even if the store behind it gives none."""
    found: dict[str, Hit] = {}
    unread, exact = 0, True
    for number, reader in enumerate(readers):
        with contextlib.suppress(*FAULTS if number else ()):
            hits = reader.page(query, limit + 1)
            found = {hit.call: hit for hit in hits} | found
            if len(hits) > limit:
                unread, exact = unread + hits[-1].left - 1, exact and hits[-1].exact
    hits = sorted(found.values(), key=lambda hit: hit[:2], reverse=True)[:limit]
    skipped, more = query.cursor.skipped if query.cursor else 0, len(found) > limit
    return {
        "total": skipped + len(found) + unread,
        "total_is_exact": exact,
        "skipped": skipped,
        "more": more,
        "next": str(Cursor(*hits[-1][:2], skipped + limit)) if more and hits else None,
        "around": query.around,
        "calls": [hit.record for hit in hits],
    }
