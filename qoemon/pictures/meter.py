"""What the work of a decoder process costs, in seconds of one core."""

import time
from collections.abc import Callable

# Roughly what H.264 and the shipped model cost on a server core.
SECONDS_PER_PIXEL = 1.5e-9
SECONDS_PER_SCORE = 0.04
_SECONDS_PER_PACKET = 2e-5
_SECONDS_PER_BYTE = 8e-8
_BEAT_SECONDS = 0.5


class Meter:
    """Reads CPU time or, where results must repeat exactly, an estimate from the work counted."""

    def __init__(self, measured: bool, heartbeat: Callable[[], None]) -> None:
        self._measured, self._heartbeat = measured, heartbeat
        self._estimate = 0.0
        self._last_beat = time.monotonic()

    def seconds(self) -> float:
        return time.process_time() if self._measured else self._estimate

    def count(
        self, packets: int = 0, coded_bytes: int = 0, pixels: int = 0, scores: int = 0
    ) -> None:
        self._estimate += (
            packets * _SECONDS_PER_PACKET
            + coded_bytes * _SECONDS_PER_BYTE
            + pixels * SECONDS_PER_PIXEL
            + scores * SECONDS_PER_SCORE
        )

    def beat(self) -> None:
        """Shows that the work goes on, so that a long batch is not taken for a hang."""
        if time.monotonic() > self._last_beat + _BEAT_SECONDS:
            self._last_beat = time.monotonic()
            self._heartbeat()
