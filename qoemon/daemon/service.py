"""Runs the daemon until it is told to stop."""

import asyncio
import contextlib
import logging
import math
import signal
import time
from collections.abc import Callable, Coroutine
from typing import Any

import uvloop

from qoemon.allocator import tune_for_batches
from qoemon.clock import Clock
from qoemon.config import Settings
from qoemon.counters import Counters
from qoemon.daemon.assembly import engine_options, make_sources
from qoemon.daemon.capacity import Capacity
from qoemon.daemon.diagnostics import Diagnostics
from qoemon.daemon.history import make_history
from qoemon.daemon.listening import listening
from qoemon.daemon.supervisor import Supervisor
from qoemon.daemon.wall_clock import follow_step, shifted
from qoemon.engine import Engine
from qoemon.engine.engine import PLACING
from qoemon.engine.queue import STEP_SECONDS
from qoemon.errors import UserError
from qoemon.export import whois
from qoemon.export.api import make_app
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.joins import Joins
from qoemon.export.status import Status
from qoemon.history import api, insights_api
from qoemon.history.filters import OPEN_KEYS
from qoemon.http import serving
from qoemon.inputs import Missed, Stalled
from qoemon.notices import Notices
from qoemon.pictures.live import LivePictures
from qoemon.scoring.scorer import Scorer
from qoemon.sources.base import Inlet

DEAF_SECONDS = 30.0
"""A source that has been down this long makes the daemon unhealthy, and not only unready."""
_INPUT_LAG_SECONDS = 0.2
"""Sources hand over in batches, so the engine's time runs this far behind."""
_LATE_SECONDS, _EARLY_SECONDS = 0.1, 0.01
"""A source may be this late, since windows have a grace. A timer may wake this early."""
_BUSY_SECONDS, _BREATH_SECONDS = 0.01, 0.001
"""The engine works this long at a stretch, and then the sources and the scrape port may."""
_TIMER_SECONDS = 0.003
"""A timer is this late even on an idle machine."""
_STALL_SECONDS = 2.0
_REPOST_SECONDS = 6.0
"""By then a browser has posted again what found no listener."""
_KEPT_SECONDS = {"client": 25.0, "janus": 25.0, "mediasoup": 5.0}
"""After a longer stall, some of what was to be posted is gone, or is too old to be read."""
log = logging.getLogger("qoemon")


