"""Adds the participants of calls to the sums of their day, which outlive the calls."""

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta
from itertools import combinations
from typing import Any

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from qoemon.history.filters import DAY_SECONDS, DIMENSIONS
from qoemon.history.schema import FIGURES, SUMS, calls, daily, participants
from qoemon.history.statements import ADD, Row, insert, take_turn

Codes = NDArray[np.int64]
Coded = tuple[list[Any], Codes]
"""The distinct values of a column, and each row's place among them."""
_COLUMNS = ("call", "id", "start_time", "tags", "rating", *DIMENSIONS, *SUMS)


def day_of(time: float) -> str:
    """In UTC, so that daemons in different zones agree."""
    return (date(1970, 1, 1) + timedelta(time // DAY_SECONDS)).isoformat()


def coded(values: Sequence[Any]) -> Coded:
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return list(places), np.fromiter(map(places.__getitem__, values), np.int64, len(values))


def coded_keys(columns: dict[str, Sequence[Any]]) -> dict[str, Coded]:
    """Each dimension and each tag. A row from before a tag was kept has None for it."""
    keys = {name: coded(columns[name]) for name in DIMENSIONS}
    texts, rows = coded(columns["tags"])
    tags = json.loads(f"[{','.join(texts)}]")
    for name in sorted({name for each in tags for name in each}):
        values, places = coded([each.get(name) for each in tags])
        keys[name] = values, places[rows]
    return keys


def add(connection: sql.Connection, ids: Collection[str]) -> None:
    _change(connection, ids, summed=True)


def take_out(connection: sql.Connection, ids: Collection[str]) -> None:
    _change(connection, ids, summed=False)


def _change(connection: sql.Connection, ids: Collection[str], summed: bool) -> None:
    if not ids:
        return
    take_turn(connection)
    mark = calls.update().where(calls.c.id.in_(ids), calls.c.summed != summed).values(summed=summed)
    ids = connection.scalars(mark.returning(calls.c.id)).all()
    query = sql.select(*participants.c[_COLUMNS]).where(participants.c.call.in_(ids))
    if rows := connection.execute(query.order_by(participants.c.start_time)).all():
        columns: dict[str, Sequence[Any]] = dict(
            zip(_COLUMNS, zip(*rows, strict=True), strict=True)
        )
        insert(connection, daily, list(sums(columns, 1 if summed else -1)), ADD)


def sums(columns: dict[str, Sequence[Any]], sign: int = 1) -> Iterator[Row]:
    """The rows of `daily` for whole calls' participants, who are in order of time."""
    keys, call = coded_keys(columns), coded(columns["call"])[1]
    person = coded(list(zip(columns["call"], columns["id"], strict=True)))[1]
    days, day = coded((np.array(columns["start_time"]) // DAY_SECONDS).tolist())
    days = [day_of(each * DAY_SECONDS) for each in days]
    stars = np.nan_to_num(np.array(columns["rating"], float))
    plain = [np.array(columns[name], float) for name in SUMS] + [stars > 0, stars]
    keys[""] = [""], np.zeros(len(call), np.int64)
    names = sorted(keys)[1:]
    for key1, key2 in [("", ""), *((name, "") for name in names), *combinations(names, 2)]:
        (values1, codes1), (values2, codes2) = keys[key1], keys[key2]
        segment = codes1 * len(values2) + codes2
        groups, group = np.unique(segment * len(days) + day, return_inverse=True)
        # A call or a participant counts once in a segment, on the day when they first were in it.
        firsts = (
            np.unique(segment * len(call) + it, return_index=True)[1] for it in (call, person)
        )
        totals = [np.bincount(group[first], minlength=len(groups)) for first in firsts]
        totals += [np.bincount(group, each) for each in plain]
        whole = (sign * np.array(totals[:-1], np.int64)).T.tolist()
        for number, figures, total in zip(groups.tolist(), whole, totals[-1].tolist(), strict=True):
            one, two = divmod(number // len(days), len(values2))
            if values1[one] is not None and values2[two] is not None:
                row = {"key1": key1, "key2": key2, "value1": values1[one], "value2": values2[two]}
                row["day"] = days[number % len(days)]
                yield row | dict(zip(FIGURES, (*figures, sign * total), strict=True))
