"""The plain rows that stand for a call, its participants and its incidents."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from qoemon.export.ids import digest
from qoemon.history import facts
from qoemon.history.batch import Facts
from qoemon.history.call_summary import CallSummary, Person, StreamTally, owners
from qoemon.history.dimensions import UNKNOWN, browser_family
from qoemon.history.filters import DIMENSIONS
from qoemon.history.incident import Incident
from qoemon.history.moments import LEVELS_A_POINT, NO_LEVEL, POOR_LEVEL, ScoreSeries
from qoemon.history.names import Name
from qoemon.history.parts import Part
from qoemon.history.statements import Row
from qoemon.scoring.grades import GOOD_FROM
from qoemon.windows import KINDS, WINDOW_SECONDS

_BELOW_GOOD = bytes(range(int(GOOD_FROM * LEVELS_A_POINT)))


def call_columns(summary: CallSummary, began: float) -> Row:
    lowest = min((tally.lowest for tally in summary.streams.values()), default=math.inf)
    heard = bool(summary.scores.levels)
    return {
        "start_time": summary.scores.start if heard else began,
        "end_time": summary.scores.end if heard else max(began, summary.heard),
        "heard": summary.heard,
        "closed": summary.closed,
        "outcome": facts.outcome(summary),
        "lowest_mos": round(lowest, 3) if lowest < math.inf else None,
    }


def meeting_key(part: Part) -> str | None:
    """Equal on every gateway that has the room or the SIP dialog."""
    name = part.summary.room or part.summary.call_id
    return digest(part.tenant.hex(), name.tag.hex(), size=8) if name else None


def incident_rows(call: str, part: str, incidents: Sequence[Incident]) -> list[Row]:
    return [
        {"call": call, "part": part, "start_time": each.start, "end_time": each.end}
        | {"blame": each.blame, "culprit": each.culprit, "causes": ", ".join(each.main_causes())}
        | {"lowest_mos": round(each.lowest, 3)}
        for each in incidents
    ]


def person_key(part: Part, name: Name, known: Facts) -> str:
    """The same in all of a person's calls: by their id, or else their name, within a tenant."""
    return digest(part.tenant.hex(), str(known.get("id.hashes") or name.tag.hex()), size=8)


def participant_rows(
    call: str, part_id: str, part: Part, incidents: Sequence[Incident]
) -> Iterator[tuple[Row, Row]]:
    """Each with its row of `people`. A sender who is only seen from afar has none."""
    summary, own = part.summary, defaultdict(list)
    for tally in summary.streams.values():
        sender, receiver = owners(tally.member)
        own[sender].append(tally)
        if receiver != sender:
            own[receiver].append(tally)
    facts_by_tag = {name.tag: known for name, known in summary.connections}
    present = {k: it for k, it in summary.people.items() if k in own or it.name.tag in facts_by_tag}
    if facts_by_tag:
        tags = {person.name.tag for person in present.values()}
        absent = (name for name, _ in summary.connections if name.tag not in tags)
        present |= {digest(part_id, name.tag.hex()): Person(name) for name in absent}
    poor_by_link: dict[str | None, set[int]] = {}
    blamed: dict[str | None, float] = {}
    for each in incidents:
        blamed[each.culprit] = blamed.get(each.culprit, 0) + each.end - each.start
        poor_by_link.setdefault(each.culprit or each.blame, set()).update(_poor_slots(each.scores))
    for key, person in present.items():
        known, tallies = facts_by_tag.get(person.name.tag, {}), own[key]
        all_series = [series for series in (person.sending, person.receiving) if series.levels]
        start, end = _span(part, known, all_series)
        row = {
            "part": part_id,
            "id": key,
            "call": call,
            "person": (person_id := person_key(part, person.name, known)),
            "hashes": " ".join([*map(bytes.hex, person.name.tags), *facts.alias_hashes(known)]),
            "start_time": start,
            "end_time": end,
            **_dimensions(part, known, tallies),
            **_joining(summary, known, bool(all_series or tallies)),
            **_seconds(key, person, tallies, poor_by_link),
            "blamed_seconds": round(blamed.get(key, 0)),
        }
        yield row, _identity(person_id, person.name, known, end)


