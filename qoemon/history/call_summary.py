"""All that is kept of a call but its windows. It is stored, so fields may only be appended."""

import math
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field, structs

from qoemon.history.batch import CallChange, Facts, Member
from qoemon.history.facts import aliases
from qoemon.history.incident import GAP_WINDOWS, Incident
from qoemon.history.moments import LEVELS_A_POINT, NO_LEVEL, POOR_LEVEL, Moment, ScoreSeries
from qoemon.history.names import CALL_ID, PERSON, ROOM, Name, Namer, id_term
from qoemon.history.open_incidents import OpenIncidents
from qoemon.people import Identity
from qoemon.windows import NO_MEDIA, WINDOW_SECONDS

MOST_STREAMS, MOST_INCIDENTS, MOST_CONNECTIONS, MOST_NOTES = 20_000, 500, 2000, 200
MOST_STREAMS_A_BROWSER = 1000
"""A browser that invents senders must not use up the other people's room."""

_NEVER_FROZEN = WINDOW_SECONDS * LEVELS_A_POINT
_WEIGHT_OF_A_WINDOW = 0.25
_NOBODY = Identity()


class Person(Struct, array_like=True, gc=False):
    name: Name
    sending: ScoreSeries = field(default_factory=ScoreSeries)
    receiving: ScoreSeries = field(default_factory=ScoreSeries)
    frozen: ScoreSeries = field(default_factory=ScoreSeries)
    """In place of a score, the seconds in which their worst picture moved."""

    @property
    def frozen_seconds(self) -> float:
        moving = self.frozen.levels.replace(b"\xff", b"")
        return (_NEVER_FROZEN * len(moving) - sum(moving)) / LEVELS_A_POINT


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
    last_scored: int = 2**62
    usual_strain: float | None = None
    """Of its windows outside any incident."""
    stalls_hidden: int = 0
    """Windows in which a freeze would not have shown."""


