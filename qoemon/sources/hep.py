"""HEP3 over UDP and TCP, on one port."""

import asyncio
import contextlib
import socket
from collections.abc import Callable

from qoemon.address import Address
from qoemon.dialects.hep import HEP
from qoemon.inputs import Traffic
from qoemon.sources.base import Inlet
from qoemon.sources.receiver import batches
from qoemon.wire.datagrams import Datagrams, Flow
from qoemon.wire.hep import split_frames

MOST_CONNECTIONS = 256
IDLE_SECONDS = 600.0
"""Long, since an agent keeps its connection through a quiet night."""
FRAME_SECONDS = 10.0


class HepPort:
    name = HEP.source

    def __init__(self, address: Address, inlet: Inlet) -> None:
        self._address = address
        self._inlet = inlet
        self._connections: set[asyncio.StreamWriter] = set()

    async def run(self, listening: Callable[[], None]) -> None:
        with (
            self._address.bind(socket.SOCK_DGRAM, "HEP") as udp,
            self._address.bind(socket.SOCK_STREAM, "HEP") as tcp,
        ):
            server = await asyncio.start_server(self._serve, sock=tcp.dup())
            try:
                listening()
                async for datagrams in batches(udp, self.name, self._inlet):
                    self._inlet.take(Traffic(HEP, datagrams))
            finally:
                server.close()
                for connection in self._connections:
                    connection.transport.abort()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            if len(self._connections) >= MOST_CONNECTIONS:
                self._inlet.counters.drops["too_many_connections"] += 1
                return
            self._connections.add(writer)
            try:
                await self._read_frames(reader)
            except TimeoutError:
                self._inlet.counters.rejects["hep_timeout"] += 1
            finally:
                self._connections.discard(writer)

    async def _read_frames(self, reader: asyncio.StreamReader) -> None:
        inlet, loop, begun = self._inlet, asyncio.get_running_loop(), b""
        async with asyncio.timeout(IDLE_SECONDS) as timeout:
            while received := await reader.read(1 << 16):
                frames, rest = split_frames(begun + received)
                inlet.counters.inputs[self.name] += len(frames)
                times = [inlet.clock.now()] * len(frames)
                inlet.take(Traffic(HEP, Datagrams.of(times, frames, [Flow()], [0] * len(frames))))
                if rest is None:  # TCP has no way back to the start of a frame
                    inlet.counters.rejects["hep_malformed"] += 1
                    return
                if frames or not begun:
                    timeout.reschedule(loop.time() + (FRAME_SECONDS if rest else IDLE_SECONDS))
                begun = rest
                await asyncio.sleep(0)  # a read of buffered bytes lets no other task run
        inlet.counters.rejects["hep_malformed"] += bool(begun)
