"""Sums of what people received, filtered and grouped by any key."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import sqlalchemy as sql

from qoemon.export.records import Record
from qoemon.history.conditions import Condition, participants_where
from qoemon.history.daily_sums import day_of
from qoemon.history.filters import (
    DAY,
    DAY_SECONDS,
    DIMENSIONS,
    OUTCOME,
    PARTICIPANT,
    Scope,
    Where,
    day_start,
)
from qoemon.history.names import Namer
from qoemon.history.schema import (
    FIGURES,
    IS_UNSUMMED,
    SUMS,
    WAS_POOR,
    calls,
    daily,
    participants,
    people,
)
from qoemon.history.statements import in_steps

MOST_PEOPLE = 1000
_MOST_ROWS_READ = 60_000
"""Where part of a day has more participants, the whole day's sums stand in for it."""
_LAST_TIME = float(2**32 // DAY_SECONDS * DAY_SECONDS)
_STEADYING_SECONDS = 60
"""Added to the scored time in ranking, so that a few poor seconds alone do not come first."""
_Rows = Iterator[tuple[Any, ...]]


class Insights:
    def __init__(self, connection: sql.Connection, namer: Namer, scope: Scope) -> None:
        self.connection, self._namer = connection, namer
        filters = dict(scope.where)
        since, until = (
            min(max(t, 0), _LAST_TIME) for t in (scope.since or 0, _or(scope.until, _LAST_TIME))
        )
        if day := filters.pop(DAY, None):
            since, until = max(since, day_start(day)), min(until, day_start(day) + DAY_SECONDS)
        self.where = tuple(filters.items())
        self.since = (
            since if self._can_cut(since, min(_next_day(since), until)) else _this_day(since)
        )
        self.until = (
            until if self._can_cut(max(_this_day(until), since), until) else _next_day(until)
        )

    def _can_cut(self, start: float, end: float) -> bool:
        """Whether this part of a day can be summed from its participants, and soon."""
        if start >= end or (start, end) == (_this_day(start), _next_day(end)):
            return True
        day = _this_day(start)
        whole = sql.select(daily.c.participants).where(*_of_keys(()), daily.c.day == day_of(day))
        summed = self.connection.scalar(whole) or 0
        few = not self._has_rows(start, end, _MOST_ROWS_READ + 1)
        return few and (not summed or self._has_rows(day, day + DAY_SECONDS, summed))

    def _has_rows(self, start: float, end: float, count: int) -> bool:
        query = sql.select(participants.c.start_time).where(_joined(start, end))
        return self.connection.scalar(query.offset(count - 1).limit(1)) is not None

    def conditions(self) -> list[Condition]:
        return [*self._in_time(), *participants_where(self._namer, self.where)]

    def _in_time(self) -> list[Condition]:
        return [_joined(self.since, self.until)] * (self.since > 0 or self.until < _LAST_TIME)

    @staticmethod
    def needs_calls(keys: Collection[str]) -> bool:
        """Whether the daily sums cannot answer for these keys together."""
        return len(keys) > 2 or PARTICIPANT in keys or OUTCOME in keys

    def has_sums_before(self, time: float | None) -> bool:
        end = day_of(min(self.until, _or(time, _LAST_TIME)))
        query = sql.select(daily.c.day).where(*_of_keys(()), daily.c.participants > 0)
        query = query.where(daily.c.day >= day_of(self.since), daily.c.day < end)
        return self.connection.scalar(query.limit(1)) is not None

    def tag_keys(self) -> list[str]:
        """Those of the latest calls, and of the sums."""
        latest = (
            sql.select(participants.c.tags).order_by(participants.c.start_time.desc()).limit(200)
        )
        keys = {key for text in set(self.connection.scalars(latest)) for key in json.loads(text)}
        key: str | None = ""
        while key := self.connection.scalar(
            sql.select(sql.func.min(daily.c.key1)).where(daily.c.key1 > key)
        ):
            keys.add(key)
        return sorted(keys - set(DIMENSIONS))

    def total(self, more: Where = ()) -> Record:
        sums = self._sums(None, (*self.where, *more))
        return figures(sums.get("", np.zeros(len(FIGURES))))

    def everybody(self) -> int:
        """How many participants the time has, whatever the filters."""
        return int(self._sums(None, ()).get("", [0, 0])[1])

    def grouped(self, key: str) -> list[Record]:
        """Days are in order, and all else has the worst first."""
        sums = self._sums(key, self.where)
        found = [{"value": value, **figures(own)} for value, own in sorted(sums.items()) if own[1]]
        if key != DAY:
            found.sort(key=_harm, reverse=True)
        return self._named(found[:MOST_PEOPLE]) if key == PARTICIPANT else found

    def _named(self, found: list[Record]) -> list[Record]:
        names: dict[str, str | None] = {}
        for step in in_steps(each["value"] for each in found):
            query = sql.select(people.c.person, sql.func.coalesce(people.c.name, people.c.user_id))
            rows = self.connection.execute(query.where(people.c.person.in_(step)))
            names |= {row[0]: row[1] for row in rows}
        keys = [f"person:{each['value']}" for each in found]
        return [
            each | {"value": names.get(each["value"]) or key, "person": key}
            for each, key in zip(found, keys, strict=True)
        ]

    def _sums(self, by: str | None, where: Where) -> dict[str, Any]:
        keys = sorted(({key for key, _ in where} | {by or DAY}) - {DAY})
        wanted = participants_where(self._namer, where)
        if self.needs_calls(keys):
            every = [*self._in_time(), *wanted]
            rows = [
                self._of_participants(by, self._worst_people(every) if by == PARTICIPANT else every)
            ]
        else:
            first, last = (
                min(_next_day(self.since), self.until),
                max(_this_day(self.until), self.since),
            )
            last = max(first, last)
            unsummed = participants.c.call.in_(sql.select(calls.c.id).where(IS_UNSUMMED))
            # As a sum it takes no index, which would lead the database astray.
            start = participants.c.start_time + 0
            rows = [self._of_days(by, keys, dict(where), first, last)]
            rows.append(
                self._of_participants(by, [unsummed, start >= first, start < last, *wanted])
            )
            edges = ((self.since, first), (last, self.until))
            rows += [self._of_participants(by, [_joined(a, b), *wanted]) for a, b in edges if a < b]
        sums: dict[str, Any] = defaultdict(float)
        for value, *own in chain(*rows):
            if value is not None:
                sums[value] = sums[value] + np.nan_to_num(np.array(own, float))
        return sums

    def _worst_people(self, conditions: list[Condition]) -> list[Condition]:
        """Among many, only those who had most poor time are summed."""
        if PARTICIPANT in dict(self.where) or self.total()["participants"] <= _MOST_ROWS_READ:
            return conditions
        worst = (
            sql.select(participants.c.person)
            .where(WAS_POOR, *conditions)
            .group_by(participants.c.person)
        )
        worst = worst.order_by(sql.func.sum(participants.c.poor_seconds).desc()).limit(
            MOST_PEOPLE // 4
        )
        return [participants.c.person.in_(self.connection.scalars(worst).all()), *conditions]

    def _of_days(
        self, by: str | None, keys: list[str], filters: dict[str, str], first: float, last: float
    ) -> _Rows:
        columns = dict(zip(keys, (daily.c.value1, daily.c.value2), strict=False)) | {
            DAY: daily.c.day
        }
        query = sql.select(*(sql.func.sum(daily.c[name]) for name in FIGURES))
        query = query.where(*_of_keys(keys), *(columns[key] == it for key, it in filters.items()))
        query = query.where(daily.c.day >= day_of(first), daily.c.day < day_of(last))
        return self._run(query, columns[by] if by else None)

    def _of_participants(self, by: str | None, conditions: list[Condition]) -> _Rows:
        own, count, total = participants.c, sql.func.count, sql.func.sum
        heads = (count(own.call.distinct()), count((own.call + own.id).distinct()))
        sums = (total(own[name]) for name in SUMS)
        query = sql.select(*heads, *sums, count(own.rating), total(own.rating)).where(*conditions)
        rows = self._run(query, self._column(by) if by else None)
        return ((day_of(n * DAY_SECONDS), *rest) for n, *rest in rows) if by == DAY else rows

    def _column(self, key: str) -> sql.ColumnElement[Any]:
        own, on_sqlite = participants.c, self.connection.dialect.name == "sqlite"
        if key == DAY:
            days = own.start_time / sql.literal_column(f"{DAY_SECONDS}.0")
            return sql.cast(days if on_sqlite else sql.func.floor(days), sql.Integer)
        if key in (*DIMENSIONS, OUTCOME, PARTICIPANT):
            return own["person" if key == PARTICIPANT else key]
        tags = (sql.type_coerce if on_sqlite else sql.cast)(own.tags, sql.JSON)
        value: sql.ColumnElement[Any] = tags[key].as_string()
        return value

    def _run(self, query: Any, by: sql.ColumnElement[Any] | None) -> _Rows:
        value = (sql.literal("") if by is None else by).label("grouped_value")
        query = query.with_only_columns(value, *query.selected_columns)
        yield from map(
            tuple, self.connection.execute(query if by is None else query.group_by(value))
        )


def figures(sums: Any) -> Record:
    found: Record = dict(zip(FIGURES, map(int, sums), strict=True))
    scored, stars = found["scored_seconds"], float(sums[-1])
    del found["stars"]
    ratios = {
        f"{grade}_ratio": round(found[f"{grade}_seconds"] / scored, 5) if scored else None
        for grade in ("good", "poor")
    }
    return (
        found
        | ratios
        | {"mean_rating": round(stars / found["ratings"], 2) if found["ratings"] else None}
    )


def _harm(line: Record) -> tuple[float, int, int]:
    share = line["poor_seconds"] / (line["scored_seconds"] + _STEADYING_SECONDS)
    return share, line["failed_joins"], line["participants"]


def _of_keys(keys: Sequence[str]) -> list[Condition]:
    key1, key2, *_ = (*keys, "", "")
    return [daily.c.key1 == key1, daily.c.key2 == key2, *[daily.c.value1 == ""] * (not keys)]


def _joined(start: float, end: float) -> Condition:
    return (participants.c.start_time >= start) & (participants.c.start_time < end)


def _or(time: float | None, otherwise: float) -> float:
    return otherwise if time is None else time


def _this_day(time: float) -> float:
    return float(time // DAY_SECONDS * DAY_SECONDS)


def _next_day(time: float) -> float:
    """The time itself, if a day begins with it."""
    return float(math.ceil(time / DAY_SECONDS) * DAY_SECONDS)
