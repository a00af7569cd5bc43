"""Turns the engine's updates into batches for the store. It does no I/O."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from qoemon.export.by_row import ByRow
from qoemon.export.fields import column, poor
from qoemon.export.ids import (
    LONGEST_CALL_SECONDS,
    CallIds,
    began_and_place,
    calls_of,
    participant_id,
)
from qoemon.export.records import known
from qoemon.history.batch import (
    YOUNG_SECONDS,
    Batch,
    CallChange,
    Facts,
    Member,
)
from qoemon.history.connections import Connections
from qoemon.history.dimensions import Dimensions
from qoemon.history.packed import Packed, Packer
from qoemon.people import Participant
from qoemon.windows import KINDS, Update, Windows

_LINKS = ("call", "sender", "receiver")
_LOOK_AGAIN_SECONDS = 30
"""For changes that no column shows, such as a new name."""
_MOST_YOUNG_WINDOWS = 20_000


class Recorder:
    def __init__(self, ids: CallIds, dimensions: Dimensions, key: str, salt: str = "") -> None:
        """The key is for ids that the engine did not give, and the salt for participants' ids."""
        self._ids, self._dimensions, self._salt = ids, dimensions, salt
        self.connections = Connections(dimensions, key)
        self._rows = ByRow()
        for name in ("stream", "stream_id", "id"):
            self._rows.add(name, object, None)
        for name in _LINKS:
            self._rows.add(name, np.int64, -1)
        self._rows.add("marks", np.int64, 0)
        for name in ("born", "due", "next_day"):
            self._rows.add(name, np.float64, -math.inf)
        self._streams_by_call = Counter[str]()
        self._young: deque[Packed] = deque()
        self.time, self._packer = 0.0, Packer()
        self.held: list[Packed] = []
        """The windows that were recorded. Whoever stores them takes them from here."""

    def describe_again(self) -> None:
        """For a store that may have missed who the streams are."""
        self._rows.clear_rows(slice(None), "marks", "due")

    def take(self, update: Update, now: float | None = None) -> Batch | None:
        batch, rows = Batch(), self._rows
        if update.windows:
            self.time = max(self.time, float(update.windows["end"].max()))
        if update.ended:
            ended = rows.rows_of("stream", update.ended)
            for call, stream in zip(rows["id"][ended], rows["stream"][ended], strict=True):
                self._about(call, batch).left.append(stream.id)
            for call, count in Counter(rows["id"][ended].tolist()).items():
                if self._leave(call, batch, count):
                    self._ids.end(call, self.time)
            rows.clear_rows(ended)
        if update.windows:
            self._record(update.windows, batch)
        self.connections.take(update.connections, now or self.time, batch)
        return batch if batch.calls or batch.poor else None

    def _about(self, call: str, batch: Batch) -> CallChange:
        return batch.calls.get(call) or batch.calls.setdefault(call, CallChange(self.time))

    def _leave(self, call: str, batch: Batch, streams: int = 1) -> bool:
        """Returns whether the call has no streams left."""
        self._streams_by_call[call] -= streams
        if not self._streams_by_call[call]:
            del self._streams_by_call[call]
            self._about(call, batch).closed = True
            self.connections.close(call, self.time)
        return call not in self._streams_by_call

    def _record(self, windows: Windows, batch: Batch) -> None:
        rows, at, ends = self._rows, windows["row"], windows["end"]
        rows.reach(at)
        due = (ends >= rows["due"][at]) | (
            rows["stream"][at] != np.fromiter(windows.streams, object)
        )
        for name in _LINKS:
            due |= rows[name][at] != windows[name]
            rows[name][at] = windows[name]
        self._keep(windows, self._describe(windows.select(due), batch) if due.any() else {}, batch)

    def _keep(self, windows: Windows, moved: dict[str, str], batch: Batch) -> None:
        rows, at, ends = self._rows, windows["row"], windows["end"]
        self._follow(moved)
        packed = self._packer.pack(windows, rows["id"][at], rows["stream_id"][at])
        self.held.append(packed)
        hurt = poor(windows)
        batch.poor = [call for call, _ in set(zip(packed.calls[hurt], ends[hurt], strict=True))]
        batch.time = self.time
        young = ends < rows["born"][at] + YOUNG_SECONDS
        while self._young and self._young[0].ends[0] < self.time - YOUNG_SECONDS:
            self._young.popleft()
        if young.any() and sum(map(len, self._young)) < _MOST_YOUNG_WINDOWS:
            self._young.append(packed.select(young))

    def _describe(self, windows: Windows, batch: Batch) -> dict[str, str]:
        """Notes what has changed. Returns the new call of each young stream that moved."""
        rows, at, ends, moved = self._rows, windows["row"], windows["end"], {}
        new = rows["stream"][at] != (streams := np.fromiter(windows.streams, object))
        for unended in filter(None, rows["id"][at[new]].tolist()):
            self._leave(unended, batch)
        rows.clear_rows(at[new], "id", "marks")
        rows["stream"][at[new]], rows["born"][at[new]] = streams[new], ends[new]
        young = ends < rows["born"][at] + YOUNG_SECONDS
        rows["due"][at] = np.where(young, ends, ends + _LOOK_AGAIN_SECONDS)
        marks = np.array(list(map(hash, zip(*_marks(windows), strict=True))))
        changed = (marks != rows["marks"][at]) | (ends >= rows["next_day"][at])
        rows["marks"][at] = marks
        windows, young = windows.select(changed), young[changed]
        calls, ids = calls_of(windows), self._ids.of_all(windows)
        rows["next_day"][at[changed]] = [began_and_place(n)[0] + LONGEST_CALL_SECONDS for n in ids]
        for place, member in enumerate(_members(windows, [call + self._salt for call in ids])):
            row, call, now = windows.streams[place].row, calls[place], ids[place]
            about = self._about(now, batch)
            if about.place != (named := (call.room, call.call_id, call.server)):
                about.gateway = self._dimensions.gateway(call.server, self.time)
                about.tenant, about.tags = (
                    call.tenant,
                    self._dimensions.of_call(call.tenant, self.time),
                )
            about.place, about.closed = named, False
            if self._dimensions.locator:
                about.connections += self._located(member)
            about.members.append(member)
            self.connections.open(now, call, member)
            if now == (earlier := rows["id"][row]):
                continue
            rows["id"][row], rows["stream_id"][row] = now, member.stream
            self._streams_by_call[now] += 1
            if earlier:
                self._leave(earlier, batch)
                if young[place]:
                    self._about(earlier, batch).moved_out.append(member.stream)
                    moved[member.stream] = now
        return moved

    def _located(self, member: Member) -> Iterator[tuple[str, Facts]]:
        """The network and the country of each end that is a person's, by its address."""
        sender = None if member.direction == "downlink" else member.sender
        ends = ((sender, member.identity.sender), (member.receiver, member.identity.receiver))
        for who, address in ends:
            if who and address and (place := self._dimensions.place(address, self.time)):
                yield who[1], place

    def _follow(self, moved: dict[str, str]) -> None:
        """Records the first windows of streams that moved again, under their new calls."""
        for packed in self._young if moved else ():
            if again := packed.of_streams(moved):
                again.calls = np.array([moved[stream] for stream in again.streams], object)
                self.held.append(again)


