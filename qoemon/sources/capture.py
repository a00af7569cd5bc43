"""Live capture on an interface: the way in that needs no change to any gateway."""

import asyncio
import os
import socket
from collections.abc import Callable
from dataclasses import replace

import ifaddr
import numpy as np

from qoemon.errors import UserError
from qoemon.sources.base import Inlet, Unavailable
from qoemon.sources.packet_filter import HEADERS_ONLY, WHOLE, attach_filter
from qoemon.sources.ring import BLOCK_SECONDS, Ring
from qoemon.tracking.origin import Origin
from qoemon.wire.datagrams import host_number
from qoemon.wire.link import Frames, unwrap

CAPTURE = Origin("capture")
EVERY_INTERFACE = "any"
MOST_WHOLE_BYTES_PER_SECOND = 40e6
"""Above this, whole packets would fill the ring during one window's scoring."""
_ETH_P_ALL = 3
_HOUSEKEEPING_SECONDS = 10.0


class Capture:
    name = CAPTURE.source

    def __init__(self, interface: str, keeps_payloads: bool, inlet: Inlet) -> None:
        self._interface = interface
        self._keeps_payloads = keeps_payloads
        self._inlet = inlet
        self._heard_until = 0.0
        self._caught_up = True

    async def run(self, listening: Callable[[], None]) -> None:
        with self._open() as sock:
            snap = WHOLE if self._keeps_payloads else HEADERS_ONLY
            attach_filter(sock, snap)
            ring = Ring(sock)
            self._bind(sock)
            clock, tracker = self._inlet.clock, self._inlet.tracker
            self._heard_until = clock.now()
            listening()
            while True:
                tracker.add_gateway_hosts(_local_hosts())
                rate = await self._read_for_a_while(sock, ring, snap)
                busy = rate > MOST_WHOLE_BYTES_PER_SECOND * (1 if snap == WHOLE else 0.5)
                snap = WHOLE if self._keeps_payloads and not busy else HEADERS_ONLY
                attach_filter(sock, snap)

    async def _read_for_a_while(self, sock: socket.socket, ring: Ring, snap: int) -> float:
        """Returns the bytes a second on the wire; early, if they are too many to keep whole."""
        inlet, wire_bytes = self._inlet, 0
        began = inlet.clock.now()
        while (elapsed := inlet.clock.now() - began) < _HOUSEKEEPING_SECONDS:
            if snap == WHOLE and wire_bytes > MOST_WHOLE_BYTES_PER_SECOND * max(elapsed, 0.25):
                break
            await asyncio.sleep(BLOCK_SECONDS if self._caught_up else 0)
            self._check(sock)
            if drops := ring.take_drops():
                inlet.counters.drops["ring_overflow"] += drops
                inlet.tracker.missed(self.name, self._heard_until, inlet.clock.now())
            with ring.ready() as frames:
                wire_bytes += self._add(frames)
        return wire_bytes / max(elapsed, 1e-3)

    def _add(self, frames: Frames | None) -> int:
        inlet, now = self._inlet, self._inlet.clock.now()
        earliest = self._heard_until
        if frames is None:
            self._heard_until, self._caught_up = max(earliest, now - 4 * BLOCK_SECONDS), True
            return 0
        # If the wall clock stepped since the stamp, all that is known is that it came meanwhile.
        time = np.clip(frames.time + inlet.clock.ahead_of_wall(), earliest, now)
        time = np.maximum.accumulate(time)
        self._heard_until = time.item(-1)
        self._caught_up = now - time.item(-1) < 2 * BLOCK_SECONDS
        datagrams = unwrap(replace(frames, time=time)).udp
        inlet.counters.inputs[self.name] += len(datagrams)
        inlet.tracker.add_datagrams(datagrams, CAPTURE)
        return int(datagrams.size.sum())

    def _open(self) -> socket.socket:
        names = [name for _, name in socket.if_nameindex()]
        if self._interface not in (*names, EVERY_INTERFACE):
            missing = f"cannot capture on {self._interface}: the interfaces are {', '.join(names)}"
            raise UserError(missing)
        try:
            # A datagram socket starts at the IP header on every kind of link. With protocol 0 it
            # hears nothing until its filter and ring are in place.
            protocol = socket.htons(_ETH_P_ALL) if self._interface == EVERY_INTERFACE else 0
            return socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, protocol)
        except PermissionError as error:
            raise Unavailable(
                f"cannot capture on {self._interface}: qoemon lacks the capability CAP_NET_RAW"
            ) from error

    def _bind(self, sock: socket.socket) -> None:
        if self._interface != EVERY_INTERFACE:
            sock.bind((self._interface, _ETH_P_ALL))
        self._check(sock)

    def _check(self, sock: socket.socket) -> None:
        if error := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise Unavailable(f"cannot capture on {self._interface}: {os.strerror(error)}")


def _local_hosts() -> list[int]:
    addresses = (address.ip for adapter in ifaddr.get_adapters() for address in adapter.ips)
    return [host_number(ip if isinstance(ip, str) else ip[0]) for ip in addresses]
