"""Estimates loss beyond the point of capture, when the receiver's reports are encrypted.

SRTCP leaves a packet's type readable, so NACKs can be counted; and a retransmission that fills
no gap here was meant for one further on. Audio is not retransmitted, so it is taken to lose the
same share as the video beside it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from qoemon.tracking.origin import Direction
from qoemon.tracking.track import IDLE_SECONDS, PacketWindow, Track
from qoemon.tracking.windows import window_end
from qoemon.wire.rtcp import bytes_after_report, is_nack

_TRIES = 3
"""A packet stays lost only if it and two retransmissions are."""
_SHORTEST_NACK_BYTES = 16
_MOST_REPORTERS = 16


@dataclass(slots=True)
class _Feedback:
    last_heard: float = float("-inf")
    nacks: Counter[float] = field(default_factory=Counter)
    long_reports: Counter[float] = field(default_factory=Counter)
    """Those with room for a NACK behind them, which is where browsers may put theirs."""
    _shortest: dict[bytes, int] = field(default_factory=dict)
    """The least that has followed each reporter's reports."""

    def add(self, packet: bytes, wire_size: int, time: float) -> None:
        self.last_heard = time
        if is_nack(packet):
            self.nacks[window_end(time)] += 1
        elif (after := bytes_after_report(packet, wire_size)) is not None:
            reporter = packet[4:8]
            shortest = min(self._shortest.get(reporter, after), after)
            if reporter in self._shortest or len(self._shortest) < _MOST_REPORTERS:
                self._shortest[reporter] = shortest
            if after >= shortest + _SHORTEST_NACK_BYTES:
                self.long_reports[window_end(time)] += 1


class EncryptedFeedback:
    def __init__(self) -> None:
        self._flows: dict[int, _Feedback] = {}

    def expect(self, reply_key: int) -> None:
        """Only flows that answer a known track are counted, so that SRTCP creates no state."""
        self._flows.setdefault(reply_key, _Feedback())

    def add(self, flow_key: int, packet: bytes, wire_size: int, time: float) -> None:
        if (flow := self._flows.get(flow_key)) is not None:
            flow.add(packet, wire_size, time)

    def answers(self, track: Track, now: float) -> bool:
        flow = self._flows.get(track.media.reply_key) if track.media else None
        return flow is not None and now - flow.last_heard < IDLE_SECONDS

    def estimate(
        self, tracks: Iterable[Track], end: float, direction: Callable[[Track], Direction]
    ) -> None:
        """Sets `lost_further_on` in the window of each track that has such signs."""
        transports: defaultdict[int, list[Track]] = defaultdict(list)
        for track in tracks:
            if track.media is not None:
                transports[track.media.reply_key].append(track)
        self._flows = {key: flow for key, flow in self._flows.items() if key in transports}
        for key, flow in self._flows.items():
            nacks, long_reports = _take(flow.nacks, end), _take(flow.long_reports, end)
            sharing = transports[key]
            if self.answers(sharing[0], end) and direction(sharing[0]) != "uplink":
                windows = [w for t in sharing if t.media and (w := t.media.windows.get(end))]
                _estimate(windows, nacks, long_reports, direction(sharing[0]) == "downlink")


def _take(counts: Counter[float], end: float) -> int:
    return sum(counts.pop(time) for time in list(counts) if time <= end)


def _estimate(windows: list[PacketWindow], nacks: int, long_reports: int, downlink: bool) -> None:
    videos = [window for window in windows if window.frames is not None]
    gaps = sum(window.missing for window in videos)
    if not videos or (gaps and not downlink):
        return  # no sign at all; or we may be at the receiver, where gaps are the truth
    # Senders also resend to probe for bandwidth, unasked.
    resent = sum(window.retransmissions for window in videos) if nacks or long_reports else 0
    # A receiver also asks, and asks again, for what was late or lost before it reached us.
    unanswered = nacks - _TRIES * (gaps + sum(window.late for window in videos))
    lost = resent or (unanswered if unanswered >= _TRIES else 0)
    loss_ratio = min(lost / sum(window.expected for window in videos), 1)
    for window in windows:
        repaired = resent and window.frames is not None
        window.lost_further_on = window.expected * loss_ratio ** (_TRIES if repaired else 1)
