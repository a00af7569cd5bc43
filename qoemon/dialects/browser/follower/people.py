"""The people behind browsers: their rooms, their limits, and the facts that history keeps."""

from collections.abc import Hashable
from math import inf

from qoemon.dialects.browser.schema import Report, Sample, tags_from
from qoemon.dialects.browser.user_agent import facts_of
from qoemon.dialects.rows import LONGEST_TEXT, short
from qoemon.inputs import Person

MOST_TRACKS = 256
"""Of one participant at once. It may begin as many at a stroke, and then one a second."""
MOST_CONNECTIONS = 128


class Quota:
    """What one token uses, or one participant where there are no tokens."""

    key: Hashable
    tenant: str | None
    """Whose share of the tables it uses."""
    tracks: int
    peers: int
    _credit: float
    _credit_at: float

    def __init__(self, key: Hashable, tenant: str | None, now: float) -> None:
        self.key, self.tenant, self.tracks, self.peers = key, tenant, 0, 0
        self._credit, self._credit_at = MOST_TRACKS, now

    def take_track(self, now: float) -> bool:
        self._credit, self._credit_at = min(self._credit + now - self._credit_at, MOST_TRACKS), now
        if self._credit < 1 or self.tracks >= MOST_TRACKS:
            return False
        self._credit, self.tracks = self._credit - 1, self.tracks + 1
        return True


class Member:
    """A participant in a room."""

    person: Person
    peers: int
    had_media: bool
    shed_at: float = -inf
    """When a sample last came that was not read, since its room was shed."""
    publications: list[str]

    def __init__(self, person: Person) -> None:
        self.person, self.peers, self.had_media, self.publications = person, 0, False, []


class Room:
    tenant: str | None
    name: str | None
    members: dict[str, Member]
    _publishers: dict[str, list[Member]]

    def __init__(self, tenant: str | None, name: str | None) -> None:
        self.tenant, self.name, self.members, self._publishers = tenant, name, {}, {}

    def publish(self, member: Member, publication: str) -> None:
        if publication not in member.publications:
            member.publications.append(publication)
            self._publishers.setdefault(publication, []).append(member)
            if len(member.publications) > MOST_TRACKS:
                self._withdraw(member, member.publications.pop(0))

    def remove(self, member: Member) -> None:
        del self.members[member.person.key]
        for publication in member.publications:
            self._withdraw(member, publication)

    def _withdraw(self, member: Member, publication: str) -> None:
        self._publishers[publication].remove(member)
        if not self._publishers[publication]:
            del self._publishers[publication]

    def sender_of(self, it: Report, known: Person | None) -> Person | None:
        """Of a received track. A sender's own word on its name comes before a viewer's."""
        if it.sender is not None and (key := text_of(it.sender)) is not None:
            if (member := self.members.get(key)) is not None:
                return member.person
            return known or Person(key, short(it.sender_name) or key)
        if it.publication is not None and (members := self._publishers.get(it.publication)):
            # Viewers know a track's id too, so one that two people claim names neither.
            return members[0].person if len(members) == 1 else None
        return known


def tenant_of(sample: Sample) -> str | None:
    if sample.tags is None or (tenant := sample.tags.get("tenant")) is None:
        return None
    return text_of(tenant) if isinstance(tenant, str) else tags_from(sample.tags).get("tenant")


def person_facts(sample: Sample, person: Person) -> dict[str, str | float]:
    facts: dict[str, str | float] = {f"tag.{k}": v for k, v in tags_from(sample.tags).items()}
    facts.update(facts_of(sample.user_agent[:256]))
    is_id = sample.participant is not None and person.key != person.name
    if lasting := text_of(sample.id) or (person.key if is_id else None):
        facts["id"] = lasting
    if address := short(sample.address):
        facts["address"] = address
    return facts


def text_of(value: str | int | None) -> str | None:
    if type(value) is str and 0 < len(value) <= LONGEST_TEXT and value.isascii():
        return value  # as most are
    return None if value is None else short(str(value))
