"""Turns Janus's running counts for one medium into intervals, with loss after repair."""

import math
from typing import NamedTuple

from qoemon.tracking.clocks import difference
from qoemon.tracking.reports import LONGEST_SPAN_SECONDS
from qoemon.wire.janus import Counts

_RTP_HEADER_BYTES = 12
_SLOWEST_PACKET_RATE, _FASTEST_PACKET_RATE = 50, 20_000
_SLACK_PACKETS = 64
_RECENT_SECONDS = 10.0


class Interval(NamedTuple):
    seconds: float
    expected: int
    lost: int
    payload_bytes_per_packet: float | None
    estimated: bool


class _Step(NamedTuple):
    seconds: float
    packets: int
    lost: int
    nacks: int
    repairs: int


class Ledger:
    def __init__(self, counts: Counts, stamp: float) -> None:
        self.stamp = stamp
        self._last = counts

    def went_back_in_time(self, counts: Counts, stamp: float) -> bool:
        """More packets at an earlier time: Janus's clock was set back."""
        return stamp < self.stamp and counts.packets > self._last.packets

    def continues(self, counts: Counts, stamp: float) -> bool:
        seconds, packets = stamp - self.stamp, counts.packets - self._last.packets
        return (
            0 < seconds < LONGEST_SPAN_SECONDS
            and 0 <= packets < _FASTEST_PACKET_RATE * seconds
            and self._last.reported >= counts.reported
        )

    def _step(self, counts: Counts, stamp: float) -> tuple[_Step, float | None]:
        last, packets = self._last, counts.packets - self._last.packets
        step = _Step(
            stamp - self.stamp,
            packets,
            difference(counts.lost, last.lost, 24),
            max(counts.nacks - last.nacks, 0),
            max(counts.repairs - last.repairs, 0),
        )
        self._last, self.stamp = counts, stamp
        size = (counts.octets - last.octets) / packets - _RTP_HEADER_BYTES if packets else 0
        return step, size if 0 < size < 1 << 16 else None


class UplinkLedger(Ledger):
    """Janus counts each gap, and each retransmission that fills one."""

    def __init__(self, counts: Counts, stamp: float) -> None:
        super().__init__(counts, stamp)
        self._open = 0
        """Gaps of the last interval, not yet filled. Below 0 if repairs were counted first."""
        self._usual_rate = 0.0
        self._silent_seconds = 0.0

    def add(self, counts: Counts, stamp: float) -> Interval:
        step, size = self._step(counts, stamp)
        gaps = step.lost if self._could_be_loss(step) else 0
        if counts.nacks:
            # A gap is loss only once it has outlasted the next interval too.
            lost = max(self._open - step.repairs, 0)
            self._open = max(self._open - lost + gaps - step.repairs, -step.repairs)
        else:
            lost = gaps
        return Interval(step.seconds, step.packets + lost, lost, size, estimated=False)

    def _could_be_loss(self, step: _Step) -> bool:
        """False for a jump in sequence numbers, which Janus counts as loss too."""
        rate = max(self._usual_rate, step.packets / step.seconds, _SLOWEST_PACKET_RATE)
        # Janus adds to its count up to a second after the packet that shows the gap.
        most = 2 * rate * (self._silent_seconds + step.seconds + 1) + _SLACK_PACKETS
        if step.packets:
            self._usual_rate = max(step.packets / step.seconds, 0.8 * self._usual_rate)
            self._silent_seconds = 0.0 if step.lost else self._silent_seconds / 2
        else:
            self._silent_seconds = min(self._silent_seconds + step.seconds, _RECENT_SECONDS)
        return 0 <= step.lost <= most


class DownlinkLedger(Ledger):
    """The viewer's reports count gaps, and only its NACKs hint at how many were filled."""

    def __init__(self, counts: Counts, stamp: float) -> None:
        super().__init__(counts, stamp)
        self._recent_packets = self._recent_gaps = self._recent_nacks = 0.0
        self._taken_back = 0.0
        self._owed = 0.0
        """Loss not yet passed on: a fraction, or more than the interval's packets."""

    def add(
        self, counts: Counts, stamp: float, counts_repairs: bool, upstream_loss_ratio: float
    ) -> Interval:
        """`counts_repairs`: the viewer's count is after repair, as it is without RTX."""
        step, size = self._step(counts, stamp)
        kept = math.exp(-step.seconds / _RECENT_SECONDS)
        self._recent_packets = kept * self._recent_packets + step.packets
        gaps = self._new_gaps(step, kept)
        self._recent_gaps = kept * self._recent_gaps + gaps
        self._recent_nacks = kept * self._recent_nacks + step.nacks

        expected, lost = step.packets, float(gaps)
        estimated = not counts_repairs and self._recent_nacks > 0.5 and self._recent_gaps > 0.5
        if estimated:
            asked_ratio = min(self._recent_nacks / self._recent_gaps, 1.0)
            # Janus counts its retransmissions among the packets sent.
            originals = self._recent_packets - asked_ratio * self._recent_gaps
            gap_ratio = min(self._recent_gaps / max(originals, 1), 1.0)
            expected = round(step.packets / (1 + asked_ratio * gap_ratio))
            # A repair fails if two tries at it are lost too, or if Janus never had the packet.
            lost *= 1 - asked_ratio * (1 - gap_ratio**2)
            lost = max(lost, upstream_loss_ratio * expected)
        self._owed += lost
        passed_on = min(int(self._owed), expected)
        self._owed = self._owed - passed_on if expected else 0.0
        return Interval(step.seconds, expected, passed_on, size, estimated)

    def _new_gaps(self, step: _Step, kept: float) -> int:
        if abs(step.lost) > self._recent_packets + _SLACK_PACKETS:  # sequence numbers jumped
            return 0
        # A count that falls, as duplicates and late packets make it, often rises again.
        gaps = step.lost - round(self._taken_back)
        self._taken_back = -gaps if step.lost < 0 else kept * max(-gaps, 0)
        return max(gaps, 0)
