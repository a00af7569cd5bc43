"""A call is stored in parts: one for each gateway, and more for streams that have left it."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from qoemon.history.batch import Facts
from qoemon.history.call_summary import CallSummary, Person, StreamTally
from qoemon.history.moments import NO_LEVEL, ScoreSeries
from qoemon.history.names import Name

_SPLIT_FROM_STREAMS = 64


class Part(Struct, array_like=True, gc=False):
    """It is stored, so fields may only be appended."""

    summary: CallSummary
    gateway: str
    began: float
    tenant: bytes = b""
    """A keyed hash."""
    tags: dict[str, str] = {}
    """Of everybody in the call, unless they have their own."""
    left: dict[str, float] = {}
    """When each stream ended that is still in the summary."""
    splits: int = 0
    rows: dict[str, int] = {}
    """A checksum of each row of `participants` that was written for it."""
    rows_time: float = 0.0

    @property
    def start(self) -> float:
        return self.summary.scores.start if self.summary.scores.levels else self.began

    @property
    def end(self) -> float:
        summary = self.summary
        return summary.scores.end if summary.scores.levels else max(self.began, summary.heard)

    def split_off(self, settled_until: float) -> "Part | None":
        """Takes out the streams that have left, so that a room that never empties stays small."""
        summary = self.summary
        gone = [
            s for s, time in self.left.items() if time <= settled_until and s in summary.streams
        ]
        if summary.closed or len(gone) < max(_SPLIT_FROM_STREAMS, len(summary.streams) // 4):
            return None
        old = CallSummary(summary.heard, closed=True)
        old.streams = {stream: summary.streams.pop(stream) for stream in gone}
        self.left = {
            stream: time for stream, time in self.left.items() if stream in summary.streams
        }
        staying = people_of(summary.streams.values())
        for key in people_of(old.streams.values()):
            stays = key in staying
            old.people[key] = Person(summary.people[key].name) if stays else summary.people.pop(key)
            if not stays:
                self.rows.pop(key, None)
        tags = {each.name.tag for each in old.people.values()}
        tags -= {each.name.tag for each in summary.people.values()}
        old.connections = [each for each in summary.connections if each[0].tag in tags]
        summary.connections = [each for each in summary.connections if each[0].tag not in tags]
        self.splits += 1
        return Part(old, self.gateway, self.began, self.tenant, self.tags)


def people_of(tallies: Iterable[StreamTally]) -> set[str]:
    return {who[0] for it in tallies for who in (it.member.sender, it.member.receiver) if who}


def gateway_whole(parts: Sequence[Part]) -> Part:
    """One gateway's parts, in order of number, as one."""
    first, *split_off = parts
    if not split_off:
        return first
    return structs.replace(first, summary=_merged([p.summary for p in (*split_off, first)]))


def align_people(wholes: Sequence[Part]) -> None:
    """Gives a person the same id in each gateway's part."""
    ids: dict[bytes, str] = {}
    for summary in (part.summary for part in wholes):
        earlier = dict(ids)
        new = {key: earlier.pop(it.name.tag, key) for key, it in summary.people.items()}
        ids = {it.name.tag: new[key] for key, it in summary.people.items()} | ids
        if all(key == it for key, it in new.items()):
            continue
        summary.people = {new[key]: person for key, person in summary.people.items()}
        for tally in summary.streams.values():
            ends = (
                who and (new[who[0]], "") for who in (tally.member.sender, tally.member.receiver)
            )
            tally.member = structs.replace(tally.member, sender=next(ends), receiver=next(ends))
        for it in summary.incidents:
            it.culprit = it.culprit and new.get(it.culprit, it.culprit)
            it.hurt, it.senders = ({new.get(k, k) for k in keys} for keys in (it.hurt, it.senders))


def call_whole(wholes: Sequence[Part]) -> CallSummary:
    """The gateways' parts, in order of id, as one summary."""
    if len(wholes) == 1:
        return wholes[0].summary
    align_people(wholes)
    summary = _merged([part.summary for part in wholes])
    # A part that no daemon saw end is over once the call has gone on without it, and ended.
    summary.closed = max(
        (part.summary for part in wholes), key=lambda it: (it.heard, not it.closed)
    ).closed
    spans: dict[str, tuple[str, float, float]] = {}
    for part in wholes:
        name, start, end = spans.get(part.gateway, (part.gateway, part.start, part.end))
        spans[name] = name, min(start, part.start), max(end, part.end)
    summary.gateways = sorted(spans.values(), key=lambda span: span[1])
    return summary


def _merged(summaries: Sequence[CallSummary]) -> CallSummary:
    """The later ones have the last word. None is changed."""
    whole = CallSummary(max(each.heard for each in summaries))
    connections: dict[bytes, tuple[Name, Facts]] = {}
    for each in summaries:
        whole.closed, whole.problem = each.closed, each.problem or whole.problem
        whole.room, whole.call_id = each.room or whole.room, each.call_id or whole.call_id
        whole.server = whole.server or each.server
        whole.incidents += each.incidents
        whole.notes += each.notes
        whole.refused += each.refused
        _lower(whole.scores, each.scores)
        for key, person in each.people.items():
            own = whole.people.setdefault(key, Person(person.name))
            own.name = person.name
            for series in ("sending", "receiving", "frozen"):
                _lower(getattr(own, series), getattr(person, series))
        for stream, tally in each.streams.items():
            earlier = whole.streams.get(stream)
            whole.streams[stream] = _both(earlier, tally) if earlier else tally
        for name, facts in each.connections:
            connections[name.tag] = name, connections.get(name.tag, (name, {}))[1] | facts
    whole.connections = list(connections.values())
    return whole


def _lower(series: ScoreSeries, other: ScoreSeries) -> None:
    if not series.levels:
        series.first, series.levels = other.first, bytearray(other.levels)
        return
    for place, level in enumerate(other.levels):
        if level != NO_LEVEL or place in (0, len(other.levels) - 1):
            series.put(other.first + place, level)


def _both(one: StreamTally, other: StreamTally) -> StreamTally:
    sums = {
        n: getattr(one, n) + getattr(other, n) for n in ("scored", "total", "poor", "stalls_hidden")
    }
    first, last = min(one.first, other.first), max(one.last, other.last)
    return structs.replace(
        other, first=first, last=last, lowest=min(one.lowest, other.lowest), **sums
    )
