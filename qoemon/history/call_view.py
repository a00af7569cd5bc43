"""A call as JSON: what the API, the page, the report, the webhook and `qoemon calls` all show."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qoemon.export.ids import began_and_place
from qoemon.export.records import Record
from qoemon.history import facts
from qoemon.history.batch import Facts
from qoemon.history.call_summary import CallSummary, Person, StreamTally, owners
from qoemon.history.incident import Incident, heaviest
from qoemon.history.incidents import incidents_of
from qoemon.history.moments import LEVELS_A_POINT, NO_LEVEL, ScoreSeries
from qoemon.history.names import Name
from qoemon.history.sentences import evidence, headline
from qoemon.history.verdict import Fault, Verdict
from qoemon.windows import KINDS, WINDOW_SECONDS

LIVE_SECONDS = 30
"""A call that was not seen to end counts as live for this long after it was last heard of."""
_MOST_STEPS, _MOST_POINTS = 1440, 200_000
_SCORES = np.array([*(level / LEVELS_A_POINT for level in range(NO_LEVEL)), None], object)


class CallView(NamedTuple):
    now: float
    """Infinite for the calls in files."""
    named: bool
    """Whether the reader may see names."""
    typed: Mapping[bytes, str] = {}
    """Names that the reader gave, by tag, for a store that holds only hashes."""
    started: float = -math.inf
    """When the daemon did. A call that it has not heard of since may have ended meanwhile."""

    def summary(self, call: str, summary: CallSummary) -> Record:
        incidents, people = incidents_of(summary), _people(summary)
        names = {k: self._text(p.name) or f"participant {k[:6]}" for k, p in people.items()}
        by_tag = {name.tag: known for name, known in summary.connections}
        known = {key: by_tag.get(person.name.tag, {}) for key, person in people.items()}
        began, heard = float(began_and_place(call)[0]), bool(summary.scores.levels)
        start = summary.scores.start if heard else began
        end = summary.scores.end if heard else max(began, summary.heard)
        started = self.started if self.started <= self.now else -math.inf  # the clock stepped back
        live = not summary.closed and summary.heard > max(self.now - LIVE_SECONDS, started)
        verdict = Verdict(summary, names, known, start, end, live, self.now == math.inf)
        short, lines = verdict.of_call(incidents)
        return {
            "call": call,
            "room": self._text(summary.room),
            "call_id": self._text(summary.call_id),
            "server": summary.server if self.named else None,
            "gateways": [name for name, _, _ in summary.gateways],
            "start": start,
            "end": end,
            "utc_offset": time.localtime(start).tm_gmtoff,
            "live": live,
            "outcome": facts.outcome(summary),
            "headline": short,
            "verdict": " ".join(line.text for line in lines),
            "verdict_lines": [line._asdict() for line in lines],
            "poor_seconds": summary.scores.poor_seconds,
            "lowest_mos": _figures(list(summary.streams.values()))["lowest_mos"],
            "participants": self._participants(summary, people, names, known, incidents),
            "incidents": [_incident(each, verdict) for each in incidents],
        }

    def whole(self, call: str, summary: CallSummary) -> Record:
        record = self.summary(call, summary)
        streams = [self._stream(tally) for tally in summary.streams.values() if tally.last >= 0]
        streams.sort(key=lambda each: (*_worst_first(each), each["stream"]))
        ids = {person.name.tag: key for key, person in _people(summary).items()}
        notes = [
            {"time": when, "participant": ids.get(name.tag), "text": text}
            for when, name, text in sorted(summary.notes, key=lambda each: each[0])
        ]
        timeline = _timeline(summary, record["start"], [p["id"] for p in record["participants"]])
        return record | {"notes": notes, "timeline": timeline, "streams": streams}

    def _text(self, name: Name | None) -> str | None:
        if not (name and self.named):
            return None
        typed = filter(None, map(self.typed.get, (name.tag, *name.other_tags)))
        return name.text or next(typed, None)

    def _participants(
        self,
        summary: CallSummary,
        people: Mapping[str, Person],
        names: Mapping[str, str],
        known: Mapping[str, Facts],
        incidents: Sequence[Incident],
    ) -> list[Record]:
        own, blamed, hurt = defaultdict(list), defaultdict(list), defaultdict(list)
        for tally in summary.streams.values():
            for owner in set(owners(tally.member)):
                own[owner].append(tally)
        for incident in incidents:
            blamed[incident.culprit].append(span := (incident.start, incident.end))
            for key in incident.hurt:
                hurt[key].append(span)
        participants = [
            {
                "id": key,
                "name": names[key],
                **(figures := _figures(own[key])),
                "poor_seconds": person.sending.lowest_with(person.receiving).poor_seconds,
                "hurt_seconds": _covered(hurt[key], figures["start"], figures["end"]),
                "blamed_seconds": _covered(blamed[key]),
                "rating": known[key].get("rating"),
                "connection": facts.shown(known[key], self.named),
            }
            for key, person in people.items()
        ]
        return sorted(participants, key=lambda each: (*_worst_first(each), each["name"]))

    def _stream(self, tally: StreamTally) -> Record:
        member = tally.member
        record = {
            "stream": member.stream,
            "sender": member.sender and member.sender[0],
            "receiver": member.receiver and member.receiver[0],
            "direction": member.direction,
            "source": member.source,
            "screen": member.screen,
            "height": tally.height,
            **_figures([tally]),
            "poor_seconds": tally.poor * WINDOW_SECONDS,
        }
        for kind, codec, ssrc in zip(KINDS, member.codecs, member.ssrcs, strict=True):
            record |= {f"{kind}_codec": codec, f"{kind}_ssrc": ssrc}
        return record | ({"identity": member.identity._asdict()} if self.named else {})


def _people(summary: CallSummary) -> dict[str, Person]:
    """With those who have no stream. They are numbered, as a tag is the same in each call."""
    present = {person.name.tag for person in summary.people.values()}
    absent = (name for name, _ in summary.connections if name.tag not in present)
    return summary.people | {f"{n:06x}00": Person(name) for n, name in enumerate(absent, 1)}


def _incident(incident: Incident, verdict: Verdict) -> Record:
    names, seconds, causes = verdict.names, incident.end - incident.start, incident.main_causes()
    return {
        "start": incident.start,
        "end": incident.end,
        "blame": incident.blame,
        "detail": heaviest(incident.details),
        "culprit": names.get(incident.culprit or ""),
        "culprit_id": incident.culprit if incident.culprit in names else None,
        "hurt": sorted(incident.hurt & names.keys()),
        "cause": causes[0] if causes else None,
        "causes": causes,
        "basis": incident.basis,
        "evidence": evidence(incident, seconds),
        "lowest_mos": round(incident.lowest, 3),
        "poor_seconds": incident.scores.poor_seconds,
        "streams": sorted(incident.streams),
        "headline": headline(incident, seconds, 1, names),
        "text": " ".join(line.text for line in verdict.of_fault(Fault(incident, 1, seconds))),
    }


def _covered(
    spans: list[tuple[float, float]], since: float | None = None, until: float | None = None
) -> int:
    """Seconds within any of the spans, which are in order of their starts."""
    total, reached = 0.0, since or -math.inf
    for start, end in spans:
        end = min(end, until or math.inf)
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return round(total)


def _worst_first(record: Record) -> tuple[float, float]:
    return -record["poor_seconds"], record["lowest_mos"] or math.inf


def _figures(tallies: Sequence[StreamTally]) -> Record:
    heard = [tally for tally in tallies if tally.last >= 0]
    scored = sum([tally.scored for tally in heard])
    return {
        "start": min([tally.first for tally in heard]) * WINDOW_SECONDS if heard else None,
        "end": (max([tally.last for tally in heard]) + 1) * WINDOW_SECONDS if heard else None,
        "mean_mos": round(sum([tally.total for tally in heard]) / scored, 3) if scored else None,
        "lowest_mos": round(min([tally.lowest for tally in heard]), 3) if scored else None,
    }


def _timeline(summary: CallSummary, start: float, people: list[str]) -> Record:
    """Where a step is several windows it has their lowest score, so that no dip is lost."""
    windows = len(summary.scores.levels)
    most_steps = min(_MOST_STEPS, _MOST_POINTS // max(2 * len(people), 1) + 1)
    step = max(math.ceil(windows / most_steps), 1)
    steps = math.ceil(windows / step)

    def scores(series: ScoreSeries) -> list[float | None]:
        levels = series.spread(summary.scores.first, steps * step).reshape(steps, step)
        each: list[float | None] = _SCORES[levels.min(axis=1)].tolist()
        return each

    all_series = {}
    for key in people:
        person = summary.people.get(key)
        sending, receiving = (
            (person.sending, person.receiving) if person else (ScoreSeries(), ScoreSeries())
        )
        all_series[key] = {"sending": scores(sending), "receiving": scores(receiving)}
    whole = scores(summary.scores)
    return {"start": start, "step": step * WINDOW_SECONDS, "call": whole, "lanes": all_series}
