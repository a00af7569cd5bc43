"""Once a call is over, its rows are made final and added to the daily sums."""

from collections.abc import Collection, Sequence

import sqlalchemy as sql

from qoemon.history import daily_sums
from qoemon.history.call_summary import CallSummary, owners
from qoemon.history.incidents import incidents_of
from qoemon.history.loading import whole_parts
from qoemon.history.outbox import call_event, incident_events, raise_events
from qoemon.history.parts import Part, call_whole
from qoemon.history.rows import call_columns, incident_rows, participant_rows
from qoemon.history.schema import (
    IS_UNSUMMED,
    calls,
    incidents,
    journal,
    participants,
    parts,
    people,
)
from qoemon.history.statements import REPLACE, Row, for_each, in_steps, insert, take_turn

CLOSED_SECONDS = 20
ABANDONED_SECONDS = 900
"""A call that no daemon saw end is over when nothing was heard of it for this long."""
_CALLS_A_STEP, _CALLS_A_TRANSACTION = 500, 5000
_COUNTED = ("outcome", "failed", "rating")
_FINAL_CALL = f"""UPDATE {calls.name} SET start_time = ?, end_time = ?, heard = ?, closed = ?,
    outcome = ?, lowest_mos = ?, poor_seconds = ? WHERE id = ?"""


def conclude_due(
    connection: sql.Connection, now: float, receivers: Sequence[str], only_of: str | None
) -> bool:
    """Does one short step. Returns whether there may be more to do."""
    of_part = (journal.c.shard == parts.c.shard, journal.c.gateway == parts.c.daemon)
    unsettled = sql.exists().where(
        parts.c.call == calls.c.id, *of_part, journal.c.latest <= parts.c.heard
    )
    closed, abandoned = calls.c.closed, calls.c.heard < now - ABANDONED_SECONDS
    cases = [closed == sql.true(), (closed == sql.false()) & abandoned]
    if only_of:
        own = sql.exists().where(parts.c.call == calls.c.id, parts.c.daemon == only_of)
        cases = [own]
    for over in cases:
        due = sql.select(calls.c.id).where(IS_UNSUMMED, calls.c.heard < now - CLOSED_SECONDS)
        due = due.where(over, ~unsettled)
        found = connection.scalars(due.order_by(calls.c.heard).limit(_CALLS_A_TRANSACTION)).all()
        for ids in in_steps(found, _CALLS_A_STEP):
            take_turn(connection)
            # Another daemon may have been quicker.
            still = sql.select(calls.c.id).where(calls.c.id.in_(ids), ~calls.c.summed)
            conclude(connection, connection.scalars(still).all(), receivers)
        if len(found) == _CALLS_A_TRANSACTION:
            return True
    return False


def conclude(connection: sql.Connection, ids: Collection[str], receivers: Sequence[str]) -> None:
    final, again, found, raised = [], [], [], []
    rows: list[tuple[Row, Row]] = []
    for call, wholes in whole_parts(connection, ids, lock=True).items():
        for part_id, part in wholes.items() if receivers else ():
            own = incidents_of(part.summary)
            raised += incident_events(call, part_id, part.summary, own, over=True)
        summary, first = call_whole(list(wholes.values())), next(iter(wholes.values()))
        columns = call_columns(summary, first.began)
        final.append((*columns.values(), summary.scores.poor_seconds, call))
        raised += [call_event(call, columns["end_time"])] if receivers else []
        if len(wholes) > 1 or first.splits or first.rows_time < summary.heard or not summary.closed:
            # One gateway may know the culprit of what another saw.
            again.append(call)
            found += incident_rows(call, call, own := incidents_of(summary))
            if len(wholes) > 1:
                _share_facts(list(wholes.values()), summary)
            for part_id, part in wholes.items():
                rows += participant_rows(call, part_id, part, own)
    for table, its in (
        ((participants, [row for row, _ in rows]), (incidents, found)) if again else ()
    ):
        connection.execute(table.delete().where(table.c.call.in_(again)))
        insert(connection, table, its)
    persons = {person["person"]: person for _, person in rows}
    insert(connection, people, [persons[key] for key in sorted(persons)], REPLACE)
    for_each(connection, _FINAL_CALL, final)
    raise_events(connection, raised, receivers)
    daily_sums.add(connection, ids)


def _share_facts(wholes: list[Part], summary: CallSummary) -> None:
    """A person's facts may have reached only one gateway. What is counted goes with one part."""
    present = [
        {
            part.summary.people[key].name.tag
            for it in part.summary.streams.values()
            for key in owners(it.member)
            if key
        }
        for part in wholes
    ]
    own = [{name.tag: facts for name, facts in part.summary.connections} for part in wholes]
    for part in wholes:
        part.summary.connections = []
    for name, facts in summary.connections:
        places = [n for n, tags in enumerate(present) if name.tag in tags]
        for n in places or [0]:
            its = facts | own[n].get(name.tag, {})
            its = {k: v for k, v in its.items() if k not in _COUNTED}
            counted = {k: facts[k] for k in _COUNTED if k in facts and n == max(places, default=0)}
            wholes[n].summary.connections.append((name, its | counted))
