"""The one loop over readings. The ledger takes their differences, and the detectors those."""

from array import array
from math import fabs, nan
from typing import Any

from qoemon.findings import MUTED
from qoemon.inference.browser_streams import take_browser_sample
from qoemon.inference.gateway_connections import GatewayConnections
from qoemon.inference.receiver_reports import book_backlog
from qoemon.inference.spans import PAUSE, book_reading
from qoemon.ledger.registry import Registry
from qoemon.ledger.track import Track
from qoemon.native import FloatTable, FloatView, IntView
from qoemon.readings import READINGS, Reading, Readings, Vantage

_UNKNOWN_READINGS = array("d", [float("nan")] * READINGS)
"""For the columns that a source lacks."""
_LARGEST_COUNT = 2.0**53
"""A float holds no larger whole number exactly (RFC 7493 §2.2)."""


class ReadingLoop:
    _registry: Registry
    _gateways: GatewayConnections
    _sample: list[Track]
    """The tracks of the browser's stream that is being read."""
    _sample_name: Any
    _sample_time: float

    def __init__(self, registry: Registry) -> None:
        self._registry, self._gateways, self._sample = registry, GatewayConnections(), []

    def take(self, numbers: dict[int, int], readings: Readings) -> None:
        """`numbers` leads from the source's numbers of tracks to the registry's."""
        table: FloatTable = readings.table
        columns: IntView = array("q", readings.columns)  # type: ignore[assignment]
        values: FloatView = array("d", _UNKNOWN_READINGS)  # type: ignore[assignment]
        vantage: int = readings.vantage
        for row in range(len(table)):
            track: Track | None = self._registry.tracks[numbers.get(int(table[row, 0]), 0)]
            if track is None or track.ended or track.described is None:
                continue
            stats, time, name = track.stats, table[row, 1], track.described.stream
            assert stats is not None
            track.hear(time)
            if track.is_shed:
                continue
            if self._sample and (time != self._sample_time or name != self._sample_name):
                self._end_sample()
            for place in range(len(columns)):
                value = table[row, place + 2]
                values[columns[place]] = value if fabs(value) <= _LARGEST_COUNT else nan
            if not stats.read(time, values, vantage):
                continue
            book_backlog(stats.loss)
            if stats.last(Reading.MUTED) == 1:
                book_reading(stats, MUTED, PAUSE, time - stats.since, 1.0)
            if vantage in (Vantage.SENDER, Vantage.RECEIVER):
                self._sample.append(track)
                self._sample_name, self._sample_time = name, time
            else:
                self._gateways.take(track, stats, time)
                self._offer(track, time)
        if self._sample:
            self._end_sample()

    def _end_sample(self) -> None:
        take_browser_sample(self._sample, self._sample_name, self._sample_time)
        for track in self._sample:
            self._offer(track, self._sample_time)
        self._sample = []

    def _offer(self, track: Track, time: float) -> None:
        """A track that flows, or is in an outage, is fit for a stream."""
        if not track.has_stream and track.loss is not None and track.loss.flowed_at == time:
            self._registry.touch(track)
