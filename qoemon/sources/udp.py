"""A mirror port: copies of the RTP and RTCP of many calls, from any socket. It only listens."""

import socket
from collections.abc import Callable

from qoemon.address import Address
from qoemon.inputs import Origin, Traffic
from qoemon.sources.base import Inlet
from qoemon.sources.receiver import batches

MIRROR = Origin("udp", addressed=False)


class MirrorPort:
    name = MIRROR.source

    def __init__(self, address: Address, inlet: Inlet) -> None:
        self._address = address
        self._inlet = inlet

    async def run(self, listening: Callable[[], None]) -> None:
        with self._address.bind(socket.SOCK_DGRAM, "RTP") as sock:
            listening()
            async for datagrams in batches(sock, self.name, self._inlet):
                self._inlet.take(Traffic(MIRROR, datagrams))
