"""Turns a track's cumulative RTCP counters into spans of time, to be shared among windows."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from qoemon.tracking.clocks import clock_rate_near, difference
from qoemon.tracking.windows import WINDOW_SECONDS
from qoemon.wire.rtcp import ReportBlock, SenderReport

SHORTEST_SPAN_SECONDS = 0.4
"""Reports that come sooner, such as a loopback's second copy, are left to the next one."""
LONGEST_SPAN_SECONDS = 30.0
_MOST_PACKETS_PER_SECOND = 6000
_LEAST_PATIENCE_SECONDS = 8.0
_MOST_NACKS = 4096
_REMEMBERED_SENDER_REPORTS = 3


# Spans are packed end to end, since fetching scattered objects from memory is most of their cost.
_SENT, _RECEIVED = struct.Struct("4d"), struct.Struct("2d4q")


def _append(packed: bytearray, layout: struct.Struct, span: tuple[float, ...]) -> None:
    packed += layout.pack(*span)
    while layout.unpack_from(packed)[1] < span[1] - LONGEST_SPAN_SECONDS:
        del packed[: layout.size]


class Sent(NamedTuple):
    start: float
    end: float
    packets: float
    octets: float


class SenderLog:
    """A sender's reports. Tracks that differ only in their receiver share one."""

    __slots__ = ("_last", "_last_time", "_packed", "_stamps", "clock_rate")

    def __init__(self) -> None:
        self._packed = bytearray()
        self.clock_rate: int | None = None
        self._last: SenderReport | None = None
        self._last_time = 0.0
        self._stamps: dict[int, float] = {}

    def add(self, report: SenderReport, time: float, stamp: float) -> None:
        """`stamp` is when the report was seen, on the clock that also stamps the answers."""
        self._stamps.setdefault(report.ntp_time >> 16 & 0xFFFFFFFF, stamp)
        if len(self._stamps) > _REMEMBERED_SENDER_REPORTS:
            del self._stamps[next(iter(self._stamps))]
        last, start = self._last, self._last_time
        if last is not None and time - start < SHORTEST_SPAN_SECONDS:
            return
        self._last, self._last_time = report, time
        if last is None:
            return
        packets = difference(report.packets, last.packets)
        octets = difference(report.octets, last.octets)
        if not 0 < packets < _MOST_PACKETS_PER_SECOND * (time - start) or octets < 0:
            return
        self.append(start, time, packets, octets)
        if self.clock_rate is None:
            seconds = difference(report.ntp_time, last.ntp_time, 64) / 2**32
            ticks = difference(report.rtp_timestamp, last.rtp_timestamp)
            self.clock_rate = clock_rate_near(ticks / (seconds if seconds > 0 else time - start))

    def append(self, start: float, end: float, packets: float, octets: float) -> None:
        _append(self._packed, _SENT, (start, end, packets, octets))

    @property
    def spans(self) -> list[Sent]:
        return list(map(Sent._make, _SENT.iter_unpack(self._packed)))

    def round_trip_seconds(self, block: ReportBlock, stamp: float) -> float | None:
        """From here to the receiver and back. Only differences on one clock go into it."""
        sent = self._stamps.get(block.last_sender_report) if block.last_sender_report else None
        if sent is None:
            return None
        seconds = stamp - sent - block.delay_since_sender_report / 65536
        return max(seconds, 0.0) if -0.1 < seconds < 10 else None

    def bytes_per_packet(self, end: float) -> float | None:
        """In the window that ends then or, if no report covers any of it, most lately."""
        packets = octets = 0.0
        start = end - WINDOW_SECONDS
        at = len(self._packed)
        while (at := at - _SENT.size) >= 0:
            since, until, span_packets, span_octets = _SENT.unpack_from(self._packed, at)
            if until <= start:
                break
            if since < end:
                overlap = (until if until < end else end) - (since if since > start else start)
                share = overlap / (until - since)
                packets += share * span_packets
                octets += share * span_octets
        if not packets and self._packed:
            _, _, packets, octets = self.spans[-1]
        return octets / packets if packets else None


class Received(NamedTuple):
    start: float
    end: float
    expected: int
    lost: int
    unexplained: int
    """Of `lost`, those that no gap seen here accounts for: lost further on."""
    nacked: int
    """Of `lost`, those that the receiver asked for again and then seemed content with."""


@dataclass(slots=True)
class Share:
    """The part of the reports that falls in one window."""

    seconds: float
    expected: int
    lost: int
    unexplained: int
    nacked: int


