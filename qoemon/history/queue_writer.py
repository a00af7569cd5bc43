"""The writing thread's work: it empties a queue into the store, and tends the store."""

import contextlib
import logging
import math
from collections import deque
from collections.abc import Iterator
from itertools import islice

from qoemon.history import blobs
from qoemon.history.batch import SHARDS, YOUNG_SECONDS, Batch
from qoemon.history.database import BAD_CONTENT, FAULTS, Database, explain
from qoemon.history.retention import Limits, trim
from qoemon.history.writing import Writer
from qoemon.state import OFF
from qoemon.windows import WINDOW_SECONDS

MOST_QUEUED_BYTES = 32 << 20
MOST_MEMORY_BYTES = 32 << 20
RETRY_SECONDS = 5.0
_ORPHAN_SECONDS, _TRIM_EVERY_SECONDS = 240, 30
_NEWS_A_TRANSACTION = 5
log = logging.getLogger("qoemon")


class Store:
    """A database that is written to, with its chores."""

    def __init__(self, database: Database, gateway: str, keeps_names: bool, limits: Limits) -> None:
        self.database, self.writer = database, Writer(database, gateway, keeps_names)
        most_bytes = MOST_MEMORY_BYTES if database.in_memory else math.inf
        self._limits = limits._replace(size_bytes=min(limits.size_bytes, most_bytes))
        self._shard, self._settle_due, self._trim_due = 0, 0.0, 0.0

    def tend(self, now: float) -> bool:
        """Does one short step of each chore that is due. Returns whether more is."""
        if now < self._settle_due - WINDOW_SECONDS:  # the clock stepped back
            self._settle_due = self._trim_due = now
        until = (now - YOUNG_SECONDS, now - _ORPHAN_SECONDS)
        if now >= self._settle_due and not self.writer.settle(self._shard, *until):
            self._shard = (self._shard + 1) % SHARDS
            self._settle_due = (now // WINDOW_SECONDS + 1) * WINDOW_SECONDS
        if now >= self._trim_due and not trim(self.database, self._limits, now):
            self._trim_due = now + _TRIM_EVERY_SECONDS
        return now >= min(self._settle_due, self._trim_due)


class QueueWriter:
    """`offer` runs on the event loop and the rest does not. No field is written by both."""

    def __init__(self, place: str, gateway: str, keeps_names: bool, limits: Limits) -> None:
        self._place, self._terms = place, (gateway, keeps_names, limits)
        self.store: Store | None = None
        self.stand_in: Store | None = None
        """While the store fails, calls are kept in memory too, so that they still show."""
        self.problem: str | None = None
        self.errors = self.refused = 0
        self.gaps = 0
        """Rises when a store begins to take news, having missed what came before."""
        self._inbox: deque[bytes] = deque()
        self._backlog: deque[bytes] = deque()
        self._offered_bytes = self._taken_bytes = self._backlog_bytes = 0
        self._turned_away = self._dropped = self._dropped_when_whole = 0
        self._retry_due = 0.0

    @property
    def queued_bytes(self) -> int:
        return self._offered_bytes - self._taken_bytes + self._backlog_bytes

    @property
    def dropped(self) -> int:
        return self._turned_away + self._dropped

    def offer(self, news: Batch) -> None:
        if self._offered_bytes - self._taken_bytes > MOST_QUEUED_BYTES:
            self._turned_away += 1
        else:
            self._offered_bytes += len(data := blobs.dump(news))
            self._inbox.append(data)

    def adopt(self, database: Database) -> None:
        earlier, self.store = self.store, Store(database, *self._terms)
        if earlier:
            earlier.database.release()

    def step(self, now: float) -> bool:
        """Returns whether there is more to do at once."""
        news, busy = self._take_inbox(), False
        if self.stand_in:
            with self._noting_faults(now):
                self.stand_in.writer.write(blobs.load(data, Batch) for data in news)
                busy = self.stand_in.tend(now)
        if not 0 < self._retry_due - now <= RETRY_SECONDS:
            with self._noting_faults(now):
                busy |= self._write(now)
        return busy

    def _take_inbox(self) -> list[bytes]:
        for data in (news := [self._inbox.popleft() for _ in range(len(self._inbox))]):
            self._taken_bytes += len(data)
            if self._backlog_bytes > MOST_QUEUED_BYTES:
                self._dropped += 1
            else:
                self._backlog.append(data)
                self._backlog_bytes += len(data)
        return news

    def _write(self, now: float) -> bool:
        if self.store is None or (self._retry_due and not self.store.database.in_memory):
            # Anew, since it may have been replaced meanwhile.
            self.adopt(Database(self._place))
        assert self.store is not None
        self._retry_due = 0.0
        if batch := list(islice(self._backlog, _NEWS_A_TRANSACTION)):
            try:
                self.refused += self.store.writer.write(blobs.load(data, Batch) for data in batch)
            except Exception as fault:
                # What the store refuses for its content would hold up all behind it for ever.
                if isinstance(fault, BAD_CONTENT) or not isinstance(fault, FAULTS):
                    self._dropped += self._pop(batch)
                raise
            self._pop(batch)
        if self._backlog:
            return True
        busy = self.store.tend(now)
        self.gaps += self.dropped > self._dropped_when_whole
        self.problem, self.stand_in, self._dropped_when_whole = None, None, self.dropped
        return busy

    def _pop(self, batch: list[bytes]) -> int:
        for _ in batch:
            self._backlog_bytes -= len(self._backlog.popleft())
        return len(batch)

    @contextlib.contextmanager
    def _noting_faults(self, now: float) -> Iterator[None]:
        try:
            yield
        except Exception as fault:
            log.debug("history failed", exc_info=True)
            self.errors += 1
            self.problem = explain(fault) if isinstance(fault, FAULTS) else type(fault).__name__
            self._retry_due = now + RETRY_SECONDS
            self.stand_by()

    def stand_by(self) -> None:
        if self.stand_in is None:
            stand_in = Store(Database(OFF), *self._terms)
            with contextlib.suppress(*FAULTS):
                stand_in.writer.write(blobs.load(data, Batch) for data in self._backlog)
            self.stand_in = stand_in
            self.gaps += 1
