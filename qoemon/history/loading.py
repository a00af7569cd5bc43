"""Loads calls from a store, with the windows that are still in the journal."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import sqlalchemy as sql

from qoemon.export.ids import began_and_place, place_of
from qoemon.export.records import Record, records
from qoemon.history import blobs
from qoemon.history.batch import mark_of, shard_of
from qoemon.history.call_summary import CallSummary
from qoemon.history.finding import SETTLED_SECONDS
from qoemon.history.moments import COLUMNS_READ, moments
from qoemon.history.names import id_term
from qoemon.history.packed import Legend, Packed
from qoemon.history.schema import blocks, calls, journal, legends, terms
from qoemon.history.writing import in_steps, places_by_call, read_stories
from qoemon.people import Remembered

_MOST_RESUMED_BY_STREAM = 20_000


def call_of(connection: sql.Connection, text: str) -> str:
    """The id of the call that this id stands for: its own, or that of its latest stream."""
    latest = sql.select(sql.func.max(terms.c.call)).where(terms.c.term == id_term(text))
    return connection.scalar(latest) or text


def summaries(connection: sql.Connection, ids: Sequence[str]) -> dict[str, CallSummary]:
    found = read_stories(connection, ids, lock=False)
    if parts := list(_unsettled(connection, list(found), COLUMNS_READ)):
        packed = Packed.join(parts)
        windows = list(moments(packed.windows()))
        for call, places in places_by_call(packed).items():
            found[call].add(map(windows.__getitem__, places))
    return found


def windows_by_stream(
    connection: sql.Connection, call: str, streams: Collection[str], since: float
) -> dict[str, list[Record]]:
    """For those of the streams that the call has."""
    story = read_stories(connection, [call], lock=False).get(call)
    tallies = story.streams if story else {}
    found: dict[str, list[Record]] = {each: [] for each in streams if each in tallies}
    groups = {tallies[each].group for each in found}
    query = sql.select(blocks.c.windows, legends.c.legend)
    query = query.where(blocks.c.call == call, blocks.c.part.in_(groups))
    query = query.where(blocks.c.legend == legends.c.id, blocks.c.latest > since)
    parts = [
        blobs.load_block(data, call, blobs.load(legend, Legend)).of_streams(found)
        for data, legend in connection.execute(query)
    ]
    parts += [part.of_streams(found) for part in _unsettled(connection, [call])]
    if found and parts:
        packed = Packed.join(parts)
        order = packed.ends.argsort()
        for each in records(packed.select(order[packed.ends[order] > since]).windows(), False):
            found[each["stream"]].append(each)
    return found


def interrupted(
    connection: sql.Connection, gateway: str, since: float
) -> tuple[dict[str, str], dict[str, Remembered]]:
    """By place, the calls that a gateway did not see end; and their told streams."""
    query = sql.select(calls.c.id).where(calls.c.heard > since - SETTLED_SECONDS)
    query = query.where(calls.c.gateway == gateway, ~calls.c.closed).order_by(calls.c.id)
    places: dict[str, str] = {}
    told: dict[str, Remembered] = {}
    ids = connection.scalars(query).all()
    for step in in_steps(ids[-_MOST_RESUMED_BY_STREAM:]):
        for call, story in read_stories(connection, step, lock=False).items():
            # A call whose name is not told, or not told again, is keyed by any stream.
            places |= dict.fromkeys(map(place_of, latest := story.latest_streams()), call)
            for it in (story.streams[stream].member for stream in latest):
                told |= {it.told_id: Remembered(it.stream, it.ssrcs)} if it.told_id else {}
    return places | {began_and_place(call)[1]: call for call in ids}, told


def _unsettled(
    connection: sql.Connection, ids: Sequence[str], names: Sequence[str] | None = None
) -> Iterator[Packed]:
    groups, wanted = defaultdict(list), set(ids)
    query = sql.select(calls.c.id, calls.c.gateway).where(calls.c.id.in_(ids))
    for call, gateway in connection.execute(query):
        groups[shard_of(call), gateway].append(journal.c.calls.contains(mark_of(call)))
    for (shard, gateway), marked in groups.items():
        own = (journal.c.shard == shard, journal.c.gateway == gateway, sql.or_(*marked))
        for entry in connection.scalars(sql.select(journal.c.windows).where(*own)).all():
            packed = blobs.load_entry(entry, names)
            yield packed.select(np.fromiter(map(wanted.__contains__, packed.calls), np.bool_))
