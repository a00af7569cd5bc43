"""Turns a query into SQL that reads little, however common its words are."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sql

from qoemon.export.ids import LONGEST_CALL_SECONDS, call_id
from qoemon.history.batch import YOUNG_SECONDS
from qoemon.history.names import CALL_ID, PERSON, ROOM, Namer, id_term, words
from qoemon.history.query import Query
from qoemon.history.schema import calls, terms

SETTLED_SECONDS = 300
"""`calls.heard` of a call that goes on is no further behind than this."""
ID = re.compile(r"[\w-]{1,40}", re.ASCII)
_MANY, _HEAD = 20_000, 5000
_KINDS = (ROOM, PERSON, CALL_ID)
_Condition = sql.ColumnElement[bool]
_Ids = sql.Select[Any] | sql.CompoundSelect[Any]


class Search:
    def __init__(self, connection: sql.Connection, namer: Namer, named: bool, now: float) -> None:
        self._connection, self._namer, self._named, self._now = connection, namer, named, now

    def ids(self, query: Query, limit: int | None) -> Sequence[str]:
        """The rows tell times roughly, so some of these calls may not fit."""
        wanted = list(self._wanted(query))
        # With OR in place of UNION ALL, SQLite would sort out the repeats.
        holders = [sql.union_all(*map(sql.select(terms.c.call).where, ways)) for ways in wanted]
        since = max(query.since or 0, self._now) if query.live else query.since
        lately = sql.select(calls.c.id).where(calls.c.heard >= (since or 0) - SETTLED_SECONDS)
        lists: list[_Ids] = [*holders] if since is None else [lately.correlate(None), *holders]
        in_time = sql.select(calls.c.id, calls.c.poor_seconds).where(*_in_time(query, since))

        def first(found: sql.Select[Any], most: int | None = limit) -> sql.Select[Any]:
            names = ("id",) if query.recent_first else ("poor_seconds", "id")
            return found.order_by(*(found.selected_columns[n].desc() for n in names)).limit(most)

        def having(found: sql.Select[Any]) -> Sequence[str]:
            own = sql.select(terms.c.call).where(terms.c.call == found.selected_columns.id)
            found = found.where(*(own.where(sql.or_(*ways)).exists() for ways in wanted))
            return self._connection.scalars(first(found)).all()

        if (short := next(filter(self._is_short, lists), None)) is not None:
            return having(in_time.where(calls.c.id.in_(short)))
        if not holders:
            return having(in_time)
        # Common words are soon met among the first calls, unless they seldom come together.
        if limit and len(ids := having(sql.select(first(in_time, _HEAD).subquery()))) == limit:
            return ids
        if len(holders) > 1 and (few := self._few_in_common(wanted)) is not None:
            return having(in_time.where(calls.c.id.in_(few)))
        return self._connection.scalars(first(in_time.where(*map(calls.c.id.in_, holders)))).all()

    def _is_short(self, ids: _Ids) -> bool:
        return self._connection.scalar(ids.offset(_MANY).limit(1)) is None

    def _few_in_common(self, wanted: list[list[_Condition]]) -> set[str] | None:
        """As long texts, lists come several times faster than by INTERSECT, or row by row."""

        def total(of: sql.ColumnElement[Any], ways: list[_Condition]) -> Iterator[Any]:
            found = (self._connection.scalar(sql.select(of).where(way)) for way in ways)
            return filter(None, found)

        def holders(ways: list[_Condition]) -> list[str]:
            return " ".join(total(sql.func.aggregate_strings(terms.c.call, " "), ways)).split()

        rarest, *others = sorted(wanted, key=lambda ways: sum(total(sql.func.count(), ways)))
        common = set(holders(rarest))
        for ways in others:
            if len(common := common.intersection(holders(ways))) < _MANY:
                return common
        return None

    def _wanted(self, query: Query) -> Iterator[list[_Condition]]:
        """For each list, a call must have a term that meets one of its conditions."""
        if query.room:
            yield [self._whole(query.room, ROOM)]
        if query.participant:
            parts = [PERSON.upper() + each for each in words(query.participant)]
            partly = [terms.c.term == parts[0]] if len(parts) == 1 else []
            yield [self._whole(query.participant, PERSON), *partly]
        if not (text := query.words.strip()):
            return
        exact = [terms.c.term == id_term(_decimal(text.lower()))]
        exact += [terms.c.call == text.lower()] if ID.fullmatch(text) else []
        exact += [self._whole(text, *_KINDS)] if self._named else []
        if not (parts := words(text) if self._named else []):
            yield exact
        for word in parts:
            starts = [kind.upper() + word for kind in _KINDS]
            begun = [terms.c.term.between(start, start + b"\xff") for start in starts]
            yield [*exact, self._whole(word.decode(errors="replace"), *_KINDS), *begun]

    def _whole(self, text: str, *kinds: bytes) -> _Condition:
        return terms.c.term.in_([kind + self._namer.tag(text) for kind in kinds])


def _in_time(query: Query, since: float | None) -> Iterator[_Condition]:
    if since is not None:
        yield calls.c.id >= call_id(since - SETTLED_SECONDS - LONGEST_CALL_SECONDS)
        # As a sum it takes no index, which would lead the database astray.
        going = ~calls.c.closed & (calls.c.heard + SETTLED_SECONDS >= since)
        yield going if query.live else going | (calls.c.heard + 0 >= since)
    if query.until is not None:
        yield calls.c.id < call_id(query.until + YOUNG_SECONDS)


def _decimal(text: str) -> str:
    return str(int(text, 16)) if re.fullmatch(r"0x[0-9a-f]{1,8}", text) else text
