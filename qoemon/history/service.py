"""The daemon's history. A thread writes it, and nothing that befalls the store stops scoring."""

import asyncio
import contextlib
import hashlib
import hmac
import math
import secrets
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence

import sqlalchemy as sql

from qoemon.export.ids import CallIds
from qoemon.export.status import HistoryHealth, Status
from qoemon.history.database import FAULTS, Database
from qoemon.history.delivery import Delivery
from qoemon.history.dimensions import Dimensions
from qoemon.history.finding import SETTLED_SECONDS
from qoemon.history.loading import interrupted
from qoemon.history.meetings import RESUME_SECONDS
from qoemon.history.queue_writer import QueueWriter
from qoemon.history.reading import Reader
from qoemon.history.recorder import Recorder
from qoemon.history.retention import Limits
from qoemon.history.schema import seats
from qoemon.history.statements import REPLACE, insert
from qoemon.history.writing import Policy
from qoemon.people import Remembered, Stream
from qoemon.windows import Update

_WRITE_EVERY_SECONDS, _STUCK_SECONDS = 0.5, 20
_OPEN_SECONDS, _CLOSE_SECONDS = 5, 3
_MOST_SEATS, _LOSS_SHOWN_SECONDS = 64, 3600


class HistoryService:
    def __init__(
        self,
        place: str,
        limits: Limits,
        keeps_names: bool,
        now: Callable[[], float] = time.time,
        *,
        listen: str = "",
        dimensions: Dimensions | None = None,
        shared_rooms: bool = True,
        deliveries: Sequence[Delivery] = (),
    ) -> None:
        self.now, self.started = now, now()
        self._seat = socket.socket(socket.AF_UNIX)
        self.id_key = secrets.token_bytes(16)
        """For the engine's ids. It is the last run's, if the store answers at the start."""
        self.call_ids, self.remembered = CallIds(), dict[str, Remembered]()
        self.dimensions = dimensions or Dimensions(socket.gethostname())
        if database := _opened_soon(place):
            with contextlib.suppress(*FAULTS):
                self._take_seat(database, listen)
                with database.reading() as connection:
                    since = now() - RESUME_SECONDS - SETTLED_SECONDS
                    left, self.remembered = interrupted(connection, self._daemon, since)
                self.call_ids = CallIds(left, now())
        self.deliveries = deliveries
        policy = Policy(keeps_names, shared_rooms, tuple(it.receiver.name for it in deliveries))
        self.queue_writer = QueueWriter(place, self._daemon, policy, limits)
        self.queue_writer.take_spooled()
        if database:
            self.queue_writer.adopt(database)
        else:
            self.queue_writer.stand_by()
        self._recorder = self._new_recorder()
        self._gaps, self._busy_since = 0, math.inf
        self._stop = threading.Event()

    @property
    def _daemon(self) -> str:
        return hashlib.blake2b(self.id_key, digest_size=8).hexdigest()

    def _new_recorder(self) -> Recorder:
        return Recorder(self.call_ids, self.dimensions, self.id_key.hex())

    def _take_seat(self, database: Database, listen: str) -> None:
        """Daemons that share a store differ by host, and on one host by their seat.

        Each takes the seat that its `listen` address last had, or else the first that is free.
        """
        host = socket.gethostname() if database.shared else ""
        own = sql.select(seats.c.seat).where(seats.c.host == host, seats.c.listen == listen)
        with database.reading() as connection:
            earlier = connection.scalars(own.order_by(seats.c.seat)).all()
        for seat in (*earlier, *range(_MOST_SEATS)):
            key = hmac.digest(database.secret, f"{host}/{seat}".encode(), "sha256")
            with contextlib.suppress(OSError):
                self._seat.bind(f"\0qoemon-history-{key[16:].hex()}")
                self.id_key = key[:16]
                break
        with database.writing() as connection:
            insert(connection, seats, [{"host": host, "seat": seat, "listen": listen}], REPLACE)

    @contextlib.asynccontextmanager
    async def running(self, status: Status) -> AsyncIterator[None]:
        async def keep_ticking() -> None:
            while True:
                await asyncio.sleep(1)
                self.tick(status)

        (thread := threading.Thread(target=self._run, name="history", daemon=True)).start()
        for each in self.deliveries:
            arguments = (self.database, self.now, self._stop)
            threading.Thread(target=each.run, args=arguments, name="events", daemon=True).start()
        ticker = asyncio.create_task(keep_ticking())
        try:
            yield
        finally:
            ticker.cancel()
            self._flush()
            self._stop.set()
            await asyncio.to_thread(thread.join, _CLOSE_SECONDS)
            if thread.is_alive():
                self.queue_writer.spool()

    def _run(self) -> None:
        busy = False
        while not self._stop.wait(0 if busy else _WRITE_EVERY_SECONDS):
            self._busy_since = time.monotonic()
            busy = self.queue_writer.step(self.now())
            self._busy_since = math.inf
        self.close()

    def close(self) -> None:
        writer = self.queue_writer
        while writer.queued_bytes and (writer.step(self.now()) or not writer.problem):
            pass
        writer.spool()
        if writer.store:
            with contextlib.suppress(*FAULTS):
                if not (writer.problem or writer.store.database.in_memory):
                    writer.store.finish(time.monotonic() + _CLOSE_SECONDS / 2)
            writer.store.database.close()
        self._seat.close()

    def apply(self, update: Update) -> None:
        if self._gaps != (gaps := self.queue_writer.gaps):
            self._gaps = gaps
            self._recorder.describe_again()
        if batch := self._recorder.take(update, self.now()):
            self.queue_writer.offer(batch)

    def end_timeline(self, last: Update) -> None:
        """For when the clock steps, after which no time that is waited for may come."""
        self._flush(last.ended)
        self._recorder = self._new_recorder()

    def _flush(self, ended: Sequence[Stream] = ()) -> None:
        """Failed joins stop waiting for their streams."""
        if batch := self._recorder.take(Update(list(ended)), math.inf):
            self.queue_writer.offer(batch)

    def tick(self, status: Status) -> None:
        self.apply(Update([]))
        queue_writer, stuck = (
            self.queue_writer,
            time.monotonic() - self._busy_since > _STUCK_SECONDS,
        )
        problem = "it does not answer" if stuck else queue_writer.problem
        text = f"History is not being saved ({problem}). Calls are still scored."
        status.notices.set("history", text if problem else None)
        when, cause = queue_writer.loss or (-math.inf, "")
        text = f"Earlier history was lost, and it has begun anew: {cause}."
        status.notices.set(
            "history_lost", text if self.now() < when + _LOSS_SHOWN_SECONDS else None
        )
        status.counters.drops["too_many_values"] = self.dimensions.refused
        for each in self.deliveries:
            name = each.receiver.name
            text = f"Events are not reaching the {name} receiver ({each.problem}). They wait."
            status.notices.set(name, text if each.problem else None)
            status.events_waiting[name] = each.waiting
            status.counters.drops[f"{name}_backlog_full"] = each.dropped
        status.history = HistoryHealth(not problem, queue_writer.errors, queue_writer.queued_bytes)
        status.counters.drops["history_queue_full"] = queue_writer.dropped
        status.counters.drops["history_too_much"] = (
            queue_writer.refused + self._recorder.connections.refused
        )

    def database(self) -> Database | None:
        """The store itself, and not what stands in for it."""
        return store.database if (store := self.queue_writer.store) else None

    def readers(self, named: bool) -> list[Reader]:
        """There is always one. The one with the latest changes is first."""
        stores = filter(None, (self.queue_writer.stand_in, self.queue_writer.store))
        return [Reader(store.database, self.now(), named) for store in stores]


def _opened_soon(place: str) -> Database | None:
    """If it fails, the writing thread will meet the fault again, and report it."""
    opened: list[Database] = []

    def open_it() -> None:
        with contextlib.suppress(*FAULTS):
            opened.append(Database(place))

    (opener := threading.Thread(target=open_it, daemon=True)).start()
    opener.join(_OPEN_SECONDS)
    return opened[0] if opened else None
