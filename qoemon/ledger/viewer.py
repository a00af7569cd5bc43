"""What a browser that is missing packets gives away under SRTCP: when it asks, and for how much.

libwebrtc asks for a packet again each round trip until it has it, or has a later keyframe
(nack_requester.cc). So a packet that is sent again had held the picture up until then, and
requests that get no answer mean that it still stands. A request names no track.
"""

from math import inf
from typing import TYPE_CHECKING

from qoemon.ledger.book import Seen
from qoemon.ledger.packets import AUDIO, VIDEO, Packets
from qoemon.ledger.resends import GIVE_UP_SECONDS, KEYFRAME_WAIT_SECONDS, Resends

if TYPE_CHECKING:
    from qoemon.ledger.lane import Lane

NACK_ENTRY_PACKETS = 17
LEAST_OUTAGE_SECONDS = 1.5
_PROMPT_SECONDS = 0.015
"""A gateway answers a request within this, or not at all."""
_ASKING_SECONDS, _SLOWEST_ASKING_SECONDS = 0.11, 0.25
"""Between the requests for one packet, where the round trip is shorter."""
_LATELY_SECONDS = 1.0
_ROUND_TRIP_SECONDS = 1.5
"""The quickest answer of the last two such periods gives the round trip."""
_LOSS_PERIOD_SECONDS = 0.5
_CONGESTED_SHARE, _FEWEST_FOR_A_SHARE = 0.15, 20
_COUNTABLE_LOSS = 0.3
"""The length of transport-cc feedback is too coarse to show less."""
_EVEN_FLOW_SHARE = 0.8
"""Of what a full queue drops of video's bursts, audio loses about this much (fitted in the lab)."""


