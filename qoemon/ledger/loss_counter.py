"""Cumulative counts from RTCP, a gateway or a browser: one rule for resets, and one for repair."""

from math import exp, fabs, floor, inf, isnan, nan
from typing import Annotated, Any

from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.window_counters import LONGEST_SPAN_SECONDS, Counted, WindowCounters
from qoemon.native import Float32, Int32, signed

SHORTEST_SPAN_SECONDS = 0.4
"""Reports that come sooner, such as a loopback's second copy, are left to the next one."""
PATIENCE_SECONDS = 8.0
_POSTED_PATIENCE_SECONDS = 12.0
"""A page posts its readings up to 10 s after it took them."""
_SLOWEST_RATE, _FASTEST_RATE, _SLACK_PACKETS = 50.0, 6000.0, 64.0
_REPAIR_SECONDS = 2.5
"""How far apart a gap and its repair may be counted."""
_STAMPS, _FEWEST_SENT = 3, 10


class Sender:
    """A sender's reports. Tracks that differ only in their receiver share one."""

    packet_bytes: Float32 = nan
    tick_rate: Float32
    """Ticks a second, by the last two reports."""
    time: float = -inf
    sending_since: float = -inf
    """The start of the last span, if packets flowed in it."""
    spans: Int32
    _ntp_time: int
    _counts: Annotated[list[Int32], 3]
    _marks: Annotated[list[Int32], _STAMPS]
    _stamps: Annotated[list[float], _STAMPS]

    def add(
        self, time: float, stamp: float, ntp_time: int, ticks: int, packets: int, octets: int
    ) -> None:
        """`stamp` is when the report was seen, on the clock that also stamps the answers."""
        if ntp_time != self._ntp_time or self.time == -inf:
            for place in range(_STAMPS - 1, 0, -1):
                self._marks[place] = self._marks[place - 1]
                self._stamps[place] = self._stamps[place - 1]
            self._marks[0], self._stamps[0] = signed(ntp_time >> 16, 32), stamp
        seconds = time - self.time
        if seconds < SHORTEST_SPAN_SECONDS:
            return
        sent, sent_bytes = signed(packets - self._counts[1], 32), octets - self._counts[2]
        sent_bytes = signed(sent_bytes, 32)
        if seconds < inf and 0 < sent < _FASTEST_RATE * seconds and sent_bytes >= 0:
            old = sent_bytes / sent if isnan(self.packet_bytes) else self.packet_bytes
            self.packet_bytes = old + (sent_bytes / sent - old) * min(seconds / 3, 1.0)
            own_seconds = (ntp_time - self._ntp_time) / 4294967296.0
            rise = signed(ticks - self._counts[0], 32)
            self.tick_rate = rise / (own_seconds if own_seconds > 0 else seconds)
            self.spans += 1
        self.sending_since = self.time if sent >= _FEWEST_SENT else -inf
        self.time, self._ntp_time = time, ntp_time
        self._counts[0], self._counts[1], self._counts[2] = ticks, packets, octets

    def ntp_seconds(self) -> float:
        """Of the last report. 0 if the sender has no wall clock."""
        return (self._ntp_time >> 32 & 0xFFFFFFFF) + (self._ntp_time & 0xFFFFFFFF) / 4294967296.0

    def ticks(self) -> int:
        """The RTP timestamp of the same instant."""
        return self._counts[0]

    def round_trip(self, stamp: float, mark: int, delay: int) -> float:
        """From here to the receiver and back. Only differences on one clock go into it."""
        for place in range(_STAMPS if mark else 0):
            seconds = stamp - self._stamps[place] - delay / 65536
            if self._marks[place] == signed(mark, 32) and -0.1 < seconds < 10:
                return max(seconds, 0.0)
        return nan


