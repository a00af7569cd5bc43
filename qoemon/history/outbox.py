"""Raises events for other systems, in the transaction that stores what they are about."""

from collections.abc import Sequence

import sqlalchemy as sql

from qoemon.export.ids import digest
from qoemon.history.call_summary import CallSummary
from qoemon.history.incident import GAP_WINDOWS, Incident
from qoemon.history.receivers import CALL_ENDED, INCIDENT_ENDED, INCIDENT_STARTED
from qoemon.history.schema import events
from qoemon.history.statements import KEEP, Row, insert
from qoemon.windows import WINDOW_SECONDS

CALM_SECONDS = (GAP_WINDOWS + 1) * WINDOW_SECONDS
LONGEST_WAIT_SECONDS = 3 * 86_400


def _event(call: str, kind: str, time: float, blame: str | None, *identity: object) -> Row:
    """The time is the incident's start, or the call's end."""
    id_ = digest(kind, *map(str, identity), size=12)
    return {"id": id_, "call": call, "type": kind, "time": time, "blame": blame}


def incident_events(
    call: str, part: str, summary: CallSummary, incidents: Sequence[Incident], over: bool = False
) -> list[Row]:
    found = []
    calm_since = summary.scores.end - CALM_SECONDS
    for each in incidents:
        identity = (part, each.blame, each.culprit, each.scores.first)
        kinds = [INCIDENT_STARTED] + [INCIDENT_ENDED] * (over or each.end < calm_since)
        found += [_event(call, kind, each.start, each.blame, *identity) for kind in kinds]
    return found


def call_event(call: str, end: float) -> Row:
    return _event(call, CALL_ENDED, end, None, call, end)


def raise_events(connection: sql.Connection, raised: list[Row], receivers: Sequence[str]) -> None:
    """They are due at once, and go out in order of time."""
    order = {INCIDENT_STARTED: 0.0, INCIDENT_ENDED: 0.1, CALL_ENDED: 0.2}
    rows = [
        each | {"receiver": receiver, "due": each["time"] + order[each["type"]]}
        for each in raised
        for receiver in receivers
    ]
    insert(connection, events, rows, KEEP)
