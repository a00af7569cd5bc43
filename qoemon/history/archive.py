"""Calls as a report takes them: those of files, or one from a store."""

import math
from secrets import token_hex

from qoemon.export.ids import CallIds
from qoemon.export.records import Record
from qoemon.history.batch import SHARDS, YOUNG_SECONDS
from qoemon.history.database import Database
from qoemon.history.query import Query
from qoemon.history.reading import Reader
from qoemon.history.recorder import Recorder
from qoemon.history.writing import Writer
from qoemon.state import OFF
from qoemon.windows import Update


class Archive:
    def __init__(self, reader: Reader, query: Query) -> None:
        self._reader, self._query = reader, query

    def calls(self) -> list[Record]:
        """The one that was poor for longest is first."""
        return list(self._reader.find(self._query))

    def call(self, call: str) -> Record:
        return self._reader.call(call) or {}

    def windows(self, call: str, streams: list[str]) -> dict[str, list[Record]]:
        return self._reader.windows_by_stream(call, streams)


class Replay:
    """Keeps a history in memory, on the clock of its input."""

    def __init__(self, named: bool) -> None:
        self._named, self._recorder = named, Recorder(CallIds(), "" if named else token_hex())
        self._writer = Writer(Database(OFF), "", named)
        self._settled = -math.inf

    def apply(self, update: Update, now: float | None = None) -> None:
        if news := self._recorder.take(update, now):
            self._writer.write([news])
        if update.windows and abs((end := update.windows["end"].max()) - self._settled) >= 60:
            self._settle(float(end) - YOUNG_SECONDS)
            self._settled = end

    def archive(self) -> Archive:
        self.apply(Update([]), math.inf)
        self._settle(math.inf)
        return Archive(Reader(self._writer.database, math.inf, self._named), Query())

    def _settle(self, until: float) -> None:
        for shard in range(SHARDS):
            while self._writer.settle(shard, until, -math.inf):
                pass
