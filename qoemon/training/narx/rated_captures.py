"""A folder of captures or client statistics, and a CSV of how people rated those calls."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from unicodedata import normalize

import numpy as np
from scipy import sparse

from qoemon.errors import UserError
from qoemon.training.narx.rated import Rated, Streams, mean_of
from qoemon.training.narx.replay import replayed_file
from qoemon.training.ratings_csv import Row, read_table
from qoemon.wire.columns import Flags

_COLUMNS = {
    "capture": ("capture", "file", "file name", "pcap", "path", "stats"),
    "mos": ("mos", "rating", "score", "stars"),
}
_CHOICES = {"stream": ("stream",), "room": ("room",), "participant": ("participant", "rater")}
"""Each narrows a rating to some of its file's streams. A participant rates what they received."""
_MOST_NAMES_SHOWN = 10


def rated_captures(folder: Path, table: Path, warn: Callable[[str], None]) -> Rated:
    """A rating for each thing rated: its windows' mean should be its mean rating."""
    rows: defaultdict[Path, list[Row]] = defaultdict(list)
    # The whole table is checked before the first file, which may be long, is read.
    for row in read_table(table, _COLUMNS, _CHOICES):
        row.number("mos", 1, 5)
        rows[_capture_path(folder, row)].append(row)
    return Rated.join([_rated(path, own, warn) for path, own in rows.items()])


def _rated(path: Path, rows: list[Row], warn: Callable[[str], None]) -> Rated:
    streams = _read(path, rows[0], warn)
    votes = defaultdict(list)
    for row in rows:
        votes[tuple(_folded(row.cells.get(name, "")) for name in _CHOICES)].append(row)
    chosen = [_chosen(streams, path, own[0]) for own in votes.values()]
    mix = sparse.csr_array(sparse.vstack([mean_of(np.where(each, 0, -1), 1) for each in chosen]))
    mos = np.array([np.mean([row.number("mos") for row in own]) for own in votes.values()])
    # Ratings of one call may share windows or a cause, so they are held out together.
    calls = [f"{path}\n{room}" for _, room, _ in votes]
    return Rated.of(streams, mix, mos, len(mos), calls)


def _chosen(streams: Streams, path: Path, row: Row) -> Flags:
    chosen: Flags = streams.columns["video.usable"]
    for name in _CHOICES:
        if wanted := row.cells.get(name):
            names, which = np.unique(streams.columns[name], return_inverse=True)
            matches = np.array([_folded(each) == _folded(wanted) for each in names])[which]
            if not (chosen & matches).any():
                others = [each for each in names[np.unique(which[chosen])] if each]
                only = f", only {', '.join(others[:_MOST_NAMES_SHOWN])}" if others else ""
                raise row.error(f"{path.name} has no video for {name} {wanted[:80]!r}{only}")
            chosen = chosen & matches
    return chosen


def _folded(name: str) -> str:
    return normalize("NFKC", name).casefold()


def _capture_path(folder: Path, row: Row) -> Path:
    name = row.text("capture")
    try:
        # macOS and other systems spell an accented letter with different code points.
        for spelling in (name, normalize("NFC", name), normalize("NFD", name)):
            if (path := folder / spelling).is_file():
                return path
    except OSError as error:
        raise row.error(f"cannot read {name[:80]!r}: {error.strerror}") from error
    raise row.error(f"{folder} has no file {name[:80]!r}")


def _read(path: Path, row: Row, warn: Callable[[str], None]) -> Streams:
    try:
        streams = replayed_file(path, warn)
    except UserError as error:
        raise row.error(str(error)) from error
    if not streams.columns["video.usable"].any():
        raise row.error(f"{path.name} has no video that can be scored; `qoemon analyze` says why")
    return streams
