"""One direction of a transport, and what the feedback that answers it shows without a key.

SRTCP leaves its first packet's type and length readable, and STUN is in the clear. A browser sends
transport-cc feedback only for what reaches it, so that pauses when its downlink does.
"""

from math import inf, nan
from typing import Annotated, Any

from qoemon.ledger.beat import Beat
from qoemon.ledger.rtp_stream import AUDIO, VIDEO, RtpStreamState
from qoemon.ledger.viewer import LEAST_OUTAGE_SECONDS, NACK_ENTRY_PACKETS, Viewer
from qoemon.ledger.window_counters import Seen
from qoemon.native import ByteView, be16, be32, mixed, u8
from qoemon.wire.datagrams import Flow
from qoemon.wire.rtcp import NACK, PAYLOAD_FEEDBACK, PLI, RR, SR, TRANSPORT_CC, TRANSPORT_FEEDBACK

GAPPY_TRACKS = 8
_NACK_HEADER_BYTES, _SHORTEST_NACK_BYTES = 12, 16
_PLI_BYTES = 12
_ARRIVALS_HEADER_BYTES, _MEAN_PADDING_BYTES, _PADDED = 22, 2, 0x2000
_ANSWER_SECONDS, _BURST_SECONDS = 0.06, 0.003
_REPORTERS = 4
_FEWEST_ARRIVALS = 8
_LEAST_STALL_SECONDS = 0.08
_HELD_SHARE, _REST_SECONDS = 0.4, 0.3
_SILENCE_SECONDS = 3.0
"""Longer than a browser waits between two STUN requests."""
_HURRIED_SECONDS, _FEWEST_HURRIED, _CALM_SECONDS = 0.15, 8, 2.5
"""Chromium sends STUN requests that fast once it has received nothing for so long."""
_USERNAME = 6


class Host:
    """What is heard from one address, over all its transports."""

    key: int
    number: Any
    """As `host_number` gives it."""
    text: str | None
    users: int
    is_gateway: bool


