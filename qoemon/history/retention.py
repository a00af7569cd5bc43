"""Forgets what is too old, and then what does not fit."""

from typing import NamedTuple

import sqlalchemy as sql

from qoemon.export.ids import LONGEST_CALL_SECONDS, began_and_place
from qoemon.history.database import Database
from qoemon.history.finding import SETTLED_SECONDS
from qoemon.history.schema import blocks, calls, legends
from qoemon.history.writing import forget

_CALLS_A_STEP = 500


class Limits(NamedTuple):
    seconds: float
    size_bytes: float


def trim(database: Database, limits: Limits, now: float) -> bool:
    """Does one short step. Returns whether there may be more to do."""
    with database.writing() as connection:
        over = (calls.c.closed | (calls.c.heard < now - SETTLED_SECONDS),)
        oldest = sql.select(calls.c.id, calls.c.story_bytes + calls.c.window_bytes)
        oldest = oldest.where(*over).order_by(calls.c.heard).limit(_CALLS_A_STEP)
        expired = connection.scalars(oldest.where(calls.c.heard < now - limits.seconds)).all()
        if expired:
            forget(connection, expired)
            return True
        first = connection.scalar(sql.select(sql.func.min(calls.c.id)))
        unused = (began_and_place(first)[0] if first else now) - LONGEST_CALL_SECONDS
        connection.execute(legends.delete().where(legends.c.used < unused))
        excess = database.used_bytes(connection) - limits.size_bytes
        if excess <= 0:
            database.shrink(connection)
            return False
        # A story is a hundredth of its windows and tells more, so they go first, down to half.
        window_bytes = connection.scalar(sql.select(sql.func.sum(calls.c.window_bytes))) or 0
        if window_bytes < limits.size_bytes / 2 and (ids := _enough(connection, oldest, excess)):
            forget(connection, ids)
            return True
        bulky = sql.select(calls.c.id, calls.c.window_bytes).where(calls.c.window_bytes > 0)
        ids = _enough(connection, bulky.order_by(calls.c.id).limit(_CALLS_A_STEP), excess)
        connection.execute(calls.update().where(calls.c.id.in_(ids)).values(window_bytes=0))
        connection.execute(blocks.delete().where(blocks.c.call.in_(ids)))
        return bool(ids)


def _enough(connection: sql.Connection, query: sql.Executable, excess: float) -> list[str]:
    """The first calls, whose sizes make up the excess."""
    ids = []
    for call, size in connection.execute(query).all():
        if excess > 0:
            ids.append(call)
            excess -= size
    return ids
