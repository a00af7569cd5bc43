"""Calls as CSV, and as text for a terminal."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from qoemon.blame import DETAILS
from qoemon.export.records import Record
from qoemon.history.sentences import duration
from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW
from qoemon.text import figure, printable, table

_CSV_FIELDS = ("call", "room", "call_id", "start", "end", "poor_seconds", "lowest_mos")
_FACTS = {
    "failed": "failed: {}",
    "first_frame_seconds": "first frame after {} s",
    "relay": "by TURN",
    "ended": "ended: {}",
}
_TIMELINE_WIDTH, _MOST_NAMES = 60, 4


def csv_lines(calls: Iterable[Record]) -> Iterator[str]:
    yield _csv_line((*_CSV_FIELDS, "participants", "verdict"))
    for call in calls:
        times = {n: datetime.fromtimestamp(call[n], UTC).isoformat() for n in ("start", "end")}
        names = "; ".join(each["name"] for each in call["participants"])
        yield _csv_line([*((call | times)[name] for name in _CSV_FIELDS), names, call["verdict"]])


def _csv_line(cells: Iterable[object]) -> str:
    csv.writer(text := io.StringIO()).writerow(map(_inert, cells))
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would run what begins like a formula."""
    if not isinstance(cell, str):
        return cell
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)


def _local(time: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(time).strftime(form)


def _poor(record: Record) -> str:
    return duration(record["poor_seconds"]) if record["poor_seconds"] else "-"


def _length(call: Record) -> str:
    return duration(call["end"] - call["start"]) + (" (live)" if call["live"] else "")


def calls_table(calls: Iterable[Record]) -> str:
    def row(call: Record) -> tuple[str, ...]:
        names = [each["name"] for each in call["participants"]]
        more = f" +{len(names) - _MOST_NAMES}" if len(names) > _MOST_NAMES else ""
        place, who = call["room"] or call["call_id"] or "-", ", ".join(names[:_MOST_NAMES]) + more
        figures = (_length(call), _poor(call), figure(call["lowest_mos"]))
        return (call["call"], _local(call["start"]), *figures, place, who or "-")

    head = ("call", "start", "length", "poor", "lowest", "room", "participants")
    return table([head, *map(row, calls)])


def call_text(call: Record) -> str:
    place = f" in {name}" if (name := call["room"] or call["call_id"]) else ""
    title = f"Call {call['call']}{place}, {_local(call['start'])}, {_length(call)}"
    people = [("participant", "mean", "lowest", "poor", "connection")]
    for each in call["participants"]:
        facts = ", ".join(_FACTS.get(n, "{}").format(v) for n, v in each["connection"].items() if v)
        scores = (figure(each["mean_mos"]), figure(each["lowest_mos"]))
        people.append((each["name"], *scores, _poor(each), facts or "-"))
    incidents = [
        printable(f"{_local(each['start'], '%H:%M:%S')}  {each['text']} {detail}".rstrip())
        for each in call["incidents"]
        for detail in [DETAILS.get(each["detail"], "")]
    ]
    parts = (printable(title), printable(call["verdict"]), table(people), _timeline(call))
    return "\n\n".join(filter(None, (*parts, "\n".join(incidents))))


def _timeline(call: Record) -> str:
    timeline = call["timeline"]
    if not timeline["call"]:
        return ""
    width = math.ceil(len(timeline["call"]) / _TIMELINE_WIDTH)
    rows = [("", "the call", _marks(timeline["call"], width))]
    for each in call["participants"]:
        for way, scores in timeline["lanes"][each["id"]].items():
            rows += [(each["name"], way, _marks(scores, width))] * any(scores)
    key = f"A mark is {duration(width * timeline['step'])}: . good, o fair, X poor."
    return f"{table(rows)}\n{key}"


def _marks(scores: Sequence[float | None], width: int) -> str:
    steps = (filter(None, scores[start : start + width]) for start in range(0, len(scores), width))
    lowest = (min(step, default=None) for step in steps)
    return "".join(
        " " if x is None else "Xo."[(x >= POOR_BELOW) + (x >= GOOD_FROM)] for x in lowest
    )
