"""A story as JSON: what the API, the page, the report and `qoemon calls` all show."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.export.ids import began_and_place
from qoemon.export.records import Record
from qoemon.history.call_summary import CallSummary, Lane, StreamTally, owners
from qoemon.history.moments import LEVELS_A_POINT, NO_LEVEL
from qoemon.history.names import Name
from qoemon.history.sentences import heaviest, incident_sentence, verdict
from qoemon.windows import KINDS, WINDOW_SECONDS

LIVE_SECONDS = 30
"""A call that was not seen to end counts as live for this long after it was last heard of."""
_MOST_STEPS, _MOST_POINTS = 1440, 200_000
_SCORES = np.array([*(level / LEVELS_A_POINT for level in range(NO_LEVEL)), None], object)


class CallView(NamedTuple):
    now: float
    named: bool
    """Whether the listener may see names."""
    typed: Mapping[bytes, str] = {}
    """Names that the listener gave, by tag, for a store that holds only hashes."""

    def summary(self, call: str, story: CallSummary) -> Record:
        participants = self._participants(story)
        names = {each["id"]: each["name"] for each in participants}
        failed = [each["name"] for each in participants if each["connection"].get("failed")]
        lowest = _figures(list(story.streams.values()))["lowest_mos"]
        began, heard = float(began_and_place(call)[0]), bool(story.lane.levels)
        return {
            "call": call,
            "room": self._text(story.room),
            "call_id": self._text(story.call_id),
            "server": story.server if self.named else None,
            "start": story.lane.start if heard else began,
            "end": story.lane.end if heard else max(began, story.told),
            "live": not story.closed and story.told > self.now - LIVE_SECONDS,
            "verdict": verdict(story, names, failed, lowest),
            "poor_seconds": story.lane.poor_seconds,
            "lowest_mos": lowest,
            "participants": participants,
        }

    def whole(self, call: str, story: CallSummary) -> Record:
        summary = self.summary(call, story)
        names = {each["id"]: each["name"] for each in summary["participants"]}
        incidents = [
            {
                "start": each.lane.start,
                "end": each.lane.end,
                "blame": each.blame,
                "detail": heaviest(each.details),
                "culprit": each.culprit if each.culprit in names else None,
                "hurt": sorted(each.hurt & names.keys()),
                "cause": heaviest(each.causes),
                "lowest_mos": round(each.lowest, 3),
                "poor_seconds": each.lane.poor_seconds,
                "streams": sorted(each.streams),
                "text": incident_sentence(each, story.lane.start, names),
            }
            for each in sorted(story.incidents, key=lambda each: each.lane.first)
        ]
        streams = [self._stream(tally) for tally in story.streams.values() if tally.last >= 0]
        streams.sort(key=lambda each: (*_worst_first(each), each["stream"]))
        timeline = _timeline(story, summary["start"], list(names))
        return summary | {"incidents": incidents, "timeline": timeline, "streams": streams}

    def _text(self, name: Name | None) -> str | None:
        return name.text or self.typed.get(name.tag) if name and self.named else None

    def _participants(self, story: CallSummary) -> list[Record]:
        own, blamed = defaultdict(list), Counter[str | None]()
        for tally in story.streams.values():
            for owner in set(owners(tally.member)):
                own[owner].append(tally)
        for incident in story.incidents:
            blamed[incident.culprit] += incident.lane.poor_seconds
        facts = {name.tag: known for name, known in story.connections}
        people = {k: (p.name, _lowest(p.sending, p.receiving)) for k, p in story.people.items()}
        present = {name.tag for name, _ in people.values()}
        # A tag is the same in every call, so it must not show.
        absent = (name for name, _ in story.connections if name.tag not in present)
        people |= {f"{n:06x}00": (name, Lane()) for n, name in enumerate(absent, 1)}
        participants = [
            {
                "id": key,
                "name": self._text(name) or f"participant {key[:6]}",
                **_figures(own[key]),
                "poor_seconds": lane.poor_seconds,
                "blamed_seconds": blamed[key],
                "connection": facts.get(name.tag, {}),
            }
            for key, (name, lane) in people.items()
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


def _spread(lane: Lane, first: int, count: int) -> NDArray[np.uint8]:
    levels = np.full(count, NO_LEVEL, np.uint8)
    if lane.levels:
        levels[lane.first - first :][: len(lane.levels)] = np.frombuffer(lane.levels, np.uint8)
    return levels


def _lowest(one: Lane, other: Lane) -> Lane:
    if not (one.levels and other.levels):
        return one if one.levels else other
    first = min(one.first, other.first)
    count = max(lane.first + len(lane.levels) for lane in (one, other)) - first
    levels = np.minimum(_spread(one, first, count), _spread(other, first, count))
    return Lane(first, bytearray(levels.tobytes()))


def _timeline(story: CallSummary, start: float, people: list[str]) -> Record:
    """Where a step is several windows it has their lowest score, so that no dip is lost."""
    windows = len(story.lane.levels)
    most_steps = min(_MOST_STEPS, _MOST_POINTS // max(2 * len(people), 1) + 1)
    step = max(math.ceil(windows / most_steps), 1)
    steps = math.ceil(windows / step)

    def scores(lane: Lane) -> list[float | None]:
        levels = _spread(lane, story.lane.first, steps * step).reshape(steps, step)
        each: list[float | None] = _SCORES[levels.min(axis=1)].tolist()
        return each

    lanes = {}
    for key in people:
        person = story.people.get(key)
        sending, receiving = (person.sending, person.receiving) if person else (Lane(), Lane())
        lanes[key] = {"sending": scores(sending), "receiving": scores(receiving)}
    whole = scores(story.lane)
    return {"start": start, "step": step * WINDOW_SECONDS, "call": whole, "lanes": lanes}
