"""Runs a source in the test's own event loop, beside a server that the test makes up."""

import asyncio
import contextlib

from aiohttp import web

from qoemon.clock import Clock
from qoemon.notices import Notices
from qoemon.sources.base import Inlet


def inlet_of(replay, clock=None):
    return Inlet(
        replay.engine.take, clock or Clock(), replay.counters, Notices(), replay.engine.watched
    )


async def until(condition):
    async with asyncio.timeout(20):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return value


@contextlib.asynccontextmanager
async def listening(source):
    ready = asyncio.Event()
    task = asyncio.create_task(source.run(ready.set))
    try:
        await until(lambda: ready.is_set() or task.done())
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@contextlib.asynccontextmanager
async def answering(handler):
    """Gives the server's URL."""
    runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
