"""Takes the names out of a batch that must wait on disk, where the operator keeps no names."""

from msgspec import structs

from qoemon.history import facts
from qoemon.history.batch import Batch, Member
from qoemon.history.names import Name, Namer
from qoemon.people import Identity

_HIDDEN = "\0hashed\0" * 40
"""Begins a name that is a hash already. No name that a source gives is as long."""


class StoreNamer(Namer):
    def name(self, text: str, of_a_person: bool = False) -> Name:
        if not text.startswith(_HIDDEN):
            return super().name(text, of_a_person)
        tag, *others = map(bytes.fromhex, text.removeprefix(_HIDDEN).split())
        return Name(tag, None, tuple(others))


def hide_names(batch: Batch, namer: StoreNamer) -> Batch:
    def hidden(text: str | None, of_a_person: bool = True) -> str:
        tags = namer.name(text, of_a_person).tags if text else ()
        return _HIDDEN + " ".join(map(bytes.hex, tags)) if tags else ""

    def member(it: Member) -> Member:
        sender, receiver = (who and (who[0], hidden(who[1])) for who in (it.sender, it.receiver))
        identity = Identity(room=it.identity.room and "")
        return structs.replace(it, sender=sender, receiver=receiver, identity=identity)

    for change in batch.calls.values():
        if change.place:
            change.place = hidden(change.place[0], False), hidden(change.place[1], False), None
        change.tenant = hidden(change.tenant)
        change.members = list(map(member, change.members))
        change.connections = [(hidden(n), facts.kept(its, namer)) for n, its in change.connections]
    return batch
