"""The scrape port: metrics, health, the page and the JSON API. Nothing here can change anything."""

import heapq
import time
from collections import Counter
from collections.abc import Mapping

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from qoemon.export.board import Entry
from qoemon.export.page import LIVE_HEADERS, live_page
from qoemon.export.prometheus import metrics_text
from qoemon.export.records import Record, score_record
from qoemon.export.status import Status
from qoemon.scoring.grades import GRADES, grade, lowest

DEFAULT_STREAMS, MOST_STREAMS = 200, 1000
_MOST_FILTER_WORDS = 8


def make_app(status: Status) -> web.Application:
    html = live_page()

    async def page(_: web.Request) -> web.Response:
        return web.Response(text=html, content_type="text/html", headers=LIVE_HEADERS)

    async def alive(_: web.Request) -> web.Response:
        """For a probe that restarts: it fails only if the event loop has hung."""
        return _verdict(None)

    async def scrape(_: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=metrics_text(status), headers=headers)

    async def healthy(_: web.Request) -> web.Response:
        return _verdict(status.health_problem())

    async def ready(_: web.Request) -> web.Response:
        down = [name for name, up in status.sources_up().items() if not up]
        return _verdict(f"not listening: {', '.join(down)}" if down else status.health_problem())

    async def streams(request: web.Request) -> web.Response:
        query = request.query
        return web.json_response(_streams(status, query.get("q", ""), _grade(query), _limit(query)))

    async def stream(request: web.Request) -> web.Response:
        if (entry := status.board.entries.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound(text="no live stream has this id\n")
        return web.json_response(_record(status, entry))

    app = web.Application()
    app.router.add_get("/", page)
    app.router.add_get("/metrics", scrape)
    app.router.add_get("/-/alive", alive)
    app.router.add_get("/-/healthy", healthy)
    app.router.add_get("/-/ready", ready)
    app.router.add_get("/api/streams", streams)
    app.router.add_get("/api/streams/{id}", stream)
    return app


def _verdict(problem: str | None) -> web.Response:
    return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")


def _grade(query: Mapping[str, str]) -> str:
    if (wanted := query.get("grade", "")) not in ("", *GRADES):
        raise web.HTTPBadRequest(text=f"grade must be one of {', '.join(GRADES)}\n")
    return wanted


def _limit(query: Mapping[str, str]) -> int:
    text = query.get("limit", str(DEFAULT_STREAMS))
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise web.HTTPBadRequest(text="limit must be a whole number\n")
    return min(int(text), MOST_STREAMS)


def _streams(status: Status, query: str, wanted_grade: str, limit: int) -> Record:
    entries = list(status.board.entries.values())
    matching = entries
    if words := query.lower().split()[:_MOST_FILTER_WORDS]:
        texts = ((_searchable(status, entry), entry) for entry in entries)
        matching = [entry for text, entry in texts if all(word in text for word in words)]
    grades = [grade(entry.score.mos, entry.score.frame_mos) for entry in matching]
    if wanted_grade:
        matching = [e for e, its in zip(matching, grades, strict=True) if its == wanted_grade]
    worst = heapq.nsmallest(limit, matching, key=lambda e: lowest(e.score.mos, e.score.frame_mos))
    return {
        "time": time.time(),
        "total": len(entries),
        "scored": sum(entry.score.mos is not None for entry in entries),
        "matching": len(matching),
        "grades": dict.fromkeys(GRADES, 0) | Counter(grades),
        "sources": status.sources_up(),
        "notices": list(status.notices.current.values()),
        "streams": [_record(status, entry) for entry in worst],
    }


def _searchable(status: Status, entry: Entry) -> str:
    """Only what is shown, or the filter would confirm a guess at a hidden name."""
    score, window = entry.score, entry.score.window
    words = [window.stream, window.source, window.direction, window.evidence, score.reason]
    optional = [score.model, status.call(window.identity), *(t.codec for t in window.tracks)]
    optional.append(window.picture.status if window.picture else None)
    optional += window.identity if status.show_identities else ()
    return " ".join([*words, *filter(None, optional)]).lower()


def _record(status: Status, entry: Entry) -> Record:
    extras = {"call": status.call(entry.score.window.identity), "history": entry.history()}
    return score_record(entry.score, status.show_identities) | extras
