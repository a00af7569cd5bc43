"""Loads calls from a store, with the windows that are still in the journal."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import sqlalchemy as sql

from qoemon.export.ids import Interrupted, began_and_place, place_of
from qoemon.export.records import Record, records
from qoemon.history import blobs
from qoemon.history.batch import mark_of, shard_of
from qoemon.history.call_summary import CallSummary
from qoemon.history.moments import COLUMNS_READ, moments
from qoemon.history.names import id_term
from qoemon.history.packed import Legend, Packed
from qoemon.history.parts import Part, call_whole, gateway_whole, people_of
from qoemon.history.schema import IS_UNSUMMED, blocks, calls, journal, legends, parts, terms
from qoemon.people import Remembered

_MOST_RESUMED, _LONGEST_BLOCK_SECONDS = 100_000, 300
Wholes = dict[str, dict[str, Part]]
"""By call, and then by the id that a gateway gave it."""


def call_of(connection: sql.Connection, text: str) -> str:
    """The call that has this id on one of its gateways, or the latest call of this stream."""
    latest = sql.select(sql.func.max(terms.c.call)).where(terms.c.term == id_term(text))
    own = sql.select(parts.c.call).where(parts.c.id == text, parts.c.number == 0)
    return connection.scalar(own) or connection.scalar(latest) or text


def summaries(connection: sql.Connection, ids: Sequence[str]) -> dict[str, CallSummary]:
    found = current_parts(connection, ids)
    return {call: call_whole(list(wholes.values())) for call, wholes in found.items()}


def whole_parts(connection: sql.Connection, ids: Collection[str], lock: bool = False) -> Wholes:
    """As they were last settled."""
    return _wholes(_read(connection, ids, lock)[0])


def parts_by_id(connection: sql.Connection, ids: Collection[str]) -> dict[str, CallSummary]:
    """What gateways saw under these ids."""
    own = connection.scalars(sql.select(parts.c.call).where(parts.c.id.in_(ids))).all()
    found = current_parts(connection, set(own)).values() if own else ()
    return {id_: part.summary for wholes in found for id_, part in wholes.items() if id_ in ids}


def current_parts(connection: sql.Connection, ids: Collection[str]) -> Wholes:
    found, daemons = _read(connection, ids)
    if unsettled := list(_unsettled(connection, daemons, COLUMNS_READ)):
        packed = Packed.join(unsettled)
        windows = list(moments(packed.windows()))
        going = {part: its[0].summary for (_, part), its in found.items()}
        for part, places in packed.places_by_call().items():
            going[part].add(map(windows.__getitem__, places))
    return _wholes(found)


def _read(
    connection: sql.Connection, ids: Collection[str], lock: bool = False
) -> tuple[dict[tuple[str, str], list[Part]], dict[str, str]]:
    """The parts by call and id, in order of number; and the daemon of each id."""
    query = sql.select(parts.c.call, parts.c.id, parts.c.daemon, parts.c.content)
    query = query.where(parts.c.call.in_(ids)).order_by(parts.c.id, parts.c.number)
    found, daemons = defaultdict(list), dict[str, str]()
    for call, part, daemon, content in connection.execute(
        query.with_for_update() if lock else query
    ):
        found[call, part].append(blobs.load(content, Part))
        daemons.setdefault(part, daemon)
    return found, daemons


def _wholes(found: Mapping[tuple[str, str], list[Part]]) -> Wholes:
    wholes: Wholes = defaultdict(dict)
    for (call, part), its in found.items():
        wholes[call][part] = gateway_whole(its)
    return dict(wholes)


def windows_by_stream(
    connection: sql.Connection,
    call: str,
    streams: Collection[str],
    since: float,
    until: float = math.inf,
) -> dict[str, list[Record]]:
    """For those of the streams that the call has."""
    stored, daemons = _read(connection, [call_of(connection, call)])
    found: dict[str, list[Record]] = {}
    groups = defaultdict(set)
    for (_, part), its in stored.items():
        for tallies in (each.summary.streams for each in its):
            for stream in tallies.keys() & streams:
                groups[part].add(tallies[stream].group)
                found[stream] = []
    pieces = [each.of_streams(found) for each in _unsettled(connection, daemons)]
    for part, own in groups.items():
        query = sql.select(blocks.c.windows, legends.c.legend)
        query = query.where(blocks.c.call == part, blocks.c.part.in_(own))
        query = query.where(blocks.c.legend == legends.c.id, blocks.c.latest > since)
        query = query.where(blocks.c.latest <= until + _LONGEST_BLOCK_SECONDS)
        pieces += [
            blobs.load_block(data, part, blobs.load(legend, Legend)).of_streams(found)
            for data, legend in connection.execute(query)
        ]
    if found and pieces:
        packed = Packed.join(pieces)
        order = packed.ends.argsort()
        order = order[(packed.ends[order] > since) & (packed.ends[order] <= until)]
        for each in records(packed.select(order).windows(), False):
            found[each["stream"]].append(each)
    return found


def interrupted(
    connection: sql.Connection, daemon: str, since: float
) -> tuple[dict[str, Interrupted], dict[str, Remembered]]:
    """By place, the calls that a daemon did not see end; and the streams that Janus named."""
    query = sql.select(parts.c.id, parts.c.content).join(calls, calls.c.id == parts.c.call)
    query = query.where(IS_UNSUMMED, calls.c.heard > since, parts.c.heard > since)
    query = query.where(parts.c.daemon == daemon, parts.c.number == 0)
    places: dict[str, Interrupted] = {}
    remembered: dict[str, Remembered] = {}
    for call, content in connection.execute(query.order_by(parts.c.id).limit(_MOST_RESUMED)):
        part = blobs.load(content, Part)
        if part.summary.closed:
            continue
        latest = [
            part.summary.streams[s] for s in part.summary.latest_streams() if s not in part.left
        ]
        streams = [tally.member.stream for tally in latest]
        left = Interrupted(call, frozenset(streams), frozenset(people_of(latest)))
        # A call whose name is not given, or not given again, is keyed by any of its streams.
        places |= dict.fromkeys((*map(place_of, streams), began_and_place(call)[1]), left)
        for it in (tally.member for tally in latest):
            remembered |= {it.told_id: Remembered(it.stream, it.ssrcs)} if it.told_id else {}
    return places, remembered


def _unsettled(
    connection: sql.Connection, daemons: Mapping[str, str], names: tuple[str, ...] | None = None
) -> Iterator[Packed]:
    groups = defaultdict(list)
    for part, daemon in daemons.items():
        groups[shard_of(part), daemon].append(journal.c.calls.contains(mark_of(part)))
    for (shard, daemon), marked in groups.items():
        own = (journal.c.shard == shard, journal.c.gateway == daemon, sql.or_(*marked))
        for entry in connection.scalars(sql.select(journal.c.windows).where(*own)).all():
            yield blobs.load_entry(entry, names, daemons)
