"""Live capture on an interface: the way in that needs no change to any gateway."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable
from dataclasses import replace

import ifaddr

from qoemon.errors import UserError
from qoemon.inputs import GatewayHosts, Missed, Origin, Traffic
from qoemon.sources.base import Inlet, Unavailable
from qoemon.sources.packet_filter import SnapLength
from qoemon.sources.ring import BLOCK_SECONDS, Ring
from qoemon.sources.unread import UnreadNotices
from qoemon.wire.datagrams import Datagrams, host_number
from qoemon.wire.dissect import Dissector
from qoemon.wire.frames import Frames

CAPTURE = Origin("capture")
EVERY_INTERFACE = "any"
_ETH_P_ALL = 3
_ADDRESS_SECONDS, _PORT_SECONDS = 10.0, 0.5
_NOTHING = Datagrams.of([], [], [], [])


class Capture:
    name = CAPTURE.source

    def __init__(self, interface: str, keeps_payloads: bool, inlet: Inlet) -> None:
        self._interface = interface
        self._keeps_payloads = keeps_payloads
        self._inlet = inlet
        self._heard_until = 0.0
        self._dissector = Dissector(sees_every_fragment=True)

    async def run(self, listening: Callable[[], None]) -> None:
        inlet = self._inlet
        with self._open() as sock, contextlib.ExitStack() as stack:
            snap = SnapLength(sock, self._keeps_payloads)
            ring = stack.enter_context(Ring(sock))
            self._bind(sock)
            self._heard_until = hosts_due = ports_due = inlet.clock.now()
            progress = stack.enter_context(inlet.pace.reading(self._heard_until))
            ports: list[int] = []
            unread = UnreadNotices(self._interface, inlet)
            listening()
            while True:
                self._check(sock)
                now = inlet.clock.now()
                if now >= hosts_due:
                    inlet.take(GatewayHosts(now, frozenset(_local_hosts())))
                    hosts_due = now + _ADDRESS_SECONDS
                if drops := ring.take_drops():
                    inlet.counters.drops["ring_overflow"] += drops
                    inlet.take(Missed(self._heard_until, self.name, now))
                frames, size = ring.take()
                datagrams = self._datagrams(frames, now)
                if now >= ports_due:
                    ports, ports_due = self._dissector.media_ports(), now + _PORT_SECONDS
                unread.add(self._dissector.take_unread()[0], len(datagrams), now)
                snap.follow(size, ports, now, inlet.shed_flows())
                inlet.counters.inputs[self.name] += len(datagrams)
                inlet.take(Traffic(CAPTURE, datagrams))
                await progress.reach(self._heard_until, datagrams.data.nbytes)
                behind = len(frames) and inlet.clock.now() - self._heard_until > 2 * BLOCK_SECONDS
                await asyncio.sleep(0 if behind else BLOCK_SECONDS)

    def _datagrams(self, frames: Frames, asked_at: float) -> Datagrams:
        if not len(frames):
            self._heard_until = max(self._heard_until, asked_at - 4 * BLOCK_SECONDS)
            return _NOTHING
        time = self._inlet.arrival_times(frames.time, self._heard_until)
        self._heard_until = time.item(-1)
        return self._dissector.datagrams(replace(frames, time=time))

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
