"""The latest window of every live stream, with its recent past, in arrays by `Stream.row`."""

from collections import Counter, OrderedDict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.export.by_row import ByRow
from qoemon.export.fields import Form, column, delivered, kept_columns
from qoemon.export.words import Vocabulary
from qoemon.people import Identity, Stream
from qoemon.scoring.grades import UNSCORED
from qoemon.windows import WINDOW_SECONDS, Update, Windows
from qoemon.wire.columns import Floats, Ints

HISTORY_WINDOWS = 60
MOST_REMEMBERED_IDENTITIES = 20_000
_PAST = {
    "mos": "mos",
    "frame_mos": "frame_mos",
    "video_loss_ratio": "video.loss_ratio",
    "audio_loss_ratio": "audio.loss_ratio",
}
_PAST_STEPS = 10_000
_UNKNOWN = 2**16 - 1
_RECOVERY_PER_WINDOW = 0.1
_MARGIN = 0.5
_STORED: dict[Form, tuple[type, Any]] = {
    "number": (np.float32, np.nan),
    "flag": (np.bool_, False),
    "word": (np.uint16, 0),
    "words": (np.uint16, 0),
}


class Board:
    def __init__(self, most_series: int) -> None:
        self._most_series = most_series
        self._own, self._latest, self._past = ByRow(), ByRow(), ByRow()
        self._own.add("stream", object, None)
        self._own.add("live", np.bool_, False)
        self._own.add("id_hash", np.int64, 0)
        self._own.add("end", np.float64, -np.inf)
        # A bit for each of the last windows that the stream had, the latest lowest.
        self._own.add("seen", np.uint64, 0)
        # It follows the lower score down at once, and back up slowly.
        self._own.add("standing", np.float32, UNSCORED)
        self._own.add("findings", object, None)
        self._own.add("exported", np.bool_, False)
        self._vocabulary = Vocabulary()
        self._ended: OrderedDict[str, Identity] = OrderedDict()

    def __len__(self) -> int:
        return int(np.count_nonzero(self._own["live"]))

    @property
    def over_cap(self) -> int:
        return max(len(self) - self._most_series, 0)

    def apply(self, update: Update) -> None:
        if update.ended:
            self._remove(update.ended)
        if update.windows:
            self._add(update.windows)

    def _remove(self, ended: list[Stream]) -> None:
        rows = self._own.rows_of("stream", ended)
        for stream in self._own["stream"][rows[-MOST_REMEMBERED_IDENTITIES:]].tolist():
            self._ended[stream.id] = stream.identity
        for arrays in (self._own, self._latest, self._past):
            arrays.clear_rows(rows)
        while len(self._ended) > MOST_REMEMBERED_IDENTITIES:
            self._ended.popitem(last=False)

    def _add(self, windows: Windows) -> None:
        own, rows = self._own, windows["row"]
        for arrays in (own, self._latest, self._past):
            arrays.reach(rows)
        for place in np.flatnonzero(~own["live"][rows]).tolist():
            stream = windows.streams[place]
            own["stream"][stream.row], own["id_hash"][stream.row] = stream, hash(stream.id)
        own["live"][rows] = True
        steps = np.clip((windows["end"] - own["end"][rows]) / WINDOW_SECONDS, 0, 63)
        own["seen"][rows] = own["seen"][rows] << steps.astype(np.uint64) | np.uint64(1)
        own["end"][rows] = windows["end"]
        own["findings"][rows] = column(windows, "findings", "findings")
        recovered = np.minimum(own["standing"][rows] + _RECOVERY_PER_WINDOW, UNSCORED)
        own["standing"][rows] = np.fmin(delivered(windows), recovered)
        self._keep_latest(windows)
        self._keep_past(windows)

    def _keep_latest(self, windows: Windows) -> None:
        latest, rows, fields = self._latest, windows["row"], kept_columns(windows)
        for name in latest.keys() - fields.keys():
            latest.clear_rows(rows, name)
        for name, field in fields.items():
            values = windows[name]
            if name not in latest:
                # Many a way in never fills a column, which then takes no memory.
                if field.form == "number" and "*" not in field.name and np.isnan(values).all():
                    continue
                dtype, blank = _STORED[field.form]
                latest.add(name, np.float64 if name.endswith(".ssrc") else dtype, blank)
            is_words = latest[name].dtype == np.uint16
            latest[name][rows] = self._vocabulary.codes(values) if is_words else values

    def _keep_past(self, windows: Windows) -> None:
        slots = (windows["end"] // WINDOW_SECONDS % HISTORY_WINDOWS).astype(np.intp)
        for name, source in _PAST.items():
            unknown = np.isnan(values := column(windows, source))
            if name not in self._past:
                if unknown.all():
                    continue
                self._past.add(name, np.uint16, _UNKNOWN, HISTORY_WINDOWS)
            steps = np.where(unknown, _UNKNOWN, np.rint(values * _PAST_STEPS))
            self._past[name][windows["row"], slots] = steps

    def rows(self) -> Ints:
        return np.flatnonzero(self._own["live"])

    def row_of(self, stream: str) -> int | None:
        rows: list[int] = np.flatnonzero(self._own["id_hash"] == hash(stream)).tolist()
        return next((r for r in rows if (s := self._own["stream"][r]) and s.id == stream), None)

    def windows(self, rows: Ints | None = None, names: tuple[str, ...] | None = None) -> Windows:
        """A copy of the latest windows of those of these rows that are live, by default all."""
        rows = self.rows() if rows is None else rows[self._own["live"][rows]]
        columns = {"row": rows, "end": self._own["end"][rows]}
        columns["findings"] = self._own["findings"][rows]
        for name, array in self._latest.items():
            if names is None or name in names:
                columns[name] = self._plain(array[rows])
        return Windows(self._own["stream"][rows].tolist(), columns)

    def _plain(self, stored: NDArray[Any]) -> NDArray[Any]:
        if stored.dtype == np.uint16:
            return self._vocabulary.words(stored)
        return stored if stored.dtype == np.bool_ else stored.astype(np.float64)

    def numbers(self, name: str, rows: Ints) -> Floats:
        known = name in self._latest
        return self._plain(self._latest[name][rows]) if known else np.full(len(rows), np.nan)

    def count_by(self, names: tuple[str, ...], rows: Ints) -> Counter[tuple[Any, ...]]:
        """How many of these rows have each combination of up to three columns of words."""
        keys = np.zeros(len(rows), np.int64)
        for place, name in enumerate(names):
            if name in self._latest:
                keys |= self._latest[name][rows].astype(np.int64) << 16 * place
        keys, counts = np.unique(keys, return_counts=True)
        words = [self._vocabulary.words(keys >> 16 * n & 0xFFFF) for n in range(len(names))]
        return Counter(dict(zip(zip(*words, strict=True), counts.tolist(), strict=True)))

    def history(self, row: int) -> dict[str, list[float | None]]:
        ages = np.arange(HISTORY_WINDOWS, dtype=np.uint64)[::-1]
        ages = ages[self._own["seen"][row] >> ages & np.uint64(1) > 0]
        times = self._own["end"][row] - WINDOW_SECONDS * ages.astype(np.float64)
        slots = (times // WINDOW_SECONDS % HISTORY_WINDOWS).astype(np.intp)
        history: dict[str, list[float | None]] = {"time": times.tolist()}
        history |= {name: [None] * len(times) for name in _PAST}
        for name, past in self._past.items():
            steps = past[row, slots].tolist()
            history[name] = [None if n == _UNKNOWN else n / _PAST_STEPS for n in steps]
        return history

    def identity(self, stream: str) -> Identity | None:
        """Of a live stream, or of one that ended lately."""
        row = self.row_of(stream)
        return self._ended.get(stream) if row is None else self._own["stream"][row].identity

    def exported(self) -> Windows:
        """The streams that have series of their own. One gives way only to one clearly worse."""
        own, rows = self._own, self.rows()
        if len(rows) > self._most_series:
            rank = own["standing"][rows] - _MARGIN * own["exported"][rows]
            rows = np.sort(rows[np.argpartition(rank, self._most_series)[: self._most_series]])
        own["exported"][:] = False
        own["exported"][rows] = True
        return self.windows(rows)
