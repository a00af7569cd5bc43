"""What the recorder hands to the store. Names here are as given: the store hides them."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from qoemon.history.blobs import dump_entry
from qoemon.history.packed import Packed
from qoemon.people import Identity

SHARDS = 24
"""Calls are settled a shard a window, so that the work is spread over two minutes."""
YOUNG_SECONDS = 20
"""For this long a stream's windows follow it, if it proves to be somebody else's."""

Facts = dict[str, str | float | bool]


def shard_of(call: str) -> int:
    """By the digits after its time, so that a shard's calls lie side by side in every index."""
    return int(call[8:10], 16) * SHARDS >> 8


def mark_of(call: str) -> str:
    return call[-6:]


class Member(Struct, frozen=True, array_like=True, gc=False):
    """A stream, as part of a call."""

    stream: str
    sender: tuple[str, str] | None
    """A participant's id and name."""
    receiver: tuple[str, str] | None
    identity: Identity
    direction: str
    source: str
    screen: bool
    codecs: tuple[str | None, ...]
    """Of video and audio, as are `ssrcs`."""
    ssrcs: tuple[int | None, ...]
    told_id: str | None = None

    @property
    def is_named(self) -> bool:
        """Its people were named by a gateway or a browser, and not guessed from packets."""
        return self.source in ("janus", "client")


class CallChange(Struct, array_like=True, gc=False):
    """What has changed in a call. It can wait on disk, so fields may only be appended."""

    time: float
    place: tuple[str | None, str | None, str | None] | None = None
    """Its room, Call-ID and server."""
    members: list[Member] = []
    moved_out: list[str] = []
    connections: list[tuple[str, Facts]] = []
    """By a person's name."""
    closed: bool = False
    left: list[str] = []
    """Streams that have ended."""
    gateway: str = ""
    tenant: str | None = None
    tags: dict[str, str] = {}


class Entry(Struct, array_like=True, gc=False):
    """A row of the journal."""

    shard: int
    latest: float
    calls: str
    """Their marks, so that a reader can pass over most rows unopened."""
    windows: bytes


class Batch(Struct, array_like=True, gc=False):
    calls: dict[str, CallChange] = {}
    entries: list[Entry] = []
    poor: list[str] = []
    """A call for each window in which it was poor."""
    time: float = 0.0
    """The end of those windows."""


def entries_of(packed: Packed) -> Iterator[Entry]:
    shards = np.fromiter(map(shard_of, packed.calls.tolist()), np.int8)
    for shard in np.unique(shards).tolist():
        part = packed.select(shards == shard)
        marks = " ".join(map(mark_of, set(part.calls.tolist())))
        yield Entry(shard, float(part.ends.max()), marks, dump_entry(part))
