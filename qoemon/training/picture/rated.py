"""Reads a folder of pictures that people have rated: KonIQ-10k as published, or one's own."""

import hashlib
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePath

from qoemon.training.picture.splits import TEST, TRAINING, VALIDATION, split_of
from qoemon.training.ratings_csv import Row, find_table, read_table

_COLUMNS = {
    "image": ("image", "image_name", "file", "filename", "name"),
    "mos": ("mos", "mos_0_100", "rating", "score"),
}
_VOTES = ("c1", "c2", "c3", "c4", "c5")
_OPTIONAL = {"split": ("set", "split"), "source": ("source",)} | {vote: (vote,) for vote in _VOTES}
_SPLITS = {"train": TRAINING, "val": VALIDATION} | {
    name: name for name in (TRAINING, VALIDATION, TEST)
}
# KonIQ-10k comes in two sizes, and was rated at this one.
_RATED_SIZE_FOLDER = "1024x768"


@dataclass(frozen=True)
class RatedPicture:
    path: Path
    mos: float
    """1 to 5."""
    split: str
    source: str
    """Versions of one source stay together, or a test would share content with training."""

    def fingerprint(self) -> str:
        """Lets a model say which pictures it has seen, under whatever name."""
        return hashlib.sha256(self.path.read_bytes()).hexdigest()[:12]


def read_rated(data: Path) -> list[RatedPicture]:
    """`data` is the CSV, or a folder with one CSV. The pictures lie anywhere under its folder."""
    table = find_table(data) if data.is_dir() else data
    rows = read_table(table, _COLUMNS, _OPTIONAL)
    files = defaultdict(list)
    for path in sorted(table.parent.rglob("*")):
        files[_name_key(path.name)].append(path)

    pictures: dict[Path, RatedPicture] = {}
    for row, mos in zip(rows, _ratings(rows), strict=True):
        path = _find_picture(row, files)
        if path in pictures:
            raise row.error(f"{path.name!r} is rated twice; give one mean rating a picture")
        source = row.cells.get("source") or path.name
        pictures[path] = RatedPicture(path, mos, _split(row, source), source)
    return list(pictures.values())


def _ratings(rows: list[Row]) -> list[float]:
    if all(vote in rows[0].cells for vote in _VOTES):
        # KonIQ-10k's MOS column is rescaled, but its votes give the paper's 1 to 5 exactly.
        return [_mean_vote(row) for row in rows]
    values = [row.number("mos", 0, 100) for row in rows]
    # By the bulk of the values, so that one slip of the keyboard cannot rescale all the rest.
    if "100" in rows[0].headings["mos"] or sum(value > 10 for value in values) > len(values) / 2:
        return [1 + value / 25 for value in values]
    for row, value in zip(rows, values, strict=True):
        if not 1 <= value <= 5:
            raise row.error(f"the rating is {value:g}; rate all on 1 to 5, or all on 0 to 100")
    return values


def _mean_vote(row: Row) -> float:
    votes = [row.number(vote, low=0) for vote in _VOTES]
    if not sum(votes):
        raise row.error("c1 to c5 hold no votes")
    return sum(stars * count for stars, count in enumerate(votes, 1)) / sum(votes)


def _split(row: Row, source: str) -> str:
    if "split" not in row.cells:
        return split_of(source)
    name = row.text("split")
    if name.lower() not in _SPLITS:
        raise row.error(f"the set is {name!r}, not training, validation or test")
    return _SPLITS[name.lower()]


def _find_picture(row: Row, files: dict[str, list[Path]]) -> Path:
    name = row.text("image")
    relative = PurePath(name.replace("\\", "/"))
    found = files.get(_name_key(relative.name), [])
    for likelier in (
        lambda path: path.parts[-len(relative.parts) :] == relative.parts,
        lambda path: path.parent == row.path.parent / relative.parent,
        lambda path: path.parent.name == _RATED_SIZE_FOLDER,
    ):
        found = list(filter(likelier, found)) or found
    if not found:
        raise row.error(f"no picture {name!r} under {row.path.parent}")
    if len(found) > 1:
        raise row.error(f"{name!r} could be {found[0]} or {found[1]}; add its folder")
    if not found[0].is_file():
        raise row.error(f"{found[0]} is not a file")
    return found[0]


def _name_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
