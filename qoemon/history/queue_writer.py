"""The writing thread's work: it empties a queue into the store, and tends the store."""

import contextlib
import logging
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from qoemon.errors import UserError
from qoemon.history import blobs, spool
from qoemon.history.batch import Batch
from qoemon.history.database import BAD_CONTENT, FAULTS, Database, explain, is_damage, set_aside
from qoemon.history.retention import Limits
from qoemon.history.store import Store
from qoemon.history.writing import Policy
from qoemon.state import OFF

MOST_QUEUED_BYTES = 32 << 20
RETRY_SECONDS = 5.0
_BATCHES_A_TRANSACTION = 5
log = logging.getLogger("qoemon")


class QueueWriter:
    """`offer` runs on the event loop and the rest does not. No field is written by both."""

    def __init__(self, place: str, daemon: str, policy: Policy, limits: Limits) -> None:
        self._place, self._policy, self._terms = place, policy, (daemon, policy, limits)
        self.store: Store | None = None
        self.stand_in: Store | None = None
        """While the store fails, calls are kept in memory too, so that they still show."""
        self.problem: str | None = None
        self.loss: tuple[float, str] | None = None
        """When and how the store was last found gone."""
        self.errors = self.refused = 0
        self.gaps = 0
        """Rises when a store begins to take batches, having missed what came before."""
        self._inbox: deque[bytes] = deque()
        self._backlog: deque[bytes] = deque()
        self._offered_bytes = self._taken_bytes = self._backlog_bytes = 0
        self._turned_away = self._dropped = self._dropped_when_whole = 0
        self._retry_due = 0.0
        self._spooled: list[Path] = []

    @property
    def queued_bytes(self) -> int:
        return self._offered_bytes - self._taken_bytes + self._backlog_bytes

    @property
    def dropped(self) -> int:
        return self._turned_away + self._dropped

    def offer(self, batch: Batch) -> None:
        if self._offered_bytes - self._taken_bytes > MOST_QUEUED_BYTES:
            self._turned_away += 1
        else:
            self._offered_bytes += len(data := blobs.dump(batch))
            self._inbox.append(data)

    def adopt(self, database: Database) -> None:
        self.store = Store(database, *self._terms)

    def take_spooled(self) -> None:
        """Takes over what an earlier daemon could not write."""
        for file, batches in spool.claim(self._place):
            self._spooled.append(file)
            self._backlog += batches
            self._backlog_bytes += sum(map(len, batches))

    def spool(self) -> None:
        """Keeps what has not been written for the next daemon. Any thread may call it."""
        store = self.store or self.stand_in
        if store and (waiting := [*self._backlog.copy(), *self._inbox.copy()]):
            spool.keep(
                self._place, waiting, None if self._policy.keeps_names else store.database.secret
            )
        self._drop_spooled()

    def _drop_spooled(self) -> None:
        while self._spooled:
            self._spooled.pop().unlink(missing_ok=True)

    def step(self, now: float) -> bool:
        """Returns whether there is more to do at once."""
        arrived, busy = self._take_inbox(), False
        if self.stand_in:
            with self._noting_faults(now):
                self.stand_in.writer.write(blobs.load(data, Batch) for data in arrived)
                busy = self.stand_in.tend(now)
        if not 0 < self._retry_due - now <= RETRY_SECONDS:
            with self._noting_faults(now):
                busy |= self._write(now)
        return busy

    def _take_inbox(self) -> list[bytes]:
        for data in (arrived := [self._inbox.popleft() for _ in range(len(self._inbox))]):
            self._taken_bytes += len(data)
            if self._backlog_bytes > MOST_QUEUED_BYTES:
                self._dropped += 1
            else:
                self._backlog.append(data)
                self._backlog_bytes += len(data)
        return arrived

    def _write(self, now: float) -> bool:
        if self.store is None or (self._retry_due and not self.store.database.in_memory):
            # Anew, since it may have been replaced. An open connection would pass on its state.
            if self.store:
                self.store.database.release()
            self.adopt(Database(self._place))
        assert self.store is not None
        self._retry_due = 0.0
        if not self.store.database.is_in_place():
            self._lose(now, "its file was deleted or replaced")
            raise UserError("its file is gone")
        if batch := list(islice(self._backlog, _BATCHES_A_TRANSACTION)):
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
        self._drop_spooled()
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
            if is_damage(fault, self._place):
                with contextlib.suppress(OSError):
                    self._lose(
                        now, f"it was damaged, and is now {set_aside(self._place, now).name}"
                    )

    def _lose(self, now: float, cause: str) -> None:
        log.error("history was lost, and begins anew: %s", cause)
        self.loss = now, cause
        if self.store:
            self.store.database.release()
        self.store = None

    def stand_by(self) -> None:
        if self.stand_in is None:
            stand_in = Store(Database(OFF), *self._terms)
            with contextlib.suppress(*FAULTS):
                stand_in.writer.write(blobs.load(data, Batch) for data in self._backlog)
            self.stand_in = stand_in
            self.gaps += 1
