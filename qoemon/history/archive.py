"""Calls as a report takes them: those of files, or one from a store."""

from qoemon.export.records import Record
from qoemon.history.query import Query
from qoemon.history.reading import Reader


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
