"""What a gateway or a browser counts of a track, as differences shared out by time."""

from math import inf, isnan, nan
from typing import Annotated

from qoemon.ledger.loss_counter import LossCounter
from qoemon.ledger.window_counters import LONGEST_SPAN_SECONDS, Counted, end_of_window
from qoemon.native import FloatTable, FloatView
from qoemon.readings import KEPT_READINGS, READINGS, Reading, Vantage

_MOST_JITTER_SECONDS = 1.0
"""Packets that come that unevenly are a stall, which the counts show."""


class StatsDeltas:
    loss: LossCounter
    vantage: int = Vantage.GATEWAY_IN
    has_rtx: bool
    since: float
    """The time of the reading before the last. `loss.time` is the last one's."""
    restarted: bool
    """The last two readings cannot be compared, so nothing between them was counted."""
    _is_forgotten: bool
    _wrong_jitter: float
    _last: Annotated[list[float], READINGS]
    _before: Annotated[list[float], READINGS]

    def __init__(self, loss: LossCounter) -> None:
        self.loss = loss
        for reading in range(READINGS):
            self._last[reading] = nan

    def expect_rtx(self, has_rtx: bool) -> None:
        self.has_rtx = has_rtx

    def forget_readings(self) -> None:
        """Makes the next one a starting point."""
        self._is_forgotten = True

    def last(self, reading: int) -> float:
        return self._last[reading]

    def before(self, reading: int) -> float:
        return self._before[reading]

    def rise(self, reading: int) -> float:
        """Of a counter, between the last two readings. 0 if it is unknown or has fallen."""
        rise = self._last[reading] - self._before[reading]
        return rise if rise > 0 else 0.0

    def changed(self, reading: int) -> bool:
        new, old = self._last[reading], self._before[reading]
        return new != old and not (isnan(new) and isnan(old))

    def read(self, time: float, values: FloatView, vantage: int) -> bool:
        """`values` has every `Reading`. False if they are no later than the last."""
        loss, self.vantage = self.loss, vantage
        if time <= loss.time:
            return False
        self.restarted = self._is_forgotten or time - loss.time >= LONGEST_SPAN_SECONDS
        self.since, self._is_forgotten = -inf if self._is_forgotten else loss.time, False
        for reading in range(READINGS):
            self._before[reading], self._last[reading] = self._last[reading], values[reading]
        for reading in range(Reading.PAYLOAD_BYTES + 1):
            self.restarted = self.restarted or self._last[reading] < self._before[reading]
        self._drop_impossible_jitter()
        loss.note_delays(self._last[Reading.JITTER_SECONDS], values[Reading.RTT_SECONDS])
        if not self.restarted:
            self._count(time)
            self._share_out(self.since, time)
        loss.note_reading(time, vantage in (Vantage.SENDER, Vantage.RECEIVER))
        return True

    def _drop_impossible_jitter(self) -> None:
        """One wrong timestamp makes hours of it, which then decays by 1/16 a packet."""
        jitter = self._last[Reading.JITTER_SECONDS]
        is_tail: bool = self._wrong_jitter > 0 and jitter < self._wrong_jitter / 2
        self._wrong_jitter = jitter if jitter > _MOST_JITTER_SECONDS or is_tail else 0.0
        if self._wrong_jitter:
            self._last[Reading.JITTER_SECONDS] = self._before[Reading.JITTER_SECONDS]

    def _count(self, time: float) -> None:
        packets, repairs = self.rise(Reading.PACKETS), self.rise(Reading.REPAIRS)
        # Loss alone may fall, as late packets are taken back.
        gaps = self._last[Reading.LOST] - self._before[Reading.LOST]
        gaps, asked = 0.0 if isnan(gaps) else gaps, self.rise(Reading.NACKS)
        if self.vantage in (Vantage.SENDER, Vantage.GATEWAY_OUT):
            if isnan(self._last[Reading.LOST]):
                # Its loss is not known until the receiver has reported.
                if packets:
                    self.loss.keep_alive(time)
                return
            resent = min(asked, max(gaps, 0.0)) if isnan(self._last[Reading.REPAIRS]) else repairs
            expected, repairs = max(packets - resent, 0.0), 0.0
        else:
            expected = max(packets - repairs + max(gaps, 0.0), 0.0)
            asked = asked if isnan(self._last[Reading.REPAIRS]) else 0.0
        # Without RTX a repair has its own sequence number, so the count is after repair.
        if not self.has_rtx and self.vantage != Vantage.GATEWAY_IN:
            repairs = asked = 0.0
        self.loss.count(time, expected, gaps, repairs, asked, None)

    def _share_out(self, since: float, time: float) -> None:
        counters, row = self.loss.counters, self.loss.row
        counters.add_time(row, since, time, Counted.READ_SECONDS)
        for reading in range(Reading.JITTER_SECONDS):
            counters.share(row, since, time, Counted.READINGS + reading, self.rise(reading), False)
        # One late packet makes a spike, so these two are averaged over the window.
        for reading in range(Reading.JITTER_SECONDS, Reading.RTT_SECONDS + 1):
            area = 0.0 if isnan(self._last[reading]) else self._last[reading] * (time - since)
            counters.share(row, since, time, Counted.READINGS + reading, area, False)
        start = since
        while start < time:
            slot = counters.slot(row, start)
            for reading in range(Reading.RTT_SECONDS + 1, KEPT_READINGS):
                counters.put_at(slot, Counted.READINGS + reading, self._last[reading])
            start = end_of_window(start)

    def mark_unknown(self, out: FloatTable, place: int) -> None:
        for reading in range(KEPT_READINGS):
            if isnan(self._last[reading]) and not out[place, Counted.READINGS + reading]:
                out[place, Counted.READINGS + reading] = nan
