"""Keeps the engine and its sources in step when qoemon is short of CPU.

An engine that ran ahead of a source would take its backlog for silence. A source that ran ahead of
the engine would fill the memory, so it waits, and the kernel drops and counts what does not fit.
"""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Iterator

MOST_QUEUED_BYTES = 64 << 20
_LEAD_SECONDS = 1.0
"""A source may always be this far ahead, since the engine needs whole steps."""
_LOOK_SECONDS = 0.01


class Progress:
    """Of one socket."""

    def __init__(self, pace: "Pace", now: float) -> None:
        self.until = now
        """All that came before this has been handed over, or told as missed."""
        self._pace = pace
        self._batches: deque[tuple[float, int]] = deque()
        self.queued_bytes = 0

    async def reach(self, until: float, size: int) -> None:
        """Call after handing over a batch of that many bytes. Returns when there is room."""
        self.until = max(self.until, until)
        self._batches.append((self.until, size))
        self.queued_bytes += size
        while True:
            while self._batches and self._batches[0][0] <= self._pace.engine_time + _LEAD_SECONDS:
                self.queued_bytes -= self._batches.popleft()[1]
            if self.queued_bytes <= MOST_QUEUED_BYTES:
                return
            await asyncio.sleep(_LOOK_SECONDS)


class Pace:
    def __init__(self) -> None:
        self.engine_time = math.inf
        self._sockets: set[Progress] = set()
        self._holds: list[tuple[float, float]] = []

    @contextlib.contextmanager
    def reading(self, now: float) -> Iterator[Progress]:
        self._sockets.add(progress := Progress(self, now))
        try:
            yield progress
        finally:
            self._sockets.remove(progress)

    def hold(self, time: float, until: float) -> None:
        """For senders that keep what they could not post, and try again."""
        self._holds.append((time, until))

    @property
    def is_filling(self) -> bool:
        return any(each.queued_bytes > MOST_QUEUED_BYTES * 2 / 3 for each in self._sockets)

    def complete_until(self, now: float) -> float:
        self._holds = [hold for hold in self._holds if hold[1] > now]
        return min([now, *(each.until for each in self._sockets), *(t for t, _ in self._holds)])
