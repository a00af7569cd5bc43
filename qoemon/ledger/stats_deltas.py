"""What a gateway or a browser counts of a track, as differences shared out by time."""

from array import array
from math import fabs, isnan, nan
from typing import TYPE_CHECKING, Annotated

from qoemon.inputs import Reading, Readings, Vantage
from qoemon.ledger.loss_counter import LossCounter
from qoemon.ledger.window_counters import LONGEST_SPAN_SECONDS, Counted, end_of_window
from qoemon.native import FloatTable, FloatView, IntView

if TYPE_CHECKING:
    from qoemon.ledger.registry import Registry
    from qoemon.ledger.track import Track

READINGS = 28
assert len(Reading) == READINGS
_UNTOLD = array("d", [float("nan")] * READINGS)
_LARGEST_COUNT = 2.0**53
_BROWSER_PATIENCE_SECONDS = 12.0
"""A page posts its readings up to 10 s after it took them."""


class StatsDeltas:
    loss: LossCounter
    vantage: int
    has_rtx: bool
    _last: Annotated[list[float], READINGS]
    _rise: Annotated[list[float], READINGS]

    def __init__(self, loss: LossCounter) -> None:
        self.loss = loss
        for reading in range(READINGS):
            self._last[reading] = nan

    def read(self, time: float, values: FloatView) -> None:
        """`values` has every `Reading`."""
        loss, since = self.loss, self.loss.time
        if time <= since:
            return
        restarted: bool = time - since >= LONGEST_SPAN_SECONDS
        for reading in range(READINGS):
            rise = values[reading] - self._last[reading]
            # Loss alone may fall, as late packets are taken back.
            restarted = restarted or (rise < 0 and reading <= Reading.PAYLOAD_BYTES)
            usable: bool = not isnan(rise) and (rise >= 0 or reading == Reading.LOST)
            self._rise[reading] = rise if usable else 0.0
            self._last[reading] = values[reading]
        loss.jitter = values[Reading.JITTER_SECONDS]
        loss.rtt_seconds = values[Reading.RTT_SECONDS]
        if not restarted:
            self._count(time)
            self._book(since, time)
        loss.time = time
        if self.vantage in (Vantage.SENDER, Vantage.RECEIVER):
            loss.patience_seconds = _BROWSER_PATIENCE_SECONDS

    def _count(self, time: float) -> None:
        packets, gaps = self._rise[Reading.PACKETS], self._rise[Reading.LOST]
        repairs, asked = self._rise[Reading.REPAIRS], self._rise[Reading.NACKS]
        if self.vantage in (Vantage.SENDER, Vantage.GATEWAY_OUT):
            if isnan(self._last[Reading.LOST]):
                return  # nothing is known until the receiver has reported
            resent = min(asked, max(gaps, 0.0)) if isnan(self._last[Reading.REPAIRS]) else repairs
            expected, repairs = max(packets - resent, 0.0), 0.0
        else:
            expected = max(packets - repairs + max(gaps, 0.0), 0.0)
            asked = asked if isnan(self._last[Reading.REPAIRS]) else 0.0
        # Without RTX a repair has its own sequence number, so the count is after repair.
        if not self.has_rtx and self.vantage != Vantage.GATEWAY_IN:
            repairs = asked = 0.0
        self.loss.count(time, expected, gaps, repairs, asked, False, None)

    def _book(self, since: float, time: float) -> None:
        book, row = self.loss.counters, self.loss.row
        book.add_time(row, since, time, Counted.READ_SECONDS)
        for reading in range(Reading.JITTER_SECONDS):
            rise = self._rise[reading]
            # Seconds that a catch-up shows may reach back past the last reading.
            timed = reading in (Reading.OUTAGE_SECONDS, Reading.FROZEN_SECONDS)
            start = min(since, time - min(rise, LONGEST_SPAN_SECONDS)) if timed else since
            book.share(
                row, start, time, Counted.READINGS + reading, rise, reading == Reading.FREEZES
            )
        # One late packet makes a spike, so these two are averaged over the window.
        for reading in range(Reading.JITTER_SECONDS, Reading.RTT_SECONDS + 1):
            area = 0.0 if isnan(self._last[reading]) else self._last[reading] * (time - since)
            book.share(row, since, time, Counted.READINGS + reading, area, False)
        start = since
        while start < time:
            slot = book.slot(row, start)
            for reading in range(Reading.RTT_SECONDS + 1, READINGS):
                book.table[slot, Counted.READINGS + reading] = self._last[reading]
            start = end_of_window(start)
        if self._rise[Reading.OUTAGE_SECONDS] or self._rise[Reading.SILENCE_SECONDS]:
            self.loss.flowed_at = time

    def mark_unknown(self, out: FloatTable, place: int) -> None:
        for reading in range(READINGS):
            if isnan(self._last[reading]) and not out[place, Counted.READINGS + reading]:
                out[place, Counted.READINGS + reading] = nan


def read_all(registry: "Registry", numbers: dict[int, int], readings: Readings) -> None:
    """`numbers` leads from the source's numbers of tracks to the registry's."""
    table: FloatTable = readings.table
    columns: IntView = array("q", readings.columns)  # type: ignore[assignment]
    values: FloatView = array("d", _UNTOLD)  # type: ignore[assignment]
    vantage: int = readings.vantage
    for row in range(len(table)):
        track: Track | None = registry.tracks[numbers.get(int(table[row, 0]), 0)]
        if track is None or track.stats is None or track.ended:
            continue
        for place in range(len(columns)):
            value = table[row, place + 2]
            values[columns[place]] = value if fabs(value) <= _LARGEST_COUNT else nan
        time, track.stats.vantage = table[row, 1], vantage
        track.stats.read(time, values)
        track.heard_at = max(track.heard_at, time)
        if track.state is None and track.stats.loss.flowed_at == time:
            registry.touch(track)
