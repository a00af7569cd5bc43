"""The plain rows that stand for a call, its participants and its incidents."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from qoemon.export.ids import digest
from qoemon.history import facts
from qoemon.history.batch import Facts
from qoemon.history.call_summary import CallSummary, Person, StreamTally, owners
from qoemon.history.dimensions import UNKNOWN, browser_family
from qoemon.history.filters import DIMENSIONS
from qoemon.history.incident import Incident
from qoemon.history.moments import LEVELS_A_POINT, NO_LEVEL, POOR_LEVEL, Lane
from qoemon.history.names import Name
from qoemon.history.parts import Part
from qoemon.history.statements import Row
from qoemon.scoring.grades import GOOD_FROM
from qoemon.windows import WINDOW_SECONDS

_BELOW_GOOD = bytes(range(int(GOOD_FROM * LEVELS_A_POINT)))


def call_columns(summary: CallSummary, began: float) -> Row:
    lowest = min((tally.lowest for tally in summary.streams.values()), default=math.inf)
    heard = bool(summary.lane.levels)
    return {
        "start_time": summary.lane.start if heard else began,
        "end_time": summary.lane.end if heard else max(began, summary.told),
        "heard": summary.told,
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
        for owner in set(owners(tally.member)):
            own[owner].append(tally)
    told = {name.tag: known for name, known in summary.connections}
    present = {k: it for k, it in summary.people.items() if own[k] or it.name.tag in told}
    tags = {person.name.tag for person in present.values()}
    absent = (name for name, _ in summary.connections if name.tag not in tags)
    present |= {digest(part_id, name.tag.hex()): Person(name) for name in absent}
    poor_by_link: dict[str | None, set[int]] = defaultdict(set)
    blamed = defaultdict[str | None, float](float)
    for each in incidents:
        blamed[each.culprit] += each.end - each.start
        poor_by_link[each.culprit or each.blame] |= _poor_slots(each.lane)
    for key, person in present.items():
        known = told.get(person.name.tag, {})
        row = {"part": part_id, "id": key, "call": call}
        row |= {"person": person_key(part, person.name, known)}
        row["hashes"] = " ".join(it.tag.hex() for it in (person.name, *facts.aliases(known)))
        lanes = [lane for lane in (person.sending, person.receiving) if lane.levels]
        span = [(it.start, it.end) for it in lanes] or [_span_without_media(part, known)]
        times = {"start_time": min(span)[0], "end_time": max(end for _, end in span)}
        yield (
            row
            | times
            | _dimensions(part, known, own[key])
            | _joining(summary, known, bool(lanes or own[key]))
            | _seconds(key, person, own[key], poor_by_link)
            | {"blamed_seconds": round(blamed[key])},
            _identity(row["person"], person.name, known, times["end_time"]),
        )


def _span_without_media(part: Part, known: Facts) -> tuple[float, float]:
    time = float(known.get("time", part.start))
    return time, max(time, part.end) if part.summary.call_id else time


def _dimensions(part: Part, known: Facts, tallies: list[StreamTally]) -> Row:
    video, audio = ([t.member.codecs[n] for t in tallies if t.member.codecs[n]] for n in (0, 1))
    found = {name: known.get(name) for name in DIMENSIONS} | {"gateway": part.gateway}
    found["browser"] = browser_family(str(found["browser"] or ""))
    found["codec"] = Counter(video or audio or [None]).most_common(1)[0][0]
    if known.get("relay"):
        found["transport"] = f"{found['transport'] or 'udp'} by TURN"
    own = {k.removeprefix(facts.TAG): v for k, v in known.items() if k.startswith(facts.TAG)}
    tags = part.tags | own
    for name in DIMENSIONS:
        tag = tags.pop(name, UNKNOWN)
        found[name] = tag if tag != UNKNOWN else found[name] or UNKNOWN
    return found | {"tags": tags_text(tags)}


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
    windows = sum(tally.scored for tally in tallies)
    poor = _poor_slots(person.receiving) | _poor_slots(person.sending) if poor_by_link else set()
    blamed = poor_by_link.get(key, set())
    return {
        "mean_mos": round(sum(it.total for it in tallies) / windows, 3) if windows else None,
        "scored_seconds": len(scored) * WINDOW_SECONDS,
        "good_seconds": len(scored.translate(None, _BELOW_GOOD)) * WINDOW_SECONDS,
        "poor_seconds": person.receiving.poor_seconds,
        "frozen_seconds": round(person.frozen_seconds),
        "own_seconds": len(blamed) * WINDOW_SECONDS,
        "unexplained_seconds": len((poor - blamed) & poor_by_link.get(UNKNOWN, set()))
        * WINDOW_SECONDS,
        "gateway_seconds": len(poor & poor_by_link.get("gateway", set())) * WINDOW_SECONDS,
    }


def _poor_slots(lane: Lane) -> set[int]:
    if not lane.poor_seconds:
        return set()
    return {lane.first + place for place, level in enumerate(lane.levels) if level < POOR_LEVEL}


def _identity(person: str, name: Name, known: Facts, heard: float) -> Row:
    texts = {"name": name.text, "user_id": known.get("id"), "address": known.get("address")}
    # PostgreSQL's text cannot hold a zero, nor any database half of a surrogate pair.
    plain = {
        k: v and str(v).replace("\0", "").encode(errors="replace").decode()
        for k, v in texts.items()
    }
    return {"person": person, **plain, "heard": heard}
