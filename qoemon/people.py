"""Who sends what to whom. `rooms/` keeps these up to date, and everyone else only reads them."""

from dataclasses import dataclass
from typing import NamedTuple


class Identity(NamedTuple):
    """Whose stream it is. Shown only where the operator allows."""

    sender: str | None = None
    receiver: str | None = None
    cname: str | None = None
    call_id: str | None = None
    room: str | None = None
    name: str | None = None


@dataclass(slots=True, eq=False)
class Call:
    """One meeting in a room, or one Call-ID, from its first stream to its last."""

    number: int
    key: str
    """A keyed hash of its place: equal for tomorrow's meeting there, and after a restart."""
    began: float
    server: str | None = None
    room: str | None = None
    call_id: str | None = None
    tenant: str | None = None


@dataclass(slots=True, eq=False)
class Participant:
    number: int
    key: str
    """A keyed hash, the same after a restart."""
    name: str
    """As SIP, a gateway or a browser gives it, or else a CNAME or an address."""


@dataclass(slots=True, eq=False)
class Stream:
    """The audio and video that one sender delivers to one receiver."""

    id: str
    row: int
    """Small, for indexing arrays. Another stream gets it after this one has ended."""
    call: Call | None = None
    """It may change early on, as more is learnt. So may all below."""
    sender: Participant | None = None
    receiver: Participant | None = None
    """None on an uplink."""
    upstream: "Stream | None" = None
    """The uplink that a downlink carries on."""
    identity: Identity = Identity()  # noqa: RUF009
    told_id: str | None = None
    """Of the gateway's name for it, which its statistics repeat after qoemon restarts."""


class Remembered(NamedTuple):
    """What the last run knew of a stream that Janus described."""

    id: str
    ssrcs: tuple[int | None, ...]
    """Of video and audio."""
