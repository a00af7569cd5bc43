"""The answers of /api/streams. Long work is done in steps, between which scoring goes on."""

import asyncio
import time
from collections.abc import AsyncIterator

import numpy as np

from qoemon.export.fields import column, delivered
from qoemon.export.records import Record, records
from qoemon.export.status import Status
from qoemon.scoring.grades import GOOD_FROM, GRADES, POOR_BELOW, UNSCORED
from qoemon.text import fold
from qoemon.windows import KINDS, Windows
from qoemon.wire.columns import Ints

_MOST_FILTER_WORDS = 8
_SEARCHED_A_STEP, _SHOWN_A_STEP = 500, 50
_WORDS = ("source", "direction", "evidence", "reason", "model", "picture_status", "blame")
_WORDS_OF_TRACKS = tuple(f"{kind}.codec" for kind in KINDS)
_NUMBERS = {f"{kind}.ssrc": "{0} 0x{0:08x}" for kind in KINDS} | {"video.height": "{}p"}
_SEARCHED = (*_WORDS, *_WORDS_OF_TRACKS, *_NUMBERS, "estimated", "outside_training")


async def worst_streams(status: Status, query: str, grade: str, limit: int, named: bool) -> Record:
    board = status.board
    rows = board.rows()
    total, scored = len(rows), int(np.count_nonzero(~np.isnan(board.numbers("mos", rows))))
    if words := fold(query).split()[:_MOST_FILTER_WORDS]:
        rows = await _matching(status, rows, words, named)
    scores = board.windows(rows, ("mos", "frame_mos", "picture_loss"))
    rows, lower = scores["row"], np.fmin(delivered(scores), UNSCORED)
    grades = np.searchsorted((POOR_BELOW, GOOD_FROM, UNSCORED), lower, side="right")
    places = np.flatnonzero(grades == GRADES.index(grade)) if grade else np.arange(len(rows))
    worst = places
    if len(worst) > limit:
        worst = np.sort(worst[np.argpartition(lower[worst], limit)[:limit]])
    streams = []
    async for step in _steps(rows[worst[np.argsort(lower[worst], kind="stable")]], _SHOWN_A_STEP):
        streams += stream_records(status, step, named)
    return {
        "time": time.time(),
        "total": total,
        "scored": scored,
        "matching": len(places),
        "grades": {word: int(np.count_nonzero(grades == n)) for n, word in enumerate(GRADES)},
        "sources": status.sources_up(),
        "notices": list(status.notices.current.values()),
        "streams": streams,
    }


def stream_records(status: Status, rows: Ints, named: bool) -> list[Record]:
    windows = status.board.windows(rows)
    history = [status.board.history(stream.row) for stream in windows.streams]
    return records(windows, named, call=status.calls.of_all(windows), history=history)


async def _steps(rows: Ints, size: int) -> AsyncIterator[Ints]:
    for start in range(0, len(rows), size):
        yield rows[start : start + size]
        await asyncio.sleep(0)


async def _matching(status: Status, rows: Ints, words: list[str], named: bool) -> Ints:
    found = []
    async for step in _steps(rows, _SEARCHED_A_STEP):
        windows = status.board.windows(step, _SEARCHED)
        for stream, text in zip(windows.streams, _texts(status, windows, named), strict=True):
            if all(word in text for word in words):
                found.append(stream.row)
    return np.array(found, np.int64)


def _texts(status: Status, windows: Windows, named: bool) -> list[str]:
    """Only what is shown, or the filter would confirm a guess at a hidden name."""
    parts = [column(windows, name, "word").tolist() for name in (*_WORDS, *_WORDS_OF_TRACKS)]
    marks = {
        "audio alone": column(windows, "model", "word") == "emodel",
        "estimated": column(windows, "estimated", "flag"),
        "extrapolated": column(windows, "outside_training", "words").astype(bool),
    }
    parts += [np.where(marked, mark, "").tolist() for mark, marked in marks.items()]
    for name, form in _NUMBERS.items():
        parts.append(
            [form.format(int(n)) if n >= 0 else "" for n in column(windows, name).tolist()]
        )
    parts.append(status.calls.of_all(windows))
    return [
        fold(" ".join(filter(None, (stream.id, *words, *(stream.identity if named else ())))))
        for stream, *words in zip(windows.streams, *parts, strict=True)
    ]
