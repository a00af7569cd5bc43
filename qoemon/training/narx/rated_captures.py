"""A folder of captures, and a CSV of how people rated them."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from unicodedata import normalize

import numpy as np

from qoemon.errors import UserError
from qoemon.sources.file import CaptureFile
from qoemon.training.narx.fit import Target
from qoemon.training.narx.runs import Run, runs_of
from qoemon.training.ratings_csv import Row, read_table

_COLUMNS = {
    "capture": ("capture", "file", "file name", "pcap", "path"),
    "mos": ("mos", "rating", "score"),
}
_OPTIONAL_COLUMNS = {"stream": ("stream",)}


def rated_captures(folder: Path, table: Path, warn: Callable[[str], None]) -> list[list[Target]]:
    """By capture, a target for each thing rated: its windows' mean should be its mean rating."""
    rows: defaultdict[Path, list[Row]] = defaultdict(list)
    # The whole table is checked before the first capture, which may be long, is read.
    for row in read_table(table, _COLUMNS, _OPTIONAL_COLUMNS):
        row.number("mos", 1, 5)
        rows[_capture_path(folder, row)].append(row)

    targets: defaultdict[Path, list[Target]] = defaultdict(list)
    for path, own_rows in rows.items():
        runs = _read_runs(path, own_rows[0], warn)
        for stream in dict.fromkeys(map(_stream, own_rows)):
            votes = [row for row in own_rows if _stream(row) == stream]
            rated = [run for run in runs if stream in ("", run.stream)]
            if not rated:
                names = ", ".join(dict.fromkeys(run.stream for run in runs))
                raise votes[0].error(f"{path.name} has no video stream {stream!r}, only {names}")
            windows = sum(len(run.ends) for run in rated)
            mos = float(np.mean([row.number("mos") for row in votes]))
            terms = [(run, np.full(len(run.ends), 1 / windows)) for run in rated]
            targets[path].append(Target(terms, mos, mos))
    return list(targets.values())


def _stream(row: Row) -> str:
    return row.cells.get("stream", "").lower()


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


def _read_runs(path: Path, row: Row, warn: Callable[[str], None]) -> list[Run]:
    try:
        with path.open("rb") as file:
            capture = CaptureFile(file, path.name)
            runs = runs_of(capture)
    except OSError as error:
        raise row.error(f"cannot read {path.name}: {error.strerror}") from error
    except UserError as error:
        raise row.error(str(error)) from error
    for warning in capture.warnings:
        warn(warning)
    if not runs:
        raise row.error(f"{path.name} has no video that can be scored; `qoemon analyze` says why")
    return runs
