"""Writes changed parts of calls, with the plain rows that follow from them."""

import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import msgspec
import sqlalchemy as sql

from qoemon.history import blobs, daily_sums
from qoemon.history.batch import shard_of
from qoemon.history.incidents import incidents_of
from qoemon.history.outbox import incident_events, raise_events
from qoemon.history.parts import Part
from qoemon.history.rows import call_columns, incident_rows, meeting_key, participant_rows
from qoemon.history.schema import (
    blocks,
    calls,
    events,
    incidents,
    participants,
    parts,
    people,
    terms,
)
from qoemon.history.statements import KEEP, REPLACE, Row, for_each, insert

TENANT = b"t"
"""Begins the term by which a tenant's calls are found."""
# What rows and indexes add to the blobs, as measured on PostgreSQL.
_CALL_BYTES, _STREAM_BYTES, _PERSON_BYTES = 900, 400, 700
_UPDATE_CALL = f"""UPDATE {calls.name} SET meeting = ?, start_time = ?, end_time = ?, heard = ?,
    closed = ?, outcome = ?, lowest_mos = ?, summary_bytes = ?, window_bytes = window_bytes + ?
    WHERE id = ?"""
_UPDATE_PART = f"""UPDATE {parts.name} SET daemon = ?, heard = ?, content = ?
    WHERE id = ? AND number = 0"""
_WIDEN_CALL = f"""UPDATE {calls.name} SET
    end_time = CASE WHEN end_time < ? THEN ? ELSE end_time END,
    closed = CASE WHEN heard <= ? THEN ? ELSE closed END,
    heard = CASE WHEN heard < ? THEN ? ELSE heard END,
    window_bytes = window_bytes + ? WHERE id = ?"""


@dataclass(slots=True)
class OpenPart:
    """Number 0 of a gateway's parts, while it is being changed."""

    id: str
    call: str
    part: Part
    is_new: bool = False
    gateways: int = 1
    added_bytes: int = 0
    """Of windows."""

    @property
    def is_whole_call(self) -> bool:
        return self.gateways == 1 and not self.part.splits


def open_parts(connection: sql.Connection, ids: Collection[str]) -> dict[str, OpenPart]:
    """Locks them. A call that had been added to the daily sums is taken out of them again."""
    query = sql.select(parts.c.id, parts.c.call, parts.c.content).order_by(parts.c.id)
    query = query.where(parts.c.id.in_(ids), parts.c.number == 0).with_for_update()
    found = connection.execute(query).all()
    if not found:
        return {}
    state = sql.select(calls.c.id, calls.c.gateways, calls.c.summed)
    rows = connection.execute(state.where(calls.c.id.in_({call for _, call, _ in found}))).all()
    daily_sums.take_out(connection, [call for call, _, summed in rows if summed])
    gateways = {call: count for call, count, _ in rows}
    return {
        id_: OpenPart(id_, call, blobs.load(content, Part), False, gateways[call])
        for id_, call, content in found
    }


def terms_of(part: Part) -> set[bytes]:
    return part.summary.terms() | ({TENANT + part.tenant} if part.tenant else set())


def add_terms(connection: sql.Connection, pairs: Iterable[tuple[str, bytes]]) -> None:
    insert(
        connection, terms, [{"call": call, "term": term} for call, term in sorted(set(pairs))], KEEP
    )


def part_row(each: OpenPart, daemon: str, number: int, part: Part) -> Row:
    place = {"id": each.id, "number": number, "call": each.call, "daemon": daemon}
    content = blobs.dump(part)
    return place | {"shard": shard_of(each.id), "heard": part.summary.heard, "content": content}


def save_parts(connection: sql.Connection, opened: Sequence[OpenPart], daemon: str) -> None:
    rows = [part_row(each, daemon, 0, each.part) for each in opened]
    new, whole, shared = [], [], []
    for each, row in zip(opened, rows, strict=True):
        part, summary = each.part, each.part.summary
        size = len(row["content"]) + _CALL_BYTES + _STREAM_BYTES * len(summary.streams)
        size += _PERSON_BYTES * len(part.rows)
        columns = {"meeting": meeting_key(part), **call_columns(summary, part.began)}
        columns |= {"summary_bytes": size, "window_bytes": each.added_bytes, "id": each.call}
        if each.is_new:
            new.append(columns | {"poor_seconds": 0, "gateways": 1, "summed": False})
        elif each.is_whole_call:
            whole.append(tuple(columns.values()))
        else:
            times = (
                part.end,
                part.end,
                summary.heard,
                summary.closed,
                summary.heard,
                summary.heard,
            )
            shared.append((*times, each.added_bytes, each.call))
    insert(
        connection, parts, [row for it, row in zip(opened, rows, strict=True) if it.is_new], REPLACE
    )
    pairs = zip(opened, rows, strict=True)
    changed = [(daemon, row["heard"], row["content"], it.id) for it, row in pairs if not it.is_new]
    for_each(connection, _UPDATE_PART, changed)
    insert(connection, calls, new, KEEP)
    for_each(connection, _UPDATE_CALL, whole)
    for_each(connection, _WIDEN_CALL, shared)


def save_rows(
    connection: sql.Connection, opened: Sequence[OpenPart], receivers: Sequence[str] = ()
) -> None:
    """Of participants, people and incidents, where they have changed. Save the parts afterwards."""
    changed, persons, stale, found, raised = [], {}, [], [], []
    for each in opened:
        part, checksums = each.part, {}
        own = incidents_of(part.summary) if part.summary.incidents else []
        for row, person in participant_rows(each.call, each.id, part, own):
            checksums[row["id"]] = zlib.crc32(msgspec.msgpack.encode((row, person)))
            if checksums[row["id"]] != part.rows.get(row["id"]):
                changed.append(row)
                persons[person["person"]] = person
        stale += [(each.id, key) for key in part.rows.keys() - checksums.keys()]
        part.rows, part.rows_time = checksums, part.summary.heard
        found += incident_rows(each.call, each.id, own)
        raised += incident_events(each.call, each.id, part.summary, own) if receivers else []
    for_each(connection, f"DELETE FROM {participants.name} WHERE part = ? AND id = ?", stale)
    insert(connection, participants, changed, REPLACE)
    insert(connection, people, [persons[key] for key in sorted(persons)], REPLACE)
    hurt = [(each.call, each.id) for each in opened if each.part.summary.incidents]
    for_each(connection, f"DELETE FROM {incidents.name} WHERE call = ? AND part = ?", hurt)
    insert(connection, incidents, found)
    raise_events(connection, raised, receivers)


def delete_windows(connection: sql.Connection, ids: Collection[str]) -> None:
    own = sql.select(parts.c.id).where(parts.c.call.in_(ids))
    connection.execute(blocks.delete().where(blocks.c.call.in_(own)))


def delete_calls(connection: sql.Connection, ids: Collection[str]) -> None:
    """What the daily sums have of them stays."""
    if ids:
        delete_windows(connection, ids)
        for table in (parts, terms, participants, incidents, events):
            connection.execute(table.delete().where(table.c.call.in_(ids)))
        connection.execute(calls.delete().where(calls.c.id.in_(ids)))
