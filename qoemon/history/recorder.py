"""Turns the engine's updates into news for the store. It does no I/O."""

import math
from collections import Counter, deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.export.by_row import ByRow
from qoemon.export.fields import column, poor
from qoemon.export.ids import LONGEST_CALL_SECONDS, CallIds, began_and_place, participant_id
from qoemon.history.blobs import dump_entry
from qoemon.history.connections import Connections
from qoemon.history.news import YOUNG_SECONDS, CallNews, Entry, Member, News, shard_of
from qoemon.history.packed import Packed
from qoemon.people import Call, Stream
from qoemon.windows import KINDS, Update, Windows
from qoemon.wire.columns import Ints

_LINKS = ("call", "sender", "receiver")
_LOOK_AGAIN_SECONDS = 60
_MOST_YOUNG_WINDOWS = 20_000


class Recorder:
    def __init__(self, ids: CallIds) -> None:
        self._ids = ids
        self.connections = Connections()
        self._rows = ByRow()
        for name in ("stream", "id"):
            self._rows.add(name, object, None)
        for name in _LINKS:
            self._rows.add(name, np.int64, -1)
        self._rows.add("shard", np.int8, 0)
        self._rows.add("told", np.int64, 0)
        for name in ("born", "due"):
            self._rows.add(name, np.float64, -math.inf)
        self._streams_by_call = Counter[str]()
        self._young: deque[Packed] = deque()
        self._time = 0.0

    def tell_all_again(self) -> None:
        """For a store that may have missed who the streams are."""
        self._rows.clear_rows(slice(None), "told", "due")

    def take(self, update: Update, now: float | None = None) -> News | None:
        news, rows = News(), self._rows
        ended = [s.row for s in update.ended if s.row < rows.size and rows["stream"][s.row] is s]
        if update.windows:
            self._time = max(self._time, float(update.windows["end"].max()))
        for row in ended:
            self._leave(rows["id"][row], news)
        rows.clear_rows(ended)
        if update.windows:
            self._record(update.windows, news)
        self.connections.take(update.connections, now or self._time, news)
        return news if news.calls or news.entries else None

    def _about(self, call: str, news: News) -> CallNews:
        return news.calls.get(call) or news.calls.setdefault(call, CallNews(self._time))

    def _leave(self, call: str, news: News) -> None:
        self._streams_by_call[call] -= 1
        if not self._streams_by_call[call]:
            del self._streams_by_call[call]
            self._about(call, news).closed = True
            self.connections.close(call, self._time)

    def _record(self, windows: Windows, news: News) -> None:
        rows, at, ends = self._rows, windows["row"], windows["end"]
        rows.reach(at)
        due = (ends >= rows["due"][at]) | (
            rows["stream"][at] != np.fromiter(windows.streams, object)
        )
        for name in _LINKS:
            due |= rows[name][at] != windows[name]
            rows[name][at] = windows[name]
        if due.any():
            self._follow(self._describe(windows.select(due), news), news)
        packed = Packed.of(windows, rows["id"][at])
        _enter(packed, rows["shard"][at], news)
        hurt = poor(windows)
        news.poor = [call for call, _ in set(zip(packed.calls[hurt], ends[hurt], strict=True))]
        young = ends < rows["born"][at] + YOUNG_SECONDS
        while self._young and self._young[0].ends.max() < self._time - YOUNG_SECONDS:
            self._young.popleft()
        if young.any() and sum(map(len, self._young)) < _MOST_YOUNG_WINDOWS:
            self._young.append(packed.select(young))

    def _describe(self, windows: Windows, news: News) -> dict[str, str]:
        """Tells what has changed. Returns the new call of each young stream that moved."""
        rows, moved = self._rows, {}
        for stream, end, member in zip(
            windows.streams, windows["end"].tolist(), _members(windows), strict=True
        ):
            row = stream.row
            if rows["stream"][row] is not stream:
                if rows["id"][row]:
                    self._leave(rows["id"][row], news)
                rows.clear_rows([row], "id", "told")
                rows["stream"][row], rows["born"][row] = stream, end
            born, earlier = float(rows["born"][row]), rows["id"][row]
            call = stream.call or Call(-1 - row, stream.id, born)
            now, young = self._ids.of(call, end), end < born + YOUNG_SECONDS
            tomorrow = began_and_place(now)[0] + LONGEST_CALL_SECONDS
            rows["due"][row] = end if young else min(end + _LOOK_AGAIN_SECONDS, tomorrow)
            place = (call.room, call.call_id, call.server)
            if (told := hash((now, place, member))) == rows["told"][row]:
                continue
            about = self._about(now, news)
            about.place, about.closed = place, False
            about.members.append(member)
            rows["told"][row] = told
            self.connections.open(now, call, member)
            if now != earlier:
                rows["id"][row], rows["shard"][row] = now, shard_of(now)
                self._streams_by_call[now] += 1
                if earlier:
                    self._leave(earlier, news)
                if earlier and young and began_and_place(earlier)[1] != began_and_place(now)[1]:
                    self._about(earlier, news).moved_out.append(stream.id)
                    moved[stream.id] = now
        return moved

    def _follow(self, moved: dict[str, str], news: News) -> None:
        """Enters the first windows of streams that moved again, under their new calls."""
        for packed in self._young if moved else ():
            if again := packed.select(
                np.fromiter(map(moved.__contains__, packed.streams), np.bool_)
            ):
                again.calls = np.array([moved[stream] for stream in again.streams], object)
                _enter(again, np.array([shard_of(call) for call in again.calls]), news)


def _enter(packed: Packed, shards: Ints | NDArray[Any], news: News) -> None:
    for shard in np.unique(shards).tolist():
        part = packed.select(shards == shard)
        times = (float(part.ends.min()), float(part.ends.max()))
        news.entries.append(Entry(shard, *times, dump_entry(part)))


def _members(windows: Windows) -> list[Member]:
    codecs = zip(*(column(windows, f"{k}.codec", "word").tolist() for k in KINDS), strict=True)
    ssrcs = zip(*(column(windows, f"{kind}.ssrc").tolist() for kind in KINDS), strict=True)
    ways = (windows["direction"].tolist(), windows["source"].tolist())
    screens = column(windows, "video.screen", "flag").tolist()
    return [
        Member(s.id, *_people(s), s.identity, way, source, screen, names, tuple(map(_whole, ids)))
        for s, way, source, screen, names, ids in zip(
            windows.streams, *ways, screens, codecs, ssrcs, strict=True
        )
    ]


def _whole(number: float) -> int | None:
    return None if math.isnan(number) else int(number)


def _people(stream: Stream) -> tuple[tuple[str, str] | None, tuple[str, str] | None]:
    sender, receiver = (
        (participant_id(stream.call, who), who.name) if who else None
        for who in (stream.sender or (stream.upstream or stream).sender, stream.receiver)
    )
    return sender, receiver
