"""All that is kept of a call but its windows. It grows as they come, in any order."""

import math
from collections.abc import Iterable

from msgspec import Struct, field, structs

from qoemon.history.batch import CallNews, Facts, Member
from qoemon.history.moments import DAMAGED_PICTURE, LEVELS_A_POINT, NO_LEVEL, Moment
from qoemon.history.names import CALL_ID, PERSON, ROOM, Name, Namer, id_term
from qoemon.people import Identity
from qoemon.scoring.grades import POOR_BELOW
from qoemon.windows import NO_MEDIA, WINDOW_SECONDS

MOST_STREAMS, MOST_INCIDENTS, MOST_CONNECTIONS = 20_000, 500, 2000

_POOR_LEVEL = int(POOR_BELOW * LEVELS_A_POINT)
_NOT_POOR = bytes(range(_POOR_LEVEL, 256))
_GAP_WINDOWS = 3
"""Trouble that is back within this many windows is the same incident."""
_MOST_STREAMS_AN_INCIDENT = 100


class Lane(Struct, array_like=True, gc=False):
    """The lowest score in each window."""

    first: int = 0
    levels: bytearray = field(default_factory=bytearray)

    def put(self, slot: int, level: int) -> None:
        levels, place = self.levels, slot - self.first
        if 0 <= place < len(levels):
            if level < levels[place]:
                levels[place] = level
        elif place < 0 or not levels:
            levels[:0] = bytes([level]) + b"\xff" * (-place - 1 if levels else 0)
            self.first = slot
        else:
            levels += b"\xff" * (place - len(levels))
            levels.append(level)

    @property
    def start(self) -> float:
        return float(self.first * WINDOW_SECONDS)

    @property
    def end(self) -> float:
        return self.start + len(self.levels) * WINDOW_SECONDS

    @property
    def poor_seconds(self) -> int:
        return len(self.levels.translate(None, _NOT_POOR)) * WINDOW_SECONDS


class Person(Struct, array_like=True, gc=False):
    name: Name
    sending: Lane = field(default_factory=Lane)
    receiving: Lane = field(default_factory=Lane)


class StreamTally(Struct, array_like=True, gc=False):
    member: Member
    """With no name in it: participants hold those, and `identity` is empty unless they are kept."""
    group: int
    """Streams of one group share their blocks of windows."""
    first: int = 2**62
    last: int = -1
    scored: int = 0
    total: float = 0.0
    lowest: float = math.inf
    poor: int = 0
    height: int | None = None


class Incident(Struct, array_like=True, gc=False):
    blame: str
    culprit: str | None
    lane: Lane = field(default_factory=Lane)
    damaged_until: float = 0.0
    """Scores may stay poor for a while after it."""
    lowest: float = math.inf
    hurt: set[str] = set()
    senders: set[str] = set()
    streams: set[str] = set()
    causes: dict[str, int] = {}
    """Weighed by how low the score was, as are `details`."""
    details: dict[str, int] = {}

    @property
    def harm(self) -> tuple[int, float]:
        return self.lane.poor_seconds, -self.lowest


