"""/api/insights, and its page."""

from typing import Any

from aiohttp import web

from qoemon.errors import UserError
from qoemon.export.api import limit_of, may_see_names, refuse_unknown, respond, respond_json
from qoemon.export.page import LIVE_HEADERS
from qoemon.export.page.insights import insights_page
from qoemon.export.status import Status
from qoemon.history.api import Reading
from qoemon.history.filters import (
    OPEN_KEYS,
    Scope,
    UnknownKey,
    parse_key,
    parse_time_or_day,
    parse_where,
)
from qoemon.history.service import HistoryService

_MOST_LINES = 1000
_OF_A_SCOPE = ("where", "since", "until")


def add_routes(app: web.Application, history: HistoryService, status: Status) -> None:
    read, tags = Reading(history), history.dimensions.tags

    async def ask(request: web.Request, method: str) -> Any:
        named, given = may_see_names(request, status), request.query
        try:
            since, until = (
                parse_time_or_day(given.get(n), history.now(), n) for n in ("since", "until")
            )
            scope = Scope(parse_where(given.getall("where", [])), since, until)
            by = parse_key(given["by"]) if given.get("by") else None
        except UserError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from error
        public = None if named else {*OPEN_KEYS, *status.public_keys}
        keys = filter(None, (*dict(scope.where), by))
        if secret := [key for key in keys if public and key not in public]:
            text = f"{secret[0]} is not public: it needs operator_token or show_identities\n"
            raise web.HTTPForbidden(text=text)
        try:
            return await read("insights", scope, public, tags, method, *[by] * (method == "answer"))
        except UnknownKey as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from error

    async def lines(request: web.Request) -> web.Response:
        refuse_unknown(given := request.query, (*_OF_A_SCOPE, "by", "limit", "cursor"))
        limit, cursor = limit_of(given, _MOST_LINES, _MOST_LINES), given.get("cursor") or "0"
        if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
            raise web.HTTPBadRequest(text="cursor must be the `next` of an earlier answer\n")
        answer, end = await ask(request, "answer"), int(cursor) + limit
        page = {"lines": answer["lines"][int(cursor) : end]}
        return await respond_json(
            request, answer | page | {"next": str(end) if end < len(answer["lines"]) else None}
        )

    async def overview(request: web.Request) -> web.Response:
        refuse_unknown(request.query, _OF_A_SCOPE)
        answer = await ask(request, "overview")
        access = {
            "identities": may_see_names(request, status),
            "token": status.operator_token is not None,
        }
        return await respond_json(
            request, answer | access | {"notices": list(status.notices.current.values())}
        )

    async def report(request: web.Request) -> web.Response:
        refuse_unknown(request.query, _OF_A_SCOPE)
        text = await ask(request, "report")
        response = await respond(request, text.encode, "text/html; charset=utf-8")
        response.headers["Content-Disposition"] = 'attachment; filename="report.html"'
        return response

    async def page(_: web.Request) -> web.Response:
        return web.Response(text=insights_page(), content_type="text/html", headers=LIVE_HEADERS)

    app.router.add_get("/insights", page)
    app.router.add_get("/api/insights", lines)
    app.router.add_get("/api/insights/overview", overview)
    app.router.add_get("/api/insights/report", report)
