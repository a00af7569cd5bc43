"""The scrape port: metrics, health and the JSON API. Nothing here can change anything."""

import heapq
import time

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from qoemon.export.board import Entry, lowest_score
from qoemon.export.prometheus import Metrics
from qoemon.export.records import Record, score_record
from qoemon.export.status import Status

DEFAULT_STREAMS, MOST_STREAMS = 200, 1000
_MOST_FILTER_WORDS = 8


def make_app(status: Status) -> web.Application:
    metrics = Metrics(status)

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=metrics.text(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthy(_: web.Request) -> web.Response:
        return _verdict(status.health_problem())

    async def ready(_: web.Request) -> web.Response:
        down = [name for name, up in status.sources_up().items() if not up]
        return _verdict(f"not listening: {', '.join(down)}" if down else status.health_problem())

    async def streams(request: web.Request) -> web.Response:
        return web.json_response(_streams(status, request.query.get("q", ""), _limit(request)))

    async def stream(request: web.Request) -> web.Response:
        if (entry := status.board.entries.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound(text="no live stream has this id\n")
        return web.json_response(_record(status, entry))

    app = web.Application()
    app.router.add_get("/metrics", scrape)
    app.router.add_get("/-/healthy", healthy)
    app.router.add_get("/-/ready", ready)
    app.router.add_get("/api/streams", streams)
    app.router.add_get("/api/streams/{id}", stream)
    return app


def _verdict(problem: str | None) -> web.Response:
    return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")


def _limit(request: web.Request) -> int:
    text = request.query.get("limit", str(DEFAULT_STREAMS))
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise web.HTTPBadRequest(text="limit must be a whole number\n")
    return min(int(text), MOST_STREAMS)


def _streams(status: Status, query: str, limit: int) -> Record:
    entries = list(status.board.entries.values())
    matching = entries
    if words := query.lower().split()[:_MOST_FILTER_WORDS]:
        texts = ((_searchable(status, entry), entry) for entry in entries)
        matching = [entry for text, entry in texts if all(word in text for word in words)]
    worst = heapq.nsmallest(limit, matching, key=lambda entry: lowest_score(entry.score))
    return {
        "time": time.time(),
        "total": len(entries),
        "scored": sum(entry.score.mos is not None for entry in entries),
        "matching": len(matching),
        "sources": status.sources_up(),
        "notices": list(status.notices.current.values()),
        "streams": [_record(status, entry) for entry in worst],
    }


def _searchable(status: Status, entry: Entry) -> str:
    """Only what is shown, or the filter would confirm a guess at a hidden name."""
    score, window = entry.score, entry.score.window
    words = [window.stream, window.source, window.direction, window.evidence, score.reason]
    optional = [score.model, status.call(window.identity), *(t.codec for t in window.tracks)]
    optional += window.identity if status.show_identities else ()
    return " ".join([*words, *filter(None, optional)]).lower()


def _record(status: Status, entry: Entry) -> Record:
    extras = {"call": status.call(entry.score.window.identity), "history": entry.history()}
    return score_record(entry.score, status.show_identities) | extras
