"""The daemon's side of history. It records calls, and a process of its own stores them.

A batch is kept here until that process has written it, so none is lost if the process ends.
"""

import asyncio
import contextlib
import itertools
import logging
import math
import secrets
import socket
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from typing import Any

from qoemon.export.ids import CallIds
from qoemon.export.status import HistoryHealth, Status
from qoemon.history import blobs, messages, spool
from qoemon.history.batch import Batch, entries_of
from qoemon.history.dimensions import Dimensions
from qoemon.history.messages import Answer, Ask, Done, Health, Started, Unreadable, Write
from qoemon.history.options import Options
from qoemon.history.packed import Packed
from qoemon.history.process import Owner, WorkerProcess
from qoemon.history.recorder import Recorder
from qoemon.people import Stream
from qoemon.windows import Update

_START_SECONDS, _LOSS_SHOWN_SECONDS = 20, 3600
_WINDOWS_A_BATCH = 4000
log = logging.getLogger("qoemon")


class HistoryService:
    """`greeting`, `receive` and `process_ended` run on a thread. No field is written by both."""

    def __init__(
        self,
        options: Options,
        now: Callable[[], float] = time.time,
        dimensions: Dimensions | None = None,
        make_process: Callable[[Owner], WorkerProcess] = WorkerProcess,
    ) -> None:
        self.options, self.now, self.started = options, now, now()
        self.dimensions = dimensions or Dimensions(socket.gethostname())
        self._numbers = itertools.count()
        self._unwritten: dict[int, bytes] = {}
        self._asked: dict[int, Future[Any]] = {}
        self._offered_bytes = self._done_bytes = 0
        self._turned_away = self._gaps = 0
        self._health, self._earlier_totals = Health(Counter()), Counter[str]()
        self._loss = -math.inf, ""
        self._start, self._is_restart = Started(secrets.token_bytes(16)), False
        self._has_started = threading.Event()
        self.process = make_process(self)
        self.process.start()
        if not self._has_started.wait(_START_SECONDS):
            self.process.kill()
            self._has_started.wait(1)
        self.id_key = self._start.id_key
        """For the engine's ids. It is the last run's, if the store answers at the start."""
        self.call_ids = CallIds(self._start.interrupted, now())
        self.remembered = dict(self._start.remembered)
        self._recorder = self._new_recorder()
        self._spooled = dict(spool.claim(options.place))
        self._last_spooled = -1
        for data in itertools.chain(*self._spooled.values()):
            self._last_spooled = self._send(data)

    def _new_recorder(self) -> Recorder:
        return Recorder(self.call_ids, self.dimensions, self.id_key.hex())

    def greeting(self) -> list[object]:
        offset, level = self.now() - time.monotonic(), log.getEffectiveLevel()
        start = messages.Start(self.options, self._start.id_key, self._is_restart, offset, level)
        return [start, *itertools.starmap(Write, self._unwritten.copy().items())]

    def receive(self, message: object) -> None:
        match message:
            case Started() if not self._is_restart:
                self._start = message
                self._has_started.set()
            case Done(numbers):
                self._done_bytes += sum(len(self._unwritten.pop(n, b"")) for n in numbers)
            case Health():
                self._health = message._replace(totals=self._earlier_totals + message.totals)
                self._loss = message.loss or self._loss
            case Answer(number, result, fault) if asked := self._asked.pop(number, None):
                asked.set_exception(fault) if fault else asked.set_result(result)
            case logging.LogRecord():
                log.handle(message)

    def process_ended(self) -> None:
        self._earlier_totals = totals = self._health.totals + Counter(restarts=1)
        self._health = self._health._replace(totals=totals, problem="its process ended")
        self._is_restart = True
        self._has_started.set()
        for number in list(self._asked):
            self._asked.pop(number).set_exception(Unreadable("its process ended"))

    @contextlib.asynccontextmanager
    async def running(self, status: Status) -> AsyncIterator[None]:
        async def keep_ticking() -> None:
            while True:
                await asyncio.sleep(1)
                self.tick(status)

        ticker = asyncio.create_task(keep_ticking())
        try:
            yield
        finally:
            ticker.cancel()
            await asyncio.to_thread(self.close)

    def close(self) -> None:
        """What cannot be written now is kept on disk for the next daemon."""
        self._flush()
        self.process.stop()
        if batches := list(self._unwritten.copy().values()):
            key = self._health.secret or secrets.token_bytes(32)
            spool.keep(self.options.place, batches, None if self.options.keeps_names else key)
            self._unwritten.clear()
        self._drop_spooled()

    def _drop_spooled(self) -> None:
        while self._spooled:
            self._spooled.popitem()[0].unlink(missing_ok=True)

    def apply(self, update: Update) -> None:
        held = self._recorder.held
        # An entry of the journal must hold no window later than the end of a call in it.
        if held and update.windows and update.windows["end"].max() > self._recorder.time:
            self.send_windows()
        self._offer(self._recorder.take(update, self.now()))
        if sum(map(len, held)) >= _WINDOWS_A_BATCH:
            self.send_windows()

    def send_windows(self) -> None:
        """Those of many updates at once, since each entry of the journal has a price."""
        if held := self._recorder.held:
            self._offer(Batch(entries=list(entries_of(Packed.join(held).without_unknown()))))
            held.clear()

    def end_timeline(self, last: Update) -> None:
        """For when the clock steps, after which no time that is waited for may come."""
        self._flush(last.ended)
        self._recorder = self._new_recorder()

    def _flush(self, ended: Sequence[Stream] = ()) -> None:
        """Failed joins stop waiting for their streams."""
        self._offer(self._recorder.take(Update(list(ended)), math.inf))
        self.send_windows()

    def _offer(self, batch: Batch | None) -> None:
        if batch and self._offered_bytes - self._done_bytes > 2 * messages.MOST_QUEUED_BYTES:
            self._turned_away += 1
        elif batch:
            self._send(blobs.dump(batch))

    def _send(self, data: bytes) -> int:
        self._offered_bytes += len(data)
        self._unwritten[number := next(self._numbers)] = data
        self.process.send(Write(number, data))
        return number

    def ask(self, function: str, *arguments: object) -> Future[Any]:
        """Runs a function in history's process. It may fail with `Unreadable`."""
        answer = Future[Any]()
        answer.set_running_or_notify_cancel()
        self._asked[number := next(self._numbers)] = answer
        self.process.send(Ask(number, function, arguments))
        return answer

    def tick(self, status: Status) -> None:
        self.apply(Update([]))
        self.send_windows()
        self.process.send(messages.Tick(self.now() - time.monotonic()))
        health, queued_bytes = self._health, self._offered_bytes - self._done_bytes
        totals = health.totals
        # Once batches are taken again, a store that missed some must learn who the streams are.
        gaps = totals["gaps"] + self._turned_away
        if gaps > self._gaps and queued_bytes < 1.5 * messages.MOST_QUEUED_BYTES:
            self._gaps = gaps
            self._recorder.describe_again()
        if self._spooled and min(self._unwritten.copy(), default=math.inf) > self._last_spooled:
            self._drop_spooled()
        problem = "its process does not answer" if self.process.is_silent else health.problem
        status.history = HistoryHealth(not problem, totals["errors"], queued_bytes)
        self._give_notice(status, problem)
        self._count(status, totals)

    def _give_notice(self, status: Status, problem: str | None) -> None:
        text = f"History is not being saved ({problem}). Calls are still scored."
        status.notices.set("history", text if problem else None)
        when, cause = self._loss
        text = f"Earlier history was lost, and it has begun anew: {cause}."
        status.notices.set(
            "history_lost", text if self.now() < when + _LOSS_SHOWN_SECONDS else None
        )
        for name, (problem, waiting) in self._health.deliveries.items():
            text = f"Events are not reaching the {name} receiver ({problem}). They wait."
            status.notices.set(name, text if problem else None)
            status.events_waiting[name] = waiting

    def _count(self, status: Status, totals: Counter[str]) -> None:
        counters, drops = status.counters, status.counters.drops
        counters.stage_seconds["history_process"] = totals["cpu_microseconds"] / 1e6
        counters.restarts["history"] = totals["restarts"]
        drops["too_many_values"] = self.dimensions.refused
        drops["history_queue_full"] = totals["dropped"] + self._turned_away
        drops["history_too_much"] = totals["refused"] + self._recorder.connections.refused
        for reason in (f"{each.name}_backlog_full" for each in self.options.receivers):
            drops[reason] = totals[reason]
