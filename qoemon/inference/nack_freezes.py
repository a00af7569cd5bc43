"""What a browser that is missing packets gives away under SRTCP: when it asks, and for how much.

libwebrtc asks for a packet again and again until it has it, or has a later keyframe
(nack_requester.cc). So a packet that is sent again had held the picture up until then, and a
request that comes again may mean that the picture still stands. It may as well be for a probe that
nobody needs. So it counts only while the link is congested, or if it ends with a keyframe.
"""

from math import fabs, inf

from qoemon.findings import KEYFRAME_AWAITED, REPEATED_NACK, RETRANSMITTED
from qoemon.inference.downlink_loss import DownlinkLoss
from qoemon.inference.jitter_buffer import KEYFRAME_WAIT_SECONDS, buffer_of
from qoemon.inference.nack_requests import (
    NACK_INTERVAL_SECONDS,
    PROMPT_SECONDS,
    NackRequest,
    NackRequests,
)
from qoemon.inference.sequence_gaps import GIVE_UP_SECONDS, asks_without_end
from qoemon.ledger.feedback import NACK_ENTRY_PACKETS
from qoemon.ledger.packet import VIDEO
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.transport import TransportDirection
from qoemon.ledger.window_counters import Seen

_LATELY_SECONDS = 1.0
"""The longest that Janus keeps a packet to send again (ice.c)."""
_ROUND_TRIP_PERIOD_SECONDS = 1.5
"""The quickest answer of the last two such periods gives the round trip (`down300`)."""


