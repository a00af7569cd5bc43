"""`KEY=VALUE` filters, as conditions on participants and on calls."""

import json
import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql
from sqlalchemy.ext.compiler import compiles

from qoemon.history.facts import alias_tags
from qoemon.history.filters import DAY, DAY_SECONDS, DIMENSIONS, OUTCOME, PARTICIPANT, day_start
from qoemon.history.names import PERSON, Namer
from qoemon.history.schema import calls, participants, people, terms

Condition = sql.ColumnElement[bool]


class _Position(sql.sql.functions.FunctionElement[int]):
    type, inherit_cache = sql.Integer(), True


@compiles(_Position)
def _position(element: _Position, compiler: Any, **options: Any) -> str:
    name = "instr" if compiler.dialect.name == "sqlite" else "strpos"
    return f"{name}({compiler.process(element.clauses, **options)})"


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
