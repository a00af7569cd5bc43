"""Where browsers post their statistics. Beside that, this listener serves only the script."""

import asyncio
import re
from collections.abc import Callable
from functools import lru_cache
from importlib import resources

from aiohttp import web

from qoemon.address import Address
from qoemon.dialects.browser.follower import SOURCE, Follower
from qoemon.dialects.browser.schema import parse_samples
from qoemon.http import MOST_CONNECTIONS, serving
from qoemon.sources.base import Inlet
from qoemon.sources.bodies import read_body
from qoemon.sources.client.gate import Gate
from qoemon.wire.rejected import Rejected

LARGEST_BODY = 512 << 10
_STATUS = {
    "client_wrong_token": 401,
    "client_foreign_origin": 403,
    "client_too_large": 413,
    "client_too_fast": 429,
}
_ADVICE = {
    "client_wrong_token": "Browsers post with a token that is missing, expired or signed with "
    "another client_stats_secret.",
    "client_foreign_origin": "Browsers post from a page that is not in client_stats_origins.",
}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Max-Age": "7200",
}
_SCRIPT = {
    "Content-Type": "text/javascript; charset=utf-8",
    "Cache-Control": "max-age=3600",
    "Access-Control-Allow-Origin": "*",
    "Cross-Origin-Resource-Policy": "cross-origin",
    "X-Content-Type-Options": "nosniff",
}
_BROWSERS = {"Firefox": "Firefox", "Edg": "Edge", "Chrome": "Chromium", "Version": "Safari"}


class ClientEndpoint:
    name = SOURCE

    def __init__(self, address: Address, gate: Gate, follower: Follower, inlet: Inlet) -> None:
        self._address = address
        self._gate = gate
        self._follower = follower
        self._inlet = inlet
        self._script = resources.files(__package__).joinpath("qoemon.js").read_bytes()
        self._kept_open: set[web.RequestHandler] = set()
        self._has_taken = False

    async def run(self, listening: Callable[[], None]) -> None:
        app = web.Application(client_max_size=LARGEST_BODY, handler_args={"auto_decompress": False})
        app.router.add_post("/stats", self._stats)
        app.router.add_options("/stats", self._stats)
        app.router.add_get("/qoemon.js", self._give_script)
        async with serving(app, self._address, "browsers' statistics", self._inlet.counters):
            listening()
            while True:
                await asyncio.sleep(5)
                self._kept_open = {each for each in self._kept_open if each.transport}

    async def _give_script(self, request: web.Request) -> web.Response:
        return self._sparing(request, web.Response(body=self._script, headers=_SCRIPT))

    async def _stats(self, request: web.Request) -> web.Response:
        headers = {"Vary": "Origin"}
        try:
            if (origin := request.headers.get("Origin")) is not None:
                if not self._gate.admits(origin):
                    raise Rejected("client_foreign_origin")
                headers["Access-Control-Allow-Origin"] = origin
            if request.method == "POST":
                await self._take(request)
            else:
                headers |= _PREFLIGHT
        except Rejected as rejection:
            reason = rejection.reason
            self._inlet.counters.rejects[reason] += 1
            # Strangers can knock too, so it is news only while nobody gets in.
            if reason in _ADVICE and not self._has_taken:
                self._inlet.notices.set("client_stats", _ADVICE[reason])
            refusal = web.Response(status=_STATUS.get(reason, 400), text=reason, headers=headers)
            refusal.force_close()
            return refusal
        return self._sparing(request, web.Response(headers=headers))

    async def _take(self, request: web.Request) -> None:
        clock, gate = self._inlet.clock, self._gate
        if claims := gate.claims(request.headers.get("Authorization", "")):
            size = LARGEST_BODY if request.content_length is None else request.content_length
            gate.charge(claims[:2], min(size, LARGEST_BODY), clock.now())
        body = await read_body(request, LARGEST_BODY, "client")
        samples, malformed = parse_samples(body)
        if malformed:
            self._inlet.counters.rejects["client_bad_sample"] += malformed - (not samples)
            if not samples:
                raise Rejected("client_bad_sample")
        if claims:
            for sample in samples:
                sample.room, sample.participant = claims[:2]
        elif samples:
            first = samples[0]
            gate.charge((first.room, first.participant or first.connection), len(body), clock.now())
        if not self._has_taken:
            self._has_taken = True
            self._inlet.notices.set("client_stats", None)
        browser = _browser(request.headers.get("User-Agent", "")[:256])
        for each in self._follower.take(samples, clock.now(), browser=browser):
            self._inlet.take(each)

    def _sparing(self, request: web.Request, response: web.Response) -> web.Response:
        """Thousands of browsers cannot each keep a connection. A proxy's few stay open."""
        if len(self._kept_open) < MOST_CONNECTIONS // 4:
            self._kept_open.add(request.protocol)
        elif request.protocol not in self._kept_open:
            response.force_close()
        return response


@lru_cache(maxsize=256)
def _browser(user_agent: str) -> str | None:
    for word, name in _BROWSERS.items():
        if found := re.search(rf"{word}/(\d{{1,4}})", user_agent, re.ASCII):
            return f"{name} {found[1]}"
    return None