class TransportDirection:
    number: int
    addressed: bool
    heard_at: float = -inf
    ends_here: bool
    """It is an uplink."""
    video_at: float = -inf
    unanswered_since: float = inf
    """When video was first sent after the last transport-cc feedback."""
    keyframe_asked_at: float = -inf
    video_packets: int
    """Sent so far, repairs included."""
    source: Host
    destination: Host
    is_browser: bool
    place: int
    """In the registry."""
    scope: int
    address: Annotated[list[int], 6]
    """The source's two halves and port, then the destination's."""
    reverse: "TransportDirection"
    keys: list[int]
    users: int
    media: list[RtpStreamState]
    gappy: Annotated[list[int], GAPPY_TRACKS]
    """The tracks that last had gaps."""
    encrypted: bool
    closed: bool
    reported_at: float = -inf
    """When plain RTCP was last captured on it."""
    ice_users: list[str] | None
    video_since: float
    """When video last began after a rest."""
    rtt_seconds: float = nan
    unheard_from: float = inf
    unheard_until: float = -inf
    """While each report of the receiver told of no source at all."""
    answered_at: float = -inf
    totals_end: float
    totals: Annotated[list[float], 5]
    """Of its video in the window that ends then: the `Seen.ALL_` columns."""
    congested_at: float = -inf
    """When the receiver last lost much of what was sent."""
    _viewer: Viewer | None
    _beat: Beat | None
    _gappy_count: int
    _answer_seconds: float
    _arrivals: int
    _usual_wait: float
    _usual_packets: float
    _arrivals_at: float
    _packets_answered: int
    _credit: int
    _sure_credit: int
    _asked_at: float = -inf
    _resent_at: float = -inf
    _reporters: Annotated[list[int], _REPORTERS]
    _shortest: Annotated[list[int], _REPORTERS]
    _last_feedback: int
    _hurried: int
    _hurried_from: float
    _hurried_until: float = -inf
    _request_at: float = -inf
    _transaction: int
    _transaction_at: float

    def flow(self) -> Flow:
        return Flow(self.source.number, self.address[2], self.destination.number, self.address[5])

    def orient(self) -> None:
        self.ends_here = self.destination.is_gateway and not self.source.is_gateway

    def note_packet(self, role: int, time: float, blind: bool) -> None:
        self.heard_at = time
        self.video_packets += role != AUDIO
        if role == VIDEO:
            if blind or time - self.video_at > _REST_SECONDS:
                self.video_since = time
            self.video_at = time
            self.unanswered_since = inf if blind else min(self.unanswered_since, time)

    def viewer(self) -> Viewer:
        if self._viewer is None:
            self._viewer = Viewer(self._arrivals_at, self._packets_answered)
        return self._viewer

    def note_keyframe(self, packets: RtpStreamState, time: float) -> None:
        if self._viewer is not None:
            self._viewer.take_keyframe(packets, time)

    def part_with(self, packets: RtpStreamState) -> None:
        if packets in self.media:
            self.media.remove(packets)
        if self._viewer is not None and packets.role == VIDEO:
            self._viewer.forget_requests()

    def sound_buffer_seconds(self) -> float:
        """A browser holds its pictures back for as long as their sound."""
        longest = 0.0
        for packets in self.media:
            if packets.role == AUDIO:
                longest = max(longest, packets.playout.buffer_seconds)
        return longest

    def note_gap(self, track: int) -> None:
        for place in range(GAPPY_TRACKS):
            if self.gappy[place] == track:
                return
        self.gappy[self._gappy_count % GAPPY_TRACKS] = track
        self._gappy_count += 1

    def ask(self, time: float, entries: int, packets: int) -> None:
        """The receiver asked for at least that many entries, and at most that many packets."""
        if time - self._asked_at > _ANSWER_SECONDS:
            self._credit = self._sure_credit = 0
        self._credit, self._sure_credit = (
            self._credit + packets,
            max(self._sure_credit, 0) + entries,
        )
        self._asked_at = time
        self.is_browser = self.addressed

    def was_asked(self, time: float) -> bool:
        """Whether a retransmission now could answer a NACK. Senders also resend to probe."""
        in_burst = time - self._resent_at < _BURST_SECONDS and self._credit > 0
        if time - self._asked_at > _ANSWER_SECONDS or not (self._sure_credit > 0 or in_burst):
            return False
        self._credit, self._sure_credit = self._credit - 1, self._sure_credit - 1
        self._resent_at = time
        return True

    def take_encrypted(
        self, time: float, data: ByteView, at: int, captured: int, size: int
    ) -> None:
        """Takes SRTCP that answers this lane."""
        head, length = be16(data, at), 4 + 4 * be16(data, at + 2)
        mark = mixed(be32(data, at + 8), head << 16 | size)
        if mark == self._last_feedback and time - self.answered_at < _BURST_SECONDS:
            return  # the network's own copy
        if self.answered_at > -inf:
            waited = min(time - self.answered_at, 8.0)
            self._answer_seconds = max(waited, 0.95 * self._answer_seconds) if waited < 8 else 0
        self._last_feedback, self.answered_at = mark, time
        self.encrypted = self.reverse.encrypted = True
        kind, form, entries = head & 255, head >> 8 & 31, 0
        wants_keyframe = False
        if kind == TRANSPORT_FEEDBACK and form == TRANSPORT_CC:
            self.take_arrivals(time, length, head & _PADDED > 0)
        elif kind == PAYLOAD_FEEDBACK and form == PLI:
            wants_keyframe = True
        elif kind == TRANSPORT_FEEDBACK and form == NACK:
            entries = (length - _NACK_HEADER_BYTES) // 4
        elif kind in (SR, RR):
            # Without reduced-size RTCP a NACK follows a report, which is then longer than most.
            extra = self._beyond_shortest(be32(data, at + 4), size - length)
            entries = (extra - _NACK_HEADER_BYTES) // 4 if extra >= _SHORTEST_NACK_BYTES else 0
            wants_keyframe = extra == _PLI_BYTES
        if wants_keyframe:
            self.keyframe_asked_at = time
        if not self.ends_here and not self._arrivals and self.is_browser:
            if self._beat is None:
                self._beat = Beat()
            self._beat.take(self, time, data, at, captured, size)
        if not self.ends_here and (entries > 0 or self._viewer is not None):
            # Where there is no transport-cc, what follows a report may as well be a REMB.
            is_sure: bool = kind == TRANSPORT_FEEDBACK or self._arrivals > 0
            self.viewer().take_feedback(self, time, entries * is_sure, wants_keyframe)
        if entries > 0:
            self.ask(time, entries, NACK_ENTRY_PACKETS * entries)
            for packets in self.media if kind == TRANSPORT_FEEDBACK else []:
                if packets.role == VIDEO and time - packets.advanced_at < 1:
                    packets.counters.add(packets.row, time, Seen.NACKS, 1)
                    break

    def _beyond_shortest(self, reporter: int, size: int) -> int:
        for place in range(_REPORTERS):
            if self._reporters[place] in (0, reporter + 1):
                if not self._reporters[place] or size < self._shortest[place]:
                    self._reporters[place], self._shortest[place] = reporter + 1, size
                return size - self._shortest[place]
        return 0

    def take_arrivals(self, time: float, length: int, padded: bool) -> None:
        """Takes transport-cc feedback, which has a byte for each packet that arrived.

        If it comes late and tells of all that was sent meanwhile, they were held up on their way.
        If it tells of few, they were lost, or it was held up itself and more of it follows.
        """
        packets = max(length - _ARRIVALS_HEADER_BYTES - _MEAN_PADDING_BYTES * padded, 1)
        since, self.unanswered_since, self.is_browser = self.unanswered_since, inf, self.addressed
        sent, rested = self.video_packets - self._packets_answered, since - self._arrivals_at
        self._packets_answered, self._arrivals_at = self.video_packets, time
        if self._viewer is not None:
            self._viewer.take_arrivals(self, time, packets)
        if since == inf:
            return
        wait = time - since
        stall = wait - self._usual_wait
        self._arrivals += 1
        if self._arrivals <= _FEWEST_ARRIVALS or stall < _LEAST_STALL_SECONDS:
            self._usual_wait += 0.1 * (min(wait, 0.3) - self._usual_wait)
            self._usual_packets += 0.1 * (packets - self._usual_packets)
            return
        # After a rest in sending, feedback takes a round trip to come.
        least = max(_HELD_SHARE * sent, 1.5 * self._usual_packets, 2.0)
        held = packets > least and rested < _REST_SECONDS
        asked = self._asked_at > time - _REST_SECONDS
        lost = not held and self.video_at > time - 0.5 and (asked or wait > _SILENCE_SECONDS)
        for each in self.media if not self.ends_here else []:
            if held and each.role in (AUDIO, VIDEO) and each.advanced_at >= since:
                each.playout.stall(time - stall, time)
            if stall >= LEAST_OUTAGE_SECONDS and (held or lost):
                self.cut_off(each, since, time)
                if lost and each.role == VIDEO and each.advanced_at > since + 0.5:
                    self.viewer().note_outage(each, time)

    def cut_off(self, packets: RtpStreamState, since: float, until: float) -> None:
        flowed = packets.role in (AUDIO, VIDEO) and min(packets.advanced_at, until) > since + 0.5
        if flowed and not self.ends_here:
            until = min(packets.advanced_at + 0.5, until)
            packets.playout.outage(max(since, packets.flowing_since), until)

    def take_stun(self, time: float, data: ByteView, at: int, captured: int) -> None:
        """Takes a Binding message on this lane (RFC 8489 §5)."""
        self.is_browser = self.reverse.is_browser = True
        transaction = mixed(be32(data, at + 8), be32(data, at + 12) << 32 | be32(data, at + 16))
        if be16(data, at) != 1:
            if transaction == self.reverse._transaction and self.reverse._transaction_at > 0:
                self.reverse.rtt_seconds = time - self.reverse._transaction_at
                self.reverse._transaction_at = 0
            return
        if transaction != self._transaction:
            self._transaction, self._transaction_at = transaction, time
            self._note_request(time)
        elif time - self._transaction_at > _BURST_SECONDS:
            self._transaction_at = 0  # an answer could be to either
        end, at = at + captured, at + 20
        while self.ice_users is None and at + 4 <= end:
            length = be16(data, at + 2)
            if be16(data, at) == _USERNAME and at + 4 + length <= end:
                name = bytes([u8(data, at + 4 + each) for each in range(length)])
                self.ice_users = self.reverse.ice_users = name.decode("ascii", "replace").split(":")
            at += 4 + (length + 3) // 4 * 4

    def _note_request(self, time: float) -> None:
        # It also hurries when a congested link drops the answers, but then it tells of media.
        deaf = time - max(self.reverse._asked_at, self.reverse._arrivals_at) > _CALM_SECONDS / 2
        hurried = deaf and time - self._request_at < _HURRIED_SECONDS
        self._hurried = self._hurried + 1 if hurried else 0
        if self._hurried == 1:
            self._hurried_from, self._hurried_until = self._request_at, -inf
        if self._hurried >= _FEWEST_HURRIED:
            self._hurried_until = time
        self._request_at = time

    def tells_of_arrivals(self) -> bool:
        return self._arrivals > _FEWEST_ARRIVALS

    def shows_stalls(self) -> bool:
        return self.tells_of_arrivals() or (self._beat is not None and self._beat.is_steady())

    def is_answered(self, end: float) -> bool:
        return self.answered_at > end - max(2.5 * self._answer_seconds, 2 * _SILENCE_SECONDS)

    def is_dead(self, now: float) -> bool:
        """Whether the sender fell wholly silent, with no goodbye, while the far end talks on."""
        speaks_at_rest = self.is_browser and self.ice_users is not None and not self.closed
        silence = min(now, self.reverse.heard_at + 2) - self.heard_at
        return speaks_at_rest and silence > _SILENCE_SECONDS

    def look_for_outage(self, packets: RtpStreamState, now: float) -> None:
        """Books an outage that is still going on."""
        if self.is_dead(now):
            if self.heard_at - packets.advanced_at < 1:
                packets.playout.outage(packets.advanced_at, min(now, self.reverse.heard_at + 2))
        elif self.reverse.is_dead(now):
            self.cut_off(packets, self.reverse.heard_at, now)
        elif self.tells_of_arrivals() and self.unanswered_since < now - 0.5 and not self.closed:
            # Audio may go without transport-cc, so only video that goes on shows a silence.
            unanswered = min(now, self.video_at) - self.unanswered_since
            if unanswered >= LEAST_OUTAGE_SECONDS + self._usual_wait:
                self.cut_off(packets, self.unanswered_since, now)
        elif not self.closed:
            if packets.first_at + 2 * _CALM_SECONDS < self.reverse._hurried_from:
                since = self.reverse._hurried_from - _CALM_SECONDS
                self.cut_off(packets, since, self.reverse._hurried_until)
            if self._beat is not None and not self._arrivals:
                self._beat.look_for_outage(self, packets, now)
