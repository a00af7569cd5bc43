"""The addresses of the datagram that is being taken."""

from typing import Annotated

from qoemon.native import IntView, mixed
from qoemon.wire.datagrams import Datagrams


class Ends:
    scope: int
    addressed: bool
    address: Annotated[list[int], 6]
    """As a transport has them."""
    outgoing: int
    _source_high: IntView
    _source_low: IntView
    _source_port: IntView
    _target_high: IntView
    _target_low: IntView
    _target_port: IntView
    _outgoing: IntView

    def attach(self, rows: Datagrams, scope: int, addressed: bool) -> None:
        self.scope, self.addressed = scope, addressed
        self._source_high, self._target_high = rows.source_high, rows.destination_high
        self._source_low, self._target_low = rows.source_low, rows.destination_low
        self._source_port, self._target_port = rows.source_port, rows.destination_port
        self._outgoing = rows.outgoing

    def aim(self, row: int) -> None:
        self.address[0], self.address[3] = self._source_high[row], self._target_high[row]
        self.address[1], self.address[4] = self._source_low[row], self._target_low[row]
        self.address[2], self.address[5] = self._source_port[row], self._target_port[row]
        self.outgoing = self._outgoing[row]

    def key(self, reverse: bool) -> int:
        first = 3 if reverse else 0
        second = 3 - first
        source = mixed(self.scope + self.address[first], self.address[first + 1])
        target = mixed(self.scope + self.address[second], self.address[second + 1])
        return self._key(source, target, self.address[first + 2] << 16 | self.address[second + 2])

    def key_at(self, row: int) -> int:
        """What `key(False)` would give after `aim(row)`."""
        source = mixed(self.scope + self._source_high[row], self._source_low[row])
        target = mixed(self.scope + self._target_high[row], self._target_low[row])
        return self._key(source, target, self._source_port[row] << 16 | self._target_port[row])

    def _key(self, source: int, target: int, ports: int) -> int:
        key = mixed(source + ports, target << 1) if self.addressed else self.scope
        return key | 1

    def aim_at_ports_below(self) -> None:
        """Those of the RTP, where RTCP has its own (RFC 3550 §11)."""
        self.address[2], self.address[5] = self.address[2] - 1, self.address[5] - 1
