"""Says which segments stand out: whose people have more poor time, or fail to join more often."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql

from qoemon.export.records import Record
from qoemon.history.daily_sums import coded, coded_keys, day_of
from qoemon.history.filters import DAY_SECONDS, DIMENSIONS
from qoemon.history.insights import Insights
from qoemon.history.schema import participants
from qoemon.history.segments import LEAST_HURT, Flags, Segment, Segments
from qoemon.wire.columns import Floats

MOST_ROWS, _MOST_ROWS_READ = 30_000, 200_000
"""Beyond these, a sample of the people is searched."""
_MOST_OF_A_KIND, _LEAST_RATIO = 3, 1.5
_ONSET_EVIDENCE = 5.0
_BAD_JOINS = ("failed_joins", "one_way_joins", "no_media_joins")
_NUMBERS = (
    "start_time",
    "end_time",
    "own_seconds",
    "unexplained_seconds",
    "gateway_seconds",
    *_BAD_JOINS,
)
COLUMNS = ("person", "call", "tags", *DIMENSIONS, *_NUMBERS)
_POOR, _JOINS = "poor", "joins"
_WHAT = {_POOR: "poor minutes", _JOINS: "failed, silent or one-way joins"}


class _Measure(NamedTuple):
    kind: str
    segments: Segments
    harm: Floats
    """From 0 to 1, for the search."""
    amount: Floats
    """Poor seconds, or joins that went wrong, of `exposure`."""
    exposure: Floats
    without: str = ""


def standouts(insights: Insights, may_name: Callable[[str], bool]) -> list[Record]:
    """The most harmful first, each with its exact sums."""
    query = sql.select(*participants.c[COLUMNS]).where(*insights.conditions())
    matching, everybody = insights.total()["participants"], insights.everybody()
    if matching > MOST_ROWS and (share := min(MOST_ROWS / matching, _MOST_ROWS_READ / everybody)):
        # A person's key is a hash, so this takes all the calls of a random share of the people.
        query = query.where(participants.c.person < f"{int(share * 0x10000) + 1:04x}")
    rows = insights.connection.execute(query).all()
    columns: dict[str, Sequence[Any]] = dict(zip(COLUMNS, zip(*rows, strict=True), strict=False))
    found = search(columns, may_name) if rows else []
    return [each | insights.total(tuple(each["where"].items())) for each in found]


def search(columns: dict[str, Sequence[Any]], may_name: Callable[[str], bool]) -> list[Record]:
    person, call = (coded(columns[name])[1] for name in ("person", "call"))
    start, end, own, unexplained, gateway, *bad = (np.array(columns[n], float) for n in _NUMBERS)
    keys = {key: it for key, it in coded_keys(columns).items() if may_name(key)}
    # Where a tag and a dimension hold the same people, the operator's own word for them is used.
    keys = dict(sorted(keys.items(), key=lambda each: each[0] in DIMENSIONS))
    seconds, by_person = end - start, Segments(keys, person)

    def level(poor: Floats) -> Floats:
        """The root weighs how many people were hurt against how badly."""
        found: Floats = np.sqrt(np.minimum(poor / np.maximum(seconds, 1), 1))
        return found

    # Poor time counts against the link that was blamed. With none, its call shares it out.
    sharers = np.maximum(np.bincount(call, unexplained > 0), 1)[call]
    harm = np.maximum(level(own), level(unexplained) / sharers)
    poor = [_Measure(_POOR, by_person, harm, own + unexplained, seconds)]
    if len(set(call[(shared := unexplained + gateway) > 0])) >= LEAST_HURT:
        poor.append(_Measure(_POOR, Segments(keys, call), level(shared), own + shared, seconds))
    failed = np.minimum(sum(bad), 1)
    # Who could not join has no codec, which is an effect and not a cause.
    joins = [_Measure(_JOINS, by_person, failed, failed, np.ones(len(call)), "codec")]
    ranked = [
        (excess, _record(measure, segment, start, person))
        for measures, counted, weight in (
            (poor, seconds > 0, 1),
            (joins, seconds >= 0, seconds.mean() or 1),
        )
        for measure, segment in _in_turn(measures, counted.copy(), call)
        for excess in [weight * _excess(measure, segment.rows)]
    ]
    lines: dict[str, Record] = {}
    for _, each in sorted(ranked, key=lambda pair: -pair[0]):
        if (first := lines.setdefault(repr(each["where"]), each)) is not each:
            first["text"] += f" {each['text']}"
    return list(lines.values())


def _in_turn(
    measures: list[_Measure], counted: Flags, call: Any
) -> Iterator[tuple[_Measure, Segment]]:
    """Each is taken out before the next is sought, so that none merely overlaps another."""

    def best(it: _Measure) -> Segment | None:
        def fits(segment: Segment) -> bool:
            inside, rest = (_rate(it, rows) for rows in (segment.rows, counted & ~segment.rows))
            calls = np.unique(call[segment.rows & (it.harm > 0)])
            return inside >= _LEAST_RATIO * rest and len(calls) >= LEAST_HURT

        return (
            it.segments.best(it.harm, counted, fits, it.without) if it.harm[counted].any() else None
        )

    for _ in range(_MOST_OF_A_KIND):
        found = [(each, segment) for each in measures if (segment := best(each))]
        if not found:
            return
        yield (winner := max(found, key=lambda pair: pair[1].evidence))
        counted &= ~winner[1].rows


def _rate(measure: _Measure, rows: Flags) -> float:
    return float(measure.amount[rows].sum() / max(measure.exposure[rows].sum(), 1))


def _excess(measure: _Measure, rows: Flags) -> float:
    return float(measure.amount[rows].sum() - _rate(measure, ~rows) * measure.exposure[rows].sum())


def _onset(measure: _Measure, rows: Flags, start: Floats) -> float | None:
    """The day on which the segment appeared, or from which it has been clearly worse."""
    days, day = np.unique(start[rows] // DAY_SECONDS, return_inverse=True)
    size, harm = (np.bincount(day, each).cumsum()[:-1] for each in (None, measure.harm[rows]))
    everybody, total = rows.sum(), measure.harm[rows].sum()
    with np.errstate(all="ignore"):
        before, after = harm / size, (total - harm) / (everybody - size)
        parts = harm * np.log(before), (total - harm) * np.log(after)
    evidence = np.nansum(parts, axis=0) - total * np.log(total / everybody)
    if (evidence := evidence * (after > 2 * before)).max(initial=0) > _ONSET_EVIDENCE:
        return float(days[evidence.argmax() + 1] * DAY_SECONDS)
    earlier = (start < days[0] * DAY_SECONDS).mean()
    is_new = everybody * -np.log1p(-earlier) > _ONSET_EVIDENCE
    return float(days[0] * DAY_SECONDS) if is_new else None


def _record(measure: _Measure, segment: Segment, start: Floats, person: Any) -> Record:
    onset = _onset(measure, segment.rows, start)
    lately = start >= (onset or 0)
    inside, rest = segment.rows & lately, ~segment.rows & lately
    ratio = _rate(measure, inside) / usual if (usual := _rate(measure, rest)) else None
    share = float(measure.amount[inside].sum() / measure.amount[lately].sum())
    size = len(np.unique(person[inside])) / len(np.unique(person[lately]))
    who, what = _in_words(segment.where), _WHAT[measure.kind]
    day = datetime.fromtimestamp(onset or 0, UTC)
    since = f", since {day:%A} {day.day} {day:%B}" if onset else ""
    if ratio:
        text = f"{who} has {ratio:.{int(ratio < 10)}f} times the {what} of the rest{since}."
        text += f" It has {_percent(size)} of the people, and {_percent(share)} of all {what}."
    else:
        text = f"{who} has all of the {what}{since}, with {_percent(size)} of the people."
    found: Record = {"where": segment.where, "kind": measure.kind, "text": text}
    found |= {"ratio": ratio and round(ratio, 2), "share": round(share, 3)}
    return found | {"first_day": day_of(onset) if onset else None}


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _in_words(where: dict[str, str]) -> str:
    """Such as "Firefox on release 4.2"."""
    plain = [value for key, value in where.items() if key in ("browser", "os")]
    others = [f"{key} {value}" for key, value in where.items() if key not in ("browser", "os")]
    return (
        " on ".join(plain + others)
        if plain
        else " with ".join(others)[0].upper() + " with ".join(others)[1:]
    )
