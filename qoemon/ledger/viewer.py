"""What a browser that is missing packets gives away under SRTCP: when it asks, and for how much.

libwebrtc asks for a packet again and again until it has it, or has a later keyframe
(nack_requester.cc). So a packet that is sent again had held the picture up until then, and a
request that comes again means that it still stands.
"""

from math import fabs, inf
from typing import TYPE_CHECKING

from qoemon.ledger.resends import ASKING_SECONDS, PROMPT_SECONDS, Request, Requests
from qoemon.ledger.rtp_stream import (
    AUDIO,
    GIVE_UP_SECONDS,
    KEYFRAME_WAIT_SECONDS,
    VIDEO,
    RtpStreamState,
)
from qoemon.ledger.window_counters import Seen

if TYPE_CHECKING:
    from qoemon.ledger.transport import TransportDirection

NACK_ENTRY_PACKETS = 17
LEAST_OUTAGE_SECONDS = 1.5
_LATELY_SECONDS = 1.0
_ROUND_TRIP_SECONDS = 1.5
"""The quickest answer of the last two such periods gives the round trip."""
_LOSS_PERIOD_SECONDS, _STALLED_PERIOD_SECONDS = 0.5, 0.7
_CONGESTED_SHARE, _FEWEST_FOR_A_SHARE = 0.15, 20
_COUNTABLE_LOSS = 0.3
"""The length of transport-cc feedback is too coarse to show less."""
_EVEN_FLOW_SHARE = 0.8
"""Of what a full queue drops of video's bursts, audio loses about this much (fitted in the lab)."""