class CallSummary(Struct, array_like=True, gc=False):
    told: float
    """When it was last heard of."""
    closed: bool = False
    room: Name | None = None
    call_id: Name | None = None
    server: str | None = None
    people: dict[str, Person] = {}
    connections: list[tuple[Name, Facts]] = []
    streams: dict[str, StreamTally] = {}
    incidents: list[Incident] = []
    lane: Lane = field(default_factory=Lane)
    problem: str | None = None
    """Why the latest window with no score had none."""

    def learn(self, news: CallNews, namer: Namer) -> int:
        """Returns how many streams and connections the caps refused."""
        self.told = max(self.told, news.time)
        self.closed = news.closed or (self.closed and not news.members)
        if news.place and (any(news.place[:2]) or not (self.room or self.call_id)):
            room, call_id, server = news.place
            self.room, self.call_id = (namer.name(n) if n else None for n in (room, call_id))
            self.server = server if namer.keeps_text else None
        for stream in news.moved_out:
            self.streams.pop(stream, None)
        refused = sum(not self._learn_member(member, namer) for member in news.members)
        cast = {who[0] for t in self.streams.values() for who in _ends(t.member) if who}
        self.people = {key: person for key, person in self.people.items() if key in cast}
        for text, facts in news.connections:
            name = namer.name(text)
            if known := next((of for who, of in self.connections if who.tag == name.tag), None):
                known |= facts
            elif len(self.connections) < MOST_CONNECTIONS:
                self.connections.append((name, facts))
            else:
                refused += 1
        return refused

    def _learn_member(self, member: Member, namer: Namer) -> bool:
        tally = self.streams.get(member.stream)
        if tally is None and len(self.streams) >= MOST_STREAMS:
            return False
        # A stream's last packets can outlast the gateway's word of it, and so can its statistics.
        untold = not member.told or (self.room is not None and member.identity.room is None)
        if tally and tally.member.told and untold:
            return True
        for key, text in filter(None, _ends(member)):
            name = namer.name(text)
            self.people.setdefault(key, Person(name)).name = name
        sender, receiver = (who and (who[0], "") for who in _ends(member))
        identity = member.identity if namer.keeps_text else Identity()
        member = structs.replace(member, sender=sender, receiver=receiver, identity=identity)
        if tally is None:
            self.streams[member.stream] = StreamTally(member, len(self.streams) // 32)
        else:
            tally.member = member
        return True

    def latest_streams(self) -> list[str]:
        """Those that had not ended by its last window."""
        since = max((tally.last for tally in self.streams.values()), default=0) - _GAP_WINDOWS
        return [stream for stream, tally in self.streams.items() if not 0 <= tally.last < since]

    def terms(self) -> set[bytes]:
        names = [(ROOM, self.room), (CALL_ID, self.call_id)]
        names += [(PERSON, person.name) for person in self.people.values()]
        names += [(PERSON, name) for name, _ in self.connections]
        ssrcs = {ssrc for tally in self.streams.values() for ssrc in tally.member.ssrcs} - {None}
        ids = {id_term(str(each)) for each in (*self.streams, *ssrcs)}
        return ids | {term for kind, name in names if name for term in name.terms(kind)}

    def add(self, windows: Iterable[Moment]) -> None:
        """Those of a stream that has moved to another call are left out."""
        latest = {(each.blame, each.culprit): each for each in self.incidents}
        lanes: dict[str, list[Lane]] = {}
        newest = 0
        for moment in windows:
            stream, slot, mos, level, cause, blame, _, height, aftermath = moment
            if (tally := self.streams.get(stream)) is None:
                continue
            newest = slot if slot > newest else newest
            if level == NO_LEVEL:
                if cause == NO_MEDIA:
                    continue
                self.problem = cause
            if slot < tally.first:
                tally.first = slot
            if slot > tally.last:
                tally.last = slot
                tally.height = int(height) if height > 0 else tally.height
            if mos > 0:
                tally.scored += 1
                tally.total += mos
                tally.lowest = mos if mos < tally.lowest else tally.lowest
            for lane in lanes.get(stream) or lanes.setdefault(stream, self._lanes(tally.member)):
                lane.put(slot, level)
            if level < _POOR_LEVEL or (blame and level != NO_LEVEL and not aftermath):
                tally.poor += level < _POOR_LEVEL
                self._hurt(Moment(*moment), tally.member, latest)
        self.told = max(self.told, (newest + 1.0) * WINDOW_SECONDS)
        if len(self.incidents) > MOST_INCIDENTS:
            worst = sorted(self.incidents, key=lambda each: each.harm)[-MOST_INCIDENTS:]
            self.incidents = sorted(worst, key=lambda each: each.lane.first)

    def _lanes(self, member: Member) -> list[Lane]:
        sender, receiver = owners(member)
        lanes = [self.people[sender].sending] if sender else []
        return [self.lane, *lanes, *([self.people[receiver].receiving] if receiver else [])]

    def _hurt(
        self, moment: Moment, member: Member, latest: dict[tuple[str, str | None], Incident]
    ) -> None:
        sender, receiver = (who[0] if who else None for who in _ends(member))
        blame = moment.blame or "unknown"
        key = (blame, {"sender": sender, "receiver": receiver}.get(blame))
        incident = latest.get(key)
        if incident is None or not (
            -_GAP_WINDOWS
            <= moment.slot - incident.lane.first
            < len(incident.lane.levels) + _GAP_WINDOWS
        ):
            self.incidents.append(incident := Incident(*key))
            latest[key] = incident
        incident.lane.put(moment.slot, moment.level)
        if not moment.aftermath:
            incident.damaged_until = max(incident.damaged_until, (moment.slot + 1) * WINDOW_SECONDS)
        by_picture = moment.cause == DAMAGED_PICTURE or math.isnan(moment.mos)
        lowest = moment.level / LEVELS_A_POINT if by_picture else moment.mos
        incident.lowest = min(incident.lowest, lowest)
        for people, who in ((incident.hurt, receiver), (incident.senders, sender)):
            people.update([who] if who else ())
        if len(incident.streams) < _MOST_STREAMS_AN_INCIDENT:
            incident.streams.add(moment.stream)
        for weights, word in ((incident.causes, moment.cause), (incident.details, moment.detail)):
            if word:
                weights[word] = weights.get(word, 0) + NO_LEVEL - moment.level


def _ends(member: Member) -> tuple[tuple[str, str] | None, tuple[str, str] | None]:
    return member.sender, member.receiver


def owners(member: Member) -> tuple[str | None, str | None]:
    """Whose sending and whose receiving a stream is. A viewer's bad link is not the sender's."""
    sender, receiver = (who[0] if who else None for who in _ends(member))
    return None if member.direction == "downlink" else sender, receiver
