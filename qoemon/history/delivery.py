"""Sends the outbox to one receiver, each event at least once. Any daemon of a store may do so."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql

from qoemon.export.records import Record
from qoemon.history import database, loading, receivers
from qoemon.history.call_summary import CallSummary
from qoemon.history.call_view import CallView
from qoemon.history.database import Database
from qoemon.history.facts import TAG
from qoemon.history.options import Options
from qoemon.history.outbox import LONGEST_WAIT_SECONDS
from qoemon.history.receivers import INCIDENT_ENDED, INCIDENT_STARTED
from qoemon.history.schema import events
from qoemon.history.statements import for_each, in_steps

MOST_WAITING = 100_000
POLL_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS, _LEASE_SECONDS, _REFUSED_SECONDS = 30, 120, 600
_EVENTS_A_LEASE = 10
_OF_THE_EVENT = (400, 413, 422)
"""These statuses refuse one event, which must not hold up those behind it."""
log = logging.getLogger("qoemon")


class Delivery:
    def __init__(self, receiver: receivers.Receiver, options: Options) -> None:
        self.receiver = receiver
        self._named, self._public_tags = options.names_in_events, options.public_tags
        self.problem: str | None = None
        self.waiting = self.dropped = 0
        self._own = events.c.receiver == receiver.name

    def run(
        self, store: Callable[[], Database | None], now: Callable[[], float], stop: threading.Event
    ) -> None:
        pause = POLL_SECONDS
        while not stop.wait(pause):
            try:
                sent = (found := store()) and self.step(found, now())
            except Exception as fault:
                # The writing thread reports a store that fails.
                level = logging.DEBUG if isinstance(fault, database.FAULTS) else logging.ERROR
                log.log(level, "events could not be read: %s", type(fault).__name__)
                sent = False
            longer = min(max(2 * pause, POLL_SECONDS), _LONGEST_PAUSE_SECONDS)
            pause = 0 if sent else longer if self.problem else POLL_SECONDS

    def step(self, store: Database, now: float) -> bool:
        """Returns whether it sent some, so that there may be more."""
        with store.reading() as connection:
            unsent = sql.select(sql.func.count(), sql.func.min(events.c.due)).where(self._own)
            self.waiting, due = connection.execute(unsent.where(events.c.due.is_not(None))).one()
        if due is None or due > now:
            self.problem = self.problem if self.waiting else None
            return False
        with store.writing() as connection:
            self._bound(connection, now)
            leased = self._lease(connection, now)
        with store.reading() as connection:
            summaries = loading.summaries(connection, list({row.call for row in leased}))
        dues = {row.id: row.due if row.call in summaries else None for row in leased}
        ready = [
            self._event(row, summaries[row.call], now) for row in leased if dues[row.id] is not None
        ]
        try:
            for step in in_steps(ready, self.receiver.events_a_request):
                status = self.receiver.send(step)
                self.problem = None if 200 <= status < 300 else f"it answers with status {status}"
                if self.problem and status not in _OF_THE_EVENT:
                    break
                dues |= {
                    each["id"]: now + _REFUSED_SECONDS if self.problem else None for each in step
                }
        except receivers.FAULTS as fault:
            self.problem = getattr(fault, "strerror", None) or type(fault).__name__
        with store.writing() as connection:
            rows = [(due, id_, self.receiver.name) for id_, due in dues.items()]
            for_each(
                connection, f"UPDATE {events.name} SET due = ? WHERE id = ? AND receiver = ?", rows
            )
        return bool(leased) and not self.problem

    def _bound(self, connection: sql.Connection, now: float) -> None:
        """Gives up the oldest."""
        unsent = (self._own, events.c.due.is_not(None))
        too_old = events.c.time < now - LONGEST_WAIT_SECONDS
        oldest = sql.select(events.c.id).where(*unsent).order_by(events.c.due)
        excess = oldest.limit(max(self.waiting - MOST_WAITING, 0)).correlate(None)
        first = oldest.limit(1000).correlate(None)
        give_up = events.update().where(*unsent).values(due=None)
        for condition in (events.c.id.in_(excess), events.c.id.in_(first) & too_old):
            self.dropped += connection.execute(give_up.where(condition)).rowcount

    def _lease(self, connection: sql.Connection, now: float) -> Sequence[Any]:
        """If this daemon dies, they fall due again."""
        due = events.select().where(self._own, events.c.due <= now).order_by(events.c.due)
        due = due.limit(max(_EVENTS_A_LEASE, self.receiver.events_a_request))
        rows = connection.execute(due.with_for_update(skip_locked=True)).all()
        lease = events.update().where(self._own, events.c.id.in_([row.id for row in rows]))
        connection.execute(lease.values(due=now + _LEASE_SECONDS))
        return rows

    def _event(self, row: Any, summary: CallSummary, now: float) -> Record:
        """It says what is known now, so that no name waits in the outbox."""
        call, incident, time = CallView(now, self._named).summary(row.call, summary), None, row.time
        if row.type in (INCIDENT_STARTED, INCIDENT_ENDED):
            # Later windows, or another gateway, may have moved its start or its blame.
            incident = min(call["incidents"], key=lambda it: _distance(it, row), default=None)
            time = incident["end"] if incident and row.type == INCIDENT_ENDED else time
        tags = defaultdict(set)
        for key, value in (each for _, known in summary.connections for each in known.items()):
            if key.startswith(TAG) and (self._named or key.removeprefix(TAG) in self._public_tags):
                tags[key.removeprefix(TAG)].add(value)
        return {
            "id": row.id,
            "type": row.type,
            "timestamp": datetime.fromtimestamp(time, UTC).isoformat(),
            "time": time,
            "text": incident["text"] if incident else call["verdict"],
            "data": {
                "call": call,
                "incident": incident,
                "tags": {k: sorted(v) for k, v in tags.items()},
            },
        }


def _distance(incident: Record, event: Any) -> tuple[float, bool, float]:
    outside = max(incident["start"] - event.time, event.time - incident["end"], 0)
    return outside, incident["blame"] != event.blame, abs(incident["start"] - event.time)
