"""Where input comes from, and what its source knows of it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from qoemon.wire.sdp import Kind

Direction = Literal["uplink", "downlink", "unknown"]


class Owner(NamedTuple):
    """A gateway's own word for whose tracks these are. Tracks of one owner pair into a stream."""

    key: str
    direction: Direction
    room: str | None = None
    name: str | None = None


class Origin(NamedTuple):
    source: str
    """The way in, as a fixed word for labels."""
    addressed: bool = True
    """Addresses are those of the call. False on a mirror port, where they are the mirror's."""
    owner: Owner | None = None

    @property
    def scope(self) -> str:
        """Within which an SSRC means one track."""
        return self.source if self.owner is None else f"{self.source}/{self.owner.key}"


@dataclass(frozen=True, slots=True)
class GatewayStats:
    """What a gateway counted for one track between two times on the engine's clock."""

    origin: Origin
    track: str
    """Names the track among its owner's."""
    kind: Kind
    start: float
    end: float
    packets_expected: int
    packets_lost: int
    """After repair."""
    payload_bytes_per_packet: float | None = None
    codec: str | None = None
    ssrc: int | None = None
    jitter_seconds: float | None = None
    rtt_seconds: float | None = None
    estimated: bool = False
    """How much was repaired is a guess."""
