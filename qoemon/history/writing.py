"""Writes batches at once, and later settles the journal into summaries and blocks."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

import numpy as np
import sqlalchemy as sql
from msgspec.structs import asdict

from qoemon.export.ids import began_and_place
from qoemon.history import blobs, facts, saving
from qoemon.history.batch import Batch, CallChange, shard_of
from qoemon.history.call_summary import CallSummary
from qoemon.history.concluding import conclude_due
from qoemon.history.database import Database
from qoemon.history.hiding import StoreNamer
from qoemon.history.meetings import join_meetings
from qoemon.history.moments import COLUMNS_READ, moments
from qoemon.history.options import Options
from qoemon.history.outbox import CALM_SECONDS
from qoemon.history.packed import Packed
from qoemon.history.parts import Part
from qoemon.history.rows import meeting_key
from qoemon.history.saving import OpenPart
from qoemon.history.schema import blocks, calls, journal, legends, parts, terms
from qoemon.history.statements import REPLACE, for_each, in_steps, insert
from qoemon.windows import WINDOW_SECONDS

_BACKLOG_STEP_SECONDS = 150
_BLOCK_BYTES = 150
"""What a row and its index add to a block, as measured on PostgreSQL."""
_FEW_CALLS, _FEW_PEOPLE, _ROWS_EVERY_SECONDS = 20, 32, 600
"""Beyond these few, the plain rows of a calm call that goes on are rewritten only so often."""
_WORSE = f"""UPDATE {calls.name} SET poor_seconds = poor_seconds + {WINDOW_SECONDS}
    WHERE id = (SELECT call FROM {parts.name} WHERE id = ? AND number = 0)"""


class Writer:
    def __init__(self, database: Database, daemon: str, options: Options) -> None:
        self.database, self.daemon, self._options = database, daemon, options
        self._receivers = [each.name for each in options.receivers]
        self._in_doubt = True
        self._namer = StoreNamer(database.secret, options.keeps_names)
        self.urgent: dict[int, tuple[float, float]] = {}
        """Shards with calls that began, ended or were poor: the first and last time of that."""
        self._changed: dict[str, tuple[str, float]] = {}

    def write_once(self, batches: list[Batch]) -> int:
        """A writer that was killed, or lost its connection, may have committed the first few."""
        for place in reversed(range(len(batches) * self._in_doubt)):
            for entry in batches[place].entries[:1]:
                same = asdict(entry) | {"gateway": self.daemon}
                with self.database.reading() as connection:
                    self._in_doubt = bool(
                        connection.execute(journal.select().filter_by(**same)).all()
                    )
                if self._in_doubt:
                    return self.write(batches[place + 1 :])
        return self.write(batches)

    def write(self, batches: Iterable[Batch]) -> int:
        """All or nothing. Returns how many streams and connections their calls had no room for."""
        refused, entries, poor = 0, [], []
        with self.database.writing() as connection:
            for batch in batches:
                for ids in in_steps(sorted(batch.calls)):
                    refused += self._learn(connection, {call: batch.calls[call] for call in ids})
                poor += batch.poor
                self._note_urgent(batch)
                entries += [asdict(entry) | {"gateway": self.daemon} for entry in batch.entries]
            insert(connection, journal, entries)
            # At once, so that a call ranks among the worst while it is still going wrong.
            for_each(connection, _WORSE, [(call,) for call in sorted(poor)])
        return refused

    def _note_urgent(self, batch: Batch) -> None:
        times = {call: it.time for call, it in batch.calls.items() if it.closed or it.members}
        for call, time in (dict.fromkeys(batch.poor, batch.time) | times).items():
            first, _ = self.urgent.get(shard := shard_of(call), (time, time))
            # An incident is known to have ended only after some calm windows.
            self.urgent[shard] = (
                first,
                time + (0 if call in times else CALM_SECONDS + WINDOW_SECONDS),
            )

    def _learn(self, connection: sql.Connection, changes: dict[str, CallChange]) -> int:
        known = saving.open_parts(connection, list(changes))
        kept, with_rows, added, dropped, empty, refused = [], [], [], [], [], 0
        for id_, change in changes.items():
            each = known.get(id_) or self._new_part(id_, change)
            part, summary = each.part, each.part.summary
            renames = bool(change.members or change.connections or change.place or change.moved_out)
            before = saving.terms_of(part) if renames and not each.is_new else set()
            refused += self._apply(part, change)
            joins = change.connections or (summary.connections and not change.moved_out)
            if each.is_whole_call and not (summary.streams or (joins and summary.heard)):
                empty += [] if each.is_new else [each.call]
                continue
            kept.append(each)
            after = saving.terms_of(part) if renames else before
            added += [(each.call, term) for term in after - before]
            dropped += [(each.call, term) for term in before - after if each.is_whole_call]
            if change.members or each.is_new:
                self._note_change(each)
            few = len(summary.people) <= _FEW_PEOPLE
            if change.connections and few:
                with_rows.append(each)
        saving.delete_calls(connection, empty)
        saving.save_rows(connection, with_rows, self._receivers)
        saving.save_parts(connection, kept, self.daemon)
        saving.add_terms(connection, added)
        for_each(connection, f"DELETE FROM {terms.name} WHERE call = ? AND term = ?", dropped)
        return refused

    def _new_part(self, id_: str, change: CallChange) -> OpenPart:
        part = Part(CallSummary(change.time), "", float(began_and_place(id_)[0]))
        return OpenPart(id_, id_, part, is_new=True)

    def _apply(self, part: Part, change: CallChange) -> int:
        namer = self._namer
        part.gateway, part.tags = change.gateway or part.gateway, part.tags | change.tags
        part.tenant = namer.name(change.tenant).tag if change.tenant else part.tenant
        for member in change.members:
            part.left.pop(member.stream, None)
        part.left |= dict.fromkeys(() if change.closed else change.left, change.time)
        change.connections = [(name, facts.kept(its, namer)) for name, its in change.connections]
        if change.connections:
            part.rows_time = 0.0
        return part.summary.learn(change, namer)

    def _note_change(self, each: OpenPart) -> None:
        if key := meeting_key(each.part):
            self._changed[each.id] = key, each.part.start

    def join_meetings(self) -> None:
        """After the writing, so that of two daemons that write at once, one sees the other."""
        for ids in in_steps(sorted(self._changed)):
            changed = {each: self._changed.pop(each) for each in ids}
            with self.database.writing() as connection:
                join_meetings(connection, changed, self._options.shared_rooms)

    def conclude(self, now: float) -> bool:
        """Returns whether there may be more."""
        with self.database.writing() as connection:
            return conclude_due(connection, now, self._receivers, None)

    def conclude_own(self) -> None:
        """All the calls that it wrote. A daemon's calls are left to it, with their events."""
        more = True
        while more:
            with self.database.writing() as connection:
                more = conclude_due(connection, math.inf, (), self.daemon)

    def write_settled(self, packed: Packed) -> None:
        """For windows that need not wait in the journal."""
        with self.database.writing() as connection:
            self._settle(connection, packed, self.daemon)

    def settle(self, shard: int, until: float, others_until: float) -> bool:
        """Takes its own windows up to a time, and older ones that other daemons left behind.

        Returns whether there may be more.
        """
        own = (journal.c.gateway == self.daemon) & (journal.c.latest <= until)
        due = (journal.c.shard == shard, own | (journal.c.latest <= others_until))
        with self.database.writing() as connection:
            # A backlog is taken a part at a time, to bound the memory.
            oldest = connection.scalar(sql.select(sql.func.min(journal.c.latest)).where(*due))
            if oldest is None:
                return False
            take = journal.delete().where(*due, journal.c.latest <= oldest + _BACKLOG_STEP_SECONDS)
            by_daemon = defaultdict(list)
            for daemon, entry in connection.execute(
                take.returning(*journal.c["gateway", "windows"])
            ):
                by_daemon[daemon].append(entry)
            for daemon, entries in by_daemon.items():
                self._settle(connection, Packed.join(list(map(blobs.load_entry, entries))), daemon)
            return bool(oldest + _BACKLOG_STEP_SECONDS < until)

    def _settle(self, connection: sql.Connection, packed: Packed, daemon: str) -> None:
        legend = blobs.dump(packed.legend)
        number = int.from_bytes(hashlib.blake2b(legend, digest_size=7).digest())
        places, latest = packed.places_by_call(), float(packed.ends.max())
        for ids in in_steps(sorted(places)):
            opened, rows = list(saving.open_parts(connection, ids).values()), []
            own = packed.select(np.array([n for it in opened for n in places[it.id]], np.intp))
            windows, start = moments(own.only(COLUMNS_READ).windows()), 0
            streams = own.streams.tolist()
            for each in opened:
                summary = each.part.summary
                summary.add(islice(windows, count := len(places[each.id])))
                for group, its in _groups(summary, streams, range(start, start := start + count)):
                    data = blobs.dump_block(own.select(np.array(its)))
                    place = {"call": each.id, "part": group, "latest": latest, "legend": number}
                    rows.append(place | {"windows": data})
                    each.added_bytes += len(data) + _BLOCK_BYTES
                self._note_change(each)
            insert(connection, blocks, rows)
            due = [it for it in opened if len(places) <= _FEW_CALLS or _rows_are_due(it.part)]
            saving.save_rows(connection, due, self._receivers)
            split = [(it, old) for it in due if (old := it.part.split_off(latest))]
            olds = [saving.part_row(it, daemon, it.part.splits, old) for it, old in split]
            insert(connection, parts, olds)
            saving.save_parts(connection, opened, daemon)
        insert(connection, legends, [{"id": number, "used": latest, "legend": legend}], REPLACE)


def _rows_are_due(part: Part) -> bool:
    summary = part.summary
    is_old = summary.heard > part.rows_time + _ROWS_EVERY_SECONDS
    changing = (it.scores.end > part.rows_time - 2 * CALM_SECONDS for it in summary.incidents)
    return is_old or summary.closed or any(changing)


def _groups(
    summary: CallSummary, streams: list[str], places: range
) -> Iterable[tuple[int, list[int]]]:
    """Each stream's windows side by side, as they then pack best."""
    groups = defaultdict(list)
    for place in sorted(places, key=streams.__getitem__):
        if tally := summary.streams.get(streams[place]):
            groups[tally.group].append(place)
    return groups.items()
