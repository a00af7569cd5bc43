"""A browser sends transport-cc feedback only for what reaches it, so it stops with its link."""

from math import inf

from qoemon.findings import FEEDBACK_PAUSED, FEEDBACK_STOPPED
from qoemon.inference.downlink_outage import FLOWING_SECONDS, cut_off
from qoemon.inference.ice_checks import SILENCE_SECONDS
from qoemon.inference.jitter_buffer import LEAST_OUTAGE_SECONDS, buffer_of
from qoemon.ledger.feedback import Feedback
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.transport import VIDEO_REST_SECONDS, TransportDirection

_FEWEST_FEEDBACKS, _FEEDBACK_WEIGHT = 8, 0.1
"""The usual wait is a running mean. It is trusted after half a second of Chromium's feedback,
which comes each 63 ms in `clean`."""
_LONGEST_USUAL_WAIT_SECONDS = 0.3
"""Feedback comes every 50 to 250 ms (libwebrtc, remote_estimator_proxy.cc)."""
_LEAST_STALL_SECONDS = 0.08
"""Beyond the usual wait. In `clean`, `downloss5` and `jitter-up`, it is at most 30 ms late."""
_HELD_SHARE, _HELD_FACTOR = 0.4, 1.5
"""Late feedback shows a stall if it tells of this share of what was sent, and of so many times
the usual number of packets. From `stalls-down`."""
_LENGTH_STEP_PACKETS = 4
"""RTCP's length is in words of four bytes (RFC 3550 §6.4.1), and a packet takes one byte."""


class TransportCcCadence:
    _count: int
    _usual_wait: float
    _usual_packets: float

    def has_begun(self) -> bool:
        return self._count > 0

    def is_steady(self) -> bool:
        return self._count > _FEWEST_FEEDBACKS

    def take(self, transport: TransportDirection, feedback: Feedback, was_lost: bool) -> bool:
        """Says whether it ends an outage in which video was lost.

        If it comes late and tells of much of what was sent meanwhile, that was held up on its way.
        If it tells of few packets, they were lost, or it was held up itself and more follows.
        """
        time, since, packets = feedback.time, feedback.unacked_since, feedback.acked_packets
        if since == inf or was_lost:
            return False
        wait = time - since
        stall = wait - self._usual_wait
        self._count += 1
        if not self.is_steady() or stall < _LEAST_STALL_SECONDS:
            wait = min(wait, _LONGEST_USUAL_WAIT_SECONDS)
            weight = max(1 / self._count, _FEEDBACK_WEIGHT)
            self._usual_wait += weight * (wait - self._usual_wait)
            self._usual_packets += weight * (packets - self._usual_packets)
            return False
        least = max(_HELD_SHARE * feedback.sent_packets, _HELD_FACTOR * self._usual_packets, 2.0)
        if time - transport.destination.hurt_at < SILENCE_SECONDS:
            # The viewer's uplink holds feedback up too, so it takes a clearer sign.
            least = max(least, 2 * _HELD_SHARE * feedback.sent_packets) + _LENGTH_STEP_PACKETS
        # After a rest in sending, feedback takes a round trip to come.
        held: bool = packets > least and feedback.rest_seconds < VIDEO_REST_SECONDS
        missed: bool = transport.nack_at > time - VIDEO_REST_SECONDS or wait > SILENCE_SECONDS
        lost: bool = not held and missed and transport.video_at > time - FLOWING_SECONDS
        needs_keyframe = False
        for rtp in transport.media if not transport.ends_here else []:
            if held and rtp.role in (AUDIO, VIDEO) and rtp.advanced_at >= since:
                buffer_of(rtp).stall(FEEDBACK_PAUSED, time - stall, time)
            if stall >= LEAST_OUTAGE_SECONDS and (held or lost):
                cut_off(FEEDBACK_STOPPED, rtp, since, time)
                if lost and rtp.role == VIDEO and rtp.advanced_at > since + FLOWING_SECONDS:
                    buffer_of(rtp).keyframe_needed_since, needs_keyframe = time, True
        return needs_keyframe

    def is_overdue(self, transport: TransportDirection, now: float) -> bool:
        return self.is_steady() and transport.unacked_since < now - FLOWING_SECONDS

    def look_for_outage(
        self, transport: TransportDirection, rtp: RtpStreamState, now: float
    ) -> None:
        # Audio may go without transport-cc, so only video that goes on shows a silence.
        unacked_seconds = min(now, transport.video_at) - transport.unacked_since
        if unacked_seconds >= LEAST_OUTAGE_SECONDS + self._usual_wait:
            cut_off(FEEDBACK_STOPPED, rtp, transport.unacked_since, now)
