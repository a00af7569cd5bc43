"""Replays input through the daemon's own engine, and keeps each window's experience."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from qoemon.analysis import Analysis
from qoemon.counters import Counters
from qoemon.dialects.browser.follower import Follower
from qoemon.dialects.browser.schema import Sample
from qoemon.engine import Engine, Options
from qoemon.inputs import Origin, Traffic
from qoemon.people import Stream
from qoemon.sources.input_file import InputFile
from qoemon.training.narx.columns import Columns, experience, joined
from qoemon.training.narx.rated import Streams
from qoemon.windows import Update
from qoemon.wire.datagrams import Datagrams

_NO_WINDOWS = experience(
    0,
    dict.fromkeys(("end", "video.ssrc", "audio.ssrc"), np.nan)
    | dict.fromkeys(("evidence", "direction")),
)


def replayed_traffic(datagrams: Datagrams) -> Streams:
    engine = Engine(None, Options(), Counters())
    engine.take(Traffic(Origin("file"), datagrams))
    return _streams(engine.finish())


def replayed_statistics(samples: Iterable[dict[str, Any]]) -> Streams:
    options, counters = Options(), Counters()
    engine, follower = (
        Engine(None, options, counters),
        Follower(counters, options.max_streams, True),
    )
    for sample in sorted(samples, key=itemgetter("time")):
        for item in follower.take([msgspec.convert(sample, Sample)], sample["time"]):
            engine.take(item)
    return _streams(engine.finish())


def replayed_file(path: Path, warn: Callable[[str], None]) -> Streams:
    counters = Counters()
    with InputFile(str(path), path.name) as file:
        analysis = Analysis([file], counters)
        streams = _streams(analysis.updates(Engine(None, Options(), counters)))
    for warning in analysis.warnings:
        warn(warning)
    return streams


def _streams(updates: Iterable[Update]) -> Streams:
    """With the words `stream`, `room` and `participant`, who is the receiver."""
    parts: list[Columns] = [_NO_WINDOWS]
    numbers: dict[Stream, int] = {}
    rows = []
    for _, windows, _ in updates:
        if windows:
            parts.append(windows.columns)
            rows += [numbers.setdefault(stream, len(numbers)) for stream in windows.streams]
    order = np.argsort(rows, kind="stable")
    row = np.array(rows, np.int64)[order]
    columns = {name: each[order] for name, each in joined(parts).items()}
    names: dict[str, list[str | None]] = {
        "stream": [stream.id for stream in numbers],
        "room": [stream.call.room if stream.call else None for stream in numbers],
        "participant": [stream.receiver.name if stream.receiver else None for stream in numbers],
    }
    columns |= {
        k: np.array([name or "" for name in each], object)[row] for k, each in names.items()
    }
    return Streams(columns | {"row": row, "fresh": np.diff(row, prepend=-1) != 0})
