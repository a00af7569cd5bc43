"""What a search asks for, and times as people type them."""

import math
import re
from datetime import datetime, time, timedelta, timezone
from typing import NamedTuple, Self

from qoemon.errors import UserError

AROUND_SECONDS = 900
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGO = re.compile(
    r"-?(\d{1,9}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)( ago)?"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d)?"
_DAY = rf"(\d\d?) ({'|'.join(_MONTHS)})[a-z]* (\d{{4}})"
_SHOWN_TIME = re.compile(
    rf"(?<!\S)(?:(?P<day>{_DAY}|\d{{4}}-\d\d-\d\d)(?:,? |T|$))?"
    rf"(?P<clock>{_CLOCK}(?P<utc> ?(?:UTC|Z))?)?(?![^\s,])",
    re.IGNORECASE,
)


class Cursor(NamedTuple):
    """The last call of the page before, by which the next page begins."""

    rank: int
    call: str
    skipped: int

    def __str__(self) -> str:
        return "_".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := re.fullmatch(r"(-?\d{1,12})_([0-9a-f]{1,40})_(\d{1,9})", text, re.ASCII)):
            raise UserError("cursor: give the `next` of an earlier answer")
        return cls(int(found[1]), found[2], int(found[3]))


class Query(NamedTuple):
    words: str = ""
    """Each begins a word of a name, or is a whole name, a number, an id, a grade or a cause."""
    room: str = ""
    participant: str = ""
    since: float | None = None
    until: float | None = None
    live: bool = False
    recent_first: bool = False
    """Otherwise the call that was poor for longest is first."""
    where: tuple[tuple[str, str], ...] = ()
    around: float | None = None
    """Calls near this time, the nearest first."""
    cursor: Cursor | None = None

    def with_times(self, now: float, utc_offset: float | None = None) -> Self:
        """Takes a day or a time, as a row shows it, out of the words. `around` bounds the time."""
        query = self
        if found := next((each for each in _SHOWN_TIME.finditer(self.words) if each[0]), None):
            day = re.sub(_DAY, _iso_day, found["day"] or "", flags=re.IGNORECASE)
            clock = (found["clock"] or "").removesuffix(found["utc"] or "")
            text = (
                f"{day}T{clock.zfill(5 if len(clock) < 6 else 8)}"
                if day and clock
                else day or clock
            )
            when = parse_time(text, now, "the search", 0 if found["utc"] else utc_offset) or 0.0
            query = self._replace(words=self.words.replace(found[0], " ").strip(", "))
            query = (
                query._replace(around=when)
                if clock
                else query._within(when, when + _UNITS["d"] - 1)
            )
        if (around := query.around) is None:
            return query
        if not 0 <= around < 2**32:
            raise UserError("around: that time is not between 1970 and 2106")
        return query._within(around - AROUND_SECONDS, around + AROUND_SECONDS)

    def _within(self, since: float, until: float) -> Self:
        until = until if self.until is None else min(self.until, until)
        return self._replace(since=max(self.since or 0, since), until=until)


def _iso_day(found: re.Match[str]) -> str:
    return f"{found[3]}-{_MONTHS.index(found[2].lower()) + 1:02}-{found[1].zfill(2)}"


def parse_time(
    text: str | None, now: float, what: str, utc_offset: float | None = None
) -> float | None:
    """A time with no zone is local, or at the offset. A time with no date is the latest such."""
    if not (text := (text or "").strip()):
        return None
    if ago := _AGO.fullmatch(text.lower()):
        return now - float(ago[1]) * _UNITS[ago[2][0]]
    try:
        zone = None if utc_offset is None else timezone(timedelta(seconds=utc_offset))
        if re.fullmatch(r"[\d.]+", text) and math.isfinite(seconds := float(text)):
            return seconds
        if re.fullmatch(r"\d?\d:\d\d(:\d\d)?", text):
            clock = time(*map(int, text.split(":")))  # type: ignore[arg-type]
            today = datetime.combine(datetime.fromtimestamp(now, zone), clock, zone).timestamp()
            return today if today <= now else today - _UNITS["d"]
        # In a URL, the plus of a zone arrives as a space.
        given = datetime.fromisoformat(re.sub(r"(:\d\d) (\d\d:?\d\d)$", r"\1+\2", text))
        return given.replace(tzinfo=given.tzinfo or zone).timestamp()
    except (ValueError, OverflowError, OSError) as error:
        examples = "20m, 14:05, 2026-03-01T14:05 or Unix seconds"
        raise UserError(f"{what}: {text[:40]!r} is not a time such as {examples}") from error
