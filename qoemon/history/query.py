"""What a search asks for, as people type it."""

import math
import re
from datetime import date, datetime, time
from typing import NamedTuple

from qoemon.errors import UserError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGO = re.compile(
    r"-?(\d{1,9}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)( ago)?"
)


class Query(NamedTuple):
    words: str = ""
    """Each begins a word of a name, or is a whole name, an id or an SSRC."""
    room: str = ""
    participant: str = ""
    since: float | None = None
    until: float | None = None
    live: bool = False
    recent_first: bool = False
    """Otherwise the call that was poor for longest is first."""


def parse_time(text: str | None, now: float, what: str) -> float | None:
    """A time with no zone is local. A time with no date is the latest such."""
    if not (text := (text or "").strip()):
        return None
    if ago := _AGO.fullmatch(text.lower()):
        return now - float(ago[1]) * _UNITS[ago[2][0]]
    try:
        if re.fullmatch(r"[\d.]+", text) and math.isfinite(seconds := float(text)):
            return seconds
        if re.fullmatch(r"\d?\d:\d\d(:\d\d)?", text):
            clock = time(*map(int, text.split(":")))  # type: ignore[arg-type]
            today = datetime.combine(date.fromtimestamp(now), clock).timestamp()
            return today if today <= now else today - _UNITS["d"]
        # In a URL, the plus of a zone arrives as a space.
        return datetime.fromisoformat(re.sub(r"(:\d\d) (\d\d:?\d\d)$", r"\1+\2", text)).timestamp()
    except (ValueError, OverflowError, OSError) as error:
        examples = "20m, 14:05, 2026-03-01T14:05 or Unix seconds"
        raise UserError(f"{what}: {text[:40]!r} is not a time such as {examples}") from error
