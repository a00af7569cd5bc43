"""Where Janus's sample event handler posts. It is the only thing that this listener serves."""

import asyncio
import base64
import hmac
from collections.abc import Callable

from aiohttp import web

from qoemon.address import Address
from qoemon.dialects.janus.follower import SOURCE, Follower
from qoemon.dialects.janus.schema import LARGEST_BODY
from qoemon.http import serving
from qoemon.sources.base import Inlet
from qoemon.sources.bodies import read_body
from qoemon.wire.rejected import Rejected

MOST_BODIES = 8
"""Being read at once. Each Janus sends one at a time."""
_STATUS = {"janus_wrong_secret": 401, "janus_from_browser": 403, "janus_too_large": 413}


class EventEndpoint:
    name = SOURCE

    def __init__(
        self, address: Address, secret: str | None, follower: Follower, inlet: Inlet
    ) -> None:
        self._address = address
        self._secret = secret
        self._follower = follower
        self._inlet = inlet
        self._bodies = 0

    async def run(self, listening: Callable[[], None]) -> None:
        app = web.Application(client_max_size=LARGEST_BODY, handler_args={"auto_decompress": False})
        app.router.add_post("/{path:.*}", self._post)
        async with serving(app, self._address, "Janus events", self._inlet.counters):
            listening()
            await asyncio.Event().wait()

    async def _post(self, request: web.Request) -> web.Response:
        counters = self._inlet.counters
        try:
            self._admit(request)
            if self._bodies >= MOST_BODIES:
                counters.drops["too_many_connections"] += 1
                return web.Response(status=503)
            body = await self._read(request)
            inputs = self._follower.take(body, self._inlet.clock.now(), request.remote or "")
        except Rejected as rejection:
            counters.rejects[rejection.reason] += 1
            refusal = web.Response(status=_STATUS.get(rejection.reason, 400), text=f"{rejection}\n")
            if refusal.status == 401:
                refusal.headers["WWW-Authenticate"] = 'Basic realm="qoemon"'
            refusal.force_close()
            return refusal
        for each in inputs:
            self._inlet.take(each)
        return web.Response()

    def _admit(self, request: web.Request) -> None:
        if self._secret is not None:
            if not hmac.compare_digest(_password(request), self._secret.encode()):
                raise Rejected("janus_wrong_secret")
        elif "Origin" in request.headers:  # any web page can make a browser post to loopback
            raise Rejected("janus_from_browser")

    async def _read(self, request: web.Request) -> bytes:
        self._bodies += 1
        try:
            return await read_body(request, LARGEST_BODY, SOURCE)
        finally:
            self._bodies -= 1


def _password(request: web.Request) -> bytes:
    """That of HTTP basic authentication. The user name does not matter."""
    _, _, credentials = request.headers.get("Authorization", "").partition(" ")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
