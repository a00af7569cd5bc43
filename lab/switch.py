"""An Ethernet switch in user space, between hosts that have no other way out.

Only UDP meets trouble, so that signalling and statistics get through a blackout. The kernel's
`netem` is often absent, and has no stalls.
"""

import contextlib
import fcntl
import heapq
import itertools
import os
import select
import struct
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from lab.link import Link, Trouble
from lab.netns import INTERFACE, Host, namespace

_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
_IPV4, _UDP = b"\x08\x00", 17
_IDLE_SECONDS = 0.05


class _Port(NamedTuple):
    tap: int
    up: Link
    down: Link


class Switch:
    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self.links: dict[str, Link] = {}
        """`NAME_up` carries what that host sends, and `NAME_down` what it is sent."""
        self.open = True
        self.longest_lag_seconds = 0.0
        """By which the host, being short of CPU, has made a packet late."""
        self._cleanup = cleanup
        self._ports: dict[bytes, _Port] = {}
        self._due: list[tuple[float, int, _Port, bool, bytes]] = []
        self._order = itertools.count()

    def host(self, name: str) -> Host:
        number = len(self._ports) + 1
        host = self._cleanup.enter_context(namespace(name, f"10.77.0.{number}"))
        with host.entered():
            tap = os.open("/dev/net/tun", os.O_RDWR)
        self._cleanup.callback(os.close, tap)
        fcntl.ioctl(
            tap, _TUNSETIFF, struct.pack("16sH22x", INTERFACE.encode(), _TAP_WITHOUT_HEADER)
        )
        mac = bytes([2, 0, 0, 0, 0, number])
        # Browsers offer only the interface of the default route. Nobody has its address.
        commands = f"""link set {INTERFACE} addrgenmode none address {mac.hex(":")} up
            address add {host.address}/24 dev {INTERFACE}
            route add default via 10.77.0.254"""
        host.run("ip", "-batch", "-", stdin=commands)
        links = {way: Link(way) for way in (f"{name}_up", f"{name}_down")}
        self.links |= links
        self._ports = self._ports | {mac: _Port(tap, *links.values())}
        return host

    def set(self, **troubles: Trouble) -> None:
        """By the name of the link. All others are healed."""
        for link in self.links.values():
            link.trouble = Trouble()
        for name, trouble in troubles.items():
            self.links[name].trouble = trouble

    def forward(self) -> None:
        while self.open:
            ports = {port.tap: port for port in self._ports.values()}
            wait = self._due[0][0] - time.monotonic() if self._due else _IDLE_SECONDS
            for tap in select.select(ports, [], [], min(max(wait, 0), _IDLE_SECONDS))[0]:
                self._take(ports[tap], os.read(tap, 65536))
            while self._due and self._due[0][0] <= time.monotonic():
                when, _, target, arrived, frame = heapq.heappop(self._due)
                self.longest_lag_seconds = max(self.longest_lag_seconds, time.monotonic() - when)
                if arrived:
                    os.write(target.tap, frame)
                else:
                    self._send(target.down.cross(when, len(frame)), target, True, frame)

    def _take(self, source: _Port, frame: bytes) -> None:
        target = self._ports.get(frame[:6])
        if frame[12:14] != _IPV4 or frame[23] != _UDP:
            for port in [target] if target else self._ports.values():
                if port is not source:
                    os.write(port.tap, frame)
        elif target:
            self._send(source.up.cross(time.monotonic(), len(frame)), target, False, frame)

    def _send(self, when: float | None, target: _Port, arrived: bool, frame: bytes) -> None:
        if when is not None:
            heapq.heappush(self._due, (when, next(self._order), target, arrived, frame))


@contextlib.contextmanager
def switched() -> Iterator[Switch]:
    with contextlib.ExitStack() as cleanup:
        switch = Switch(cleanup)
        thread = threading.Thread(target=switch.forward, daemon=True)
        thread.start()
        try:
            yield switch
        finally:
            switch.open = False
            thread.join()
