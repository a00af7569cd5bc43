"""Writes the calls of recorded input to a store, on the clock of that input."""

import math
from secrets import token_hex

import numpy as np

from qoemon.export.ids import CallIds
from qoemon.history.archive import Archive
from qoemon.history.batch import YOUNG_SECONDS, Batch
from qoemon.history.call_summary import CallSummary
from qoemon.history.database import Database
from qoemon.history.dimensions import Dimensions
from qoemon.history.loading import parts_by_id
from qoemon.history.names import Namer
from qoemon.history.options import Options
from qoemon.history.packed import Packed
from qoemon.history.query import Query
from qoemon.history.reading import Reader
from qoemon.history.recorder import Recorder
from qoemon.history.statements import in_steps
from qoemon.history.writing import Writer
from qoemon.state import OFF
from qoemon.windows import WINDOW_SECONDS, Update

_SETTLE_EVERY_SECONDS, _MOST_UNSETTLED_WINDOWS, _MOST_UNWRITTEN_BATCHES = 240, 20_000, 200
_SCORING_DELAY_SECONDS = 90
"""A connection's facts can come this long before the windows of the same time."""


class Replay:
    def __init__(
        self,
        named: bool,
        database: Database | None = None,
        dimensions: Dimensions | None = None,
        shared_rooms: bool = True,
    ) -> None:
        """With no database, it keeps the calls in memory."""
        # The engine's key is no secret then, so ids could be used to test a guess at a name.
        salt = "" if named or database else token_hex()
        self._named, self._is_empty = named, database is None
        key = database.secret.hex() if database else salt
        self._recorder = Recorder(CallIds(), dimensions or Dimensions("file"), key, salt)
        self._writer = Writer(
            database or Database(OFF), token_hex(8), Options(OFF, named, shared_rooms=shared_rooms)
        )
        self._stored: dict[str, CallSummary | None] = {}
        """What the store had of each call before."""
        self._unwritten: list[Batch] = []
        self._now = self._settled = 0.0
        self._unsettled = 0

    @property
    def added(self) -> list[str]:
        return [call for call, summary in self._stored.items() if summary is None]

    def apply(self, update: Update, now: float | None = None) -> None:
        times = [each.time - _SCORING_DELAY_SECONDS for each in update.connections]
        latest = float(update.windows["end"].max()) if update.windows else self._now
        self._now = max([latest, *times])
        if batch := self._recorder.take(update, now or self._now):
            self._unwritten.append(batch)
        self._unsettled += len(update.windows or ())
        waited = abs(self._now - self._settled)
        if waited >= (60 if self._unsettled > _MOST_UNSETTLED_WINDOWS else _SETTLE_EVERY_SECONDS):
            self._settle(self._now - YOUNG_SECONDS)
        elif len(self._unwritten) >= _MOST_UNWRITTEN_BATCHES:
            self._write()

    def finish(self) -> None:
        self.apply(Update([]), math.inf)
        self._settle(math.inf)
        if not self._is_empty:
            self._writer.conclude_own()

    def archive(self) -> Archive:
        self.finish()
        return Archive(Reader(self._writer.database, math.inf, self._named), Query())

    def _write(self) -> None:
        batches, self._unwritten = self._unwritten, []
        if not self._is_empty:
            new = {call for batch in batches for call in batch.calls} - self._stored.keys()
            for ids in in_steps(new):
                with self._writer.database.reading() as connection:
                    self._stored |= dict.fromkeys(ids) | parts_by_id(connection, ids)
            if any(self._stored.values()):
                batches = list(map(self._without_stored, batches))
        self._writer.write(batches)

    def _settle(self, until: float) -> None:
        self._write()
        held = self._recorder.held
        if due := [each for each in held if each.ends.max() <= until]:
            held[:] = [each for each in held if each.ends.max() > until]
            packed = Packed.join(due).without_unknown()
            if any(self._stored.values()):
                rows = zip(packed.calls, packed.streams, packed.ends.tolist(), strict=True)
                packed = packed.select(np.array([not self._has(*row) for row in rows]))
            if packed:
                self._writer.write_settled(packed)
        self._writer.join_meetings()
        self._settled, self._unsettled = self._now, 0

    def _without_stored(self, batch: Batch) -> Batch:
        """So that reading a file again adds only what has been appended to it."""
        namer = Namer(self._writer.database.secret, False)
        for call, change in list(batch.calls.items()):
            if summary := self._stored[call]:
                known = {name.tag for name, _ in summary.connections}
                change.members = [it for it in change.members if it.stream not in summary.streams]
                change.connections = [
                    it for it in change.connections if namer.tag(it[0]) not in known
                ]
                change.moved_out = []
                if not (change.members or change.connections or change.closed):
                    del batch.calls[call]
        batch.poor = [call for call in batch.poor if not self._stored.get(call)]
        return batch

    def _has(self, call: str, stream: str, end: float) -> bool:
        tally = (summary := self._stored.get(call)) and summary.streams.get(stream)
        return bool(tally and tally.first < end // WINDOW_SECONDS <= tally.last + 1)
