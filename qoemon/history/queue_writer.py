"""The writing thread's work: it empties a queue into the store, and tends the store."""

import contextlib
import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator

from qoemon.errors import UserError
from qoemon.history import blobs, messages
from qoemon.history.batch import Batch
from qoemon.history.database import BAD_CONTENT, FAULTS, Database, explain, is_damage, set_aside
from qoemon.history.messages import Write
from qoemon.history.options import Options
from qoemon.history.store import Store
from qoemon.state import OFF

RETRY_SECONDS = 5.0
_BYTES_A_TRANSACTION, _BYTES_A_CALL = 4 << 20, 1000
log = logging.getLogger("qoemon")


class QueueWriter:
    """`offer` runs on one thread, and the rest on another."""

    def __init__(
        self,
        options: Options,
        daemon: str,
        database: Database | None,
        on_done: Callable[[list[int]], None],
    ) -> None:
        """`on_done` is given the numbers of the batches that were written or given up."""
        self._options, self._daemon, self._on_done = options, daemon, on_done
        self.store: Store | None = None
        self.stand_in: Store | None = None
        """While the store fails, calls are kept in memory too, so that they still show."""
        self.problem: str | None = None
        self.loss: tuple[float, str] | None = None
        """When and how the store was last found gone."""
        self.secret = b""
        self.totals = Counter(errors=0, refused=0, dropped=0, gaps=0)
        """`gaps` rises when a store begins to take batches, having missed what came before."""
        self._inbox: deque[Write] = deque()
        self._backlog: deque[Write] = deque()
        self._backlog_bytes = self._dropped_when_whole = 0
        self._retry_due, self._last_number, self._last_suspect = 0.0, -1, -1
        if database:
            self.adopt(database)
        else:
            self._stand_by()

    @property
    def has_batches(self) -> bool:
        return bool(self._inbox or self._backlog)

    def offer(self, write: Write) -> None:
        # A batch that is sent just as the process starts can come twice.
        if write.number > self._last_number:
            self._last_number = write.number
            self._inbox.append(write)

    def adopt(self, database: Database) -> None:
        self.store, self.secret = Store(database, self._daemon, self._options), database.secret

    def step(self, now: float) -> bool:
        """Returns whether there is more to do at once."""
        arrived, busy = self._take_inbox(), False
        if self.stand_in:
            with self._noting_faults(now):
                self.stand_in.writer.write(_batches(arrived))
                busy = self.stand_in.tend(now)
        if not 0 < self._retry_due - now <= RETRY_SECONDS:
            with self._noting_faults(now):
                busy |= self._write(now)
        return busy

    def _take_inbox(self) -> list[Write]:
        for write in (arrived := [self._inbox.popleft() for _ in range(len(self._inbox))]):
            # While the store is well, a backlog is only late, and the daemon bounds it.
            if self.problem and self._backlog_bytes > messages.MOST_QUEUED_BYTES:
                self.totals["dropped"] += 1
                self._on_done([write.number])
            else:
                self._backlog.append(write)
                self._backlog_bytes += len(write.batch)
        return arrived

    def _write(self, now: float) -> bool:
        if self.store is None or (self._retry_due and not self.store.database.in_memory):
            # Anew, since it may have been replaced. An open connection would pass on its state.
            if self.store:
                self.store.database.release()
            self.adopt(Database(self._options.place))
        assert self.store is not None
        self._retry_due = 0.0
        if not self.store.database.is_in_place():
            self._stand_by()
            self.lose(now, "its file was deleted or replaced")
            raise UserError("its file is gone")
        if self._backlog:
            self._write_some(self.store)
        if self._backlog:
            return True
        busy = self.store.tend(now)
        self.totals["gaps"] += (dropped := self.totals["dropped"]) > self._dropped_when_whole
        self.problem, self.stand_in, self._dropped_when_whole = None, None, dropped
        return busy

    def _write_some(self, store: Store) -> None:
        """Many batches in one transaction, unless one of them is bad."""
        writes, batches, weight = [], [], 0
        try:
            for write in self._backlog:
                writes.append(write)
                batches.append(batch := blobs.load(write.batch, Batch))
                weight += len(write.batch) + _BYTES_A_CALL * len(batch.calls)
                if weight > _BYTES_A_TRANSACTION or write.number <= self._last_suspect:
                    break
            self.totals["refused"] += store.writer.write_once(batches)
        except Exception as fault:
            if isinstance(fault, FAULTS) and not isinstance(fault, BAD_CONTENT):
                raise
            if len(writes) > 1:
                self._last_suspect = writes[-1].number
                return
            # What the store refuses for its content would hold up all behind it for ever.
            self.totals["dropped"] += 1
            self._pop(writes)
            raise
        self._pop(writes)

    def _pop(self, writes: list[Write]) -> None:
        for _ in writes:
            self._backlog_bytes -= len(self._backlog.popleft().batch)
        self._on_done([write.number for write in writes])

    @contextlib.contextmanager
    def _noting_faults(self, now: float) -> Iterator[None]:
        try:
            yield
        except Exception as fault:
            log.debug("history failed", exc_info=True)
            self.totals["errors"] += 1
            self.problem = explain(fault) if isinstance(fault, FAULTS) else type(fault).__name__
            self._retry_due = now + RETRY_SECONDS
            self._stand_by()
            if is_damage(fault, place := self._options.place):
                with contextlib.suppress(OSError):
                    self.lose(now, f"it was damaged, and is now {set_aside(place, now).name}")

    def lose(self, now: float, cause: str) -> None:
        log.error("history was lost, and begins anew: %s", cause)
        self.loss = now, cause
        self.totals["gaps"] += 1
        if self.store and not self.store.database.in_memory:
            self.store.database.release()
            self.store = None

    def _stand_by(self) -> None:
        if self.stand_in is None:
            stand_in = Store(Database(OFF), self._daemon, self._options)
            with contextlib.suppress(*FAULTS):
                stand_in.writer.write(_batches(self._backlog))
            self.stand_in = stand_in
            self.totals["gaps"] += 1


def _batches(writes: Iterable[Write]) -> Iterator[Batch]:
    return (blobs.load(write.batch, Batch) for write in writes)
