"""Calls as CSV, and as text for a terminal."""

import csv
import io
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from qoemon.export.records import Record
from qoemon.history.sentences import clock, duration
from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW
from qoemon.text import figure, printable, table

_CSV_FIELDS = ("call", "room", "call_id", "start", "end", "poor_seconds", "lowest_mos")
_BOM = "\ufeff"
"""Without it, Excel reads UTF-8 in a legacy encoding."""
_FACTS = {
    "failed": "failed: {}",
    "first_frame_seconds": "first frame after {} s",
    "relay": "by TURN",
    "ended": "ended: {}",
    "status_code": "status {:.0f}",
    "rating": "rated {:.0f} of 5",
}
_TIMELINE_WIDTH, _MOST_NAMES, _MOST_VERDICTS = 60, 4, 10


def csv_lines(calls: Iterable[Record]) -> Iterator[str]:
    yield _BOM + _csv_line((*_CSV_FIELDS, "participants", "verdict", "outcome"))
    for call in calls:
        times = {n: datetime.fromtimestamp(call[n], UTC).isoformat() for n in ("start", "end")}
        names = "; ".join(each["name"] for each in call["participants"])
        fields = ((call | times)[name] for name in _CSV_FIELDS)
        yield _csv_line([*fields, names, call["verdict"], call["outcome"]])


def _csv_line(cells: Iterable[object]) -> str:
    csv.writer(text := io.StringIO()).writerow(map(_inert, cells))
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would run what begins like a formula."""
    if not isinstance(cell, str):
        return cell
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)


def _local(time: float) -> str:
    return datetime.fromtimestamp(time).strftime("%Y-%m-%d %H:%M:%S")


def _seconds(seconds: float) -> str:
    return duration(seconds) if seconds else "-"


def _length(call: Record) -> str:
    return duration(call["end"] - call["start"]) + (" (live)" if call["live"] else "")


def calls_table(calls: Iterable[Record]) -> str:
    def row(call: Record) -> tuple[str, ...]:
        names = [each["name"] for each in call["participants"]]
        more = f" +{len(names) - _MOST_NAMES}" if len(names) > _MOST_NAMES else ""
        place, who = call["room"] or call["call_id"] or "-", ", ".join(names[:_MOST_NAMES]) + more
        figures = (_length(call), _seconds(call["poor_seconds"]), figure(call["lowest_mos"]))
        known = (call["outcome"], place, who or "-")
        return (call["call"], _local(call["start"]), *figures, *known, call["headline"])

    head = (
        "call",
        "start",
        "length",
        "poor",
        "lowest",
        "outcome",
        "room",
        "participants",
        "verdict",
    )
    return table([head, *map(row, calls)])


def verdicts_text(calls: Sequence[Record]) -> str:
    """Those of the first few calls."""
    parts = [f"{_title(call)}\n{_verdict(call, '  ')}" for call in calls[:_MOST_VERDICTS]]
    if more := len(calls[_MOST_VERDICTS:]):
        parts.append(f"There are {more} more calls, none of which was poor for longer.")
    return "\n\n".join(parts)


def _title(call: Record) -> str:
    place = f" in {name}" if (name := call["room"] or call["call_id"]) else ""
    return printable(f"Call {call['call']}{place}, {_local(call['start'])}, {_length(call)}")


def _verdict(call: Record, indent: str = "") -> str:
    """Lines are not broken, so that a search finds a phrase and a ticket wraps them itself."""
    return textwrap.indent("\n".join(printable(n["text"]) for n in call["verdict_lines"]), indent)


def call_text(call: Record) -> str:
    people = [("participant", "mean", "lowest", "hurt", "at fault", "connection")]
    for each in call["participants"]:
        facts = ", ".join(_FACTS.get(n, "{}").format(v) for n, v in each["connection"].items() if v)
        scores = (figure(each["mean_mos"]), figure(each["lowest_mos"]))
        times = (_seconds(each["hurt_seconds"]), _seconds(each["blamed_seconds"]))
        people.append((each["name"], *scores, *times, facts or "-"))
    names = {each["id"]: each["name"] for each in call["participants"]}
    events = [(each["start"], each["headline"]) for each in call["incidents"]]
    events += [
        (n["time"], f"{names.get(n['participant'], 'Somebody')}: {n['text']}")
        for n in call["notes"]
    ]
    listed = "\n".join(printable(f"{clock(time)}  {text}") for time, text in sorted(events))
    parts = (_title(call), _verdict(call), table(people), _timeline(call), listed)
    return "\n\n".join(filter(None, parts))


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
