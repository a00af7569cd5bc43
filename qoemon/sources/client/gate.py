"""Who may send statistics, from where, and how much."""

import re
from collections import OrderedDict
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address

from qoemon.wire.rejected import Rejected

BYTES_A_SECOND = 200_000
BURST_BYTES = 2_000_000
_MOST_POSTERS = 50_000
_MOST_PROXIES = 8
_LOCAL_PAGE = re.compile(r"https?://(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?")
_WITH_PORT = re.compile(r"\[(.*)\](?::\d+)?|([\d.]+):\d+")


@dataclass(slots=True)
class _Allowance:
    bytes: float
    at: float


class Gate:
    def __init__(
        self, origins: Collection[str], proxies: Collection[IPv4Network | IPv6Network] = ()
    ) -> None:
        self._origins, self._proxies = frozenset(origins), tuple(proxies)
        self._allowances: OrderedDict[Hashable, _Allowance] = OrderedDict()
        self._hops = lru_cache(maxsize=20_000)(self._hop)

    def admit(self, origin: str) -> None:
        if not (origin in self._origins if self._origins else _LOCAL_PAGE.fullmatch(origin)):
            raise Rejected("client_foreign_origin")

    def client_address(self, peer: str, forwarded_for: str) -> str | None:
        """The last address that is not a proxy's. A client can write those before it."""
        hops = forwarded_for.rsplit(",", _MOST_PROXIES) if forwarded_for else []
        address, is_proxy = self._hops(peer)
        while is_proxy and hops:
            address, is_proxy = self._hops(hops.pop().strip()[:64])
        return address

    def allows(self, poster: Hashable, size: int, now: float) -> bool:
        """If so, the bytes are counted against the poster."""
        if (left := self._allowances.get(poster)) is None:
            left = self._allowances[poster] = _Allowance(BURST_BYTES, now)
            if len(self._allowances) > _MOST_POSTERS:
                self._allowances.popitem(last=False)
        self._allowances.move_to_end(poster)
        left.bytes, left.at = min(left.bytes + (now - left.at) * BYTES_A_SECOND, BURST_BYTES), now
        if left.bytes < size:
            return False
        left.bytes -= size
        return True

    def _hop(self, text: str) -> tuple[str | None, bool]:
        found = _WITH_PORT.fullmatch(text)
        try:
            address = ip_address((found[1] or found[2] or "") if found else text.partition("%")[0])
        except ValueError:
            return None, False
        address = getattr(address, "ipv4_mapped", None) or address
        return str(address), any(address in each for each in self._proxies)
