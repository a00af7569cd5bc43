"""A database that is written to, with its chores."""

import math
import time

from qoemon.history.batch import SHARDS, YOUNG_SECONDS
from qoemon.history.database import Database
from qoemon.history.options import Options
from qoemon.history.retention import sweep, trim
from qoemon.history.writing import Writer
from qoemon.windows import WINDOW_SECONDS

MOST_MEMORY_BYTES = 32 << 20
_ORPHAN_SECONDS, _TRIM_EVERY_SECONDS, _SWEEP_EVERY_SECONDS = 240, 30, 3600


class Store:
    def __init__(self, database: Database, daemon: str, options: Options) -> None:
        self.database, self.writer = database, Writer(database, daemon, options)
        limits = options.limits
        most_bytes = MOST_MEMORY_BYTES if database.in_memory else math.inf
        self._limits = limits._replace(size_bytes=min(limits.size_bytes, most_bytes))
        self._shard = 0
        self._settle_due = self._conclude_due = self._trim_due = self._sweep_due = 0.0

    def tend(self, now: float) -> bool:
        """Does one short step of each chore that is due. Returns whether more is."""
        if now < self._settle_due - WINDOW_SECONDS:  # the clock stepped back
            self._settle_due = self._conclude_due = self._trim_due = self._sweep_due = now
        next_window = (now // WINDOW_SECONDS + 1) * WINDOW_SECONDS
        until = (now - YOUNG_SECONDS, now - _ORPHAN_SECONDS)
        if now >= self._settle_due and not self.writer.settle(self._shard, *until):
            self._shard, self._settle_due = (self._shard + 1) % SHARDS, next_window
            self._settle_urgent(*until)
        self.writer.join_meetings()
        if now >= self._conclude_due and not self.writer.conclude(now):
            self._conclude_due = next_window
        if now >= self._trim_due and not trim(self.database, self._limits, now):
            self._trim_due = now + _TRIM_EVERY_SECONDS
            if now >= self._sweep_due:
                sweep(self.database, self._limits, now)
                self._sweep_due = now + _SWEEP_EVERY_SECONDS
        return now >= min(self._settle_due, self._conclude_due, self._trim_due)

    def _settle_urgent(self, until: float, others_until: float) -> None:
        """One more shard, out of turn, so that events and sums need not wait two minutes."""
        urgent = self.writer.urgent
        shard = next((shard for shard, (first, _) in urgent.items() if first <= until), None)
        if shard is not None and len(urgent) <= SHARDS // 2:
            self.writer.settle(shard, until, others_until)
            if (last := urgent.pop(shard)[1]) > until:
                urgent[shard] = last, last
        elif shard is not None:
            # On a busy gateway every shard is urgent, and small blocks would pack badly.
            urgent.clear()

    def finish(self, deadline: float) -> None:
        """Settles what it can by a time on the monotonic clock, since no daemon may follow."""
        for shard in range(SHARDS):
            while time.monotonic() < deadline and self.writer.settle(shard, math.inf, -math.inf):
                pass
        self.writer.join_meetings()
