"""Hands the events of one direction of a transport to its detectors."""

from math import fabs, inf

from qoemon.findings import PEER_SILENT, VIDEO_WITHHELD
from qoemon.inference.downlink_outage import FLOWING_SECONDS, cut_off
from qoemon.inference.feedback_loss import FeedbackLoss
from qoemon.inference.ice_checks import (
    SILENCE_SECONDS,
    FastIceChecks,
    is_silent,
    look_for_silent_peer,
)
from qoemon.inference.jitter_buffer import buffer_of
from qoemon.inference.nack_freezes import NackFreezes
from qoemon.inference.remb_cadence import RembCadence
from qoemon.inference.sequence_gaps import (
    GIVE_UP_SECONDS,
    LONGEST_GAP_SECONDS,
    asks_without_end,
    keyframe_asked_at,
)
from qoemon.inference.transport_cc import TransportCcCadence
from qoemon.ledger.feedback import Feedback
from qoemon.ledger.packet import VIDEO, Packet
from qoemon.ledger.rtp_stream import DISORDER_SECONDS, PAUSE_SECONDS, RtpStreamState
from qoemon.ledger.track import Track
from qoemon.ledger.transport import TransportDirection
from qoemon.ledger.window_counters import Seen
from qoemon.windows import WINDOW_SECONDS