class CallSummary(Struct, array_like=True, gc=False):
    heard: float
    """When it was last heard of."""
    closed: bool = False
    room: Name | None = None
    call_id: Name | None = None
    server: str | None = None
    people: dict[str, Person] = {}
    connections: list[tuple[Name, Facts]] = []
    streams: dict[str, StreamTally] = {}
    incidents: list[Incident] = []
    scores: ScoreSeries = field(default_factory=ScoreSeries)
    problem: str | None = None
    """Why the latest window with no score had none."""
    gateways: list[tuple[str, float, float]] = []
    """The name, start and end of each gateway's part, once the parts are merged."""
    refused: int = 0
    """Streams and connections that it had no room for."""
    notes: list[tuple[float, Name, str]] = []
    """What a gateway said of a person's layers and pauses, and when."""

    def learn(self, change: CallChange, namer: Namer) -> int:
        """Returns how many streams and connections the caps refused."""
        self.heard = max(self.heard, change.time)
        self.closed = change.closed or (self.closed and not change.members)
        if change.place and (any(change.place[:2]) or not (self.room or self.call_id)):
            room, call_id, server = change.place
            self.room, self.call_id = (namer.name(n) if n else None for n in (room, call_id))
            self.server = server if namer.keeps_text else None
        for stream in change.moved_out:
            self.streams.pop(stream, None)
        refused = 0
        if change.members or change.moved_out:
            posted = Counter(filter(None, [_poster(it.member) for it in self.streams.values()]))
            refused = [self._learn_member(it, namer, posted) for it in change.members].count(False)
            cast = {who[0] for t in self.streams.values() for who in _ends(t.member) if who}
            self.people = {key: person for key, person in self.people.items() if key in cast}
        for text, facts in change.connections:
            name = namer.name(text, of_a_person=True)
            if "note" in facts:
                note = float(facts.get("note_time", self.heard)), name, str(facts["note"])
                if note not in self.notes:  # A batch comes again if its writer was killed.
                    self.notes = [*self.notes, note][-MOST_NOTES:]
                if not (facts := {k: v for k, v in facts.items() if not k.startswith("note")}):
                    continue
            if known := next((of for who, of in self.connections if who.tag == name.tag), None):
                known |= facts
            elif len(self.connections) < MOST_CONNECTIONS:
                self.connections.append((name, facts))
            else:
                refused += 1
        self.refused += refused
        return refused

    def _learn_member(self, member: Member, namer: Namer, posted: Counter[str]) -> bool:
        if (tally := self.streams.get(member.stream)) is None:
            posted[poster := _poster(member) or ""] += 1
            too_many = poster and posted[poster] > MOST_STREAMS_A_BROWSER
            if too_many or len(self.streams) >= MOST_STREAMS:
                return False
        # A stream's last packets can outlast the gateway's word of it, and so can its statistics.
        unnamed = not member.is_named or (self.room is not None and member.identity.room is None)
        if tally and tally.member.is_named and unnamed:
            return True
        for key, text in filter(None, _ends(member)):
            name = namer.name(text, of_a_person=True)
            if person := self.people.get(key):
                person.name = name
            else:
                self.people[key] = Person(name)
        sender, receiver = (who and (who[0], "") for who in _ends(member))
        identity = member.identity if namer.keeps_text else _NOBODY
        member = structs.replace(member, sender=sender, receiver=receiver, identity=identity)
        if tally is None:
            self.streams[member.stream] = StreamTally(member, len(self.streams) // 32)
        else:
            tally.member = member
        return True

    def latest_streams(self) -> list[str]:
        """Those that had not ended by its last window."""
        since = max((tally.last for tally in self.streams.values()), default=0) - GAP_WINDOWS
        return [stream for stream, tally in self.streams.items() if not 0 <= tally.last < since]

    def terms(self) -> set[bytes]:
        found = self.room.terms(ROOM) if self.room else []
        found += self.call_id.terms(CALL_ID) if self.call_id else ()
        for key, person in self.people.items():
            found += (id_term(key), *person.name.terms(PERSON))
        for name, facts in self.connections:
            for each in (name, *aliases(facts)):
                found += each.terms(PERSON, name)
        ssrcs = {ssrc for tally in self.streams.values() for ssrc in tally.member.ssrcs} - {None}
        return {*found, *map(id_term, self.streams), *map(id_term, map(str, ssrcs))}

    def add(self, windows: Iterable[Moment]) -> None:
        """In order of time. Those of a stream that has moved to another call are left out."""
        incidents = OpenIncidents(self.incidents)
        all_series: dict[str, list[ScoreSeries]] = {}
        newest = 0
        for moment in windows:
            stream, slot, mos, level, cause, height, strain, stalls_hidden, trouble = moment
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
            for series in all_series.get(stream) or all_series.setdefault(
                stream, self._series_of(tally.member)
            ):
                series.put(slot, level)
            if mos > 0:
                tally.scored += 1
                tally.total += mos
                tally.lowest = mos if mos < tally.lowest else tally.lowest
                tally.stalls_hidden += stalls_hidden
            elif level == NO_LEVEL:
                continue
            tally.last_scored = slot
            if trouble:
                self._count_trouble(tally, slot, level, trouble.frozen)
            if (trouble or stream in incidents.by_stream) and incidents.take(
                Moment(*moment), tally.member, tally.usual_strain
            ):
                continue
            usual = strain if tally.usual_strain is None else tally.usual_strain
            tally.usual_strain = usual + _WEIGHT_OF_A_WINDOW * (strain - usual)
        self.heard = max(self.heard, (newest + 1.0) * WINDOW_SECONDS)
        if len(self.incidents) > MOST_INCIDENTS:
            worst = sorted(self.incidents, key=lambda each: each.harm)[-MOST_INCIDENTS:]
            self.incidents = sorted(worst, key=lambda each: each.scores.first)

    def _series_of(self, member: Member) -> list[ScoreSeries]:
        sender, receiver = owners(member)
        all_series = [self.people[sender].sending] if sender else []
        return [self.scores, *all_series, *([self.people[receiver].receiving] if receiver else [])]

    def _count_trouble(self, tally: StreamTally, slot: int, level: int, frozen: float) -> None:
        tally.poor += level < POOR_LEVEL
        if frozen and tally.member.receiver:
            moving = round(LEVELS_A_POINT * max(WINDOW_SECONDS - frozen, 0))
            self.people[tally.member.receiver[0]].frozen.put(slot, moving)


def _poster(member: Member) -> str | None:
    """Whose browser described the stream, if one did."""
    who = member.receiver or member.sender
    return who[0] if who and member.source == "client" else None


def _ends(member: Member) -> tuple[tuple[str, str] | None, tuple[str, str] | None]:
    return member.sender, member.receiver


def owners(member: Member) -> tuple[str | None, str | None]:
    """Whose sending and whose receiving a stream is. A viewer's bad link is not the sender's."""
    sender, receiver = None if member.direction == "downlink" else member.sender, member.receiver
    return sender[0] if sender else None, receiver[0] if receiver else None
