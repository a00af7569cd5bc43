"""The scrape port: metrics, health, the page and the JSON API. Nothing here can change anything."""

import asyncio
import gzip
import hmac
from collections.abc import Callable, Collection, Mapping

import msgspec
import numpy as np
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.exposition import gzip_accepted

from qoemon.export.page import LIVE_HEADERS, live_page
from qoemon.export.prometheus import Scrape
from qoemon.export.status import Status
from qoemon.export.streams_api import stream_records, worst_streams
from qoemon.scoring.grades import GRADES

DEFAULT_STREAMS, MOST_STREAMS = 200, 1000


def make_app(status: Status) -> web.Application:
    html = live_page()

    async def page(_: web.Request) -> web.Response:
        return web.Response(text=html, content_type="text/html", headers=LIVE_HEADERS)

    async def alive(_: web.Request) -> web.Response:
        """For a probe that restarts: it fails only if the event loop has hung."""
        return _verdict(None)

    async def scrape(request: web.Request) -> web.Response:
        return await respond(request, Scrape(status).text, CONTENT_TYPE_PLAIN_0_0_4)

    async def healthy(_: web.Request) -> web.Response:
        return _verdict(status.health_problem())

    async def ready(_: web.Request) -> web.Response:
        down = [name for name, up in status.sources_up().items() if not up]
        return _verdict(f"not listening: {', '.join(down)}" if down else status.health_problem())

    async def streams(request: web.Request) -> web.Response:
        refuse_unknown(query := request.query, ("q", "grade", "limit"))
        wanted = (query.get("q", ""), _grade(query), limit_of(query, DEFAULT_STREAMS, MOST_STREAMS))
        return await respond_json(
            request, await worst_streams(status, *wanted, may_see_names(request, status))
        )

    async def stream(request: web.Request) -> web.Response:
        if (row := status.board.row_of(request.match_info["id"])) is None:
            raise web.HTTPNotFound(text="no live stream has this id\n")
        (record,) = stream_records(status, np.array([row]), may_see_names(request, status))
        return await respond_json(request, record)

    app = web.Application()
    app.router.add_get("/", page)
    app.router.add_get("/metrics", scrape)
    app.router.add_get("/-/alive", alive)
    app.router.add_get("/-/healthy", healthy)
    app.router.add_get("/-/ready", ready)
    app.router.add_get("/api/streams", streams)
    app.router.add_get("/api/streams/{id}", stream)
    return app


def may_see_names(request: web.Request, status: Status) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    # Any other scheme is some proxy's.
    if status.operator_token is None or scheme.lower() != "bearer":
        return status.show_identities
    token = given.strip().encode(errors="replace")
    if not hmac.compare_digest(token, status.operator_token.encode()):
        challenge = {"WWW-Authenticate": "Bearer"}
        raise web.HTTPUnauthorized(text="this is not the operator_token\n", headers=challenge)
    return True


def _verdict(problem: str | None) -> web.Response:
    return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")


def _grade(query: Mapping[str, str]) -> str:
    if (wanted := query.get("grade", "")) not in ("", *GRADES):
        raise web.HTTPBadRequest(text=f"grade must be one of {', '.join(GRADES)}\n")
    return wanted


def refuse_unknown(query: Mapping[str, str], known: Collection[str]) -> None:
    """A misspelt filter must not look like one that everything passes."""
    if unknown := next((name for name in query if name not in known), None):
        raise web.HTTPBadRequest(text=f"{unknown[:40]!r} is not one of {', '.join(known)}\n")


def limit_of(query: Mapping[str, str], default: int, most: int) -> int:
    text = query.get("limit", str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise web.HTTPBadRequest(text="limit must be a whole number\n")
    return min(int(text), most)


async def respond(request: web.Request, write: Callable[[], bytes], kind: str) -> web.Response:
    """The body is written, and gzipped if the client likes, off the event loop."""
    headers = {"Content-Type": kind, "Vary": "Accept-Encoding", "Cache-Control": "no-store"}
    if not gzip_accepted(request.headers.get("Accept-Encoding", "")):
        return web.Response(body=await asyncio.to_thread(write), headers=headers)
    body = await asyncio.to_thread(lambda: gzip.compress(write(), 1))
    return web.Response(body=body, headers=headers | {"Content-Encoding": "gzip"})


async def respond_json(request: web.Request, answer: object) -> web.Response:
    return await respond(request, lambda: msgspec.json.encode(answer), "application/json")