def _span(part: Part, known: Facts, all_series: list[ScoreSeries]) -> tuple[float, float]:
    if all_series:
        return min(all_series[0].start, all_series[-1].start), max(
            all_series[0].end, all_series[-1].end
        )
    time = float(known.get("time", part.start))
    return time, max(time, part.end) if part.summary.call_id else time


def _dimensions(part: Part, known: Facts, tallies: list[StreamTally]) -> Row:
    found: Row = dict.fromkeys(DIMENSIONS, UNKNOWN)
    tags: Row = dict(part.tags)
    for key, value in known.items():
        if key.startswith(facts.TAG):
            tags[key.removeprefix(facts.TAG)] = value
        elif key in found and value:
            found[key] = browser_family(str(value)) or UNKNOWN if key == "browser" else value
    found["gateway"], found["codec"] = part.gateway or UNKNOWN, _usual_codec(tallies)
    if known.get("relay"):
        found["transport"] = f"{known.get('transport') or 'udp'} by TURN"
    for name in tags.keys() & found.keys() if tags else ():
        if (tag := tags.pop(name)) != UNKNOWN:
            found[name] = tag
    found["tags"] = tags_text(tags)
    return found


def _usual_codec(tallies: list[StreamTally]) -> str:
    """Of their video, or else of their audio."""
    for kind in range(len(KINDS)):
        if codecs := [codec for it in tallies if (codec := it.member.codecs[kind])]:
            return max(dict.fromkeys(codecs), key=codecs.count)
    return UNKNOWN


def tags_text(tags: Row) -> str:
    return json.dumps(tags, sort_keys=True, separators=(",", ":")) if tags else "{}"


def _joining(summary: CallSummary, known: Facts, had_media: bool) -> Row:
    """A SIP call's outcome comes with its caller, so it is counted once."""
    stated = "outcome" in known or "failed" in known
    own = stated or not summary.call_id
    outcome = facts.outcome_of(known, had_media) if own else facts.outcome(summary)
    return {
        "outcome": outcome,
        "rating": known.get("rating"),
        "failed_joins": int(outcome == facts.FAILED and stated and facts.is_fault(known)),
        "one_way_joins": int(outcome == facts.ONE_WAY and stated),
        "no_media_joins": int(outcome == facts.NO_MEDIA and stated),
    }


def _seconds(
    key: str, person: Person, tallies: list[StreamTally], poor_by_link: dict[str | None, set[int]]
) -> Row:
    """What a person received counts once in each window, by its worst stream."""
    scored = person.receiving.levels.replace(bytes([NO_LEVEL]), b"")
    windows = sum([tally.scored for tally in tallies])
    own = unexplained = gateway = 0
    if poor_by_link:
        poor = _poor_slots(person.receiving) | _poor_slots(person.sending)
        own = len(blamed := poor_by_link.get(key, set()))
        unexplained = len((poor - blamed).intersection(poor_by_link.get(UNKNOWN, ())))
        gateway = len(poor.intersection(poor_by_link.get("gateway", ())))
    return {
        "mean_mos": round(sum([it.total for it in tallies]) / windows, 3) if windows else None,
        "scored_seconds": len(scored) * WINDOW_SECONDS,
        "good_seconds": len(scored.translate(None, _BELOW_GOOD)) * WINDOW_SECONDS,
        "poor_seconds": len(scored) and person.receiving.poor_seconds,
        "frozen_seconds": round(person.frozen_seconds) if person.frozen.levels else 0,
        "own_seconds": own * WINDOW_SECONDS,
        "unexplained_seconds": unexplained * WINDOW_SECONDS,
        "gateway_seconds": gateway * WINDOW_SECONDS,
    }


def _poor_slots(series: ScoreSeries) -> set[int]:
    if not series.poor_seconds:
        return set()
    return {series.first + place for place, level in enumerate(series.levels) if level < POOR_LEVEL}


def _identity(person: str, name: Name, known: Facts, heard: float) -> Row:
    return {
        "person": person,
        "name": _storable(name.text),
        "user_id": _storable(known.get("id")),
        "address": _storable(known.get("address")),
        "heard": heard,
    }


def _storable(text: object) -> object:
    """PostgreSQL's text cannot hold a zero, nor any database half of a surrogate pair."""
    return text and str(text).replace("\0", "").encode(errors="replace").decode()