def _of_tracks(windows: Windows) -> tuple[Iterable[Any], ...]:
    """The last fields of a `Member`."""
    codecs = (column(windows, f"{kind}.codec", "word").tolist() for kind in KINDS)
    whole = (known(column(windows, f"{kind}.ssrc"), 0) for kind in KINDS)
    ways = (windows["direction"].tolist(), windows["source"].tolist())
    screens = column(windows, "video.screen", "flag").tolist()
    told_ids = [stream.told_id for stream in windows.streams]
    return *ways, screens, zip(*codecs, strict=True), zip(*whole, strict=True), told_ids


def _marks(windows: Windows) -> tuple[Iterable[Any], ...]:
    """All that the store learns of each stream, in a form that is cheap to compare."""
    places = [(c.key, c.began, c.room, c.call_id, c.server, c.tenant) for c in calls_of(windows)]
    people = [[who and (who.key, who.name) for who in each] for each in _people(windows)]
    return places, *people, [stream.identity for stream in windows.streams], *_of_tracks(windows)


def _people(windows: Windows) -> tuple[list[Participant | None], list[Participant | None]]:
    senders = [each.sender or (each.upstream or each).sender for each in windows.streams]
    return senders, [each.receiver for each in windows.streams]


def _members(windows: Windows, calls: list[str]) -> list[Member]:
    senders, receivers = (
        [
            (participant_id(call, who), who.name) if who else None
            for call, who in zip(calls, each, strict=True)
        ]
        for each in _people(windows)
    )
    ids, identities = ([s.id for s in windows.streams], [s.identity for s in windows.streams])
    return list(map(Member, ids, senders, receivers, identities, *_of_tracks(windows)))
