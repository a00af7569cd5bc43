"""What people who rated their call had received, for training a model on their stars."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import sqlalchemy as sql

from qoemon.export.records import Record
from qoemon.history import loading
from qoemon.history.database import Database
from qoemon.history.schema import participants


class Rated(NamedTuple):
    call: str
    person: str
    """The same in all of a person's calls."""
    rating: float
    streams: dict[str, list[Record]]
    """The windows of each stream that they received, in order of time, as JSON has them."""


def rated_people(database: Database) -> Iterator[Rated]:
    """In order of time. Those whose windows are no longer kept are left out."""
    own = participants.c
    query = sql.select(own.call, own.id, own.person, own.rating).where(own.rating.is_not(None))
    with database.reading() as connection:
        rows = connection.execute(query.order_by(own.call, own.id)).all()
    for call, raters in groupby(rows, lambda row: row.call):
        with database.reading() as connection:
            if not (summary := loading.summaries(connection, [call]).get(call)):
                continue
            receivers = {
                s: it.member.receiver[0] for s, it in summary.streams.items() if it.member.receiver
            }
            ratings = {row.id: row for row in raters}
            wanted = [stream for stream, key in receivers.items() if key in ratings]
            windows = loading.windows_by_stream(connection, call, wanted, -math.inf)
        for key, row in ratings.items():
            if streams := {s: its for s, its in windows.items() if its and receivers[s] == key}:
                yield Rated(call, row.person, row.rating, streams)
