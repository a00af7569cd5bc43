"""History's process. It writes the store, sends events and answers the API's questions."""

import contextlib
import ctypes
import hashlib
import hmac
import logging
import logging.handlers
import math
import os
import pkgutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from types import SimpleNamespace

import sqlalchemy as sql

from qoemon.allocator import tune_for_batches
from qoemon.history.database import FAULTS, Database, explain
from qoemon.history.delivery import Delivery
from qoemon.history.filters import UnknownKey
from qoemon.history.finding import SETTLED_SECONDS
from qoemon.history.loading import interrupted
from qoemon.history.meetings import RESUME_SECONDS
from qoemon.history.messages import (
    Answer,
    Ask,
    Done,
    Health,
    Start,
    Started,
    Stop,
    Tick,
    Unreadable,
    Write,
)
from qoemon.history.queue_writer import QueueWriter
from qoemon.history.reading import Reader
from qoemon.history.schema import seats
from qoemon.history.statements import REPLACE, insert
from qoemon.state import OFF

_STUCK_SECONDS = 20
_OPEN_SECONDS, _FINISH_SECONDS, _MOST_SEATS = 4, 1.5, 64
_PR_SET_PDEATHSIG = 1
log = logging.getLogger("qoemon")


class Worker:
    def __init__(
        self,
        start: Start,
        seat: socket.socket,
        now: Callable[[], float],
        send: Callable[[object], None],
    ) -> None:
        self.options, self.now, self._send = start.options, now, send
        options, started = start.options, Started(start.id_key)
        if (database := _opened_soon(options.place)) and not start.is_restart:
            with contextlib.suppress(*FAULTS):
                started = Started(key := _take_seat(database, seat, options.listen) or start.id_key)
                with database.reading() as connection:
                    since = now() - RESUME_SECONDS - SETTLED_SECONDS
                    started = Started(key, *interrupted(connection, _daemon(key), since))
        self.deliveries = [Delivery(it, options) for it in options.receivers]
        self.queue_writer = QueueWriter(
            options, _daemon(started.id_key), database, lambda numbers: send(Done(numbers))
        )
        if start.is_restart and options.place == OFF:
            self.queue_writer.lose(now(), "it was kept in the memory of a process that ended")
        self._busy_since = math.inf
        send(started)

    def keep_writing(self, wake: threading.Event, stop: threading.Event) -> None:
        busy = False
        while (busy or wake.wait()) and not stop.is_set():
            wake.clear()
            self._busy_since = time.monotonic()
            busy = self.queue_writer.step(self.now())
            self._busy_since = math.inf
            busy |= stop.is_set()

    def close(self) -> None:
        writer = self.queue_writer
        while writer.has_batches and (writer.step(self.now()) or not writer.problem):
            pass
        if writer.store:
            with contextlib.suppress(*FAULTS):
                if not (writer.problem or writer.store.database.in_memory):
                    writer.store.finish(time.monotonic() + _FINISH_SECONDS)
            writer.store.database.close()

    def report(self) -> None:
        writer, stuck = self.queue_writer, time.monotonic() - self._busy_since > _STUCK_SECONDS
        totals = writer.totals.copy()
        totals.update({f"{it.receiver.name}_backlog_full": it.dropped for it in self.deliveries})
        totals["cpu_microseconds"] = time.process_time_ns() // 1000
        deliveries = {it.receiver.name: (it.problem, it.waiting) for it in self.deliveries}
        problem = "it does not answer" if stuck else writer.problem
        self._send(Health(totals, problem, writer.loss, deliveries, writer.secret))

    def answer(self, ask: Ask) -> None:
        try:
            answer = Answer(ask.number, pkgutil.resolve_name(ask.function)(self, *ask.arguments))
        except (UnknownKey, Unreadable) as fault:
            answer = Answer(ask.number, None, fault)
        except FAULTS as fault:
            answer = Answer(ask.number, None, Unreadable(explain(fault)))
        except Exception as fault:
            log.exception("history could not be read")
            answer = Answer(ask.number, None, Unreadable(type(fault).__name__))
        self._send(answer)

    def database(self) -> Database | None:
        """The store itself, and not what stands in for it."""
        return store.database if (store := self.queue_writer.store) else None

    def readers(self, named: bool) -> list[Reader]:
        """There is always one. The one with the latest changes is first."""
        stores = filter(None, (self.queue_writer.stand_in, self.queue_writer.store))
        return [Reader(store.database, self.now(), named) for store in stores]


