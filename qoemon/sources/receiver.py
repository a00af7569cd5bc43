"""Reads a UDP socket in batches, with the kernel's arrival times and its count of drops."""

import asyncio
import contextlib
import math
import socket
import struct
from collections.abc import AsyncIterator

from qoemon.clock import Clock
from qoemon.inputs import Missed
from qoemon.sources.base import Inlet
from qoemon.sources.messages import MOST_AT_ONCE, MessageReader
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.datagrams import Datagrams

BUFFER_BYTES = 16 << 20
_LARGEST_BATCH = 16_000
"""Reading so many takes longer than the engine works at a stretch, so a backlog is read first."""
_BATCH_SECONDS = 0.1
_POLL_SECONDS, _ROOMY_POLL_SECONDS = 0.005, 0.055

_SO_RCVBUFFORCE, _SO_MEMINFO = 33, 55
_MEMINFO = struct.Struct("@32xI")  # its ninth word counts drops


def enlarge_buffer(sock: socket.socket) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    with contextlib.suppress(PermissionError):  # else net.core.rmem_max is the limit
        sock.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, BUFFER_BYTES)


def kernel_drops(sock: socket.socket) -> int:
    """How many datagrams have found the socket's buffer full."""
    return int(_MEMINFO.unpack(sock.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size))[0])


async def batches(sock: socket.socket, source: str, inlet: Inlet) -> AsyncIterator[Datagrams]:
    reader = MessageReader(sock)
    enlarge_buffer(sock)
    roomy = sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) >= BUFFER_BYTES
    poll_seconds, drops_known = _ROOMY_POLL_SECONDS if roomy else _POLL_SECONDS, 0
    recent_count = recent_drops = 0.0
    with inlet.pace.reading(inlet.clock.now()) as progress:
        while True:
            parts, emptied_at = await _gather(sock, reader, inlet.clock, poll_seconds)
            if not parts:
                await progress.reach(emptied_at, 0)
                continue
            datagrams = Datagrams.join(parts, "offset")
            datagrams.time = inlet.arrival_times(datagrams.time, progress.until - _POLL_SECONDS)
            drops = (kernel_drops(sock) - drops_known) % 2**32
            kept = math.exp(min(progress.until - datagrams.time.item(-1), 0) / WINDOW_SECONDS)
            recent_count = kept * recent_count + len(datagrams) + drops
            recent_drops, drops_known = kept * recent_drops + drops, drops_known + drops
            if drops:
                inlet.counters.drops["socket_overflow"] += drops
                since, ratio = datagrams.time.item(0), recent_drops / recent_count
                inlet.take(Missed(since, source, inlet.clock.now(), ratio))
            inlet.counters.inputs[source] += len(datagrams)
            yield datagrams
            await progress.reach(max(emptied_at, datagrams.time.item(-1)), datagrams.data.nbytes)


async def _gather(
    sock: socket.socket, reader: MessageReader, clock: Clock, poll_seconds: float
) -> tuple[list[Datagrams], float]:
    """Also gives when the socket was last found empty."""
    await _readable(sock)
    parts: list[Datagrams] = []
    began, emptied_at = clock.now(), -math.inf
    # Waking for each datagram would cost more than all the rest.
    while sum(map(len, parts)) < _LARGEST_BATCH:
        asked_at = clock.now()
        if (part := reader.read()) is not None:
            parts.append(part)
        if part is None or len(part) < MOST_AT_ONCE:
            emptied_at = asked_at
            if not parts or asked_at - began >= _BATCH_SECONDS:
                break
            await asyncio.sleep(poll_seconds)
    return parts, emptied_at


async def _readable(sock: socket.socket) -> None:
    """It does not wait long, since the engine waits for word that nothing came."""
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sock.fileno(), event.set)
    timer = loop.call_later(_BATCH_SECONDS, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
        loop.remove_reader(sock.fileno())
