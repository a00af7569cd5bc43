"""Which stream each track is in, and which uplink it carries on. Only `rooms/` writes these."""

from collections.abc import Sequence
from math import inf
from typing import Any

from qoemon.ledger.track import Track
from qoemon.native import Int32
from qoemon.people import Stream


class StreamState:
    stream: Stream | None
    """None until its first window is due."""
    tracks: list[Track]
    next_end: float
    """Of the window to be closed next."""
    calendar: Any
    """The `Schedule`'s lists of streams, by `next_end`."""
    listed_in: int
    """The last of the `Schedule`'s lists that it was put in."""
    serial: int
    """Streams are taken in the order in which they began."""
    has_packets: bool
    held_until: float = -inf
    """The windows of its whole call wait for it until then."""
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
    """Its meeting, for `Calls` alone."""

    def close_next_at(self, end: float) -> None:
        self.next_end = end
        self.calendar[end].append(self)

    def hold(self, until: float) -> None:
        self.held_until = until

    def defer(self, until: float) -> None:
        self.deferred_until = until

    def lone_role(self) -> int:
        """That of all its tracks, or 0 if it has both."""
        first: Track = self.tracks[0]
        for track in self.tracks:
            if track.role != first.role:
                return 0
        return first.role

    def upstream(self) -> "StreamState | None":
        for track in self.tracks:
            if (found := upstream_of(track)) is not None and state_of(found) is not self:
                return state_of(found)
        return None


class Placement:
    """Of one track."""

    # For `ForwardingMatcher`:
    upstream: Int32
    """The number of the uplink track whose packets it carries on."""
    next_match: Int32
    """The count of frames at which it is next compared."""
    failed_matches: Int32
    candidate: Int32
    votes: Int32
    """The bits of evidence that `candidate` is its upstream."""
    handovers: Int32
    has_new_sender: bool
    """An SFU has given its SSRC to another publisher."""
    state: StreamState | None
    feed: Sequence[Track] | None
    """The uplink tracks that it carries on, if any are known."""
    place: Any
    """Where its partners are looked for."""
    empty_from: float
    empty_until: float = -1
    """The last run of windows in which its stream had no media."""
    reopened_from: float


def placement_of(track: Track) -> Placement:
    if track.placement is None:
        track.attach_placement(Placement())
    placement: Placement = track.placement
    return placement


def put_in(track: Track, state: StreamState | None) -> None:
    placement_of(track).state = state
    track.note_stream(state is not None)


def state_of(track: Track) -> StreamState | None:
    placement: Placement | None = track.placement
    return None if placement is None else placement.state


def feed_of(track: Track) -> Sequence[Track] | None:
    placement: Placement | None = track.placement
    return None if placement is None else placement.feed


def upstream_of(track: Track) -> Track | None:
    """The first of its feed that has a stream."""
    each: Track
    for each in feed_of(track) or ():
        if each.has_stream:
            return each
    return None
