"""Reads a table of ratings as spreadsheets and people save it."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from qoemon.errors import UserError
from qoemon.text_files import read_text

LARGEST_TABLE_MIB = 64
_DELIMITERS = ",;\t|"
# Room for a title, notes or Excel's "sep=;" above the header.
_HEADER_WITHIN_ROWS = 20
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Columns = Mapping[str, tuple[str, ...]]
"""The caller's name for each column, and the headings it may have, best first."""


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    """By the caller's names. An optional column that the file lacks is absent."""
    headings: dict[str, str]
    """What the file calls each column."""
    comma_is_decimal: bool

    def text(self, column: str) -> str:
        if not self.cells[column]:
            raise self.error(f"{self.headings[column]} is empty")
        return self.cells[column]

    def number(self, column: str, low: float = -math.inf, high: float = math.inf) -> float:
        text, heading = self.text(column), self.headings[column]
        value = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
        if not math.isfinite(value):
            raise self.error(f"{heading} is {text[:40]!r}, which is not a plain number")
        thousands = _MAYBE_THOUSANDS.fullmatch(text) and low <= value * 1000 <= high
        if thousands and not self.comma_is_decimal:
            raise self.error(f"{heading} is {text!r}: write a decimal point, or drop the comma")
        if not low <= value <= high:
            raise self.error(f"{heading} is {text[:40]}, outside {low:g} to {high:g}")
        return value

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.path}, line {self.line}: {cause}")


def find_table(folder: Path) -> Path:
    """The folder's only table."""
    tables = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in (".csv", ".tsv") and not path.name.startswith(".")
    ]
    if len(tables) != 1:
        found = ", ".join(path.name for path in tables) or "no CSV"
        raise UserError(f"{folder} holds {found}: name the table of ratings")
    return tables[0]


def read_table(path: Path, columns: Columns, optional: Columns | None = None) -> list[Row]:
    """The rows under the header. Headings match whatever their case, spacing or punctuation."""
    text = read_text(path, LARGEST_TABLE_MIB)
    delimiter, header_line, header = _find_header(path, text, columns)
    places = _places(header, {**columns, **(optional or {})})
    headings = {name: header[place] for name, place in places.items()}
    for heading in headings.values():
        if [_key(cell) for cell in header].count(_key(heading)) > 1:
            raise UserError(f"{path}, line {header_line}: two columns are named {heading!r}")

    rows = []
    for line, cells in _records(path, text, delimiter):
        if line <= header_line or cells == header:
            continue
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} headings;"
                f" quote any cell that holds {delimiter!r}"
            )
        cells += [""] * (len(header) - len(cells))
        named = {name: cells[place] for name, place in places.items()}
        rows.append(Row(path, line, named, headings, comma_is_decimal=delimiter == ";"))
    if not rows:
        raise UserError(f"{path}: no rows under the header")
    return rows


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, with its line number."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}") from error


def _find_header(path: Path, text: str, columns: Columns) -> tuple[str, int, list[str]]:
    """The delimiter, line and cells of the first row that names every column."""
    top = "\n".join(text.split("\n", _HEADER_WITHIN_ROWS)[:_HEADER_WITHIN_ROWS])
    best: dict[str, int] = {}
    for delimiter in _DELIMITERS:
        for line, cells in _records(path, top, delimiter):
            best = max(best, _places(cells, columns), key=len)
            if len(best) == len(columns):
                return delimiter, line, cells
    missing = next(headings for name, headings in columns.items() if name not in best)
    raise UserError(f"{path}: no column named {' or '.join(missing)}")


def _places(header: list[str], columns: Columns) -> dict[str, int]:
    keys = [_key(cell) for cell in header]
    return {
        name: keys.index(found[0])
        for name, headings in columns.items()
        if (found := [_key(heading) for heading in headings if _key(heading) in keys])
    }


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()
