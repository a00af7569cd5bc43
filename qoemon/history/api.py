"""/api/calls. History's process reads the store, so that no search holds up a score."""

import asyncio
import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from aiohttp import web
from multidict import MultiMapping

from qoemon.diagnosis import agreement
from qoemon.errors import UserError
from qoemon.export.api import limit_of, may_see_names, refuse_unknown, respond, respond_json
from qoemon.export.records import Record
from qoemon.export.status import Status
from qoemon.history.filters import OPEN_KEYS, OUTCOME, parse_where
from qoemon.history.messages import Unreadable
from qoemon.history.query import Cursor, Query, parse_time
from qoemon.history.service import HistoryService

DEFAULT_CALLS, MOST_CALLS, MOST_CSV_CALLS = 50, 1000, 10_000
_PATIENCE_SECONDS, _MOST_STREAMS = 20, 200
_OF_A_SEARCH = (
    *("q", "room", "participant", "where", "outcome", "live", "since", "until", "around"),
    *("utc_offset", "sort", "limit", "cursor", "format"),
)


class Reading:
    """Asks history's process a few things at a time, and answers 503 where that fails."""

    def __init__(self, history_service: HistoryService) -> None:
        self._history, self._turns = history_service, asyncio.Semaphore(2)

    async def __call__(self, name: str, *arguments: object) -> Any:
        """The name is that of a function in `answers`."""
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._turns.acquire()
                asked = self._history.ask(f"qoemon.history.answers:{name}", *arguments)
                answer = asyncio.wrap_future(asked)
                # A read that is given up on still runs, so it keeps its turn.
                answer.add_done_callback(lambda _: self._turns.release())
                return await asyncio.shield(answer)
        except (Unreadable, TimeoutError) as fault:
            raise _unreadable(str(fault) or "it does not answer") from fault


def _unreadable(cause: str) -> web.HTTPError:
    return web.HTTPServiceUnavailable(text=f"history cannot be read: {cause}\n")


def add_routes(app: web.Application, history_service: HistoryService, status: Status) -> None:
    read, started = Reading(history_service), history_service.started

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
            text = await read("calls_csv", named, started, query, limit)
            response = await respond(request, text.encode, "text/csv; charset=utf-8")
            response.headers["Content-Disposition"] = 'attachment; filename="calls.csv"'
            return response
        limit = limit_of(given, DEFAULT_CALLS, MOST_CALLS)
        page = await read("calls", named, started, query, limit)
        about: Record = {"arrived": bool(+status.counters.inputs), "listening": status.listening}
        about["agreement"] = agreement(status.counters.rule_checks)
        return await respond_json(request, common(named) | about | page)

    async def call(request: web.Request) -> web.Response:
        named, wanted = may_see_names(request, status), request.match_info["call"]
        found = await read("call", named, started, wanted)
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
        found = await read("windows", *asked)
        if found is None:
            raise missing("this call has no stream with any of these ids")
        return await respond_json(request, {"streams": found})

    async def stream(request: web.Request) -> web.Response:
        call_id, wanted = request.match_info["call"], request.match_info["stream"]
        with _as_bad_request():
            since = (
                parse_time(request.query.get("since"), history_service.now(), "since") or -math.inf
            )
        if (found := await read("windows", call_id, [wanted], since, math.inf)) is None:
            raise missing("this call has no stream with this id")
        return await respond_json(request, {"stream": wanted, "windows": found[wanted]})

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
