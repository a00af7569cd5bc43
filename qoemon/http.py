"""Serves an aiohttp application, with limits on its connections and no client address logged."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import AsyncIterator

from aiohttp import web

from qoemon.address import Address
from qoemon.counters import Counters

IDLE_SECONDS = 20.0
"""A connection is closed this long after its last response began, or after it opened."""
MOST_CONNECTIONS = 256

# aiohttp names the client in each complaint about a request.
SILENT = logging.Logger("qoemon.http", logging.CRITICAL + 1)


@contextlib.asynccontextmanager
async def serving(
    app: web.Application, address: Address, purpose: str, counters: Counters
) -> AsyncIterator[None]:
    active: dict[web.RequestHandler, float] = {}

    async def note_response(request: web.Request, _: web.StreamResponse) -> None:
        active[request.protocol] = time.monotonic()

    def close_idle_and_surplus() -> None:
        now = time.monotonic()
        oldest_first = sorted(server.connections, key=lambda handler: active.get(handler, now))
        surplus = len(oldest_first) - MOST_CONNECTIONS
        times = {handler: active.get(handler, now) for handler in oldest_first}
        active.clear()
        for place, (handler, since) in enumerate(times.items()):
            if place >= surplus and now - since < IDLE_SECONDS:
                active[handler] = since
            elif handler.transport is not None:
                handler.transport.abort()
                counters.drops["too_many_connections"] += place < surplus

    def accept() -> web.RequestHandler:
        if len(server.connections) > MOST_CONNECTIONS:
            close_idle_and_surplus()
        return server()

    async def watch() -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS / 10)
            close_idle_and_surplus()

    app.on_response_prepare.append(note_response)
    with address.bind(socket.SOCK_STREAM, purpose) as bound:
        runner = web.AppRunner(app, access_log=None, logger=SILENT, shutdown_timeout=1.0)
        await runner.setup()
        assert runner.server is not None
        server = runner.server
        loop = asyncio.get_running_loop()
        listener = await loop.create_server(accept, sock=bound.dup())
        watcher = asyncio.create_task(watch())
        try:
            yield
        finally:
            watcher.cancel()
            listener.close()
            await runner.cleanup()
