"""A viewer with no transport-cc sends REMB at a steady interval, but only while packets reach it.

A pause is a stall of its downlink if no feedback was lost, nor held up on its way.
"""

from math import inf

from qoemon.findings import FEEDBACK_PAUSED, FEEDBACK_STOPPED
from qoemon.inference.downlink_outage import cut_off
from qoemon.inference.jitter_buffer import LEAST_OUTAGE_SECONDS, buffer_of
from qoemon.inference.nack_requests import TICK_SECONDS
from qoemon.ledger.feedback import Feedback
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.transport import TransportDirection

_REMB_SECONDS = 0.2
"""libwebrtc's interval (remb_throttler.cc)."""
_SLOWEST_REMB_SECONDS, _MISSED_REMB_SECONDS = 0.3, 0.55
"""On time is up to half an interval late, and a pause misses two (remb_throttler.cc)."""
_FEWEST_ON_TIME, _MOST_ON_TIME = 10, 20
"""The cadence is trusted after 2 s of libwebrtc's, and remembered for 4 s (remb_throttler.cc)."""
_LONGEST_REMB_PAUSE_SECONDS = 4.0
"""After this, the fast ICE checks of a browser that gets nothing take over (`blackout-down`)."""


class RembCadence:
    _at: float = -inf
    _on_time: int
    """Those of late that were, less those that were not."""
    _paused_from: float = inf
    _sender: int
    _index: int
    _is_whole: bool
    """No feedback has been lost since the last REMB."""

    def is_steady(self) -> bool:
        return self._on_time >= _FEWEST_ON_TIME

    def take(self, transport: TransportDirection, feedback: Feedback) -> None:
        if feedback.may_be_remb or feedback.sender == self._sender:
            self._is_whole = self._is_whole and feedback.index == self._index + 1
            self._sender, self._index = feedback.sender, feedback.index
        if not feedback.may_be_remb:
            return
        waited = feedback.time - self._at
        if self._paused_from < inf and waited > TICK_SECONDS:  # or else both were held up
            self._book_stall(transport)
        paused: bool = waited > _MISSED_REMB_SECONDS and self._is_owed(transport, feedback.time)
        self._paused_from = self._at + _REMB_SECONDS / 2 if paused else inf
        self._on_time += 1 if waited < _SLOWEST_REMB_SECONDS else -1
        self._on_time = min(max(self._on_time, 0), _MOST_ON_TIME)
        self._at, self._is_whole = feedback.time, True

    def _is_owed(self, transport: TransportDirection, time: float) -> bool:
        flows: bool = time - transport.video_at < _SLOWEST_REMB_SECONDS
        return flows and transport.video_since < self._at and self._is_whole and self.is_steady()

    def _book_stall(self, transport: TransportDirection) -> None:
        since, until = self._paused_from, self._at
        for rtp in transport.media:
            if until - since >= LEAST_OUTAGE_SECONDS:
                cut_off(FEEDBACK_STOPPED, rtp, since, until)
            elif rtp.role in (AUDIO, VIDEO) and rtp.advanced_at >= since:
                buffer_of(rtp).stall(FEEDBACK_PAUSED, since, until)

    def look_for_outage(
        self, transport: TransportDirection, rtp: RtpStreamState, now: float
    ) -> None:
        since = self._at + _REMB_SECONDS / 2
        if now - since >= LEAST_OUTAGE_SECONDS and self._is_owed(transport, now):
            cut_off(FEEDBACK_STOPPED, rtp, since, min(now, since + _LONGEST_REMB_PAUSE_SECONDS))