class NackFreezes:
    """Of one viewer's transport."""

    loss: DownlinkLoss
    outage_until: float = -inf
    """The end of an outage after which the viewer has not yet asked for a keyframe."""
    _requests: NackRequests
    _ended_videos: int
    _quickest: float = inf
    _quickest_now: float = inf
    _quickest_since: float = -inf
    _resent_at: float = -inf
    _in_vain_at: float = -inf
    _gave_up: int
    """Requests for a keyframe that await one."""
    _gave_up_at: float = -inf
    _unanswered_at: float = -inf
    _mended: RtpStreamState | None
    """A keyframe of this video may have ended a wait from `_mended_from` to `_mended_at`."""
    _mended_from: float
    _mended_at: float

    def __init__(self, transport: TransportDirection) -> None:
        self.loss, self._requests = DownlinkLoss(transport), NackRequests()
        self._ended_videos = transport.ended_videos

    def forget_ended(self, transport: TransportDirection) -> None:
        if self._ended_videos != transport.ended_videos:
            self._requests, self._ended_videos = NackRequests(), transport.ended_videos
            self._mended = None

    def take_answer(self, rtp: RtpStreamState, time: float, ticks: int) -> None:
        """Takes a packet of video that is sent again on request."""
        buffer, media_seconds = buffer_of(rtp), ticks / rtp.clock()
        if time - self._quickest_since > _ROUND_TRIP_PERIOD_SECONDS:
            self._quickest, self._quickest_now, self._quickest_since = self._quickest_now, inf, time
        age = max(time - buffer.sent_at(media_seconds), 0.0)
        self._quickest, self._quickest_now = min(self._quickest, age), min(self._quickest_now, age)
        self._resent_at = time
        due = max(buffer.due(media_seconds), time - GIVE_UP_SECONDS)
        is_needed = self._requests.take_answer(rtp, time, ticks, due, self._quickest)
        # It may have asked before the gateway itself had the packet.
        if is_needed and (ticks > buffer.gap_ticks or time - buffer.gap_open_at > _LATELY_SECONDS):
            self.loss.resent += 1
            rtp.counters.add(rtp.row, time, Seen.RESENT, 1)
            buffer.hold(RETRANSMITTED, due, time, True)

    def take_feedback(
        self, transport: TransportDirection, time: float, entries: int, wants_keyframe: bool
    ) -> None:
        """Takes any SRTCP. `entries` are those of its NACK, if it has one."""
        while (request := self._requests.next_unanswered(time)) is not None:
            self._take_unanswered(transport, request)
        self._confirm_keyframe(time)
        if entries:
            self._requests.take_request(time, entries)
        if time - self.outage_until < GIVE_UP_SECONDS:
            self._await_keyframe(transport, time, wants_keyframe)
        if wants_keyframe:
            self._take_keyframe_request(transport, time)
        self.loss.take_feedback(transport, time, 0)

    def _await_keyframe(
        self, transport: TransportDirection, time: float, wants_keyframe: bool
    ) -> None:
        """After a long outage a browser asks for no packets, but in time for a keyframe."""
        unasked = self._resent_at < self.outage_until - NACK_INTERVAL_SECONDS
        for rtp in transport.media if unasked else []:
            buffer = buffer_of(rtp)
            if buffer.keyframe_needed_since == self.outage_until:
                buffer.hold(KEYFRAME_AWAITED, self.outage_until - _LATELY_SECONDS, time, False)
        if wants_keyframe:
            self.outage_until = -inf

    def _take_unanswered(self, transport: TransportDirection, request: NackRequest) -> None:
        time, trip = request.asked_at, min(self._quickest, 2.0)
        self._requests.trace(request, trip)
        self._unanswered_at = time
        for each in transport.media:
            # Only a packet renews `gap_open_at`, and a starved video has few.
            lately: bool = time - buffer_of(each).gap_open_at < 2 * NACK_INTERVAL_SECONDS
            if each.role == VIDEO and (each.has_gaps or lately):
                request.shows_here |= request.rtp is None or request.rtp is each
        if request.shows_here:
            return
        if request.is_in_vain():
            self._in_vain_at = time
            request.rtp = request.rtp or self._suspect(transport, time)
        rtp = request.rtp
        if rtp is not None and time - request.resent_at > trip + PROMPT_SECONDS:
            reach = min(_reach(request.entries, rtp), KEYFRAME_WAIT_SECONDS)
            request.due = min(request.due, time - reach + trip)
            self.loss.is_stuck = True
            if self._is_congested(transport, time):
                buffer_of(rtp).hold(REPEATED_NACK, request.due, time, True)

    def _is_congested(self, transport: TransportDirection, time: float) -> bool:
        """A viewer that asks in vain on a calm link does so on a congested one too."""
        return time - self.loss.congested_at < GIVE_UP_SECONDS and not asks_without_end(transport)

    def _suspect(self, transport: TransportDirection, time: float) -> RtpStreamState | None:
        """For packets that were too old to be sent again when they were first asked for.

        Only more requests on one tick than there are stuck videos show that another one is.
        """
        found: RtpStreamState | None = None
        unexplained = self._requests.count_at(time)
        for rtp in transport.media:
            if rtp.role != VIDEO or time - rtp.advanced_at > _LATELY_SECONDS:
                continue
            if self._requests.is_stuck(rtp, time):
                unexplained -= 1
            elif found is None or buffer_of(rtp).is_held(time - _LATELY_SECONDS):
                found = rtp
        return found if unexplained > 0 and time - self._resent_at < GIVE_UP_SECONDS else None

    def is_stuck(self, rtp: RtpStreamState, time: float) -> bool:
        return self._requests.is_stuck(rtp, time)

    def take_keyframe(self, rtp: RtpStreamState, time: float) -> None:
        """The one that answers a request shows whose picture had stood still."""
        since = self._requests.take_keyframe(rtp, time)
        if self._gave_up and time - self._gave_up_at < _LATELY_SECONDS:
            self._gave_up -= 1
            since = min(since, self._gave_up_at - KEYFRAME_WAIT_SECONDS)
        if since < inf and self._is_congested(buffer_of(rtp).transport, time):
            buffer_of(rtp).hold(KEYFRAME_AWAITED, since, time, False)
        elif since < inf:
            self._mended, self._mended_from, self._mended_at = rtp, since, time

    def _confirm_keyframe(self, time: float) -> None:
        """NACKs that end with a keyframe were for its video."""
        quiet_from = self._mended_at + min(self._quickest, 1.0) + NACK_INTERVAL_SECONDS
        if self._mended is not None and time > quiet_from + 2 * NACK_INTERVAL_SECONDS:
            if self._unanswered_at < quiet_from:
                since = max(self._mended_from, self._mended_at - 2 * GIVE_UP_SECONDS)
                buffer_of(self._mended).hold(KEYFRAME_AWAITED, since, self._mended_at, False)
            self._mended = None

    def _take_keyframe_request(self, transport: TransportDirection, time: float) -> None:
        """Older browsers ask only ten times, and then wait in silence."""
        if time - self._in_vain_at < KEYFRAME_WAIT_SECONDS:
            self._gave_up = 1 + self._gave_up * (time - self._gave_up_at < _LATELY_SECONDS)
            self._gave_up_at = time
        since = time - KEYFRAME_WAIT_SECONDS
        for request in self._requests.open:
            fits: bool = fabs(request.due - since) < _LATELY_SECONDS / 2
            if (
                request.rtp is not None
                and request.is_in_vain()
                and fits
                and self._is_congested(transport, time)
            ):
                buffer_of(request.rtp).hold(KEYFRAME_AWAITED, since, time, False)


def _reach(entries: int, rtp: RtpStreamState) -> float:
    """Each entry of a NACK covers its own run of packets, so many reach this far back."""
    return NACK_ENTRY_PACKETS * (entries - 1) / rtp.packet_rate()
