"""Captured frames, before anything in them is read."""

from dataclasses import dataclass, replace
from typing import Self

from qoemon.wire.columns import Columns, Ints
from qoemon.wire.pieces import gather

BY_ETHER_TYPE = 1 << 16
"""Plus an EtherType, the link type of a frame that has no link header."""


@dataclass(slots=True)
class Frames(Columns):
    offset: Ints
    captured: Ints
    link_type: Ints
    outgoing: Ints
    """As in `Datagrams`."""
    lane: Ints
    """In a file, a hash of the interface and the addresses. A lane is written in its true order."""

    def copy(self) -> Self:
        """The same rows in a buffer of their own."""
        data, offset = gather(self.data, self.offset, self.captured)
        return replace(self, data=data, offset=offset)
