"""Turns a query into SQL that reads little, however common its words are."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql

from qoemon.export.ids import LONGEST_CALL_SECONDS, call_id
from qoemon.history import facts
from qoemon.history.batch import YOUNG_SECONDS
from qoemon.history.conditions import Condition, calls_where
from qoemon.history.filters import OUTCOME
from qoemon.history.matching import BLAMES, CAUSE_WORDS, Phrase, Word
from qoemon.history.names import OWNER_BYTES, PERSON, Namer
from qoemon.history.query import Query
from qoemon.history.schema import calls, incidents, terms
from qoemon.scoring.grades import GOOD_FROM

SETTLED_SECONDS = 300
"""The rows of a call that goes on are no further behind than this."""
ID = re.compile(r"[\w-]{1,40}", re.ASCII)
_MANY, _HEAD = 20_000, 2500
_MOST_COUNTED = 100_000
_NOT_THEN = 10**6
"""Added to the distance of a call that was not going on at the time."""
_Ids = sql.Select[Any] | sql.CompoundSelect[Any]


class Found(NamedTuple):
    calls: Sequence[tuple[int, str]]
    """Each id after its rank, the highest first. Rows can be out of date, so some may not fit."""
    total: int
    """From the cursor on."""
    exact: bool
    """Otherwise there are more, which would take too long to count."""


class Search:
    def __init__(self, connection: sql.Connection, namer: Namer, now: float) -> None:
        self._connection, self._namer, self._now = connection, namer, now

    def find(self, query: Query, sought: list[Phrase], limit: int | None) -> Found:
        since = max(query.since or 0, self._now) if query.live else query.since
        rank = _rank(query)
        rows = sql.select(rank.label("rank"), calls.c.id).where(*_in_time(query, since))
        if query.cursor:
            rows = rows.where(
                sql.tuple_(rank, calls.c.id) < sql.tuple_(*map(sql.literal, query.cursor[:2]))
            )
        order = (
            (calls.c.id.desc(),)
            if query.recent_first and query.around is None
            else (rank.desc(), calls.c.id.desc())
        )
        wanted = [self._pruned(word) for phrase in sought for word in phrase.conditions()]
        others = calls_where(self._namer, query.where)
        others += [self._of_one_person(phrase) for phrase in sought if len(phrase.words) > 1]

        def among(*lists: Any, having: Sequence[Word] = (), most: int | None = None) -> Found:
            """The calls in the lists are known to have those words."""
            tests = [self._has(word) for word in wanted if word not in having] + others
            fitting = rows.where(*map(calls.c.id.in_, lists), *tests).order_by(*order).limit(most)
            found = [(rank, call) for rank, call in self._connection.execute(fitting)]
            return Found(found[:limit], len(found), len(found) != most)

        indexed = [word for word in wanted if not word.keyword]
        holders = list(map(_holders, indexed))
        for word, ids in zip(indexed, holders, strict=True):
            if self._is_short(ids):
                return among(ids, having=[word])
        if (
            short := next(filter(self._is_short, _in_time_by_index(query, since)), None)
        ) is not None:
            return among(short)
        if not limit:
            return among(*holders, having=indexed)
        if not (wanted or others):
            counted = sql.select(sql.func.count()).select_from(rows.limit(_MOST_COUNTED).subquery())
            total = self._connection.scalar(counted) or 0
            return Found(among(most=limit).calls, total, total < _MOST_COUNTED)
        # Common words are soon met among the first calls, unless they seldom come together.
        head = among(
            rows.with_only_columns(calls.c.id).order_by(*order).limit(_HEAD).correlate(None)
        )
        if head.total >= limit:
            return head._replace(exact=False)
        if len(indexed) > 1 and (few := self._few_in_common(indexed)) is not None:
            return among(few, having=indexed)
        return among(*holders, having=indexed, most=limit)

    def _pruned(self, word: Word) -> Word:
        """Without the terms that no call has, since each would be looked up for every call."""

        def is_held(way: Condition) -> bool:
            return self._connection.scalar(sql.select(terms.c.call).where(way).limit(1)) is not None

        return word._replace(
            terms=tuple(each for each in word.terms if is_held(terms.c.term == each)),
            beginnings=tuple(each for each in word.beginnings if is_held(_begun(terms, each))),
        )

    def _is_short(self, ids: _Ids) -> bool:
        return self._connection.scalar(ids.offset(_MANY).limit(1)) is None

    def _few_in_common(self, wanted: list[Word]) -> set[str] | None:
        """As long texts, lists come several times faster than by INTERSECT, or row by row."""

        def holders(word: Word) -> list[str]:
            text = sql.func.aggregate_strings(_holders(word).subquery().c[0], " ")
            return (self._connection.scalar(sql.select(text)) or "").split()

        common = set(holders(wanted[0])).intersection(*map(holders, wanted[1:]))
        return common if len(common) < _MANY else None

    def _has(self, word: Word, *otherwise: Condition) -> Condition:
        ways = [_has_term(terms.alias(), word), *otherwise]
        ways += [_begins(word.call_id)] if word.call_id else []
        return sql.or_(*ways, *([self._is(word.keyword)] if word.keyword else []))

    def _of_one_person(self, phrase: Phrase) -> Condition:
        """The phrase is a whole name, or its words are whole names, or they are of one person."""
        first, by_person, by_whole_names = terms.alias(), [], []
        of_people: list[bytes] = []
        for word in phrase.words:
            of_people += (own := [it for it in word.beginnings if it.startswith(PERSON.upper())])
            no_part = word._replace(beginnings=tuple(set(word.beginnings).difference(own)))
            no_name = no_part._replace(
                terms=tuple(t for t in word.terms if not t.startswith(PERSON))
            )
            same = _owner(other := terms.alias()) == _owner(first)
            by_person.append(self._has(no_name, _has_term(other, Word("", (), tuple(own)), same)))
            by_whole_names.append(self._has(no_part))
        one = _has_term(first, Word("", (), tuple(of_people)), *by_person)
        return self._has(phrase.whole, sql.and_(*by_whole_names), one)

    def _is(self, keyword: str) -> Condition:
        if keyword in facts.OUTCOMES:
            return sql.and_(*calls_where(self._namer, [(OUTCOME, keyword)]))
        if keyword == "poor":
            return calls.c.poor_seconds > 0
        of_call = sql.exists().where(incidents.c.call == calls.c.id).correlate_except(incidents)
        if keyword in BLAMES:
            known: Condition = of_call.where(incidents.c.blame == BLAMES[keyword])
        elif keyword in CAUSE_WORDS:
            known = of_call.where(incidents.c.causes.contains(keyword))
        else:
            lowest = calls.c.lowest_mos
            grades = {
                "good": lowest >= GOOD_FROM,
                "fair": lowest < GOOD_FROM,
                "no score": lowest.is_(None),
            }
            known = (calls.c.poor_seconds == 0) & grades.get(keyword, sql.false())
        return known | (calls.c.heard + SETTLED_SECONDS >= self._now)


def _ways(table: sql.FromClause, word: Word) -> list[Condition]:
    return [table.c.term.in_(word.terms), *(_begun(table, start) for start in word.beginnings)]


def _begun(table: sql.FromClause, start: bytes) -> Condition:
    return table.c.term.between(start, start + b"\xff" * 4)


def _has_term(table: sql.FromClause, word: Word, *more: Condition) -> Condition:
    own = sql.exists().where(table.c.call == calls.c.id, sql.or_(*_ways(table, word)), *more)
    return own.correlate_except(table)


def _owner(table: sql.FromClause) -> sql.ColumnElement[Any]:
    return sql.func.substr(table.c.term, sql.func.length(table.c.term) - (OWNER_BYTES - 1))


def _begins(start: str) -> Condition:
    return calls.c.id.between(start, start + "f" * 40)


def _holders(word: Word) -> _Ids:
    """With OR in place of UNION ALL, SQLite would sort out the repeats."""
    lists = [sql.select(terms.c.call).where(way) for way in _ways(terms, word)]
    lists += [sql.select(calls.c.id).where(_begins(word.call_id))] if word.call_id else []
    return sql.union_all(*(each.correlate(None) for each in lists))


def _rank(query: Query) -> sql.ColumnElement[int]:
    if (around := query.around) is None:
        return sql.literal(0) + 0 if query.recent_first else calls.c.poor_seconds
    # A row shows a call's start only to the minute, and the end of one that goes on is out of date.
    then = (calls.c.start_time < around + 60) & (~calls.c.closed | (calls.c.heard >= around))
    distance = sql.func.abs(calls.c.start_time - around) + sql.case((then, 0), else_=_NOT_THEN)
    return -sql.cast(distance, sql.BigInteger)


def _in_time_by_index(query: Query, since: float | None) -> Iterator[_Ids]:
    """Lists that hold all the calls of that time, and may be short."""
    ids = sql.select(calls.c.id).correlate(None)
    yield ids.where(calls.c.heard >= since - SETTLED_SECONDS) if since else ids
    if query.until is not None:
        yield ids.where(*_in_time(query, since))


def _in_time(query: Query, since: float | None) -> Iterator[Condition]:
    if since is not None:
        yield calls.c.id >= call_id(since - SETTLED_SECONDS - LONGEST_CALL_SECONDS)
        # As a sum it takes no index, which would lead the database astray.
        going = ~calls.c.closed & (calls.c.heard + SETTLED_SECONDS >= since)
        yield going if query.live else going | (calls.c.heard + 0 >= since)
    if query.until is not None:
        yield calls.c.id < call_id(query.until + YOUNG_SECONDS)
