"""Windows as a matrix of whole numbers, which packs small and needs no schema of its own."""

from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qoemon.export.fields import Field, Form, kept_columns
from qoemon.export.words import Vocabulary, Word
from qoemon.history import codes
from qoemon.people import Stream
from qoemon.windows import Windows
from qoemon.wire.columns import Floats

Codes = NDArray[np.uint32]
"""0 is unknown."""

_ROUGH = ("features.", "bitrate", "jitter_seconds", "rtt_seconds")
"""Kept to three digits, and all else to four. Their noise would be most of the store."""
_MOST_WORDS = 200


class Legend(NamedTuple):
    columns: tuple[tuple[str, Form], ...]
    words: tuple[Word, ...]


def _numbers(name: str, column: Codes) -> Floats:
    is_ssrc = name.endswith(".ssrc")
    return np.where(column > 0, column - 1.0, np.nan) if is_ssrc else codes.decode(column)


@dataclass(slots=True)
class Packed:
    legend: Legend
    calls: NDArray[Any]
    streams: NDArray[Any]
    """Ids, as are `calls`."""
    ends: Floats
    matrix: Codes
    """[column, window]"""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Equal contents give an equal legend."""
        legends = {id(part.legend): part.legend for part in parts}
        columns = sorted({each for it in legends.values() for each in it.columns})
        words = (None, *sorted({w for it in legends.values() for w in it.words} - {None}, key=str))
        places, numbers = ({each: n for n, each in enumerate(of)} for of in (columns, words))
        ends = np.concatenate([part.ends for part in parts])
        matrix, start = np.zeros((len(columns), len(ends)), np.uint32), 0
        for _, (first, *alike) in groupby(parts, lambda part: id(part.legend)):
            legend, own = first.legend, np.hstack([part.matrix for part in (first, *alike)])
            worded = [n for n, (_, form) in enumerate(legend.columns) if form in ("word", "words")]
            own[worded] = np.array([numbers[word] for word in legend.words])[own[worded]]
            span = slice(start, start := start + own.shape[1])
            matrix[[places[each] for each in legend.columns], span] = own
        calls = np.concatenate([part.calls for part in parts])
        streams = np.concatenate([part.streams for part in parts])
        return cls(Legend(tuple(columns), words), calls, streams, ends, matrix)

    def __len__(self) -> int:
        return len(self.ends)

    def select(self, rows: NDArray[Any]) -> Self:
        """By flags, or by places."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        lists = (self.calls[rows], self.streams[rows], self.ends[rows])
        return type(self)(self.legend, *lists, self.matrix.take(rows, axis=1))

    def of_streams(self, ids: Container[str]) -> Self:
        return self.select(np.fromiter(map(ids.__contains__, self.streams), np.bool_))

    def places_by_call(self) -> dict[str, list[int]]:
        """Each call's in order of time."""
        places, order = defaultdict(list), self.ends.argsort(kind="stable")
        for place, call in zip(order.tolist(), self.calls[order].tolist(), strict=True):
            places[call].append(place)
        return places

    def only(self, names: Collection[str]) -> Self:
        return self._with([n for n, (name, _) in enumerate(self.legend.columns) if name in names])

    def without_unknown(self) -> Self:
        """Leaves out the numbers that no window has."""
        pairs = zip(self.legend.columns, self.matrix.max(axis=1, initial=0), strict=True)
        return self._with(
            [n for n, ((_, form), any_) in enumerate(pairs) if any_ or form != "number"]
        )

    def _with(self, kept: list[int]) -> Self:
        legend = self.legend._replace(columns=tuple(self.legend.columns[n] for n in kept))
        return type(self)(legend, self.calls, self.streams, self.ends, self.matrix[kept])

    def windows(self) -> Windows:
        words = np.fromiter(self.legend.words, object)
        columns: dict[str, NDArray[Any]] = {"end": self.ends}
        for (name, form), column in zip(self.legend.columns, self.matrix, strict=True):
            if form == "number":
                columns[name] = _numbers(name, column)
            else:
                columns[name] = column > 0 if form == "flag" else words[column]
        ids = self.streams.tolist()
        streams = {each: Stream(each, 0) for each in set(ids)}
        return Windows([streams[each] for each in ids], columns)


class Packer:
    """Packs one update after another. While they are alike they share a legend, and join fast."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._vocabulary, self._legend = Vocabulary(), Legend((), ())

    def pack(self, windows: Windows, calls: NDArray[Any], streams: NDArray[Any]) -> Packed:
        if (names := list(windows.columns)) != self._names or len(self._vocabulary) > _MOST_WORDS:
            self._names = names
            self._lay_out(kept_columns(windows))
        numbers = np.array([windows[name] for name in self._rounded], float)
        matrix = np.empty((len(self._legend.columns), len(windows)), np.uint32)
        count = len(numbers)
        matrix[:count] = codes.encode(numbers.reshape(count, len(windows)), *self._precision)
        for place, (name, form) in enumerate(self._legend.columns[count:], count):
            values = windows[name]
            if form == "number":
                values = np.where(np.isfinite(values), values + 1, 0).astype(np.int64)
            matrix[place] = self._vocabulary.codes(values) if form.startswith("word") else values
        if len(self._vocabulary) != len(self._legend.words):
            self._legend = self._legend._replace(words=tuple(self._vocabulary))
        return Packed(self._legend, calls, streams, windows["end"], matrix)

    def _lay_out(self, fields: dict[str, Field]) -> None:
        """The numbers that are rounded come first. SSRCs are kept whole."""
        numbers = (name for name, field in fields.items() if field.form == "number")
        self._rounded = rounded = [name for name in numbers if not name.endswith(".ssrc")]
        digits = [3 if any(part in name for part in _ROUGH) else 4 for name in rounded]
        decimals = [fields[name].digits for name in rounded]
        self._precision = np.array(decimals, np.int64), np.array(digits, np.int64)
        columns = tuple((name, fields[name].form) for name in dict.fromkeys((*rounded, *fields)))
        self._vocabulary, self._legend = Vocabulary(), Legend(columns, ())
