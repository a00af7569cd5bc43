"""Where browsers send statistics, and LiveKit its webhooks. Besides, it serves only the script."""

import asyncio
from collections.abc import Callable
from importlib import resources

from aiohttp import web

from qoemon.address import Address
from qoemon.dialects import livekit
from qoemon.dialects.browser.follower import SOURCE
from qoemon.dialects.browser.schema import parse_samples
from qoemon.http import MOST_CONNECTIONS, serving
from qoemon.sources.bodies import read_body
from qoemon.sources.client.intake import LARGEST_BODY, Intake
from qoemon.sources.client.sockets import Sockets
from qoemon.sources.client.tokens import digest_of
from qoemon.wire.rejected import Rejected

MOST_BODIES = 256
"""That are still arriving. One participant may have `_MOST_BODIES_EACH` of them."""
_MOST_BODIES_EACH = 8
_LEAST_BYTES = 4_000
"""What a post counts for, however small."""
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


class ClientEndpoint:
    name = SOURCE

    def __init__(
        self,
        address: Address,
        intake: Intake,
        webhooks: livekit.Follower,
        most_connections: int = MOST_CONNECTIONS,
    ) -> None:
        """`most_connections` holds for HTTP, and again for WebSockets."""
        self._address, self._intake, self._inlet = address, intake, intake.inlet
        self._webhooks, self._most = webhooks, most_connections
        self._sockets = Sockets(intake, most_connections)
        self._script = resources.files(__package__).joinpath("qoemon.js").read_bytes()
        self._kept_open: set[web.RequestHandler] = set()
        self._arriving: list[object] = []
        """For each body that is being read, who signed for it."""

    async def run(self, listening: Callable[[], None]) -> None:
        app = web.Application(client_max_size=LARGEST_BODY, handler_args={"auto_decompress": False})
        app.router.add_post("/stats", self._stats)
        app.router.add_options("/stats", self._stats)
        app.router.add_get("/qoemon.js", self._give_script)
        app.router.add_get("/rtcstats", self._sockets.serve)
        app.router.add_get("/rtcstats/{room:.*}", self._sockets.serve)
        app.router.add_post("/livekit", self._webhook)
        purpose, counters = "browsers' statistics", self._inlet.counters
        async with serving(app, self._address, purpose, counters, self._most, self._sockets.open):
            listening()
            try:
                while True:
                    await asyncio.sleep(5)
                    self._kept_open = {each for each in self._kept_open if each.transport}
                    self._sockets.forget_expired()
            finally:
                self._sockets.abort_all()

    async def _give_script(self, request: web.Request) -> web.Response:
        return self._sparing(request, web.Response(body=self._script, headers=_SCRIPT))

    async def _stats(self, request: web.Request) -> web.Response:
        headers = {"Vary": "Origin"}
        try:
            if (origin := request.headers.get("Origin")) is not None:
                self._intake.gate.admit(origin)
                headers["Access-Control-Allow-Origin"] = origin
            if request.method == "POST":
                await self._take(request)
            else:
                headers |= _PREFLIGHT
        except Rejected as rejection:
            return self._intake.refusal(rejection, headers)
        return self._sparing(request, web.Response(headers=headers))

    async def _take(self, request: web.Request) -> None:
        client = self._intake.client(request)
        if signer := client.signer:
            size = LARGEST_BODY if request.content_length is None else request.content_length
            self._charge(signer, min(size, LARGEST_BODY))
        body = await self._body(request, signer)
        samples, malformed = parse_samples(body)
        if malformed:
            self._inlet.counters.rejects["client_bad_sample"] += malformed - (not samples)
            if not samples:
                raise Rejected("client_bad_sample")
        if samples and not signer:
            first = samples[0]
            tenant = str((first.tags or {}).get("tenant"))[:256]
            self._charge((tenant, first.room, first.participant or first.connection), len(body))
        self._intake.take(client, samples)

    async def _body(self, request: web.Request, signer: object) -> bytes:
        content = request.content
        is_small = (request.content_length or LARGEST_BODY) < LARGEST_BODY
        if content.is_eof() and is_small and "Content-Encoding" not in request.headers:
            return content.read_nowait()  # it came with its head, as most do
        arriving = self._arriving
        if len(arriving) >= MOST_BODIES or (signer and arriving.count(signer) >= _MOST_BODIES_EACH):
            raise Rejected("client_too_many_requests")
        arriving.append(signer)
        try:
            return await read_body(request, LARGEST_BODY, "client")
        finally:
            arriving.remove(signer)

    def _charge(self, poster: tuple[object, ...], size: int) -> None:
        if not self._intake.gate.allows(poster, max(size, _LEAST_BYTES), self._inlet.clock.now()):
            raise Rejected("client_too_fast")

    async def _webhook(self, request: web.Request) -> web.Response:
        try:
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            digest = self._intake.tokens.webhook_digest(token)
            body = await read_body(request, LARGEST_BODY, livekit.SOURCE)
            if digest_of(body) != digest:
                raise Rejected("livekit_wrong_signature")
            inputs = self._webhooks.take(body, self._inlet.clock.now())
        except Rejected as rejection:
            return self._intake.refusal(rejection)
        self._intake.works(livekit.SOURCE)
        for each in inputs:
            self._inlet.take(each)
        return web.Response()

    def _sparing(self, request: web.Request, response: web.Response) -> web.Response:
        """Connections stay open, which saves CPU, until they fill half of their table."""
        if len(self._kept_open) < self._most // 2:
            self._kept_open.add(request.protocol)
        elif request.protocol not in self._kept_open:
            response.force_close()
        return response