class ReceiverLog:
    """One receiver's reports about one track."""

    __slots__ = (
        *("_last", "_nacks", "_owed", "_usual_rate", "_wanted_keyframe", "_went_back"),
        *("estimated", "jitter_seconds", "jitter_ticks", "rtt_seconds"),
        *("_packed", "patience_seconds", "time"),
    )

    def __init__(self) -> None:
        self._packed = bytearray()
        self.time = 0.0
        self.patience_seconds = _LEAST_PATIENCE_SECONDS
        """How long after `time` the next report is still awaited."""
        self.jitter_ticks: int | None = None
        self.jitter_seconds: float | None = None
        self.rtt_seconds: float | None = None
        self.estimated = False
        self._last: ReportBlock | None = None
        self._owed = 0
        self._usual_rate = 0.0
        self._went_back = self._wanted_keyframe = False
        self._nacks: set[int] | None = None

    def add(self, block: ReportBlock, time: float, unexplained: Callable[[int], int]) -> None:
        last, seconds = self._last, time - self.time
        self.jitter_ticks = block.jitter_ticks
        if last is not None and seconds < LONGEST_SPAN_SECONDS:
            if seconds < SHORTEST_SPAN_SECONDS:
                return
            # Some receivers garble the count of cycles, so the low half alone gives the distance.
            expected = difference(block.highest_sequence, last.highest_sequence, 16)
            # One step back is an old report that came late. Two are a sender that restarted.
            self._went_back = expected < 0 and not self._went_back
            if self._went_back:
                return
            lost = difference(block.cumulative_lost, last.cumulative_lost, 24)
            if self._is_continuous(expected, lost, seconds):
                lost = self._settled(lost, expected) if lost or self._owed else 0
                nacked = self._take_nacks(lost)
                self.append(self.time, time, expected, lost, lost and unexplained(lost), nacked)
        self._last, self.time = block, time

    def forget_last(self) -> None:
        """Makes the next report a starting point, for when the time between them is unknown."""
        self._last = None

    def note_nack(self, sequences: list[int]) -> None:
        self._nacks = self._nacks or set()
        if len(self._nacks) < _MOST_NACKS:
            self._nacks.update(sequences)

    def note_keyframe_request(self) -> None:
        self._wanted_keyframe = True

    @property
    def spans(self) -> list[Received]:
        return list(map(Received._make, _RECEIVED.iter_unpack(self._packed)))

    def append(
        self, start: float, end: float, expected: int, lost: int, unexplained: int, nacked: int = 0
    ) -> None:
        _append(self._packed, _RECEIVED, (start, end, expected, lost, unexplained, nacked))
        self.time = end
        # RTCP's interval is random by half each way, so a long one is remembered for a while.
        needed = 1.5 * (end - start)
        self.patience_seconds = max(_LEAST_PATIENCE_SECONDS, needed, 0.9 * self.patience_seconds)

    def _is_continuous(self, expected: int, lost: int, seconds: float) -> bool:
        """False if the sequence numbers jumped, whether or not the receiver called that loss."""
        rate = expected / seconds
        if not 0 <= rate < _MOST_PACKETS_PER_SECOND or abs(lost) > expected + 64:
            return False
        usual, self._usual_rate = self._usual_rate, rate or self._usual_rate
        surge = rate / max(usual, 50) if usual else 1.0
        return surge < (2 if 2 * lost > expected else 15)

    def _settled(self, lost: int, expected: int) -> int:
        # A late packet is first counted as lost and then taken back, by the next report or so.
        lost, self._owed = min(max(lost - self._owed, 0), expected), max(-lost, 0)
        if self._owed and self._packed:
            self._take_back()
        return lost

    def _take_nacks(self, lost: int) -> int:
        # A receiver that asks for a keyframe has given up on repairs.
        nacked = 0 if self._wanted_keyframe or not lost else min(len(self._nacks or ()), lost)
        if lost:
            self._nacks = None
        self._wanted_keyframe = False
        return nacked

    def _take_back(self) -> None:
        span = self.spans[-1]
        lost = max(span.lost - self._owed, 0)
        self._owed -= span.lost - lost
        counts = (lost, min(span.unexplained, lost), min(span.nacked, lost))
        self._packed[-_RECEIVED.size :] = _RECEIVED.pack(*span[:3], *counts)

    def share(self, end: float) -> Share:
        """Counts are shared out by time, and rounded so that all windows add up to the whole."""
        seconds, expected, lost, unexplained, nacked = 0.0, 0, 0, 0, 0
        start = end - WINDOW_SECONDS
        at = len(self._packed)
        while (at := at - _RECEIVED.size) >= 0:
            since, until, count, missing, further, asked = _RECEIVED.unpack_from(self._packed, at)
            if until <= start:
                break
            if since >= end or not count:
                continue
            length = until - since
            low = (start - since) / length if start > since else 0.0
            high = (end - since) / length if end < until else 1.0
            seconds += (high - low) * length
            expected += round(count * high) - round(count * low)
            if missing:
                lost += round(missing * high) - round(missing * low)
                unexplained += round(further * high) - round(further * low)
                nacked += round(asked * high) - round(asked * low)
        return Share(seconds, expected, lost and min(lost, expected), unexplained, nacked)

    def packet_rates(self) -> list[float]:
        return [span.expected / (span.end - span.start) for span in self.spans]