class LossCounter:
    """What one counter of a track's packets has said so far."""

    counters: WindowCounters
    row: Int32
    time: float = -inf
    began_at: float = inf
    """When it first counted packets."""
    flowed_at: float = -inf
    patience_seconds: Float32 = PATIENCE_SECONDS
    """How long after `time` the next reading is still awaited."""
    rate: Float32
    rate_before: Float32
    """Packets a second in the last two spans that had any."""
    jitter: Float32 = nan
    """In ticks from RTCP, else in seconds."""
    rtt_seconds: Float32 = nan
    asks: bool
    missed_at: float = -inf
    open_lost: Float32
    """What the last span lost, which the next may yet take back."""
    _open_since: float
    _open_further: Float32
    _spare: Float32
    """Repairs that were counted before their gaps."""
    _spare_at: float = -inf
    _gap_ratio: Float32
    silent_seconds: Float32
    _resumed: bool
    _owed: Float32
    # Of the last span:
    stood_still: bool
    previous_time: float
    silent_from: float
    """Since when the counts had not moved."""
    backlog_until: float
    """If it counted many packets as lost after that silence, until when they were being sent."""
    inferred: Any
    """What `inference/` keeps of it."""
    # Of receiver reports:
    is_relayed: bool
    """They are another receiver's, passed on by this leg's. So they say nothing of this leg."""
    _highest: Int32 = -1
    _lost: Int32
    _went_back: bool
    _nacked: Int32
    _highest_nacked: Int32 = -1
    _keyframe_requests: Int32

    def __init__(self, counters: WindowCounters) -> None:
        self.counters, self.row = counters, counters.open()

    def attach(self, inferred: Any) -> None:
        self.inferred = inferred

    def expect_repairs(self) -> None:
        self.asks = True

    def note_relayed(self) -> None:
        self.is_relayed = True

    def note_delays(self, jitter: float, rtt_seconds: float) -> None:
        self.jitter, self.rtt_seconds = jitter, rtt_seconds

    def note_reading(self, time: float, is_posted: bool) -> None:
        self.time = time
        if is_posted:
            self.patience_seconds = _POSTED_PATIENCE_SECONDS

    def expect_from(self, time: float) -> None:
        """Packets were due from then on, whether or not any was counted."""
        self.began_at = min(self.began_at, time)

    def forget_last(self) -> None:
        """Makes the next report a starting point, for when the time between them is unknown."""
        self._highest = -1

    def keep_alive(self, time: float) -> None:
        """The track counts as flowing until then, though nothing of it arrives."""
        self.flowed_at = time

    def note_nack(self, sequence: int) -> None:
        """Each packet is first asked for in order, so a lower number has been counted."""
        self.asks = True
        if self._highest_nacked < 0 or not -3000 < signed(sequence - self._highest_nacked, 16) <= 0:
            self._highest_nacked, self._nacked = sequence, self._nacked + 1

    def note_keyframe_request(self) -> None:
        """It is no sign of repairs: many phones ask for keyframes, and never for packets."""
        self._keyframe_requests += 1

    def report(self, time: float, highest: int, lost: int, rtp: RtpStreamState | None) -> None:
        self.stood_still, self.backlog_until = False, -inf
        seconds = time - self.time
        if self._highest >= 0 and seconds < LONGEST_SPAN_SECONDS:
            if seconds < SHORTEST_SPAN_SECONDS:
                return
            # Some receivers garble the count of cycles, so the low half alone gives the distance.
            expected = signed(highest - self._highest, 16)
            # One step back is an old report that came late. Two are a sender that restarted.
            self._went_back = expected < 0 and not self._went_back
            if self._went_back:
                return
            # A receiver that asks for a keyframe has given up on repairs.
            requests = self._keyframe_requests
            asked = 0 if requests else self._nacked
            self.counters.share(
                self.row, self.time, time, Counted.KEYFRAME_REQUESTS, requests, False
            )
            self.count(time, expected, signed(lost - self._lost, 24), 0, asked, rtp)
        self.time, self._highest, self._lost = time, highest & 0xFFFF, lost
        self._nacked = self._keyframe_requests = 0

    def count(
        self,
        time: float,
        expected: float,
        gaps: float,
        repairs: float,
        asked: float,
        rtp: RtpStreamState | None,
    ) -> bool:
        """Books the span since `self.time`. False if its counts jumped, and so mean nothing."""
        since, seconds = self.time, time - self.time
        self.previous_time, self.silent_from = since, since - self.silent_seconds
        self.backlog_until = -inf
        is_overdue: bool = seconds > self.patience_seconds
        # RTCP's interval is random by half each way, so a long one is remembered for a while.
        self.patience_seconds = max(PATIENCE_SECONDS, 1.5 * seconds, 0.9 * self.patience_seconds)
        if not self._is_continuous(expected, gaps, seconds + self.silent_seconds):
            self.rate = expected / seconds if 0 < expected < _FASTEST_RATE * seconds else 0
            return False
        if expected <= 0 and gaps <= 0:
            self.silent_seconds = min(self.silent_seconds + seconds, LONGEST_SPAN_SECONDS)
            self.missed_at, self.open_lost, self.stood_still = time, 0, True
            return True
        catches_up = self.silent_seconds > 0 or is_overdue
        if catches_up and self.rate > 0 and gaps >= max(self.rate, 10.0):
            down = min(gaps / self.rate, seconds + self.silent_seconds)
            since = self.silent_from
            self.silent_from, self.backlog_until = max(since, self.flowed_at), since + down
        # Janus counts the gaps of an outage up to a second after the packets that end it.
        self.silent_seconds = 0 if gaps > 0 or self._resumed or seconds > 2 else self.silent_seconds
        self._resumed = self.silent_seconds > 0
        self.rate_before, self.rate = self.rate, expected / (time - since)
        self.began_at, self.flowed_at = min(self.began_at, since), time
        self.counters.add_time(self.row, since, time, Counted.SECONDS)
        self.counters.share(self.row, since, time, Counted.EXPECTED, expected, True)
        if gaps or repairs or asked or self.open_lost:
            self._lose(since, time, expected, gaps, repairs, asked, rtp)
        self._gap_ratio *= exp(-seconds / 5)
        return True

    def _is_continuous(self, expected: float, gaps: float, seconds: float) -> bool:
        """False if the sequence numbers jumped, whether or not the receiver called that loss."""
        usual = max(self.rate, _SLOWEST_RATE)
        # A gateway hears of its viewer's gaps some seconds after it counted the packets.
        if expected < 0 or fabs(gaps) > expected + 10 * self.rate + _SLACK_PACKETS:
            return False
        surge = 2 if 2 * gaps > expected else 15
        most = surge * usual * (seconds + 1) if self.rate else _FASTEST_RATE * seconds
        return expected < min(most, _FASTEST_RATE * seconds)

    def _lose(
        self,
        since: float,
        time: float,
        expected: float,
        gaps: float,
        repairs: float,
        asked: float,
        rtp: RtpStreamState | None,
    ) -> None:
        """Counts are before repair. A repair that was only asked for fails if two tries do."""
        explained = 0.0 if rtp is None else rtp.take_unreported(time, max(gaps, 0.0))
        # Gaps that were seen here are in their own windows. A report would smear them over others.
        self.counters.share(self.row, since, time, Counted.GAPS, max(gaps, 0.0) - explained, True)
        if gaps > 0:
            weight = 1 - exp((since - time) / 5)
            self._gap_ratio += weight * min(gaps / max(expected, 1.0), 1.0) / (1 - weight / 2)
        if asked > 0:
            self.asks = True
            self.counters.share(self.row, since, time, Counted.ASKED, asked, False)
        mended = repairs + asked + max(-gaps, 0.0)
        # What was late or repaired since the last span is taken back from it.
        reverse = min(mended if time - since < _REPAIR_SECONDS else -min(gaps, 0.0), self.open_lost)
        if reverse > 0:
            self.counters.share(self.row, self._open_since, since, Counted.LOST, -reverse, True)
            further = -min(reverse, self._open_further)
            self.counters.share(
                self.row, self._open_since, since, Counted.FURTHER_ON, further, True
            )
        spare = self._spare if time - self._spare_at <= _REPAIR_SECONDS else 0.0
        gaps, fresh = max(gaps, 0.0), mended - reverse
        covered = min(gaps, spare + fresh)
        self._spare = min(fresh, spare + fresh - covered)
        self._spare_at = time if fresh else -inf
        failed = covered * min(self._gap_ratio, 1.0) ** 2 if self.asks and not repairs else 0.0
        self.open_lost, self._open_since = gaps - covered, since
        self._owed += self.open_lost + failed
        lost = floor(self._owed)
        self._owed -= lost
        self._open_further = floor(lost * (1 - explained / gaps) + 0.5) if gaps else 0
        if self._open_further:
            self.missed_at = time
        self.counters.share(self.row, since, time, Counted.LOST, lost, True)
        self.counters.share(self.row, since, time, Counted.FURTHER_ON, self._open_further, True)
