"""One SSRC on one leg, as one way in knows it; and the tracks of one stream."""

from collections.abc import Sequence
from math import inf
from typing import Annotated, Any

from qoemon.inputs import Described, Origin
from qoemon.ledger.account import Account, Sender
from qoemon.ledger.book import LONGEST_SPAN_SECONDS, end_of_window
from qoemon.ledger.lane import Lane
from qoemon.ledger.packets import Packets
from qoemon.ledger.told import Told
from qoemon.native import Float32, Int32
from qoemon.people import Stream
from qoemon.windows import WINDOW_SECONDS

ROUTES = 4
IDLE_SECONDS = 15.0
_LONGEST_OUTAGE_SECONDS = 35.0
"""By then a gateway has given up on a connection."""


class Track:
    packets: Packets | None
    number: Int32
    """Its place in the registry, which a later track may have."""
    earlier_leg: Int32
    serial: int
    """Never used again."""
    origin: Origin
    ssrc: int = -1
    reporter: int
    codec: str | None
    cname: str | None
    call_id: str | None
    reporter_cname: str | None
    lane: Lane
    """Of its RTP, else of its reports; always from sender to receiver."""
    sender_lane: Lane | None
    receiver_lane: Lane | None
    sender: Sender | None
    account: Account | None
    told: Told | None
    described: Described | None
    bundle: "Bundle | None"
    feed: Sequence["Track"] | None
    """The uplink tracks that it carries on, if any are known."""
    place: Any
    """Where `rooms/` looks for its partners."""
    heard_at: float
    legs_key: int
    routes: Annotated[list[int], ROUTES]
    route_count: Int32
    clock_rate: Float32
    role: Int32
    role_is_guess: bool
    lacks_sender_reports: bool
    """While a video that is reported with it has them. So it is with retransmissions."""
    has_new_sender: bool
    """An SFU has given its SSRC to another publisher."""
    handovers: Int32
    ended: bool
    proven: bool
    changed: bool

    def expect_repairs(self) -> None:
        """Both ends have agreed on NACK."""
        if self.packets is not None:
            self.packets.expect_repairs()
        if self.account is not None:
            self.account.asks = True

    def last_heard(self) -> float:
        if self.packets is not None and not self.ended:
            return max(self.heard_at, self.packets.advanced_at, self.packets.starved_until)
        return self.heard_at

    def first_open_window(self, now: float) -> float:
        """The end of the first that has something of it, and has not been closed."""
        began, closed = self.heard_at, -inf
        if self.packets is not None and self.packets.shape is None:
            began, closed = self.packets.first_at, self.packets.book.closed_until[self.packets.row]
        elif self.account is not None:
            began, closed = self.account.began_at, self.account.book.closed_until[self.account.row]
        if closed > -inf:
            began = max(closed, now - WINDOW_SECONDS)
        return end_of_window(max(min(began, now), now - LONGEST_SPAN_SECONDS))

    def expires_at(self, now: float) -> float:
        if self.ended:
            return self.heard_at
        if self.told is not None and self.account is not None:
            return self.account.flowed_at + IDLE_SECONDS
        if self.packets is not None and self.lane.is_dead(now):
            return self.last_heard() + _LONGEST_OUTAGE_SECONDS
        slow = self.account.patience_seconds + IDLE_SECONDS / 2 if self.account is not None else 0
        return self.last_heard() + max(IDLE_SECONDS, slow)


class Bundle:
    """A stream, as the ledger knows it."""

    stream: Stream | None
    """None until its first window is due."""
    tracks: list[Track]
    next_end: float
    """Of the window to be closed next."""
    held_until: float = -inf
    fresh: bool = True
    row: int
    direction: str
    source: str
    # Numbers as in `Windows`:
    call: int = -1
    sender: int = -1
    receiver: int = -1
    stale: bool = True
    """Its call and its people are yet to be looked up."""
    seats: Any
    """For `rooms/` alone."""

    def lone_role(self) -> int:
        """That of all its tracks, or 0 if it has both."""
        first: Track = self.tracks[0]
        for track in self.tracks:
            if track.role != first.role:
                return 0
        return first.role

    def upstream(self) -> "Bundle | None":
        for track in self.tracks:
            if (found := upstream_of(track)) is not None and found.bundle is not self:
                return found.bundle
        return None


def upstream_of(track: Track) -> Track | None:
    each: Track
    for each in track.feed or ():
        if each.bundle is not None:
            return each
    return None
