"""Names the two people of a dialog, and finds the numbers by which to look them up."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from qoemon.inputs import Person
from qoemon.wire.sip import Address, Message, parse_addresses, text_of

_MOST_NUMBERS, _MOST_TAGS, _LONGEST_NAME = 6, 16, 64
_ANONYMOUS = {"", "anonymous", "unknown", "restricted", "unavailable"}
_TAG_KEY = re.compile(rb"x-([a-z][a-z0-9_-]{0,31})")
_PLAIN_PHRASE = re.compile(rb"[A-Za-z][A-Za-z /'-]{0,47}")


class Subscriber(NamedTuple):
    person: Person
    numbers: tuple[str, ...] = ()
    id: str | None = None
    """The same from call to call."""

    def facts(self) -> dict[str, str | float]:
        facts: dict[str, str | float] = {"numbers": " ".join(self.numbers)}
        return facts | {"id": self.id} if self.id else facts

    def also_reached_as(self, other: "Subscriber") -> "Subscriber":
        numbers = tuple(dict.fromkeys(self.numbers + other.numbers))
        return self._replace(numbers=numbers[:_MOST_NUMBERS])

    def apart_from(self, caller: "Subscriber") -> "Subscriber":
        """A phone may call its own number, as for its voicemail."""
        if self.person.key != caller.person.key:
            return self
        return self._replace(person=Person(*(f"{each} (called)" for each in self.person)))


def subscriber(asserted: bytes, given: bytes, dialled: bytes = b"") -> Subscriber:
    """From P-Asserted-Identity, which a network vouches for, From or To, and the Request-URI."""
    addresses = [each for value in (asserted, given) if value for each in parse_addresses(value)]
    known = [each for each in addresses if each.user.lower() not in _ANONYMOUS]
    best = next(iter(known + addresses), Address("", "", ""))
    user = (best.user or best.host or "anonymous")[:_LONGEST_NAME]
    names = (each.display_name for each in addresses)
    name = next((each for each in names if each.lower() not in _ANONYMOUS), user)[:_LONGEST_NAME]
    known += [each for each in parse_addresses(dialled) if each.user] if dialled else []
    numbers = [each.user for each in known] + [_uri(each) for each in known]
    return Subscriber(
        Person(user, name if name == user else f"{name} ({user})"),
        tuple(dict.fromkeys(numbers))[:_MOST_NUMBERS],
        _uri(best) if best in known else None,
    )


def tags(invite: Message) -> dict[str, str]:
    """`X-Tenant: acme` is the tag `tenant`. History keeps only those that the operator lists.

    Of several values the last counts, since a proxy appends its own to the caller's.
    """
    found = {
        key[1].decode().replace("-", "_"): text_of(value.rpartition(b",")[2])
        for name, value in invite.headers.items()
        if name.startswith(b"x-") and name != b"x-cid" and (key := _TAG_KEY.fullmatch(name))
    }
    return dict(list(found.items())[-_MOST_TAGS:])


def nameless(phrase: bytes, people: Iterable[Subscriber]) -> str:
    """Empty if it has a number, an address or a part of these people's names, or is long."""
    text = phrase.decode() if _PLAIN_PHRASE.fullmatch(phrase) else ""
    names = " ".join(f"{each.person.name} {each.person.key}" for each in people)
    return "" if _words(text) & _words(names) else text


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z]{2,}", text.lower()))


def _uri(address: Address) -> str:
    return f"{address.user}@{address.host}" if address.host else address.user
