"""Windows as a matrix of whole numbers, which packs small and needs no schema of its own."""

from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qoemon.export.fields import Field, Form, kept_columns
from qoemon.export.words import Vocabulary, Word
from qoemon.people import Stream
from qoemon.windows import Windows
from qoemon.wire.columns import Floats

Codes = NDArray[np.uint32]
"""0 is unknown."""

_ROUGH = ("features.", "bitrate", "jitter_seconds", "rtt_seconds")
"""Kept to three digits, and all else to four. Their noise would be most of the store."""
_POWERS = 10.0 ** np.arange(-9, 13)


class Legend(NamedTuple):
    columns: tuple[tuple[str, Form], ...]
    words: tuple[Word, ...]


def _number_codes(name: str, field: Field, values: Floats) -> Codes:
    known = np.isfinite(values)
    if name.endswith(".ssrc"):
        return np.where(known, values + 1, 0).astype(np.int64).astype(np.uint32)
    size = np.round(np.where(known, np.abs(values), 0.0), field.digits)
    digits = 3 if any(part in name for part in _ROUGH) else 4
    power = np.maximum(np.searchsorted(_POWERS, size, side="right") - digits, 0)
    figures = np.minimum(np.rint(size / _POWERS[power]), 0xFFFF).astype(np.int64)
    # From the top: the sign, the power of ten, and 16 bits of figures.
    codes: Codes = (((values < 0) << 23 | (power + 1) << 16 | figures) * known).astype(np.uint32)
    return codes


def _numbers(name: str, codes: Codes) -> Floats:
    if name.endswith(".ssrc"):
        return np.where(codes > 0, codes - 1.0, np.nan)
    size: Floats = np.round((codes & 0xFFFF) * np.append(np.nan, _POWERS)[codes >> 16 & 0x7F], 9)
    return np.where(codes >> 23 > 0, -size, size)


@dataclass(slots=True)
class Packed:
    legend: Legend
    calls: NDArray[Any]
    streams: NDArray[Any]
    """Ids, as are `calls`."""
    ends: Floats
    matrix: Codes
    """[window, column]"""

    @classmethod
    def of(cls, windows: Windows, calls: NDArray[Any]) -> Self:
        vocabulary = Vocabulary()
        columns: dict[tuple[str, Form], NDArray[Any]] = {}
        for name, field in kept_columns(windows).items():
            values = windows[name]
            if field.form == "number":
                if not np.isnan(values).all():
                    columns[name, field.form] = _number_codes(name, field, values)
            else:
                columns[name, field.form] = (
                    values if field.form == "flag" else vocabulary.codes(values)
                )
        streams = np.array([stream.id for stream in windows.streams], object)
        matrix = np.array(list(columns.values()), np.uint32).T.copy()
        return cls(
            Legend(tuple(columns), tuple(vocabulary)), calls, streams, windows["end"], matrix
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Equal contents give an equal legend."""
        columns = sorted({each for part in parts for each in part.legend.columns})
        words = (None, *sorted({w for part in parts for w in part.legend.words} - {None}, key=str))
        places, codes = ({each: n for n, each in enumerate(of)} for of in (columns, words))
        ends = np.concatenate([part.ends for part in parts])
        matrix, start = np.zeros((len(ends), len(columns)), np.uint32), 0
        for part in parts:
            span = slice(start, start := start + len(part))
            own = np.array([places[each] for each in part.legend.columns])
            worded = [form in ("word", "words") for _, form in part.legend.columns]
            matrix[span, own] = part.matrix
            recoded = np.array([codes[word] for word in part.legend.words], np.uint32)
            matrix[span, own[worded]] = recoded[part.matrix[:, worded]]
        calls = np.concatenate([part.calls for part in parts])
        streams = np.concatenate([part.streams for part in parts])
        return cls(Legend(tuple(columns), words), calls, streams, ends, matrix)

    def __len__(self) -> int:
        return len(self.ends)

    def select(self, rows: NDArray[Any] | slice) -> Self:
        lists = (self.calls[rows], self.streams[rows], self.ends[rows])
        return type(self)(self.legend, *lists, self.matrix[rows])

    def of_streams(self, ids: Container[str]) -> Self:
        return self.select(np.fromiter(map(ids.__contains__, self.streams), np.bool_))

    def places_by_call(self) -> dict[str, list[int]]:
        """Each call's in order of time."""
        places, order = defaultdict(list), self.ends.argsort(kind="stable")
        for place, call in zip(order.tolist(), self.calls[order].tolist(), strict=True):
            places[call].append(place)
        return places

    def only(self, names: Collection[str]) -> Self:
        kept = [n for n, (name, _) in enumerate(self.legend.columns) if name in names]
        legend = self.legend._replace(columns=tuple(self.legend.columns[n] for n in kept))
        return type(self)(legend, self.calls, self.streams, self.ends, self.matrix[:, kept])

    def windows(self) -> Windows:
        words = np.fromiter(self.legend.words, object)
        columns: dict[str, NDArray[Any]] = {"end": self.ends}
        for (name, form), codes in zip(self.legend.columns, self.matrix.T, strict=True):
            if form == "number":
                columns[name] = _numbers(name, codes)
            else:
                columns[name] = codes > 0 if form == "flag" else words[codes]
        ids = self.streams.tolist()
        streams = {each: Stream(each, 0) for each in set(ids)}
        return Windows([streams[each] for each in ids], columns)
