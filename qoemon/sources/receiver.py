"""Reads a UDP socket in batches, with the kernel's arrival times and its count of drops."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import AsyncIterator
from typing import Any

import numpy as np

from qoemon.sources.base import Inlet
from qoemon.wire.datagrams import Datagrams, Flow, host_number

BUFFER_BYTES = 16 << 20
_LARGEST_BATCH = 2000
_BATCH_SECONDS = 0.08
_POLL_SECONDS, _ROOMY_POLL_SECONDS = 0.005, 0.04

_SO_TIMESTAMP, _SO_RCVBUFFORCE, _SO_MEMINFO = 29, 33, 55
_TIMEVAL = struct.Struct("@ll")
_MEMINFO = struct.Struct("@32xI")  # its ninth word counts drops


def enlarge_buffer(sock: socket.socket) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    with contextlib.suppress(PermissionError):  # else net.core.rmem_max is the limit
        sock.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, BUFFER_BYTES)


def kernel_drops(sock: socket.socket) -> int:
    """How many datagrams have found the socket's buffer full."""
    return int(_MEMINFO.unpack(sock.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size))[0])


async def batches(sock: socket.socket, source: str, inlet: Inlet) -> AsyncIterator[Datagrams]:
    sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
    enlarge_buffer(sock)
    roomy = sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) >= BUFFER_BYTES
    port, drops_known, emptied_at = sock.getsockname()[1], 0, inlet.clock.now()
    control_size = socket.CMSG_SPACE(_TIMEVAL.size)
    while True:
        await _readable(sock)
        began, empty = inlet.clock.now(), False
        messages: list[tuple[bytes, list[tuple[int, int, bytes]], int, Any]] = []
        # Waking for each datagram would cost more than all the rest.
        while len(messages) < _LARGEST_BATCH:
            try:
                messages.append(sock.recvmsg(65535, control_size))
            except BlockingIOError:
                if empty := inlet.clock.now() - began >= _BATCH_SECONDS:
                    break
                await asyncio.sleep(_ROOMY_POLL_SECONDS if roomy else _POLL_SECONDS)

        now = inlet.clock.now()
        stamps = b"".join([control[0][2] for _, control, _, _ in messages])
        wall = np.frombuffer(stamps, "l").reshape(-1, 2) @ (1.0, 1e-6)
        # If the wall clock stepped since the stamp, all that is known is that it came meanwhile.
        times = np.clip(wall + inlet.clock.ahead_of_wall(), emptied_at - _POLL_SECONDS, now)
        if (drops := kernel_drops(sock)) != drops_known:
            inlet.counters.drops["socket_overflow"] += (drops - drops_known) % 2**32
            inlet.tracker.missed(source, min(times, default=began), now)
        drops_known, emptied_at = drops, now if empty else emptied_at
        inlet.counters.inputs[source] += len(messages)

        hosts: dict[str, int] = {}
        rows = [hosts.setdefault(sender[0], len(hosts)) for _, _, _, sender in messages]
        flows = [Flow(host_number(host.partition("%")[0]), 0, 0, port) for host in hosts]
        if messages:
            payloads = [message[0] for message in messages]
            yield Datagrams.of(np.maximum.accumulate(times), payloads, flows, rows)


async def _readable(sock: socket.socket) -> None:
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sock.fileno(), event.set)
    try:
        await event.wait()
    finally:
        loop.remove_reader(sock.fileno())
