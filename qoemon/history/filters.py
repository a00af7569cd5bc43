"""The keys that calls are grouped by, and `KEY=VALUE` filters as people type them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from qoemon.errors import UserError
from qoemon.history.facts import OUTCOMES
from qoemon.history.query import parse_time

DAY_SECONDS = 86_400
DIMENSIONS = ("gateway", "browser", "os", "codec", "transport", "network", "country")
DAY, PARTICIPANT, OUTCOME = "day", "participant", "outcome"
OPEN_KEYS = (*DIMENSIONS, DAY, OUTCOME)
"""Those whose values name nobody."""
Where = tuple[tuple[str, str], ...]
_MOST_FILTERS = 16


class Scope(NamedTuple):
    """Participants who meet the filters, and joined from `since` up to `until`."""

    where: Where = ()
    since: float | None = None
    until: float | None = None


class UnknownKey(ValueError):
    pass


def parse_key(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", key := text.strip().lower()):
        raise UserError(f"{text[:40]!r} is not a key, such as browser or a tag")
    return key


def parse_where(texts: Iterable[str]) -> Where:
    found: dict[str, str] = {}
    for text in texts:
        key, _, value = text.partition("=")
        if not (value := value.strip().replace("\0", "").encode(errors="replace").decode()):
            raise UserError(f"where: {text[:40]!r} is not KEY=VALUE, such as tenant=acme")
        if (key := parse_key(key)) == OUTCOME and value not in OUTCOMES:
            raise UserError(f"outcome must be one of {', '.join(OUTCOMES)}")
        if key == DAY:
            day_start(value)
        if found.setdefault(key, value) != value:
            raise UserError(f"where: {key} is given two values, which nobody can have at once")
    if len(found) > _MOST_FILTERS:
        raise UserError(f"where: give at most {_MOST_FILTERS} filters")
    return tuple(found.items())


def day_start(day: str) -> float:
    try:
        return datetime.strptime(day, "%Y-%m-%d").replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise UserError(f"day: {day[:40]!r} is not a date such as 2026-03-01") from None


def parse_time_or_day(text: str | None, now: float, what: str) -> float | None:
    """A date alone begins in UTC, as the days of the sums do."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text := (text or "").strip()):
        return day_start(text)
    return parse_time(text, now, what)
