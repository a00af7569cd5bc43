"""Turns the tracker's scores into the updates that export takes."""

from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import Any

import numpy as np

from qoemon.people import Call, Identity, Participant, Stream
from qoemon.scoring.causes import CAUSES
from qoemon.scoring.features import FEATURE_NAMES
from qoemon.scoring.score import Score
from qoemon.windows import Update, Windows

_WORDS = ("source", "direction", "model", "reason", "evidence", "picture_status", "codec")
_OF_TRACK = ("ssrc", "codec", "bitrate", "packets_expected", "packets_lost", "jitter_seconds")


class Bridge:
    def __init__(self) -> None:
        self._streams: dict[str, Stream] = {}
        self._calls: dict[str, Call] = {}
        self._people: dict[str, Participant] = {}
        self._free: list[int] = []
        self._numbers = count()

    def in_order(self, scores: Iterable[Score]) -> Iterator[Update]:
        for _, same_time in groupby(scores, lambda score: score.window.end):
            yield self.update([], list(same_time))

    def update(self, ended: list[str], scores: list[Score]) -> Update:
        gone = [self._streams.pop(each) for each in ended if each in self._streams]
        self._free += [stream.row for stream in gone]
        if gone:
            live = {stream.call for stream in self._streams.values()}
            self._calls = {key: call for key, call in self._calls.items() if call in live}
        if not scores:
            return Update(gone)
        streams = [self._stream(score) for score in scores]
        rows = [_row(score, stream) for score, stream in zip(scores, streams, strict=True)]
        return Update(
            gone, Windows(streams, {n: _column(n, [r[n] for r in rows]) for n in rows[0]})
        )

    def _stream(self, score: Score) -> Stream:
        window = score.window
        if (stream := self._streams.get(window.stream)) is None:
            row = self._free.pop() if self._free else len(self._streams)
            stream = self._streams[window.stream] = Stream(window.stream, row)
        who = stream.identity = Identity(*window.identity)
        if key := who.room or who.call_id or stream.id:
            call = Call(next(self._numbers), key, window.end - 5, None, who.room, who.call_id)
            stream.call = self._calls.setdefault(key, call)
        stream.sender = self._person(who.cname or who.sender)
        stream.receiver = None if window.direction == "uplink" else self._person(who.receiver)
        return stream

    def _person(self, name: str | None) -> Participant | None:
        if name is None:
            return None
        return self._people.setdefault(name, Participant(next(self._numbers), name, name))


def _row(score: Score, stream: Stream) -> dict[str, Any]:
    window, picture = score.window, score.window.picture
    row: dict[str, Any] = {"row": stream.row}
    for name in ("call", "sender", "receiver"):
        row[name] = getattr(getattr(stream, name), "number", -1)
    for name in ("end", "source", "direction", "evidence", "estimated", "rtt_seconds"):
        row[name] = getattr(window, name)
    row |= {name: getattr(score, name) for name in ("mos", "model", "reason", "frame_mos")}
    row["outside_training"] = tuple(score.outside_training)
    row["picture_status"] = picture and picture.status
    row["picture_loss"] = picture and picture.picture_loss
    for name in ("width", "height", "frozen_seconds"):
        row[f"video.{name}"] = getattr(picture, name, None)
    row["video.frame_rate"] = window.video and window.video.frame_rate
    for kind, track in (("video", window.video), ("audio", window.audio)):
        row[f"{kind}.present"] = track is not None
        row |= {f"{kind}.{name}": getattr(track, name, None) for name in _OF_TRACK}
    row |= {f"costs.{cause}": (score.costs or {}).get(cause) for cause in CAUSES}
    for place, name in enumerate(FEATURE_NAMES):
        row[f"features.{name}"] = None if score.features is None else score.features[place]
    return row


def _column(name: str, values: list[Any]) -> Any:
    if name.endswith((*_WORDS, "outside_training")) and not name.startswith("costs."):
        return np.fromiter(values, object, len(values))
    plain = name in ("row", "call", "sender", "receiver", "estimated") or name.endswith("present")
    return np.array(values, None if plain else np.float64)
