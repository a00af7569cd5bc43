"""Forgets what is too old, and then what does not fit."""

import sqlalchemy as sql

from qoemon.export.ids import LONGEST_CALL_SECONDS, began_and_place
from qoemon.history.daily_sums import day_of
from qoemon.history.database import Database
from qoemon.history.filters import DAY_SECONDS
from qoemon.history.options import Limits
from qoemon.history.outbox import LONGEST_WAIT_SECONDS
from qoemon.history.saving import delete_calls, delete_windows
from qoemon.history.schema import calls, daily, events, legends, participants, people
from qoemon.history.statements import take_turn

SUMS_KEPT_DAYS = 397
"""Thirteen months, so that a month can be compared with that of the year before."""
_CALLS_A_STEP, _DAILY_ROW_BYTES = 500, 170


def trim(database: Database, limits: Limits, now: float) -> bool:
    """Does one short step. Returns whether there may be more to do."""
    with database.writing() as connection:
        take_turn(connection)
        oldest = sql.select(calls.c.id, calls.c.summary_bytes + calls.c.window_bytes)
        oldest = oldest.where(calls.c.summed).order_by(calls.c.heard).limit(_CALLS_A_STEP)
        unsent = sql.exists().where(events.c.call == calls.c.id, events.c.due.is_not(None))
        given_up = calls.c.heard + 0 < now - LONGEST_WAIT_SECONDS
        expired = oldest.where(calls.c.heard < now - limits.seconds, ~unsent | given_up)
        if ids := connection.scalars(expired).all():
            delete_calls(connection, ids)
            return True
        first = connection.scalar(sql.select(sql.func.min(calls.c.id)))
        unused = (began_and_place(first)[0] if first else now) - LONGEST_CALL_SECONDS
        connection.execute(legends.delete().where(legends.c.used < unused))
        excess = database.used_bytes(connection) - limits.size_bytes
        if excess <= 0:
            database.shrink(connection)
            return False
        # A summary is a hundredth of its windows and says more, so they go first, down to half.
        window_bytes = connection.scalar(sql.select(sql.func.sum(calls.c.window_bytes))) or 0
        if window_bytes < limits.size_bytes / 2 and (ids := _enough(connection, oldest, excess)):
            delete_calls(connection, ids)
            return True
        bulky = sql.select(calls.c.id, calls.c.window_bytes).where(calls.c.window_bytes > 0)
        ids = _enough(connection, bulky.order_by(calls.c.id).limit(_CALLS_A_STEP), excess)
        connection.execute(calls.update().where(calls.c.id.in_(ids)).values(window_bytes=0))
        delete_windows(connection, ids)
        return bool(ids)


def _enough(connection: sql.Connection, query: sql.Executable, excess: float) -> list[str]:
    """The first calls, whose sizes make up the excess."""
    ids = []
    for call, size in connection.execute(query).all():
        if excess > 0:
            ids.append(call)
            excess -= size
    return ids


def sweep(database: Database, limits: Limits, now: float) -> None:
    """Removes people with no call left, and old sums. It reads whole tables, so run it seldom."""
    with database.writing() as connection:
        take_turn(connection)
        has_a_call = sql.exists().where(participants.c.person == people.c.person)
        connection.execute(people.delete().where(~has_a_call))
        first = day_of(max(now - max(SUMS_KEPT_DAYS * DAY_SECONDS, limits.seconds), 0))
        connection.execute(daily.delete().where(daily.c.day < first))
        # Sums by pairs of keys can be many, and may take a quarter of the store.
        is_pair, room = daily.c.key2 != "", limits.size_bytes / 4 / _DAILY_ROW_BYTES
        days = sql.select(daily.c.day, sql.func.count()).where(is_pair).group_by(daily.c.day)
        for day, count in connection.execute(days.order_by(daily.c.day.desc())).all():
            if (room := room - count) < 0 and day < day_of(now - DAY_SECONDS):
                connection.execute(daily.delete().where(is_pair, daily.c.day <= day))
                break
