"""/api/calls. The store is read on other threads, so that a slow one holds up no score."""

import asyncio
import contextlib
import math
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

from aiohttp import web

from qoemon.errors import UserError
from qoemon.export.api import limit_of, may_see_names, respond, respond_json
from qoemon.export.records import Record
from qoemon.export.status import Status
from qoemon.history.database import FAULTS, explain
from qoemon.history.query import Query, parse_time
from qoemon.history.reading import Reader
from qoemon.history.service import HistoryService
from qoemon.history.tables import csv_lines

DEFAULT_CALLS, MOST_CALLS, MOST_CSV_CALLS = 50, 1000, 10_000
_PATIENCE_SECONDS = 20
_Result = TypeVar("_Result")


def add_routes(app: web.Application, history_service: HistoryService, status: Status) -> None:
    turns = asyncio.Semaphore(2)

    async def read(work: Callable[[list[Reader]], _Result], named: bool) -> _Result:
        loop, outcome = asyncio.get_running_loop(), Future[_Result]()

        def run() -> None:
            try:
                outcome.set_result(work(history_service.readers(named)))
            except Exception as fault:
                outcome.set_exception(fault)
            with contextlib.suppress(RuntimeError):  # The daemon has stopped meanwhile.
                loop.call_soon_threadsafe(turns.release)

        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await turns.acquire()
                outcome.set_running_or_notify_cancel()
                # Not an executor's thread, which the process would wait for at its exit.
                threading.Thread(target=run, daemon=True).start()
                return await asyncio.wrap_future(outcome)
        except FAULTS as fault:
            cause = explain(fault) or "it does not answer"
            raise web.HTTPServiceUnavailable(text=f"history cannot be read: {cause}\n") from fault

    async def calls(request: web.Request) -> web.Response:
        named, given = may_see_names(request, status), request.query
        query = _query(given, history_service.now(), named)
        if _choice(given, "format", "json", "csv") == "csv":
            limit = limit_of(given, MOST_CSV_CALLS, MOST_CSV_CALLS)
            text = await read(lambda r: "".join(csv_lines(_find(r, query, limit))), named)
            response = await respond(request, text.encode, "text/csv; charset=utf-8")
            response.headers["Content-Disposition"] = 'attachment; filename="calls.csv"'
            return response
        limit = limit_of(given, DEFAULT_CALLS, MOST_CALLS)
        found = await read(lambda readers: _find(readers, query, limit + 1), named)
        answer = common(named) | {"more": len(found) > limit, "calls": found[:limit]}
        return await respond_json(request, answer)

    async def call(request: web.Request) -> web.Response:
        named, wanted = may_see_names(request, status), request.match_info["call"]
        told = await read(lambda readers: _first(readers, lambda r: r.call(wanted)), named)
        if told is None:
            raise web.HTTPNotFound(text="no call in history has this id\n")
        return await respond_json(request, common(named) | told)

    async def stream(request: web.Request) -> web.Response:
        ids = (request.match_info["call"], request.match_info["stream"])
        since = _time(request.query, "since", history_service.now()) or -math.inf
        windows = await read(lambda them: _first(them, lambda r: r.windows(*ids, since)), False)
        if windows is None:
            raise web.HTTPNotFound(text="this call has no stream with this id\n")
        return await respond_json(request, {"stream": ids[1], "windows": windows})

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
    app.router.add_get("/api/calls/{call}/streams/{stream}", stream)


def _choice(given: Mapping[str, str], name: str, *choices: str) -> str:
    if (choice := given.get(name) or choices[0]) not in choices:
        raise web.HTTPBadRequest(text=f"{name} must be one of {', '.join(choices)}\n")
    return choice


def _time(given: Mapping[str, str], name: str, now: float) -> float | None:
    try:
        return parse_time(given.get(name), now, name)
    except UserError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from error


def _query(given: Mapping[str, str], now: float, named: bool) -> Query:
    words, room, participant = (given.get(n, "").strip() for n in ("q", "room", "participant"))
    if (room or participant) and not named:
        raise web.HTTPForbidden(text="a search by name needs operator_token or show_identities\n")
    since, until = (_time(given, name, now) for name in ("since", "until"))
    live = _choice(given, "live", "0", "1", "false", "true") in ("1", "true")
    recent_first = _choice(given, "sort", "poor", "recent") == "recent"
    return Query(words, room, participant, since, until, live, recent_first)


def _find(readers: list[Reader], query: Query, limit: int) -> list[Record]:
    """What a stand-in has is an answer, even if the store behind it gives none."""
    found: dict[str, Record] = {}
    for number, reader in enumerate(readers):
        with contextlib.suppress(*FAULTS if number else ()):
            found = {c["call"]: c for c in islice(reader.find(query, limit), limit)} | found
    order = ("call",) if query.recent_first else ("poor_seconds", "call")
    return sorted(found.values(), key=lambda c: [c[name] for name in order], reverse=True)[:limit]


def _first(readers: list[Reader], ask: Callable[[Reader], _Result | None]) -> _Result | None:
    return next((found for reader in readers if (found := ask(reader)) is not None), None)
