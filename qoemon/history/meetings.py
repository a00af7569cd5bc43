"""Joins the calls that several gateways saw of one meeting, at once or one after the other."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import product

import sqlalchemy as sql

from qoemon.export.ids import LONGEST_CALL_SECONDS, call_id
from qoemon.history import daily_sums
from qoemon.history.loading import current_parts
from qoemon.history.parts import Part
from qoemon.history.saving import add_terms
from qoemon.history.schema import calls, events, incidents, participants, parts, terms
from qoemon.history.statements import take_turn
from qoemon.windows import WINDOW_SECONDS

MOVE_SECONDS = 120
"""The longest gap of a meeting that moves to another gateway."""
RESUME_SECONDS = 600
"""A call stays one through a restart that takes no longer."""
_HOLD_SECONDS = 3600
_MOST_CALLS_OF_A_MEETING = 50


def join_meetings(
    connection: sql.Connection, changed: Mapping[str, tuple[str, float]], shared_rooms: bool
) -> None:
    """`changed` has the meeting key and the start of each part that may now belong to another."""
    starts = [start for _, start in changed.values()]
    query = sql.select(calls.c.meeting, calls.c.id).order_by(calls.c.id)
    query = query.where(calls.c.meeting.in_({key for key, _ in changed.values()}))
    query = query.where(calls.c.id >= call_id(min(starts) - LONGEST_CALL_SECONDS))
    query = query.where(calls.c.id < call_id(max(starts) + LONGEST_CALL_SECONDS))
    by_meeting = defaultdict(list)
    for key, call in connection.execute(
        query.where(calls.c.heard + 0 > min(starts) - _HOLD_SECONDS)
    ):
        by_meeting[key].append(call)
    for part, (key, start) in changed.items():
        if len(by_meeting[key]) > 1:
            nearest = sorted(by_meeting[key], key=lambda call: abs(int(call[:8], 16) - start))
            gone = _join(connection, part, nearest[:_MOST_CALLS_OF_A_MEETING], shared_rooms)
            by_meeting[key] = [call for call in by_meeting[key] if call not in gone]


def _join(connection: sql.Connection, part: str, ids: list[str], shared_rooms: bool) -> set[str]:
    """Returns the calls that have become part of another."""
    query = sql.select(parts.c.call, parts.c.id, parts.c.daemon)
    rows = connection.execute(query.where(parts.c.call.in_(ids), parts.c.number == 0)).all()
    daemons = {each: daemon for _, each, daemon in rows}
    own = next((call for call, each, _ in rows if each == part), None)
    if own is None:
        return set()
    # Most are earlier meetings of the same daemon in the room, which need not be loaded.
    spans = sql.select(calls.c.id, calls.c.closed, calls.c.start_time, calls.c.heard)
    state = {row.id: row for row in connection.execute(spans.where(calls.c.id.in_(ids)))}
    found = current_parts(connection, [own])
    ours = found[own][part]
    others = {
        call
        for call, _, daemon in rows
        if call != own
        and (
            ours.summary.call_id
            or not state[call].closed
            or (state[call].heard > ours.start - MOVE_SECONDS * (daemon != daemons[part]))
        )
    }
    found |= current_parts(connection, sorted(others))
    same = {
        call
        for call in others & found.keys()
        for (a, one), (b, other) in product(found[own].items(), found[call].items())
        if _is_one_meeting(one, other, daemons.get(a) == daemons.get(b), shared_rooms)
    }
    if same:
        kept, *gone = sorted(same | {own})
        _merge(connection, kept, gone)
        return set(gone)
    return set()


def _is_one_meeting(one: Part, other: Part, same_daemon: bool, shared_rooms: bool) -> bool:
    first, second = sorted((one, other), key=lambda part: part.start)
    gap = second.start - first.end
    if second.start - first.start >= LONGEST_CALL_SECONDS - WINDOW_SECONDS:
        return False
    if first.summary.call_id and not first.summary.room:
        return gap <= _HOLD_SECONDS
    before, after = _names(first, since=min(first.end, second.start) - MOVE_SECONDS), _names(second)
    if gap < -WINDOW_SECONDS:
        # One daemon keeps two servers' rooms of one name apart, unless somebody is in both.
        return bool(before & after) or (shared_rooms and not same_daemon)
    if first.summary.closed and same_daemon and first.gateway == second.gateway:
        return False
    longest = MOVE_SECONDS if first.summary.closed else RESUME_SECONDS
    return gap <= longest and 2 * len(before & after) > len(after)


def _names(part: Part, since: float = 0.0) -> set[bytes]:
    people = part.summary.people.values()
    ends = {it.name.tag: max(it.sending.end, it.receiving.end) for it in people}
    names = {tag for tag, end in ends.items() if not 0 < end < since}
    return names if ends else {name.tag for name, _ in part.summary.connections}


def _merge(connection: sql.Connection, kept: str, gone: Collection[str]) -> None:
    take_turn(connection)
    every = [kept, *gone]
    locked = sql.select(parts.c.id).where(parts.c.call.in_(every)).order_by(parts.c.id)
    connection.execute(locked.with_for_update()).all()
    rows = connection.execute(calls.select().where(calls.c.id.in_(every))).all()
    if len(rows) < len(every):  # Another daemon was quicker.
        return
    daily_sums.take_out(connection, every)
    for table in (parts, participants, incidents, events):
        connection.execute(table.update().where(table.c.call.in_(gone)).values(call=kept))
    moved = connection.scalars(terms.delete().where(terms.c.call.in_(gone)).returning(terms.c.term))
    add_terms(connection, [(kept, term) for term in moved.all()])
    connection.execute(calls.delete().where(calls.c.id.in_(gone)))
    values = {"closed": max(rows, key=lambda row: (row.heard, not row.closed)).closed}
    values |= {n: max(getattr(r, n) for r in rows) for n in ("end_time", "heard", "poor_seconds")}
    sums = ("gateways", "summary_bytes", "window_bytes")
    values |= {name: sum(getattr(row, name) for row in rows) for name in sums}
    connection.execute(calls.update().where(calls.c.id == kept).values(values))
