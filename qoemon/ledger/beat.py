"""The rhythm of a viewer that sends no transport-cc.

Such a browser sends its estimate of the bandwidth (REMB) five times a second, but only when packets
reach it (remb_throttler.cc). A pause is a stall if no feedback was lost, nor held up on its way.
"""

from math import inf
from typing import TYPE_CHECKING

from qoemon.ledger.rtp_stream import AUDIO, VIDEO, RtpStreamState
from qoemon.ledger.viewer import LEAST_OUTAGE_SECONDS
from qoemon.native import ByteView, be16, be32
from qoemon.wire.rtcp import PAYLOAD_FEEDBACK, RR, SR

if TYPE_CHECKING:
    from qoemon.ledger.transport import TransportDirection

_REMB = 0x8F << 8
_LEAST_REMB_BYTES = 38
"""After a report, with SRTCP's index and tag."""
_BEAT_SECONDS, _SLOWEST_BEAT_SECONDS, _MISSED_BEAT_SECONDS = 0.2, 0.3, 0.55
_FEWEST_BEATS, _MOST_BEATS = 10, 20
_BUNCHED_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 4.0
"""By then the STUN requests of a browser that gets nothing have begun to hurry."""


class Beat:
    _at: float = -inf
    _beats: int
    """On time of late, less those that were not."""
    _paused_from: float = inf
    _sender: int
    _index: int
    _is_whole: bool
    """No feedback has been lost since the last beat."""

    def is_steady(self) -> bool:
        return self._beats >= _FEWEST_BEATS

    def take(
        self,
        transport: "TransportDirection",
        time: float,
        data: ByteView,
        at: int,
        captured: int,
        size: int,
    ) -> None:
        head, sender = be16(data, at), be32(data, at + 4)
        beats: bool = head == _REMB | PAYLOAD_FEEDBACK
        if (head & 255) in (SR, RR):
            beats = size - 4 - 4 * be16(data, at + 2) >= _LEAST_REMB_BYTES
        if beats or sender == self._sender:
            index = _index(data, at + size) if captured >= size >= 24 else -2
            self._is_whole = self._is_whole and index == self._index + 1
            self._sender, self._index = sender, index
        if not beats:
            return
        waited = time - self._at
        if self._paused_from < inf and waited > _BUNCHED_SECONDS:
            self._book_stall(transport)
        paused: bool = waited > _MISSED_BEAT_SECONDS and self._is_unanswered(transport, time)
        self._paused_from = self._at + _BEAT_SECONDS / 2 if paused else inf
        self._beats += 1 if waited < _SLOWEST_BEAT_SECONDS else -1
        self._at, self._is_whole, self._beats = time, True, min(max(self._beats, 0), _MOST_BEATS)

    def _is_unanswered(self, transport: "TransportDirection", time: float) -> bool:
        flowed: bool = (
            transport.video_since < self._at and time - transport.video_at < _SLOWEST_BEAT_SECONDS
        )
        return flowed and self._is_whole and self.is_steady()

    def _book_stall(self, transport: "TransportDirection") -> None:
        since, until = self._paused_from, self._at
        for packets in transport.media:
            if until - since >= LEAST_OUTAGE_SECONDS:
                transport.cut_off(packets, since, until)
            elif packets.role in (AUDIO, VIDEO) and packets.advanced_at >= since:
                packets.playout.stall(since, until)

    def look_for_outage(
        self, transport: "TransportDirection", packets: RtpStreamState, now: float
    ) -> None:
        since = self._at + _BEAT_SECONDS / 2
        if now - since >= LEAST_OUTAGE_SECONDS and self._is_unanswered(transport, now):
            transport.cut_off(packets, since, min(now, since + _LONGEST_PAUSE_SECONDS))


def _index(data: ByteView, end: int) -> int:
    """It comes last under GCM, and else before the tag (RFC 7714 §9, RFC 3711 §3.4)."""
    last = be32(data, end - 4)
    return last if last >> 24 == 0x80 else be32(data, end - 14)