class Viewer:
    _quickest: float = inf
    _quickest_now: float = inf
    _quickest_since: float = -inf
    _asked_at: float = -inf
    _entries: int
    """Of the last request, until it is known whether that was answered."""
    _quiet_seconds: float
    """Before that request."""
    _resent_at: float = -inf
    _unanswered_at: float = -inf
    _pace: float = _ASKING_SECONDS
    """Seconds between unanswered requests. Each video that is stuck adds its own."""
    _outage_until: float = -inf
    # Of the present period:
    _period_from: float = -inf
    _sent_before: int
    _resent: int
    _arrived: int
    _was_stuck: bool

    def take_answer(self, packets: Packets, time: float, ticks: int, media_seconds: float) -> None:
        """Takes a packet of video that is sent again on request."""
        if time - self._quickest_since > _ROUND_TRIP_SECONDS:
            self._quickest, self._quickest_now, self._quickest_since = self._quickest_now, inf, time
        age = max(time - packets.playout.sent_at(media_seconds), 0.0)
        self._quickest, self._quickest_now = min(self._quickest, age), min(self._quickest_now, age)
        if self._entries and self._quiet_seconds > 0:
            self._take_first_answer(packets, time)
        self._resent_at = time
        if ticks <= packets.gappy_ticks and time - packets.gappy_at < _LATELY_SECONDS:
            return  # it may have asked before the gateway itself had the packet
        due = max(packets.playout.due(media_seconds), time - GIVE_UP_SECONDS)
        if packets.resends().take(time, ticks, due, self._quickest):
            self._resent += 1
            packets.book.add(packets.row, time, Seen.RESENT, 1)
            packets.playout.hold(due, time, True)

    def _take_first_answer(self, packets: Packets, time: float) -> None:
        """With no transport-cc, an outage shows only in how much is asked for once it is over."""
        lane, quiet, self._quiet_seconds = packets.lane, self._quiet_seconds, 0
        seconds = min(_reach(self._entries, packets), quiet)
        if seconds >= LEAST_OUTAGE_SECONDS and not lane.tells_of_arrivals():
            for each in lane.media if time - packets.gappy_at > seconds else []:
                lane.cut_off(each, time - seconds, time)

    def note_outage(self, packets: Packets, until: float) -> None:
        self._outage_until = packets.resends().outage_until = until

    def take_feedback(self, lane: "Lane", time: float, entries: int, wants_keyframe: bool) -> None:
        """Takes any SRTCP. `entries` are those of its NACK, if it has one."""
        if self._entries and time - self._asked_at > _PROMPT_SECONDS:
            if self._resent_at < self._asked_at:
                self._take_unanswered(lane)
            self._entries = 0
        if entries:
            self._quiet_seconds = time - self._asked_at
            self._asked_at, self._entries = time, max(entries, self._entries)
        if time - self._outage_until < GIVE_UP_SECONDS:
            self._await_keyframe(lane, time, wants_keyframe)
        if wants_keyframe and time - self._unanswered_at < _LATELY_SECONDS:
            self._take_keyframe_request(lane, time)
        if not self._arrived and time - self._period_from >= _LATELY_SECONDS:
            self._book_loss(lane, time)

    def take_arrivals(self, lane: "Lane", time: float, packets: int) -> None:
        self._arrived += packets
        if time - self._period_from >= _LOSS_PERIOD_SECONDS:
            self._book_loss(lane, time)

    def _await_keyframe(self, lane: "Lane", time: float, wants_keyframe: bool) -> None:
        """After a long outage a browser asks for no packets, but in time for a keyframe."""
        unasked = self._resent_at < self._outage_until - _ASKING_SECONDS
        for packets in lane.media if unasked else []:
            resends: Resends | None = packets.resent
            if resends is not None and resends.outage_until == self._outage_until:
                packets.playout.hold(self._outage_until - _LATELY_SECONDS, time, False)
        if wants_keyframe:
            self._outage_until = -inf

    def _take_unanswered(self, lane: "Lane") -> None:
        time, trip = self._asked_at, min(self._quickest, 2.0)
        patience, interval = _SLOWEST_ASKING_SECONDS + trip, max(_ASKING_SECONDS, trip)
        insists = time - self._unanswered_at < patience
        self._pace += (min(time - self._unanswered_at, interval) - self._pace) / 4
        self._unanswered_at = time
        suspect = _suspect(lane, time, patience) if insists else None
        nothing_on_its_way = time - self._resent_at > trip + _PROMPT_SECONDS
        one_more = nothing_on_its_way and _stuck_videos(lane) + 0.5 < interval / self._pace
        for packets in lane.media:
            resends: Resends | None = packets.resent
            if resends is None:
                continue
            if not insists or time - resends.stuck_since > GIVE_UP_SECONDS:
                resends.stuck_since = inf
            if suspect is not None and time - resends.sent_at < _LATELY_SECONDS + trip:
                reach = _reach(self._entries, packets)
                if reach > 2 * patience:
                    since = time - min(reach, KEYFRAME_WAIT_SECONDS) + trip
                    resends.stuck_since = min(resends.stuck_since, since)
                elif packets is suspect and one_more:
                    resends.stuck_since = min(resends.stuck_since, resends.oldest_due)
            if resends.stuck_since < inf:
                packets.playout.hold(resends.stuck_since, time, True)
                self._was_stuck = True

    def _take_keyframe_request(self, lane: "Lane", time: float) -> None:
        suspect, oldest = _suspect(lane, time, KEYFRAME_WAIT_SECONDS), inf
        for packets in lane.media:
            if packets.resent is not None and packets.resent.stuck_since < oldest:
                suspect, oldest = packets, packets.resent.stuck_since
        if suspect is not None:
            suspect.resends().stuck_since = time - KEYFRAME_WAIT_SECONDS
            suspect.playout.hold(time - KEYFRAME_WAIT_SECONDS, time, False)

    def _book_loss(self, lane: "Lane", time: float) -> None:
        """Nobody asks for audio again, so it is taken to have lost the same share as video."""
        since, sent = self._period_from, max(lane.video_packets - self._sent_before, 1)
        share, untold = min(self._resent / sent, 1.0), 1 - self._arrived / sent
        if (self._resent or self._was_stuck) and self._arrived and untold > _COUNTABLE_LOSS:
            share = max(share, _EVEN_FLOW_SHARE * untold)  # much was too old to be sent again
        if share > _CONGESTED_SHARE and sent >= _FEWEST_FOR_A_SHARE:
            lane.congested_at = time
        for packets in lane.media if share > 0 and time - since < 2 * _LATELY_SECONDS else []:
            if packets.role == AUDIO and packets.advanced_at > since:
                packets.playout.conceal_share(since, time, share ** (1.0 + packets.redundancy))
        self._period_from, self._sent_before, self._was_stuck = time, lane.video_packets, False
        self._resent = self._arrived = 0


def _reach(entries: int, packets: Packets) -> float:
    """Each entry of a request covers its own run of packets, so many reach this far back."""
    return NACK_ENTRY_PACKETS * (entries - 1) / packets.packet_rate()


def _stuck_videos(lane: "Lane") -> int:
    count = 0
    for packets in lane.media:
        count += packets.resent is not None and packets.resent.stuck_since < inf
    return count


def _suspect(lane: "Lane", time: float, seconds: float) -> Packets | None:
    """The video that a request is likeliest about. None if it may be for a gap seen here too."""
    found: Packets | None = None
    oldest = inf
    for packets in lane.media:
        if packets.role == VIDEO and time - packets.gappy_at < seconds:
            return None
        resends: Resends | None = packets.resent
        lately = resends is not None and time - resends.sent_at < 2 * seconds
        if resends is not None and lately and resends.oldest_due < oldest:
            found, oldest = packets, resends.oldest_due
    return found
