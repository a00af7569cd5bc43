"""One SSRC on one leg, as one way in knows it; and the tracks of one stream."""

from collections.abc import Sequence
from math import inf
from typing import Annotated, Any

from qoemon.inputs import Described, Origin
from qoemon.ledger.loss_counter import LossCounter, Sender
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.stats_deltas import StatsDeltas
from qoemon.ledger.transport import TransportDirection
from qoemon.ledger.window_counters import LONGEST_SPAN_SECONDS, end_of_window
from qoemon.native import Float32, Int32
from qoemon.people import Stream
from qoemon.windows import WINDOW_SECONDS

ROUTES = 4
IDLE_SECONDS = 15.0


class Track:
    rtp: RtpStreamState | None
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
    transport: TransportDirection
    """Of its RTP, else of its reports; always from sender to receiver."""
    sender_transport: TransportDirection | None
    receiver_transport: TransportDirection | None
    sender: Sender | None
    loss: LossCounter | None
    stats: StatsDeltas | None
    described: Described | None
    state: "StreamState | None"
    feed: Sequence["Track"] | None
    """The uplink tracks that it carries on, if any are known."""
    place: Any
    """Where `rooms/` looks for its partners."""
    inferred: Any
    """What `inference/` keeps of its readings."""
    heard_at: float
    awaited_until: float = -inf
    """It is kept as if it had been heard until then, since its receiver still waits for it."""
    empty_from: float
    empty_until: float = -1
    """The last run of windows in which its stream had no media."""
    reopened_from: float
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
        if self.rtp is not None:
            self.rtp.expect_repairs()
        if self.loss is not None:
            self.loss.asks = True

    def last_heard(self) -> float:
        if self.rtp is not None and not self.ended:
            return max(self.heard_at, self.rtp.advanced_at, self.awaited_until)
        return self.heard_at

    def first_open_window(self, now: float) -> float:
        """The end of the first that has something of it, and has not been closed."""
        began, closed = self.heard_at, -inf
        if self.rtp is not None and self.rtp.shape is None:
            began, closed = self.rtp.first_at, self.rtp.counters.closed_until[self.rtp.row]
        elif self.loss is not None:
            began, closed = self.loss.began_at, self.loss.counters.closed_until[self.loss.row]
        if closed > -inf:
            began = closed if closed == self.reopened_from else max(closed, now - WINDOW_SECONDS)
        return end_of_window(max(min(began, now), now - LONGEST_SPAN_SECONDS))


class StreamState:
    """A stream, as the ledger knows it."""

    stream: Stream | None
    """None until its first window is due."""
    tracks: list[Track]
    next_end: float
    """Of the window to be closed next."""
    held_until: float = -inf
    deferred_until: float = -inf
    """Its windows wait for a sign of what happened in them, while its call goes on."""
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

    def upstream(self) -> "StreamState | None":
        for track in self.tracks:
            if (found := upstream_of(track)) is not None and found.state is not self:
                return found.state
        return None


def upstream_of(track: Track) -> Track | None:
    each: Track
    for each in track.feed or ():
        if each.state is not None:
            return each
    return None