def _daemon(id_key: bytes) -> str:
    return hashlib.blake2b(id_key, digest_size=8).hexdigest()


def _take_seat(database: Database, seat_socket: socket.socket, listen: str) -> bytes | None:
    """Daemons that share a store differ by host, and on one host by their seat.

    Each takes the seat that its `listen` address last had, or else the first that is free.
    Returns that seat's key for the engine's ids.
    """
    host = socket.gethostname() if database.shared else ""
    own = sql.select(seats.c.seat).where(seats.c.host == host, seats.c.listen == listen)
    with database.reading() as connection:
        earlier = connection.scalars(own.order_by(seats.c.seat)).all()
    for seat in (*earlier, *range(_MOST_SEATS)):
        key = hmac.digest(database.secret, f"{host}/{seat}".encode(), "sha256")
        try:
            seat_socket.bind(f"\0qoemon-history-{key[16:].hex()}")
        except OSError:
            continue
        with contextlib.suppress(*FAULTS), database.writing() as connection:
            insert(connection, seats, [{"host": host, "seat": seat, "listen": listen}], REPLACE)
        return key[:16]
    return None


def _opened_soon(place: str) -> Database | None:
    """If it fails, the writing thread will meet the fault again, and report it."""
    opened: list[Database] = []

    def open_it() -> None:
        with contextlib.suppress(*FAULTS):
            opened.append(Database(place))

    (opener := threading.Thread(target=open_it, daemon=True)).start()
    opener.join(_OPEN_SECONDS)
    return opened[0] if opened else None


def main(link: Connection, seat: socket.socket) -> None:
    # Even a process that is stopped or stuck then ends with the daemon.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # A service manager may signal all of the daemon's processes, and the daemon still needs this.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.nice(5)  # Batches can wait for a busy core, and packets cannot.
    turn, wake, stop = threading.Lock(), threading.Event(), threading.Event()
    start = link.recv()
    clock_offset = start.clock_offset

    def send(message: object) -> None:
        with turn:
            link.send(message)

    def write_until_stopped() -> None:
        try:
            worker.keep_writing(wake, stop)
            worker.close()
        finally:
            os._exit(not stop.is_set())

    log.addHandler(logging.handlers.QueueHandler(SimpleNamespace(put_nowait=send)))
    log.setLevel(start.log_level)
    worker = Worker(start, seat, lambda: time.monotonic() + clock_offset, send)
    tune_for_batches()
    threading.Thread(target=write_until_stopped).start()
    for each in worker.deliveries:
        threading.Thread(target=each.run, args=(worker.database, worker.now, stop)).start()
    reading, report_due = ThreadPoolExecutor(), 0.0
    while True:
        if time.monotonic() >= report_due:
            worker.report()
            report_due = time.monotonic() + 1
        match link.recv() if link.poll(report_due - time.monotonic()) else None:
            case Write() as write:
                worker.queue_writer.offer(write)
            case Ask() as ask:
                reading.submit(worker.answer, ask)
            case Tick(offset):
                clock_offset = offset
                wake.set()
            case Stop():
                stop.set()
                wake.set()


if __name__ == "__main__":
    try:
        main(Connection(int(sys.argv[1])), socket.socket(fileno=int(sys.argv[2])))
    except (EOFError, ConnectionError):  # The daemon is gone.
        pass
    except Exception:
        log.exception("history's process failed")
    finally:
        os._exit(1)