class TransportDetectors:
    ice_checks: FastIceChecks
    _transport_cc: TransportCcCadence
    _unknown_since: float = inf
    """The viewer has been wholly silent since then, and may or may not still receive."""
    _probe_at: float = -inf
    _feedback_loss: FeedbackLoss
    _remb: RembCadence | None
    _nacks: NackFreezes | None

    def __init__(self) -> None:
        self.ice_checks, self._transport_cc = FastIceChecks(), TransportCcCadence()
        self._feedback_loss = FeedbackLoss()

    def _own_nacks(self, transport: TransportDirection) -> NackFreezes:
        if self._nacks is None:
            self._nacks = NackFreezes(transport)
        self._nacks.forget_ended(transport)
        return self._nacks

    def take_transport_cc(self, transport: TransportDirection, feedback: Feedback) -> None:
        if self._nacks is not None:
            self._nacks.loss.take_feedback(transport, feedback.time, feedback.acked_packets)
        if self._transport_cc.take(transport, feedback, self._feedback_loss.explains_wait):
            self._own_nacks(transport).outage_until = feedback.time

    def take_srtcp(self, transport: TransportDirection, feedback: Feedback) -> None:
        is_remb: bool = feedback.may_be_remb and not self._transport_cc.has_begun()
        self._feedback_loss.take(feedback, is_remb or feedback.acked_packets > 0)
        if self._unknown_since < inf and (is_remb or feedback.acked_packets):
            self._end_silence(transport, feedback.time)
        if feedback.acked_packets:
            self.take_transport_cc(transport, feedback)
        if transport.ends_here:
            return
        if transport.is_browser and not self._transport_cc.has_begun():
            if self._remb is None:
                self._remb = RembCadence()
            self._remb.take(transport, feedback)
        if feedback.nack_entries > 0 or self._nacks is not None:
            # Where there is no transport-cc, what follows a report may as well be a REMB.
            is_nack: bool = feedback.is_reduced_size or self._transport_cc.has_begun()
            self._own_nacks(transport).take_feedback(
                transport,
                feedback.time,
                feedback.nack_entries * is_nack,
                feedback.wants_keyframe and not asks_without_end(transport),
            )

    def defer(self, transport: TransportDirection) -> bool:
        """Notes that the viewer's uplink is dead. True if its feedback will say what arrived."""
        self._unknown_since = transport.reverse.heard_at
        return self.shows_stalls()

    def _end_silence(self, transport: TransportDirection, time: float) -> None:
        """A viewer whose feedback was only lost had been receiving all along."""
        since, self._unknown_since = self._feedback_loss.waited_from, inf
        is_outage: bool = time - since > SILENCE_SECONDS and not self._feedback_loss.explains_wait
        for rtp in transport.media if is_outage else []:
            cut_off(PEER_SILENT, rtp, since, time)

    def take_repeat(self, rtp: RtpStreamState, packet: Packet) -> None:
        """Takes a retransmission that fills no gap here: for a loss further on, or a probe."""
        time, transport = packet.time, buffer_of(rtp).transport
        rtp.counters.add(rtp.row, time, Seen.REPEATS, 1)
        # A NACK for what the gateway never had may be followed by a probe. Jitsi's copies its
        # newest packets (ProbingDataSender.kt).
        is_probing: bool = time - self._probe_at < 1 and time - transport.gap_at < GIVE_UP_SECONDS
        if not transport.take_retransmission(time):
            self._probe_at = time
            return
        age = time - buffer_of(rtp).sent_at(rtp.extended(packet.timestamp) / rtp.clock())
        if is_probing and age < FLOWING_SECONDS:
            return
        if rtp.role == VIDEO and not transport.ends_here:
            self._own_nacks(transport).take_answer(rtp, time, rtp.extended(packet.timestamp))
        elif time - rtp.filled_at > DISORDER_SECONDS:
            rtp.counters.add(rtp.row, time, Seen.RESENT, 1)

    def awaits_keyframe(self, rtp: RtpStreamState, time: float) -> bool:
        buffer = buffer_of(rtp)
        if buffer.is_held(time) or time - keyframe_asked_at(buffer) < 1:
            return True
        return self._nacks is not None and self._nacks.is_stuck(rtp, time)

    def take_keyframe(self, rtp: RtpStreamState, time: float) -> None:
        if self._nacks is not None:
            self._own_nacks(buffer_of(rtp).transport).take_keyframe(rtp, time)

    def shows_stalls(self) -> bool:
        return self._transport_cc.is_steady() or (self._remb is not None and self._remb.is_steady())

    def look_for_outage(self, rtp: RtpStreamState, now: float) -> None:
        """Books an outage that is still going on, by the surest sign that there is."""
        transport = buffer_of(rtp).transport
        heard_at = transport.reverse.heard_at
        is_cut_off = self._unknown_since == heard_at or transport.destination.hurt_at > heard_at
        if is_cut_off and transport.video_at == -inf and not is_silent(transport, now):
            return  # a listener says little, and its own uplink may have lost that
        if look_for_silent_peer(transport, rtp, now) or transport.closed:
            return
        if self._transport_cc.is_overdue(transport, now):
            self._transport_cc.look_for_outage(transport, rtp, now)
            return
        self.ice_checks.look_for_outage(rtp)
        if self._remb is not None and not self._transport_cc.has_begun():
            self._remb.look_for_outage(transport, rtp, now)

    def look_for_withheld(self, track: Track, uplink: RtpStreamState, now: float) -> None:
        """A gateway that stops a video just as the viewer's link is overrun has not paused it."""
        rtp = track.rtp
        if self._nacks is None or rtp is None or rtp.role != VIDEO:
            return
        buffer, stopped_at = buffer_of(rtp), rtp.advanced_at
        overrun: bool = fabs(self._nacks.loss.congested_at - stopped_at) < WINDOW_SECONDS
        latest = stopped_at + LONGEST_GAP_SECONDS
        until = min(now, uplink.advanced_at, buffer.transport.heard_at, latest)
        if (
            not (overrun or buffer.withheld_until > stopped_at)
            or until - stopped_at <= PAUSE_SECONDS
        ):
            return
        buffer.hold(VIDEO_WITHHELD, stopped_at, until, False)
        buffer.withheld_until = until


def detectors_of(transport: TransportDirection) -> TransportDetectors:
    if transport.inferred is None:
        transport.attach(TransportDetectors())
    detectors: TransportDetectors = transport.inferred
    return detectors
