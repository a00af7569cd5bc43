"""A dead downlink, from how many bytes a gateway gets back from the viewer.

libwebrtc goes on reporting for 6 s after its last packet, and afterwards counts none of the
outage as lost. But its transport-cc feedback, which is most of what it sends, stops at once.
"""

from math import inf

from qoemon.inference.downlink_outage import FLOWING_SECONDS
from qoemon.inference.ice_checks import SILENCE_SECONDS
from qoemon.ledger.closing import REPORT_SECONDS
from qoemon.ledger.stats_deltas import StatsDeltas
from qoemon.readings import Reading

_LEAST_USUAL_BYTES, _FALLEN_SHARE, _RISEN_SHARE = 450.0, 0.55, 0.8
"""Bytes a second. Chromium sends 440 to 1,400 while it gets video (`mediasoup-loss-down`), and
100 to 260 in the first seconds without (`mediasoup-blackout-down`). Where a transport has its own
port, STUN is counted too."""
_SURGE_FACTOR = 1.6
"""After 3 s of nothing, Chromium's ICE checks bring 1,300 bytes a second, where its feedback had
brought 800 (`mediasoup-blackout-down`)."""
_USUAL_GROWTH = 1.1
"""The usual grows only so fast, since loss makes the bytes vary threefold
(`mediasoup-loss-down`)."""
_FEWEST_PACKETS, _KEPT_PACKET_SHARE = 10.0, 0.5
"""Packets a second. Feedback also thins out with less video to tell of: to 350 bytes a second at 7
to 15 packets (`mediasoup-low-rate`)."""
_LEAST_FALL_SECONDS = 1.9
"""libwebrtc asks for a keyframe after 3 s without a frame (video_receive_stream2.h), and the first
second of a fall may not show."""


class FeedbackVolume:
    """As seen beside one video."""

    fell_at: float = inf
    _usual_bytes: float
    _usual_packets: float
    _is_confirmed: bool
    _only_silence: bool

    def has_stopped(self, stats: StatsDeltas, time: float, uplink_is_silent: bool) -> bool:
        """Whether nothing has reached the viewer since `fell_at`."""
        seconds = time - stats.since
        heard, packets = stats.rise(Reading.HEARD) / seconds, stats.rise(Reading.PACKETS) / seconds
        flows: bool = packets >= max(_FEWEST_PACKETS, _KEPT_PACKET_SHARE * self._usual_packets)
        share = _FALLEN_SHARE if self.fell_at == inf else _RISEN_SHARE
        is_low: bool = self._usual_bytes >= _LEAST_USUAL_BYTES and heard < share * self._usual_bytes
        has_lasted: bool = time - self.fell_at >= _LEAST_FALL_SECONDS
        surges: bool = heard > _SURGE_FACTOR * self._usual_bytes and not stats.rise(Reading.NACKS)
        # A viewer that still reports on this video, or does so again, is getting it.
        is_late: bool = stats.since > self.fell_at + REPORT_SECONDS
        is_back: bool = is_late and stats.changed(Reading.LAST_REPORT)
        if not flows or is_back or not (is_low or (surges and has_lasted)):
            if packets >= _FEWEST_PACKETS:
                grown = max(_USUAL_GROWTH * self._usual_bytes, _LEAST_USUAL_BYTES)
                self._usual_bytes = min((heard + self._usual_bytes) / 2, grown)
            self._usual_packets, self.fell_at, self._is_confirmed = packets, inf, False
            return False
        if self.fell_at == inf:
            self.fell_at, self._only_silence = stats.since, True
        self._only_silence = self._only_silence and not (heard and stats.since > self.fell_at)
        if time - self.fell_at >= _LEAST_FALL_SECONDS:
            # A link that is dead only toward the gateway is as silent as one dead both ways.
            is_gone: bool = self._only_silence and not heard and not uplink_is_silent
            is_gone = is_gone and time - self.fell_at > SILENCE_SECONDS - FLOWING_SECONDS
            asks: bool = stats.rise(Reading.KEYFRAME_REQUESTS) > 0
            self._is_confirmed = self._is_confirmed or asks or is_gone
        return self._is_confirmed
