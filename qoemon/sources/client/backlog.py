"""Posts that wait for their turn, so that a crowd of browsers cannot hold up the daemon."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qoemon.sources.base import Inlet
from qoemon.sources.pace import MOST_QUEUED_BYTES
from qoemon.wire.rejected import Rejected

POSTS_AT_ONCE = 32
"""About 10 ms of work. Then the engine and the scrape port have a turn."""
_TURN_SECONDS = 0.02


class Backlog:
    def __init__(self, source: str, inlet: Inlet, flush: Callable[[], None]) -> None:
        """`flush` gives the engine all that has been read."""
        self._source, self._inlet, self._flush = source, inlet, flush
        self._waiting: deque[tuple[float, int, Callable[[], object]]] = deque()
        self._read_at_once = 0

    @contextmanager
    def holding_the_engine(self) -> Iterator[None]:
        """It would take what waits here for silence."""
        with self._inlet.pace.reading(math.inf) as self._progress:
            yield

    def may_read_now(self) -> bool:
        self._read_at_once += 1
        if self._read_at_once == 1:
            asyncio.get_running_loop().call_later(_TURN_SECONDS, self._begin_turn)
        return self._read_at_once <= POSTS_AT_ONCE and not self._waiting

    def _begin_turn(self) -> None:
        self._read_at_once = 0

    def add(self, arrived_at: float, size: int, read: Callable[[], object]) -> None:
        if self._progress.queued_bytes + size > MOST_QUEUED_BYTES:
            raise Rejected(f"{self._source}_too_many_requests")
        if not self._waiting:
            self._progress.until = arrived_at
            asyncio.get_running_loop().call_soon(self._read_some)
        self._waiting.append((arrived_at, size, read))
        self._progress.queued_bytes += size

    def _read_some(self) -> None:
        try:
            for _ in range(min(len(self._waiting), POSTS_AT_ONCE)):
                _, size, read = self._waiting.popleft()
                self._progress.queued_bytes -= size
                try:
                    read()
                except Rejected as rejection:
                    self._inlet.counters.rejects[rejection.reason] += 1
        finally:
            if self._waiting:
                asyncio.get_running_loop().call_soon(self._read_some)
            self._flush()
            self._progress.until = self._waiting[0][0] if self._waiting else math.inf
