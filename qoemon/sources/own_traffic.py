"""Keeps out of a capture the copies of media that never leave this host, so none is scored twice.

They are forwards to qoemon's own ports, and the pipes between mediasoup's workers.
"""

from collections.abc import Callable

import numpy as np

from qoemon.inputs import Input, Traffic

_PIPE_SECONDS = 10.0
"""The module repeats its pipes' ports every second."""


class OwnTraffic:
    def __init__(self, ports: list[int]) -> None:
        self._until = np.zeros(1 << 16)
        """By destination port."""
        self._until[ports] = self._latest = np.inf if ports else 0.0

    def set_pipe_ports(self, ports: list[int], now: float) -> None:
        if ports:
            self._until[ports] = np.maximum(self._until[ports], now + _PIPE_SECONDS)
            self._latest = max(self._latest, now + _PIPE_SECONDS)

    def without(self, take: Callable[[Input], None]) -> Callable[[Input], None]:
        def take_the_rest(item: Input) -> None:
            if (
                isinstance(item, Traffic)
                and len(it := item.datagrams)
                and it.time[0] < self._latest
            ):
                own = self._until[it.destination_port] > it.time
                own &= (it.source_low == it.destination_low) & (
                    it.source_high == it.destination_high
                )
                item = item._replace(datagrams=it.select(~own)) if own.any() else item
            take(item)

        return take_the_rest
