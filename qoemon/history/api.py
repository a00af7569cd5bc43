"""/api/calls. The store is read on other threads, so that a slow one holds up no score."""

import asyncio
import contextlib
import math
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import TypeVar

from aiohttp import web
from multidict import MultiMapping

from qoemon.diagnosis import agreement
from qoemon.errors import UserError
from qoemon.export.api import limit_of, may_see_names, refuse_unknown, respond, respond_json
from qoemon.export.records import Record
from qoemon.export.status import Status
from qoemon.history.database import FAULTS, explain
from qoemon.history.filters import OPEN_KEYS, OUTCOME, parse_where
from qoemon.history.query import Cursor, Query, parse_time
from qoemon.history.reading import Hit, Reader
from qoemon.history.service import HistoryService
from qoemon.history.tables import csv_lines

DEFAULT_CALLS, MOST_CALLS, MOST_CSV_CALLS = 50, 1000, 10_000
_PATIENCE_SECONDS, _MOST_STREAMS = 20, 200
_OF_A_SEARCH = (
    *("q", "room", "participant", "where", "outcome", "live", "since", "until", "around"),
    *("utc_offset", "sort", "limit", "cursor", "format"),
)
_Result = TypeVar("_Result")


class Reading:
    """Runs a few reads of the store at a time, and answers 503 where it fails."""

    def __init__(self, history_service: HistoryService) -> None:
        self._history, self._turns = history_service, asyncio.Semaphore(2)

    async def __call__(self, work: Callable[[list[Reader]], _Result], named: bool) -> _Result:
        loop, outcome, history = asyncio.get_running_loop(), Future[_Result](), self._history

        def run() -> None:
            try:
                readers = [each.started_at(history.started) for each in history.readers(named)]
                outcome.set_result(work(readers))
            except Exception as fault:
                outcome.set_exception(fault)
            with contextlib.suppress(RuntimeError):  # The daemon has stopped meanwhile.
                loop.call_soon_threadsafe(self._turns.release)

        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._turns.acquire()
                outcome.set_running_or_notify_cancel()
                # Not an executor's thread, which the process would wait for at its exit.
                threading.Thread(target=run, daemon=True).start()
                return await asyncio.wrap_future(outcome)
        except FAULTS as fault:
            raise _unreadable(explain(fault) or "it does not answer") from fault


def _unreadable(cause: str) -> web.HTTPError:
    return web.HTTPServiceUnavailable(text=f"history cannot be read: {cause}\n")


def add_routes(app: web.Application, history_service: HistoryService, status: Status) -> None:
    read = Reading(history_service)

    async def calls(request: web.Request) -> web.Response:
        named, given = may_see_names(request, status), request.query
        refuse_unknown(given, _OF_A_SEARCH)
        with _as_bad_request():
            query = _query(given, history_service.now())
        keys = {key for key, _ in query.where}.difference(OPEN_KEYS, status.public_keys)
        if (query.room or query.participant or keys) and not named:
            raise web.HTTPForbidden(
                text="a search by name needs operator_token or show_identities\n"
            )
        if _choice(given, "format", "json", "csv") == "csv":
            limit = limit_of(given, MOST_CSV_CALLS, MOST_CSV_CALLS)
            text = await read(lambda r: "".join(csv_lines(_page(r, query, limit)["calls"])), named)
            response = await respond(request, text.encode, "text/csv; charset=utf-8")
            response.headers["Content-Disposition"] = 'attachment; filename="calls.csv"'
            return response
        limit = limit_of(given, DEFAULT_CALLS, MOST_CALLS)
        page = await read(lambda readers: _page(readers, query, limit), named)
        about: Record = {"arrived": bool(+status.counters.inputs), "listening": status.listening}
        about["agreement"] = agreement(status.counters.rule_checks)
        return await respond_json(request, common(named) | about | page)

    async def call(request: web.Request) -> web.Response:
        named, wanted = may_see_names(request, status), request.match_info["call"]
        found = await read(lambda readers: _first(readers, lambda r: r.call(wanted)), named)
        if found is None:
            raise missing("no call in history has this id")
        return await respond_json(request, common(named) | found)

    async def streams(request: web.Request) -> web.Response:
        refuse_unknown(given := request.query, ("stream", "since", "until"))
        with _as_bad_request():
            since, until = (
                parse_time(given.get(n), history_service.now(), n) for n in ("since", "until")
            )
        if not 0 < len(ids := given.getall("stream", [])) <= _MOST_STREAMS:
            raise web.HTTPBadRequest(text=f"give stream from 1 to {_MOST_STREAMS} times\n")
        asked = (request.match_info["call"], ids, since or -math.inf, until or math.inf)
        found = await read(
            lambda them: _first(them, lambda r: r.windows_by_stream(*asked) or None), False
        )
        if found is None:
            raise missing("this call has no stream with any of these ids")
        return await respond_json(request, {"streams": found})

    async def stream(request: web.Request) -> web.Response:
        ids = (request.match_info["call"], request.match_info["stream"])
        with _as_bad_request():
            since = (
                parse_time(request.query.get("since"), history_service.now(), "since") or -math.inf
            )
        windows = await read(lambda them: _first(them, lambda r: r.windows(*ids, since)), False)
        if windows is None:
            raise missing("this call has no stream with this id")
        return await respond_json(request, {"stream": ids[1], "windows": windows})

    def missing(text: str) -> web.HTTPError:
        if status.history.up:
            return web.HTTPNotFound(text=f"{text}\n")
        return _unreadable("the store is down, and only the latest calls are in memory")

    def common(named: bool) -> Record:
        return {
            "time": history_service.now(),
            "identities": named,
            "token": status.operator_token is not None,
            "sources": status.sources_up(),
            "notices": list(status.notices.current.values()),
        }

    app.router.add_get("/api/calls", calls)
    app.router.add_get("/api/calls/{call}", call)
    app.router.add_get("/api/calls/{call}/streams", streams)
    app.router.add_get("/api/calls/{call}/streams/{stream}", stream)


def _choice(given: Mapping[str, str], name: str, *choices: str) -> str:
    if (choice := given.get(name) or choices[0]) not in choices:
        raise web.HTTPBadRequest(text=f"{name} must be one of {', '.join(choices)}\n")
    return choice


@contextlib.contextmanager
def _as_bad_request() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from error


def _query(given: MultiMapping[str], now: float) -> Query:
    words, room, participant = (given.get(n, "").strip() for n in ("q", "room", "participant"))
    if (offset := given.get("utc_offset")) and not re.fullmatch(
        r"-?[0-7]?\d{1,4}", offset, re.ASCII
    ):
        raise UserError("utc_offset must be whole seconds east of UTC")
    zone = int(offset) if offset else None
    since, until, around = (
        parse_time(given.get(n), now, n, zone) for n in ("since", "until", "around")
    )
    live = _choice(given, "live", "0", "1", "false", "true") in ("1", "true")
    recent_first = _choice(given, "sort", "poor", "recent") == "recent"
    outcomes = (f"{OUTCOME}={each}" for each in given.getall("outcome", []) if each)
    where = parse_where([*given.getall("where", []), *outcomes])
    cursor = Cursor.parse(given["cursor"]) if given.get("cursor") else None
    query = Query(words, room, participant, since, until, live, recent_first, where, around, cursor)
    return query.with_times(now, zone)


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


def _first(readers: list[Reader], ask: Callable[[Reader], _Result | None]) -> _Result | None:
    return next((found for reader in readers if (found := ask(reader)) is not None), None)