class Daemon:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        counters, budget = Counters(), settings.picture_budget_cores
        self._pictures = LivePictures(budget, settings.picture_model, counters) if budget else None
        scorer = Scorer(settings.narx_model)
        self.history = make_history(settings, clock := Clock())
        options = engine_options(settings, self.history)
        self._engine = Engine(scorer, options, counters, self._pictures)
        self._capacity = Capacity(shedding := self._engine.shedding)
        self.inlet = Inlet(
            self._engine.take,
            clock,
            counters,
            Notices(),
            self._engine.watched,
            shedding.sheds,
            shedding.flows,
        )
        sources = make_sources(settings, self.inlet, self._pictures)
        if not sources:
            raise UserError(
                "nothing to listen to: set rtp, capture, hep, janus_events, mediasoup,"
                " client_stats or whep"
            )
        self.supervisors = [Supervisor(source, self.inlet) for source in sources]
        names = [source.name for source in sources]
        counters.start_at_zero(names)
        token = settings.operator_token.get_secret_value() if settings.operator_token else None
        self.status = Status(
            Board(settings.max_stream_series),
            Fleet(names),
            counters,
            self.inlet.notices,
            settings.show_identities and token is None,
            budget,
            lambda: self._pictures.cpu_seconds if self._pictures else 0.0,
            self._sources_up,
            self._health_problem,
            self.history.call_ids,
            token,
            lag_seconds=lambda: max(clock.now() - self.inlet.pace.engine_time, 0.0),
            listening=listening(settings),
            public_keys=(*OPEN_KEYS, *settings.public_tags),
            joins=Joins(names, settings.public_tags, self.history.dimensions.value),
        )

    async def run(self, meanwhile: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """Serves until `meanwhile`, which starts once the sources have, returns."""
        listen, app = self._settings.listen, make_app(self.status)
        api.add_routes(app, self.history, self.status)
        insights_api.add_routes(app, self.history, self.status)
        try:
            async with (
                self.history.running(self.status),
                serving(app, listen, "HTTP", self.inlet.counters),
                whois.answering(self.status.board, listen.port),
                asyncio.TaskGroup() as group,
            ):
                tasks = [group.create_task(each.run()) for each in self.supervisors]
                tasks.append(group.create_task(self._keep_scoring()))
                for supervisor in self.supervisors:
                    await supervisor.tried.wait()
                log.info(
                    "serving http://%s/ with sources %s", listen, ", ".join(self._sources_up())
                )
                await meanwhile()
                for task in tasks:
                    task.cancel()
        except* UserError as errors:
            raise errors.exceptions[0] from None
        finally:
            if self._pictures is not None:
                self._pictures.close()

    async def _keep_scoring(self) -> None:
        clock, pace, diagnostics = self.inlet.clock, self.inlet.pace, Diagnostics(self.status)
        self._ran_at = pace.engine_time = watch_due = clock.now()
        self._cpu_seconds, self._stretch_seconds = time.thread_time(), _BUSY_SECONDS
        while True:
            complete = pace.complete_until(self._ran_at) + _LATE_SECONDS
            until = min(self._ran_at - _INPUT_LAG_SECONDS + _EARLY_SECONDS, complete)
            # A backlog is taken bit by bit, and its sources refill the queue meanwhile.
            await self._advance(min(until, pace.engine_time + 1))
            if self._ran_at >= watch_due:
                watch_due = math.floor(self._ran_at) + 1
                diagnostics.tick()
                follow_step(clock, self.status, self.history)
            # Until just after the engine's next step can be taken.
            since_step = (clock.now() - _INPUT_LAG_SECONDS + _EARLY_SECONDS) % STEP_SECONDS
            wait = STEP_SECONDS - since_step + _EARLY_SECONDS
            await self._rest(_BREATH_SECONDS if pace.engine_time < until else wait)

    async def _advance(self, until: float) -> None:
        clock, since = self.inlet.clock, time.thread_time()
        for update in self._engine.advance(until):
            stage = "scoring" if update.windows else "placing" if update is PLACING else "counting"
            since = self._charge(stage, since)
            if update.windows or update.ended or update.connections:
                self.status.apply(shown := shifted(update, clock.shift))
                since = self._charge("export", since)
                self.history.apply(shown)
                since = self._charge("history", since)
            if clock.now() > self._ran_at + self._stretch_seconds:
                await self._rest(_BREATH_SECONDS)
                since = time.thread_time()
        self._capacity.move_on(until - self.inlet.pace.engine_time)
        self.inlet.pace.engine_time = until

    def _charge(self, stage: str, since: float) -> float:
        self.inlet.counters.stage_seconds[stage] += (now := time.thread_time()) - since
        if stage == "placing":
            self._capacity.add_placing(now - since)
        return now

    async def _rest(self, seconds: float) -> None:
        """Notices if qoemon was held up, in this rest or in the work before it."""
        clock, capacity = self.inlet.clock, self._capacity
        rested_at, worked_until = clock.now(), time.thread_time()
        await asyncio.sleep(seconds)
        since, self._ran_at = self._ran_at, clock.now()
        cpu_before, self._cpu_seconds = self._cpu_seconds, time.thread_time()
        capacity.add(self._ran_at - since, self._cpu_seconds - cpu_before)
        if seconds > _BREATH_SECONDS:
            rested = min(self._ran_at - rested_at, seconds + _TIMER_SECONDS)
            capacity.add_rest(rested, self._cpu_seconds - worked_until)
        pace = self.inlet.pace
        self._engine.note_lag(lag_seconds := self._ran_at - pace.engine_time)
        capacity.revise(self.inlet.counters.shed_calls > 0, lag_seconds, pace.is_filling)
        # Sources with a backlog must not take all the time, since only the engine can shed.
        self._stretch_seconds = max(self._ran_at - rested_at - seconds, _BUSY_SECONDS)
        if (late := self._ran_at - since - seconds) > _STALL_SECONDS:
            log.warning("qoemon did not run for %.0f s", late)
            self._engine.take(Stalled(since, until=self._ran_at + 1))
            for source, kept_seconds in _KEPT_SECONDS.items():
                if late > kept_seconds:
                    self._engine.take(Missed(since, source, self._ran_at))
            if self._settings.janus_events or self._settings.client_stats:
                pace.hold(since, self._ran_at + min(late, _REPOST_SECONDS))

    def _sources_up(self) -> dict[str, bool]:
        up: dict[str, bool] = {}
        for each in self.supervisors:
            up[each.source.name] = up.get(each.source.name, True) and each.down_since is None
        return up

    def _health_problem(self) -> str | None:
        down = {each.source.name: each.down_since for each in self.supervisors if each.down_since}
        all_down = not any(each.down_since is None for each in self.supervisors)
        deaf = [name for name, since in down.items() if time.monotonic() - since > DEAF_SECONDS]
        return f"not listening: {', '.join(down)}" if deaf or all_down else None


def run_until_signalled(
    daemon: Daemon, companion: Callable[[], Coroutine[Any, Any, None]] | None = None
) -> None:
    """Runs until SIGTERM or SIGINT, or until the companion returns."""

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

        async def meanwhile() -> None:
            task = asyncio.create_task(companion() if companion else stop.wait())
            task.add_done_callback(lambda _: stop.set())
            await stop.wait()
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

        await daemon.run(meanwhile)

    tune_for_batches()
    uvloop.run(main())
    log.info("stopped")
