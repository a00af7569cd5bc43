"""Hands the events of one direction of a transport to its detectors."""

from math import fabs

from qoemon.findings import VIDEO_WITHHELD
from qoemon.inference.ice_checks import FastIceChecks, look_for_silent_peer
from qoemon.inference.jitter_buffer import buffer_of
from qoemon.inference.nack_freezes import NackFreezes
from qoemon.inference.remb_cadence import RembCadence
from qoemon.inference.transport_cc import TransportCcCadence
from qoemon.ledger.feedback import Feedback
from qoemon.ledger.packet import VIDEO, Packet
from qoemon.ledger.rtp_stream import DISORDER_SECONDS, PAUSE_SECONDS, RtpStreamState
from qoemon.ledger.transport import TransportDirection
from qoemon.ledger.window_counters import Seen

_LONGEST_WITHHELD_SECONDS = 120.0
"""After this long the viewer may well have closed the tile. Assumed."""


class TransportDetectors:
    ice_checks: FastIceChecks
    _transport_cc: TransportCcCadence
    _remb: RembCadence | None
    _nacks: NackFreezes | None

    def __init__(self) -> None:
        self.ice_checks, self._transport_cc = FastIceChecks(), TransportCcCadence()

    def _own_nacks(self, transport: TransportDirection) -> NackFreezes:
        if self._nacks is None:
            self._nacks = NackFreezes(transport)
        self._nacks.forget_ended(transport)
        return self._nacks

    def take_transport_cc(self, transport: TransportDirection, feedback: Feedback) -> None:
        if self._nacks is not None:
            self._nacks.loss.take_feedback(transport, feedback.time, feedback.acked_packets)
        if self._transport_cc.take(transport, feedback):
            self._own_nacks(transport).outage_until = feedback.time

    def take_srtcp(self, transport: TransportDirection, feedback: Feedback) -> None:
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
                transport, feedback.time, feedback.nack_entries * is_nack, feedback.wants_keyframe
            )

    def take_repeat(self, rtp: RtpStreamState, packet: Packet) -> None:
        """Takes a retransmission that fills no gap here: for a loss further on, or a probe."""
        time, transport = packet.time, buffer_of(rtp).transport
        rtp.counters.add(rtp.row, time, Seen.REPEATS, 1)
        if not transport.take_retransmission(time):
            return
        if rtp.role == VIDEO and not transport.ends_here:
            ticks, steady = rtp.extended(packet.timestamp), self._transport_cc.is_steady()
            self._own_nacks(transport).take_answer(rtp, time, ticks, steady)
        elif time - rtp.filled_at > DISORDER_SECONDS:
            rtp.counters.add(rtp.row, time, Seen.RESENT, 1)

    def take_keyframe(self, rtp: RtpStreamState, time: float) -> None:
        if self._nacks is not None:
            self._own_nacks(buffer_of(rtp).transport).take_keyframe(rtp, time)

    def shows_stalls(self) -> bool:
        return self._transport_cc.is_steady() or (self._remb is not None and self._remb.is_steady())

    def look_for_outage(self, rtp: RtpStreamState, now: float) -> None:
        """Books an outage that is still going on, by the surest sign that there is."""
        transport = buffer_of(rtp).transport
        if look_for_silent_peer(transport, rtp, now) or transport.closed:
            return
        if self._transport_cc.is_overdue(transport, now):
            self._transport_cc.look_for_outage(transport, rtp, now)
            return
        self.ice_checks.look_for_outage(rtp)
        if self._remb is not None and not self._transport_cc.has_begun():
            self._remb.look_for_outage(transport, rtp, now)

    def look_for_withheld(self, rtp: RtpStreamState, uplink: RtpStreamState, now: float) -> float:
        """A gateway that stops a video just as the viewer's link is overrun has not paused it.

        Returns until when it is withheld, or 0.
        """
        buffer, stopped_at = buffer_of(rtp), rtp.advanced_at
        if self._nacks is None or rtp.role != VIDEO:
            return 0
        overrun: bool = fabs(self._nacks.loss.congested_at - stopped_at) < 2 * PAUSE_SECONDS
        latest = stopped_at + _LONGEST_WITHHELD_SECONDS
        until = min(now, uplink.advanced_at, buffer.transport.heard_at, latest)
        if not overrun or until - stopped_at <= PAUSE_SECONDS:
            return 0
        buffer.hold(VIDEO_WITHHELD, stopped_at, until, False)
        return until


def detectors_of(transport: TransportDirection) -> TransportDetectors:
    if transport.inferred is None:
        transport.inferred = TransportDetectors()
    detectors: TransportDetectors = transport.inferred
    return detectors
