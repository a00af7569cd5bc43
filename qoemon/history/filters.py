"""`KEY=VALUE` filters, as conditions on participants and on calls."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql
from sqlalchemy.ext.compiler import compiles

from qoemon.errors import UserError
from qoemon.history.daily_sums import DAY_SECONDS
from qoemon.history.facts import OUTCOMES, alias_tags
from qoemon.history.names import PERSON, Namer
from qoemon.history.query import parse_time
from qoemon.history.schema import DIMENSIONS, calls, participants, people, terms

DAY, PARTICIPANT, OUTCOME = "day", "participant", "outcome"
OPEN_KEYS = (*DIMENSIONS, DAY, OUTCOME)
"""Those whose values name nobody."""
Where = tuple[tuple[str, str], ...]
Condition = sql.ColumnElement[bool]
_MOST_FILTERS = 16


class _Position(sql.sql.functions.FunctionElement[int]):
    type, inherit_cache = sql.Integer(), True


@compiles(_Position)
def _position(element: _Position, compiler: Any, **options: Any) -> str:
    name = "instr" if compiler.dialect.name == "sqlite" else "strpos"
    return f"{name}({compiler.process(element.clauses, **options)})"


def parse_key(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", key := text.strip().lower()):
        raise UserError(f"{text[:40]!r} is not a key, such as browser or a tag")
    return key


def parse_where(texts: Iterable[str]) -> Where:
    found: dict[str, str] = {}
    for text in texts:
        key, _, value = text.partition("=")
        if not (value := value.strip().replace("\0", "").encode(errors="replace").decode()):
            raise UserError(f"where: {text[:40]!r} is not KEY=VALUE, such as tenant=acme")
        if (key := parse_key(key)) == OUTCOME and value not in OUTCOMES:
            raise UserError(f"outcome must be one of {', '.join(OUTCOMES)}")
        if key == DAY:
            day_start(value)
        if found.setdefault(key, value) != value:
            raise UserError(f"where: {key} is given two values, which nobody can have at once")
    if len(found) > _MOST_FILTERS:
        raise UserError(f"where: give at most {_MOST_FILTERS} filters")
    return tuple(found.items())


def day_start(day: str) -> float:
    try:
        return datetime.strptime(day, "%Y-%m-%d").replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise UserError(f"day: {day[:40]!r} is not a date such as 2026-03-01") from None


def parse_time_or_day(text: str | None, now: float, what: str) -> float | None:
    """A date alone begins in UTC, as the days of the sums do."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text := (text or "").strip()):
        return day_start(text)
    return parse_time(text, now, what)


def tag_text(key: str, value: str) -> str:
    """As it stands in `participants.tags`."""
    return f"{json.dumps(key)}:{json.dumps(value)}"


def participants_where(namer: Namer, where: Sequence[tuple[str, str]]) -> list[Condition]:
    return [_condition(namer, key, value) for key, value in where]


def _condition(namer: Namer, key: str, value: str) -> Condition:
    if key == DAY:
        start = day_start(value)
        return (participants.c.start_time >= start) & (
            participants.c.start_time < start + DAY_SECONDS
        )
    if key == PARTICIPANT:
        return participants.c.person.in_(persons_named(namer, value))
    if key in (*DIMENSIONS, OUTCOME):
        return participants.c[key] == value
    # Several times faster than parsing the JSON. LIKE would ignore case on SQLite.
    return _Position(participants.c.tags, tag_text(key, value)) > 0


def persons_named(namer: Namer, text: str) -> sql.Select[str]:
    """Those who have this whole name, id or number. `person:KEY` is one row of `people`."""
    if found := re.fullmatch(r"person:([0-9a-f]{16})", text):
        return sql.select(people.c.person).where(people.c.person == found[1])
    tags = alias_tags(text, namer)
    its_calls = sql.select(terms.c.call).where(terms.c.term.in_([PERSON + tag for tag in tags]))
    others = participants.alias()
    named = sql.or_(*(others.c.hashes.contains(tag.hex()) for tag in tags))
    return sql.select(others.c.person).where(others.c.call.in_(its_calls), named)


def calls_where(namer: Namer, where: Sequence[tuple[str, str]]) -> list[Condition]:
    """Calls in which one participant meets all the filters."""
    if not where:
        return []
    conditions = participants_where(namer, where)
    if any(key == PARTICIPANT for key, _ in where):
        return [calls.c.id.in_(sql.select(participants.c.call).where(*conditions))]
    met = sql.exists().where(participants.c.call == calls.c.id, *conditions)
    if [key for key, _ in where] == [OUTCOME]:
        return [(calls.c.outcome == where[0][1]) | met]
    return [met]
