"""Takes the names out of a batch that must wait on disk, where the operator keeps no names."""

from msgspec import structs

from qoemon.history import facts
from qoemon.history.batch import Batch, Member
from qoemon.history.names import Name, Namer
from qoemon.people import Identity

_HIDDEN = "\0hashed\0" * 40
"""Begins a name that is a hash already. No name that a source gives is as long."""


class StoreNamer(Namer):
    def tag(self, text: str) -> bytes:
        hidden = text.startswith(_HIDDEN)
        return bytes.fromhex(text.removeprefix(_HIDDEN)) if hidden else super().tag(text)

    def name(self, text: str) -> Name:
        return Name(self.tag(text), None) if text.startswith(_HIDDEN) else super().name(text)


def hide_names(batch: Batch, namer: StoreNamer) -> Batch:
    def hidden(text: str | None) -> str:
        return _HIDDEN + namer.tag(text).hex() if text else ""

    def member(it: Member) -> Member:
        sender, receiver = (who and (who[0], hidden(who[1])) for who in (it.sender, it.receiver))
        identity = Identity(room=it.identity.room and "")
        return structs.replace(it, sender=sender, receiver=receiver, identity=identity)

    for change in batch.calls.values():
        change.place = change.place and (hidden(change.place[0]), hidden(change.place[1]), None)
        change.tenant = hidden(change.tenant)
        change.members = list(map(member, change.members))
        change.connections = [(hidden(n), facts.kept(its, namer)) for n, its in change.connections]
    return batch
