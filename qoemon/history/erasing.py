"""Erases who people were. Their calls, scores and sums stay, with nobody's name on them."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sql
from msgspec import structs

from qoemon.history import blobs, facts
from qoemon.history.batch import Facts
from qoemon.history.conditions import participants_where
from qoemon.history.database import Database
from qoemon.history.filters import PARTICIPANT, Where
from qoemon.history.names import PERSON, Name, Namer
from qoemon.history.parts import Part
from qoemon.history.rows import person_key
from qoemon.history.saving import TENANT, add_terms, terms_of
from qoemon.history.schema import calls, participants, parts, people, terms
from qoemon.history.statements import for_each, in_steps
from qoemon.people import Identity

_Parts = list[tuple[str, int, Part]]
"""Each with its id and number."""


class Erasure(NamedTuple):
    calls: list[str]
    persons: set[str]
    names: set[bytes]
    """Hashes, for whoever was only seen from afar, and so has no row."""
    tenant: bytes | None
    """If set, everybody in this tenant's calls."""

    def covers(self, part: Part, name: Name, known: Facts) -> bool:
        return not name.is_erased and (
            part.tenant == self.tenant
            or not self.names.isdisjoint(name.tags)
            or person_key(part, name, known) in self.persons
        )


def plan(database: Database, where: Where) -> Erasure:
    namer, filters = Namer(database.secret, False), dict(where)
    name, tenant = filters.pop(PARTICIPANT, None), filters.pop("tenant", None)
    names = set(facts.alias_tags(name, namer)) if name else set()
    tenant_tag = namer.tag(tenant) if tenant else None
    own, conditions = (
        participants.c,
        participants_where(namer, [w for w in where if w[0] != "tenant"]),
    )
    sought = [[PERSON + tag for tag in names]] if name else []
    if tenant and tenant_tag:
        # A call knows its tenant even where the tag was not kept.
        its_calls = sql.select(terms.c.call).where(terms.c.term == TENANT + tenant_tag)
        conditions.append(
            own.call.in_(its_calls) | participants_where(namer, [("tenant", tenant)])[0]
        )
        sought.append([TENANT + tenant_tag])
    with database.reading() as connection:
        persons = set(connection.scalars(sql.select(own.person).where(*conditions)))
        found: set[str] = set()
        for step in in_steps(persons):
            found.update(connection.scalars(sql.select(own.call).where(own.person.in_(step))))
        if not filters:
            holders = (sql.select(terms.c.call).where(terms.c.term.in_(each)) for each in sought)
            found |= set.intersection(*(set(connection.scalars(each)) for each in holders))
    return Erasure(sorted(found), persons, names, None if name or filters else tenant_tag)


def count(database: Database, erasure: Erasure) -> tuple[int, int]:
    """How many people it would erase, and from how many calls."""
    found = set()
    for ids in in_steps(erasure.calls):
        with database.reading() as connection:
            stored = _stored(connection, ids)
        for call, its in stored.items():
            # Where a call is in several parts, only one may hold a person's id.
            keys: dict[bytes, str] = {}
            for part, name, known in sorted(_everybody(its), key=lambda each: len(each[2])):
                if erasure.covers(part, name, known):
                    keys[name.tag] = person_key(part, name, known)
            found |= {(key, call) for key in keys.values()}
    return len({key for key, _ in found}), len({call for _, call in found})


def erase(database: Database, erasure: Erasure) -> None:
    for ids in in_steps(erasure.calls):
        with database.writing() as connection:
            _erase_in_calls(connection, ids, erasure)
    with database.writing() as connection:
        for step in in_steps(erasure.persons):
            connection.execute(people.delete().where(people.c.person.in_(step)))
    database.rewrite(parts, terms, people, participants, calls)


def _erase_in_calls(connection: sql.Connection, ids: Collection[str], erasure: Erasure) -> None:
    contents, keys, found, unnamed = [], set(), [], []
    for call, stored in _stored(connection, ids, lock=True).items():
        everybody = _everybody(stored)
        erased = {each[1].tag: each[1] for each in everybody if erasure.covers(*each)}
        stand_ins = {tag: Name.erased() for tag in erased}
        keys |= {
            (person_key(part, stand_ins[name.tag], {}), call, person_key(part, name, known))
            for part, name, known in everybody
            if name.tag in erased
        }
        texts = [name.text for name in erased.values() if name.text]
        nobody_left = all(name.tag in erased or name.is_erased for _, name, _ in everybody)
        unnamed += [(call,)] * nobody_left
        for id_, number, part in stored:
            _erase_in_part(part, stand_ins, texts, nobody_left)
            contents.append((blobs.dump(part), id_, number))
            found += [(call, term) for term in terms_of(part)]
    for_each(
        connection, f"UPDATE {parts.name} SET content = ? WHERE id = ? AND number = ?", contents
    )
    for_each(
        connection,
        f"UPDATE {participants.name} SET person = ?, hashes = '' WHERE call = ? AND person = ?",
        list(keys),
    )
    for_each(connection, f"UPDATE {calls.name} SET meeting = NULL WHERE id = ?", unnamed)
    others = [(old,) for _, _, old in keys]
    has_a_call = f"SELECT 1 FROM {participants.name} p WHERE p.person = {people.name}.person"
    for_each(
        connection,
        f"DELETE FROM {people.name} WHERE person = ? AND NOT EXISTS ({has_a_call})",
        others,
    )
    connection.execute(terms.delete().where(terms.c.call.in_(ids)))
    add_terms(connection, found)


def _stored(
    connection: sql.Connection, ids: Collection[str], lock: bool = False
) -> dict[str, _Parts]:
    query = sql.select(*parts.c["call", "id", "number", "content"]).where(parts.c.call.in_(ids))
    query, by_call = query.order_by(parts.c.id), defaultdict(list)
    for call, id_, number, content in connection.execute(
        query.with_for_update() if lock else query
    ):
        by_call[call].append((id_, number, blobs.load(content, Part)))
    return by_call


def _everybody(stored: _Parts) -> list[tuple[Part, Name, Facts]]:
    return [(part, *each) for *_, part in stored for each in _people(part)]


def _people(part: Part) -> list[tuple[Name, Facts]]:
    known = {name.tag: (name, its) for name, its in part.summary.connections}
    names = [it.name for it in part.summary.people.values()] + [it[1] for it in part.summary.notes]
    return [*known.values(), *((name, Facts()) for name in names if name.tag not in known)]


def _erase_in_part(
    part: Part, stand_ins: dict[bytes, Name], texts: list[str], nobody_left: bool
) -> None:
    summary = part.summary
    keys = {key for key, person in summary.people.items() if person.name.tag in stand_ins}
    for key in keys:
        summary.people[key].name = stand_ins[summary.people[key].name.tag]
    summary.connections = [
        (stand_ins[name.tag], facts.anonymous(known)) if name.tag in stand_ins else (name, known)
        for name, known in summary.connections
    ]
    summary.notes = [
        (time, name, text)
        for time, name, text in summary.notes
        if name.tag not in stand_ins and not any(each in text for each in texts)
    ]
    for tally in summary.streams.values():
        member, identity = tally.member, tally.member.identity._replace(call_id=None)
        theirs = any(who and who[0] in keys for who in (member.sender, member.receiver))
        if nobody_left or theirs or any(each in (identity.name or "") for each in texts):
            identity = Identity(room=None if nobody_left else identity.room)
        tally.member = structs.replace(member, identity=identity)
    # A Call-ID often holds its caller's address.
    summary.call_id = summary.call_id and Name.erased()
    if nobody_left:
        summary.room = None
