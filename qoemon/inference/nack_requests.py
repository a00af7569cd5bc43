"""Which video each of a viewer's encrypted NACKs is about, though it names none.

The retransmissions that answer one show its track. While a packet is still missing, the request
comes again at a steady interval, so one that gets no answer is known by when it comes.
"""

from math import fabs, inf

from qoemon.inference.sequence_gaps import GIVE_UP_SECONDS
from qoemon.ledger.rtp_stream import RtpStreamState

PROMPT_SECONDS = 0.015
"""A gateway answers a NACK within this, or not at all. Janus takes up to 2 ms in `downloss5`."""
NACK_INTERVAL_SECONDS = 0.11
"""libwebrtc asks again on the first tick of 20 ms after 0.1 s (nack_requester.cc)."""
_SOONEST_SECONDS, _LATE_SECONDS, _LATEST_SECONDS = 0.097, 0.04, 0.14
"""The shortest interval, and how late the first repeat and later ones come, in `down300`."""
TICK_SECONDS = 0.006
"""What leaves at once, as NACKs for several videos do, arrives this close (`room-cy-downlink`)."""
_FEWEST_IN_VAIN = 2
"""Repeats with no answer, after which none comes: Janus keeps packets for 0.2 to 1 s (ice.c)."""
_MOST_REQUESTS = 64
"""A bound on memory."""


class NackRequest:
    rtp: RtpStreamState | None
    """None while nothing has shown which video it is about."""
    shows_here: bool
    """It may be for a gap that the gateway has too, which tells all that there is to know."""
    entries: int
    asked_at: float
    resent_at: float = -inf
    unanswered: int
    """Times that it has come since then."""
    due: float = inf
    """When the oldest frame that it asks for was to be shown."""
    low_ticks: int
    high_ticks: int

    def is_in_vain(self) -> bool:
        """Whether only a keyframe can end it."""
        return self.unanswered >= _FEWEST_IN_VAIN

    def was_just_asked(self, time: float) -> bool:
        return time - self.asked_at < _SOONEST_SECONDS / 2

    def goes_on(self, time: float) -> bool:
        return time - self.asked_at < NACK_INTERVAL_SECONDS + _LATEST_SECONDS

    def may_come(self, time: float, trip: float) -> bool:
        late = time - self.asked_at - max(NACK_INTERVAL_SECONDS, trip)
        patience = _LATEST_SECONDS if self.unanswered else _LATE_SECONDS
        return time - self.asked_at > _SOONEST_SECONDS and late < patience

    def likelihood(self) -> int:
        """That it is the one that comes again. A packet that was resent has probably arrived."""
        return 2 * min(self.unanswered, _FEWEST_IN_VAIN) + (self.rtp is not None)


class NackRequests:
    open: list[NackRequest]
    """Those that may come again, or end in a request for a keyframe."""
    _new: list[NackRequest]
    _answered: NackRequest | None
    _is_needed: bool

    def __init__(self) -> None:
        self.open, self._new = [], []

    def take_request(self, time: float, entries: int) -> None:
        request = NackRequest()
        request.asked_at, request.entries, self._answered = time, entries, None
        if len(self._new) < _MOST_REQUESTS:
            self._new.append(request)

    def next_unanswered(self, time: float) -> NackRequest | None:
        if not self._new:
            return None
        first: NackRequest = self._new[0]
        return self._new.pop(0) if time - first.asked_at > PROMPT_SECONDS else None

    def take_answer(
        self, rtp: RtpStreamState, time: float, ticks: int, due: float, trip: float
    ) -> bool:
        """False if the frame's last copy was still on its way when this one was asked for."""
        request = self._answered
        if request is None or request.rtp is not rtp or not request.was_just_asked(time):
            request = self._answered = self._new.pop() if self._new else NackRequest()
            assert request is not None
            request.rtp, request.asked_at, request.resent_at = rtp, time, time
            request.low_ticks = request.high_ticks = ticks
            self._keep(request)
            self._is_needed = True
        request.low_ticks = min(request.low_ticks, ticks)
        request.high_ticks = max(request.high_ticks, ticks)
        request.due = min(request.due, due)
        for earlier in self.open:
            same: bool = earlier.rtp is rtp and time - earlier.asked_at > _SOONEST_SECONDS
            if same and earlier.low_ticks <= ticks <= earlier.high_ticks:
                self._is_needed = time - earlier.resent_at >= trip
                self._merge(request, trip)
                break
        return self._is_needed

    def trace(self, request: NackRequest, trip: float) -> None:
        """Gives an unanswered request all that is known of the one that it repeats."""
        best: NackRequest | None = None
        for earlier in self.open:
            likelier: bool = best is None or earlier.likelihood() > best.likelihood()
            if likelier and earlier.may_come(request.asked_at, trip):
                best = earlier
        request.due = request.asked_at - NACK_INTERVAL_SECONDS
        if best is not None:
            request.rtp, request.due, request.resent_at = best.rtp, best.due, best.resent_at
            request.low_ticks, request.high_ticks = best.low_ticks, best.high_ticks
            request.unanswered, request.shows_here = best.unanswered, best.shows_here
            self.open.remove(best)
        request.unanswered += 1
        self._keep(request)
        if request.rtp is not None:
            self._merge(request, trip)

    def _merge(self, request: NackRequest, trip: float) -> None:
        """One NACK asks for all of a video's packets whose turn has come."""
        kept = []
        for each in self.open:
            if each.rtp is not request.rtp or not each.may_come(request.asked_at, trip):
                kept.append(each)
            elif each.is_in_vain() and each.due < request.due:
                request.due, request.unanswered = each.due, each.unanswered
        self.open = kept

    def _keep(self, request: NackRequest) -> None:
        kept = []
        for each in self.open[len(self.open) >= _MOST_REQUESTS :]:
            if request.asked_at - each.asked_at < (GIVE_UP_SECONDS if each.is_in_vain() else 1):
                kept.append(each)
        self.open = [*kept, request]

    def take_keyframe(self, rtp: RtpStreamState, time: float) -> float:
        """It needs no earlier packet, so a request that still comes must be for another video.

        Returns since when requests in vain had stood for this one, or infinity.
        """
        since = inf
        for each in self.open:
            if each.rtp is rtp and each.due < rtp.frames.began_at:
                since = min(since, each.due) if each.goes_on(time) and each.unanswered else since
                each.rtp, each.unanswered, each.due = None, 0, time
        return since

    def is_stuck(self, rtp: RtpStreamState, time: float) -> bool:
        for each in self.open:
            if each.rtp is rtp and each.is_in_vain() and each.goes_on(time):
                return True
        return False

    def count_at(self, time: float) -> int:
        """Of those in vain on one tick, each of which is about another video."""
        count = 0
        for each in self.open:
            count += each.is_in_vain() and fabs(each.asked_at - time) < TICK_SECONDS
        return count
