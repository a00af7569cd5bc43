"""The answers of `qoemon insights`, of its API and of its page."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import sqlalchemy as sql

from qoemon.export.page.insights import insights_page
from qoemon.export.records import Record
from qoemon.history.daily_sums import day_of
from qoemon.history.database import Database
from qoemon.history.filters import DAY, DIMENSIONS, OPEN_KEYS, PARTICIPANT, Scope, UnknownKey
from qoemon.history.insights import Insights
from qoemon.history.names import Namer
from qoemon.history.schema import participants
from qoemon.history.standouts import standouts

_MOST_VALUES_SHOWN, _MOST_CALLS_OF_A_PERSON = 50, 200
_OF_A_CALL = (
    "call",
    "start_time",
    "end_time",
    "outcome",
    "mean_mos",
    "rating",
    "browser",
    "network",
)


class Question(NamedTuple):
    database: Database
    scope: Scope
    may_name: Callable[[str], bool] = lambda _: True
    """Whether the reader may see the values of a key."""
    tags: Collection[str] = ()
    """Those in the settings, which are keys even before any call has them."""

    def answer(self, by: str | None) -> Record:
        """Its `lines` are the values of a key, or with none the standouts."""
        with self.database.reading() as connection:
            insights, keys = self._insights(connection, by)
            lines = insights.grouped(by) if by else standouts(insights, self.may_name)
            return self._common(insights, keys, by) | {"lines": lines}

    def overview(self) -> Record:
        """All that the page and the report show."""
        with self.database.reading() as connection:
            insights, keys = self._insights(connection, None)
            filters = dict(self.scope.where)
            groups = {key: insights.grouped(key) for key in keys if key not in filters}
            own = _calls_of_a_person(insights) if PARTICIPANT in filters else None
            return self._common(insights, keys, None) | {
                "standouts": standouts(insights, self.may_name),
                "days": insights.grouped(DAY),
                "groups": {key: lines[:_MOST_VALUES_SHOWN] for key, lines in groups.items()},
                "value_counts": {key: len(lines) for key, lines in groups.items()},
                "person_calls": own,
            }

    def report(self) -> str:
        """As one HTML file. It says nothing of the gateways, so that it can be sent on."""
        outside = self._replace(may_name=lambda key: key != "gateway" and self.may_name(key))
        return insights_page(outside.overview())

    def _insights(self, connection: sql.Connection, by: str | None) -> tuple[Insights, list[str]]:
        insights = Insights(connection, Namer(self.database.secret, False), self.scope)
        keys = list(filter(self.may_name, (*insights.tag_keys(), *DIMENSIONS)))
        asked = {key for key, _ in self.scope.where} | {by or DAY}
        if unknown := asked - {*keys, *self.tags, *OPEN_KEYS, PARTICIPANT}:
            known = ", ".join((*keys, *OPEN_KEYS[len(DIMENSIONS) :], PARTICIPANT))
            raise UnknownKey(
                f"history has no key {min(unknown)}; is it in the setting tags? It has {known}"
            )
        return insights, keys

    def _common(self, insights: Insights, keys: list[str], by: str | None) -> Record:
        scope, notes = self.scope, []
        since, until = scope.since and insights.since, scope.until and insights.until
        if (since or 0) < (scope.since or 0) or (until or 0) > (scope.until or 0):
            notes.append("The times were widened to whole days in UTC, as the sums are by day.")
        total = insights.total()
        asked = ({key for key, _ in scope.where} | {by or DAY}) - {DAY}
        if insights.needs_calls(asked) or not by:
            first = insights.connection.scalar(sql.select(sql.func.min(participants.c.start_time)))
            if insights.has_sums_before(first):
                what = "This answer" if insights.needs_calls(asked) else "The search for standouts"
                kept = f"those from {day_of(first)} on are" if first else "none is"
                notes.append(f"{what} needs the calls themselves, and only {kept} still kept.")
        found = {"since": since, "until": until, "where": dict(scope.where), "by": by}
        return found | {"keys": keys, "notes": notes, "total": total}


def _calls_of_a_person(insights: Insights) -> list[Record]:
    """The latest first."""
    names = (*_OF_A_CALL, "scored_seconds", "poor_seconds", "blamed_seconds")
    query = sql.select(*participants.c[names]).where(*insights.conditions())
    query = query.order_by(participants.c.start_time.desc()).limit(_MOST_CALLS_OF_A_PERSON)
    return [dict(zip(names, row, strict=True)) for row in insights.connection.execute(query)]
