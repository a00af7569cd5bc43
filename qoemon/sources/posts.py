"""A listener to which a gateway posts what it knows. It serves nothing else."""

import asyncio
import base64
import hmac
from collections.abc import Callable

from aiohttp import web

from qoemon.address import Address
from qoemon.http import serving
from qoemon.sources.base import Inlet
from qoemon.sources.bodies import read_body
from qoemon.wire.rejected import Rejected

MOST_BODIES = 8
"""Being read at once. Each gateway sends one at a time."""
_STATUS = {"wrong_secret": 401, "from_browser": 403, "too_large": 413}


class PostListener:
    def __init__(
        self,
        name: str,
        address: Address,
        secret: str | None,
        largest_body: int,
        take: Callable[[bytes, str], bytes | None],
        inlet: Inlet,
    ) -> None:
        """`take` gets a body and its poster's address. It answers, or raises `Rejected`."""
        self.name = name
        self._address, self._secret, self._largest_body = address, secret, largest_body
        self._take, self._counters = take, inlet.counters
        self._bodies = 0

    async def run(self, listening: Callable[[], None]) -> None:
        limits = {"auto_decompress": False}
        app = web.Application(client_max_size=self._largest_body, handler_args=limits)
        app.router.add_post("/{path:.*}", self._post)
        async with serving(app, self._address, f"{self.name} events", self._counters):
            listening()
            await asyncio.Event().wait()

    async def _post(self, request: web.Request) -> web.Response:
        try:
            self._admit(request)
            if self._bodies >= MOST_BODIES:
                self._counters.drops["too_many_connections"] += 1
                return web.Response(status=503)
            return web.Response(body=self._take(await self._read(request), request.remote or ""))
        except Rejected as rejection:
            self._counters.rejects[rejection.reason] += 1
            status = _STATUS.get(rejection.reason.removeprefix(f"{self.name}_"), 400)
            refusal = web.Response(status=status, text=f"{rejection}\n")
            if status == 401:
                refusal.headers["WWW-Authenticate"] = 'Basic realm="qoemon"'
            refusal.force_close()
            return refusal

    def _admit(self, request: web.Request) -> None:
        if self._secret is not None:
            if not hmac.compare_digest(_password(request), self._secret.encode()):
                raise Rejected(f"{self.name}_wrong_secret")
        elif "Origin" in request.headers:  # any web page can make a browser post to loopback
            raise Rejected(f"{self.name}_from_browser")

    async def _read(self, request: web.Request) -> bytes:
        self._bodies += 1
        try:
            return await read_body(request, self._largest_body, self.name)
        finally:
            self._bodies -= 1


def _password(request: web.Request) -> bytes:
    """That of HTTP basic authentication. The user name does not matter."""
    _, _, credentials = request.headers.get("Authorization", "").partition(" ")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
