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
from collections.abc import AsyncIterator, Callable

from qoemon.export.ids import CallIds
from qoemon.export.status import HistoryHealth, Status
from qoemon.history.database import FAULTS, Database
from qoemon.history.loading import interrupted
from qoemon.history.queue_writer import QueueWriter
from qoemon.history.reading import Reader
from qoemon.history.recorder import Recorder
from qoemon.history.retention import Limits
from qoemon.people import Remembered
from qoemon.windows import Update

RESUME_SECONDS = 600
"""A call stays one through a restart that takes no longer."""
_WRITE_EVERY_SECONDS, _STUCK_SECONDS = 0.5, 20
_OPEN_SECONDS, _CLOSE_SECONDS = 5, 3
_MOST_SEATS = 64


class HistoryService:
    def __init__(
        self, place: str, limits: Limits, keeps_names: bool, now: Callable[[], float] = time.time
    ) -> None:
        self.now, self.started = now, now()
        self._seat = socket.socket(socket.AF_UNIX)
        database = _opened_soon(place)
        self.id_key = self._own_key(database) if database else secrets.token_bytes(16)
        """For the engine's ids. It is the last run's, if the store answers at the start."""
        gateway = hashlib.blake2b(self.id_key, digest_size=8).hexdigest()
        self.queue_writer, self.call_ids = (
            QueueWriter(place, gateway, keeps_names, limits),
            CallIds(),
        )
        self.remembered: dict[str, Remembered] = {}
        if database:
            self.queue_writer.adopt(database)
            with contextlib.suppress(*FAULTS), database.reading() as connection:
                left, self.remembered = interrupted(connection, gateway, now() - RESUME_SECONDS)
                self.call_ids = CallIds(left, now())
        else:
            self.queue_writer.stand_by()
        self._recorder = Recorder(self.call_ids)
        self._gaps, self._busy_since = 0, math.inf
        self._stop = threading.Event()

    def _own_key(self, database: Database) -> bytes:
        """Daemons that share a store differ by host, and on one host by the first free seat."""
        host = socket.gethostname() if database.shared else ""
        for seat in range(_MOST_SEATS):
            key = hmac.digest(database.secret, f"{host}/{seat}".encode(), "sha256")
            with contextlib.suppress(OSError):
                self._seat.bind(f"\0qoemon-history-{key[16:].hex()}")
                break
        return key[:16]

    @contextlib.asynccontextmanager
    async def running(self, status: Status) -> AsyncIterator[None]:
        async def keep_ticking() -> None:
            while True:
                await asyncio.sleep(1)
                self.tick(status)

        (thread := threading.Thread(target=self._run, name="history", daemon=True)).start()
        ticker = asyncio.create_task(keep_ticking())
        try:
            yield
        finally:
            ticker.cancel()
            self._stop.set()
            await asyncio.to_thread(thread.join, _CLOSE_SECONDS)

    def _run(self) -> None:
        busy = False
        while not self._stop.wait(0 if busy else _WRITE_EVERY_SECONDS):
            self._busy_since = time.monotonic()
            busy = self.queue_writer.step(self.now())
            self._busy_since = math.inf
        self.close()

    def close(self) -> None:
        while self.queue_writer.queued_bytes and (
            self.queue_writer.step(self.now()) or not self.queue_writer.problem
        ):
            pass
        if self.queue_writer.store:
            self.queue_writer.store.database.close()
        self._seat.close()

    def apply(self, update: Update) -> None:
        if self._gaps != (gaps := self.queue_writer.gaps):
            self._gaps = gaps
            self._recorder.tell_all_again()
        if news := self._recorder.take(update, self.now()):
            self.queue_writer.offer(news)

    def end_timeline(self, last: Update) -> None:
        """For when the clock steps, after which no time that is waited for may come."""
        if news := self._recorder.take(last, math.inf):
            self.queue_writer.offer(news)
        self._recorder = Recorder(self.call_ids)

    def tick(self, status: Status) -> None:
        self.apply(Update([]))
        queue_writer, stuck = (
            self.queue_writer,
            time.monotonic() - self._busy_since > _STUCK_SECONDS,
        )
        problem = "it does not answer" if stuck else queue_writer.problem
        text = f"History is not being saved ({problem}). Calls are still scored."
        status.notices.set("history", text if problem else None)
        status.history = HistoryHealth(not problem, queue_writer.errors, queue_writer.queued_bytes)
        status.counters.drops["history_queue_full"] = queue_writer.dropped
        status.counters.drops["history_too_much"] = (
            queue_writer.refused + self._recorder.connections.refused
        )

    def readers(self, named: bool) -> list[Reader]:
        """There is always one. The one with the latest news is first."""
        stores = filter(None, (self.queue_writer.stand_in, self.queue_writer.store))
        return [Reader(store.database, self.now(), named) for store in stores]


def _opened_soon(place: str) -> Database | None:
    """If it fails, the scribe will meet the fault again, and tell of it."""
    opened: list[Database] = []

    def open_it() -> None:
        with contextlib.suppress(*FAULTS):
            opened.append(Database(place))

    (opener := threading.Thread(target=open_it, daemon=True)).start()
    opener.join(_OPEN_SECONDS)
    return opened[0] if opened else None
