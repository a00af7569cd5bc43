"""Puts IP fragments together. A datagram that lacks one is lost, as it is to its receiver."""

from typing import Annotated

import numpy as np

from qoemon.native import ByteBuffer, copy_bytes, mixed
from qoemon.wire.dissect.packet import Packet

_SLOTS = 512
_KEPT_BYTES = 16384
"""Of a larger datagram, the rest counts as not captured."""
_MOST_PIECES = 128
_PATIENCE_SECONDS = 2.0


class Partial:
    key: int
    time: float
    data: ByteBuffer
    offsets: Annotated[list[int], _MOST_PIECES]
    pieces: int
    arrived: int
    size: int
    """0 until the last piece has come."""
    captured: int
    delivered: bool


class Fragments:
    _partials: list[Partial | None]
    _sees_later: bool
    """A capture that is filtered by port has only first fragments, and each must then count."""

    def __init__(self, sees_every_fragment: bool) -> None:
        self._partials = [None] * _SLOTS
        self._sees_later = sees_every_fragment

    def add(
        self, packet: Packet, identity: int, at: int, size: int, offset: int, more: bool
    ) -> int:
        """The size of the datagram that this completes, and that the packet now is; or 0.

        -1 means that the fragment has to stand for its datagram.
        """
        # The two sides of a router are seen in turn, and each makes a datagram.
        packet.source_port = packet.destination_port = 0
        partial = self._partial(packet.key(True, mixed(identity, packet.outgoing)), packet.time)
        self._sees_later |= offset > 0
        if size <= 0 or partial.pieces == _MOST_PIECES:
            return 0
        if not self._sees_later:
            partial.delivered = True
        for index in range(partial.pieces):
            if partial.offsets[index] == offset:
                return 0 if self._sees_later else -1
        partial.offsets[partial.pieces] = offset
        partial.pieces += 1
        partial.arrived += size
        if not more:
            partial.size = offset + size
        kept = max(min(packet.end - at, _KEPT_BYTES - offset), 0)
        copy_bytes(partial.data, offset, packet.data, at, kept)
        if kept < size:
            partial.captured = min(partial.captured, offset + kept)
        if partial.arrived != partial.size:
            return 0 if self._sees_later else -1
        partial.key = 0
        if partial.delivered:
            return 0
        packet.borrow(partial.data, min(partial.captured, partial.size))
        return partial.size

    def _partial(self, key: int, time: float) -> Partial:
        """A datagram's pieces come together, so that one slot for each hash is enough."""
        slot = key >> 32 & _SLOTS - 1
        partial: Partial | None = self._partials[slot]
        if partial is None:
            partial = self._partials[slot] = Partial()
            partial.data = np.zeros(_KEPT_BYTES, np.uint8)
        if partial.key != key or abs(time - partial.time) > _PATIENCE_SECONDS:
            partial.key, partial.time, partial.delivered = key, time, False
            partial.pieces = partial.arrived = partial.size = 0
            partial.captured = _KEPT_BYTES
        return partial