class Viewer:
    _requests: Requests
    _quickest: float = inf
    _quickest_now: float = inf
    _quickest_since: float = -inf
    _asked_at: float = -inf
    _entries: int
    _quiet_seconds: float
    """Before the last request."""
    _resent_at: float = -inf
    _outage_until: float = -inf
    _in_vain_at: float = -inf
    _gave_up: int
    """Requests for a keyframe that await one."""
    _gave_up_at: float = -inf
    # Of the present period:
    _period_from: float
    _sent_before: int
    _resent: int
    _arrived: int
    _was_stuck: bool

    def __init__(self, time: float, sent: int) -> None:
        self._requests, self._period_from, self._sent_before = Requests(), time, sent

    def take_answer(
        self, packets: RtpStreamState, time: float, ticks: int, media_seconds: float
    ) -> None:
        """Takes a packet of video that is sent again on request."""
        if time - self._quickest_since > _ROUND_TRIP_SECONDS:
            self._quickest, self._quickest_now, self._quickest_since = self._quickest_now, inf, time
        age = max(time - packets.playout.sent_at(media_seconds), 0.0)
        self._quickest, self._quickest_now = min(self._quickest, age), min(self._quickest_now, age)
        if self._quiet_seconds > 0 and time - self._asked_at <= PROMPT_SECONDS:
            self._take_first_answer(packets, time)
        self._resent_at = time
        due = max(packets.playout.due(media_seconds), time - GIVE_UP_SECONDS)
        is_needed = self._requests.take_answer(packets, time, ticks, due, self._quickest)
        # It may have asked before the gateway itself had the packet.
        if is_needed and (ticks > packets.gappy_ticks or time - packets.gappy_at > _LATELY_SECONDS):
            self._resent += 1
            packets.counters.add(packets.row, time, Seen.RESENT, 1)
            packets.playout.hold(due, time, True)

    def _take_first_answer(self, packets: RtpStreamState, time: float) -> None:
        """With no transport-cc, an outage shows only in how much is asked for once it is over."""
        transport, quiet, self._quiet_seconds = packets.transport, self._quiet_seconds, 0
        seconds = min(_reach(self._entries, packets), quiet)
        if seconds >= LEAST_OUTAGE_SECONDS and not transport.tells_of_arrivals():
            for each in transport.media if time - packets.gappy_at > seconds else []:
                transport.cut_off(each, time - seconds, time)

    def forget_requests(self) -> None:
        self._requests = Requests()

    def note_outage(self, packets: RtpStreamState, until: float) -> None:
        self._outage_until = packets.outage_until = until

    def take_feedback(
        self, transport: "TransportDirection", time: float, entries: int, wants_keyframe: bool
    ) -> None:
        """Takes any SRTCP. `entries` are those of its NACK, if it has one."""
        while (request := self._requests.next_unanswered(time)) is not None:
            self._take_unanswered(transport, request)
        if entries:
            self._requests.take_request(time, entries)
            self._quiet_seconds = time - self._asked_at
            self._asked_at, self._entries = time, entries
        if time - self._outage_until < GIVE_UP_SECONDS:
            self._await_keyframe(transport, time, wants_keyframe)
        if wants_keyframe:
            self._take_keyframe_request(time)
        if not self._arrived and time - self._period_from >= _LATELY_SECONDS:
            self._book_loss(transport, time)

    def take_arrivals(self, transport: "TransportDirection", time: float, packets: int) -> None:
        self._arrived += packets
        if time - self._period_from >= _LOSS_PERIOD_SECONDS:
            self._book_loss(transport, time)

    def _await_keyframe(
        self, transport: "TransportDirection", time: float, wants_keyframe: bool
    ) -> None:
        """After a long outage a browser asks for no packets, but in time for a keyframe."""
        unasked = self._resent_at < self._outage_until - ASKING_SECONDS
        for packets in transport.media if unasked else []:
            if packets.outage_until == self._outage_until:
                packets.playout.hold(self._outage_until - _LATELY_SECONDS, time, False)
        if wants_keyframe:
            self._outage_until = -inf

    def _take_unanswered(self, transport: "TransportDirection", request: Request) -> None:
        time, trip = request.asked_at, min(self._quickest, 2.0)
        self._requests.trace(request, trip)
        for each in transport.media:
            # Only a packet renews `gappy_at`, and a starved video has few.
            if each.role == VIDEO and (each.has_gaps or time - each.gappy_at < 2 * ASKING_SECONDS):
                request.shows_here |= request.rtp is None or request.rtp is each
        if request.shows_here:
            return
        if request.is_in_vain():
            self._in_vain_at = time
            request.rtp = request.rtp or self._suspect(transport, time)
        packets = request.rtp
        if packets is not None and time - request.resent_at > trip + PROMPT_SECONDS:
            reach = min(_reach(request.entries, packets), KEYFRAME_WAIT_SECONDS)
            request.due = min(request.due, time - reach + trip)
            packets.playout.hold(request.due, time, True)
            self._was_stuck = True

    def _suspect(self, transport: "TransportDirection", time: float) -> RtpStreamState | None:
        """For packets that were too old to be sent again when they were first asked for.

        Only more requests on one tick than there are stuck videos show that another one is.
        """
        found: RtpStreamState | None = None
        unexplained = self._requests.count_at(time)
        for packets in transport.media:
            if packets.role != VIDEO or time - packets.advanced_at > _LATELY_SECONDS:
                continue
            if self._requests.is_stuck(packets, time):
                unexplained -= 1
            elif found is None or packets.playout.is_held(time - 1):
                found = packets
        return found if unexplained > 0 and time - self._resent_at < GIVE_UP_SECONDS else None

    def take_keyframe(self, packets: RtpStreamState, time: float) -> None:
        """The one that answers a request shows whose picture had stood still."""
        if self._gave_up and time - self._gave_up_at < _LATELY_SECONDS:
            self._gave_up -= 1
            packets.playout.hold(self._gave_up_at - KEYFRAME_WAIT_SECONDS, time, False)
        self._requests.take_keyframe(packets, time, packets.frames.began_at)

    def _take_keyframe_request(self, time: float) -> None:
        """Older browsers ask only ten times, and then wait in silence."""
        if time - self._in_vain_at < KEYFRAME_WAIT_SECONDS:
            self._gave_up = 1 + self._gave_up * (time - self._gave_up_at < _LATELY_SECONDS)
            self._gave_up_at = time
        since = time - KEYFRAME_WAIT_SECONDS
        for request in self._requests.open:
            fits: bool = fabs(request.due - since) < _LATELY_SECONDS / 2
            if request.rtp is not None and request.is_in_vain() and fits:
                request.rtp.playout.hold(since, time, False)

    def _book_loss(self, transport: "TransportDirection", time: float) -> None:
        """Nobody asks for audio again, so it is taken to have lost the same share as video."""
        since, sent = self._period_from, max(transport.video_packets - self._sent_before, 1)
        share, untold = min(self._resent / sent, 1.0), 1 - self._arrived / sent
        # The first feedback after a stall tells of only a part of what was held up.
        all_told: bool = self._arrived > 0 and time - since < _STALLED_PERIOD_SECONDS
        if (self._resent or self._was_stuck) and all_told and untold > _COUNTABLE_LOSS:
            share = max(share, _EVEN_FLOW_SHARE * untold)  # much was too old to be sent again
        if share > _CONGESTED_SHARE and sent >= _FEWEST_FOR_A_SHARE:
            transport.congested_at = time
        for packets in transport.media if share > 0 and time - since < 2 * _LATELY_SECONDS else []:
            if packets.role == AUDIO and packets.advanced_at > since:
                packets.playout.conceal_share(since, time, share ** (1.0 + packets.redundancy))
        self._period_from, self._sent_before, self._was_stuck = time, transport.video_packets, False
        self._resent = self._arrived = 0


def _reach(entries: int, packets: RtpStreamState) -> float:
    """Each entry of a request covers its own run of packets, so many reach this far back."""
    return NACK_ENTRY_PACKETS * (entries - 1) / packets.packet_rate()
