"""What is known of one Janus handle, and of the connection that it has now."""

import math
from dataclasses import dataclass, field

from qoemon.sources.janus.ledger import DownlinkLedger, UplinkLedger
from qoemon.tracking.origin import Direction, Origin
from qoemon.wire.janus import Described, Id, Member, Subscribed
from qoemon.wire.sdp import Kind


@dataclass(slots=True, eq=False)
class Medium:
    """One way of one mid."""

    kind: Kind
    uplinks: dict[int, UplinkLedger] = field(default_factory=dict)
    """By simulcast layer."""
    downlink: DownlinkLedger | None = None
    origin: Origin | None = None
    """Set once the tracker knows of it."""
    owner_key: str | None = None
    feed: Id | None = None
    """The publisher that a subscriber gets by it."""
    layer: int = 0
    """The highest that flows, and the only one scored: a thumbnail is no bad call."""
    flowed_at: float = -math.inf
    damaged_at: float = -math.inf
    loss_ratio: float = 0.0


@dataclass(slots=True, eq=False)
class Handle:
    id: int
    emitter: str
    session: int
    last_heard: float
    """On qoemon's clock, like every `_at` here. Each `_stamp` is on Janus's."""
    member: Member | None = None
    subscription: Subscribed | None = None
    subscription_stamp: float = -math.inf
    remapped_stamp: float = -math.inf
    """When a mid last lost its feed. Older statistics may be that feed's."""
    began_stamp: float = math.inf
    """Of the connection's first statistics."""
    ended_stamp: float = -math.inf
    """Of the last connection's end. What is older is that connection's."""
    ended_at: float = -math.inf
    media: dict[tuple[str, Direction], Medium] = field(default_factory=dict)
    ssrcs: dict[tuple[str, Direction], int] = field(default_factory=dict)
    mids_without_rtx: frozenset[str] = frozenset()

    def describe(self, described: Described) -> None:
        direction: Direction = "downlink" if described.by_janus else "uplink"
        self.ssrcs = {key: ssrc for key, ssrc in self.ssrcs.items() if key[1] != direction}
        sections = {section.mid: section for section in described.sections if section.mid}
        for mid, section in sections.items():
            if len(ssrcs := section.ssrcs - section.repair_ssrcs) == 1:
                self.ssrcs[mid, direction] = ssrcs.pop()
        if described.is_answer:
            self.mids_without_rtx = frozenset(
                mid
                for mid, section in sections.items()
                if all(each.codec != "rtx" for each in section.formats.values())
            )
