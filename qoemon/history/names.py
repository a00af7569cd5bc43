"""Names as they are kept, and the terms by which they are found."""

import hashlib
import re
import secrets
import unicodedata
from functools import lru_cache
from typing import NamedTuple, Self

from msgspec import Struct

from qoemon.history.numbers import number_forms
from qoemon.text import UNSPACED, fold

ROOM, PERSON, CALL_ID = b"r", b"p", b"c"
"""A term begins with one of these for a whole name, and with its capital for a word of one."""
OWNER_BYTES = 3
"""A word's term ends with a zero and this much of its name's tag, which says whose it is."""
CACHED_NAMES = 16_384
"""A name is hashed for each of its streams, and again in each of its calls."""
_LONGEST_NAME, _MOST_WORDS, _LONGEST_WORD = 256, 12, 40
_TAG_BYTES = 8
_NAME_AND_USER = re.compile(r"(.+) \((\S+)\)")
"""As a SIP caller is shown."""
_WORD = re.compile(rf"{UNSPACED.pattern}|(\d+(?:\.\d+)+|[a-z\d']+)", re.ASCII)


def _caseless(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:_LONGEST_NAME]).casefold().strip()


def plain(text: str) -> str:
    """A whole name as anyone might type it."""
    return " ".join(fold(text[:_LONGEST_NAME]).split())


def words(text: str) -> list[str]:
    """An IPv4 address is one word, and O'Brien is `obrien`."""
    found = (match[0].replace("'", "") for match in _WORD.finditer(fold(text[:_LONGEST_NAME])))
    return list(filter(None, found))[:_MOST_WORDS]


def _beginnings(text: str) -> list[str]:
    """Its words, and the places within them at which a search may begin."""
    found = words(text)
    if text.isascii() and "'" not in text:
        return found
    found += re.findall(r"'([a-z]{3,})", fold(text[:_LONGEST_NAME]))
    found += [word[n:] for word in found if not word.isascii() for n in range(1, len(word))]
    return found[: 2 * _MOST_WORDS]


def word_term(kind: bytes, word: str) -> bytes:
    """The beginning of the term."""
    return kind.upper() + word.encode()[:_LONGEST_WORD]


def id_term(text: str) -> bytes:
    """Of the id of a stream or a participant, or of an SSRC, which are no secret."""
    return b"#" + text.encode(errors="replace")[:_LONGEST_WORD]


class Name(Struct, frozen=True, array_like=True, gc=False):
    tag: bytes
    """A keyed hash, whatever the letter case."""
    text: str | None
    other_tags: tuple[bytes, ...] = ()
    """Of its plain spelling, of its forms as a phone number, and of the parts of `Ann (1001)`."""

    @property
    def tags(self) -> tuple[bytes, ...]:
        return self.tag, *self.other_tags

    @classmethod
    def erased(cls) -> Self:
        """Its tag is random, and longer than any hash."""
        return cls(secrets.token_bytes(_TAG_BYTES + 1), None)

    @property
    def is_erased(self) -> bool:
        return len(self.tag) > _TAG_BYTES

    def terms(self, kind: bytes, owner: "Name | None" = None) -> list[bytes]:
        """`owner` is the person's name, where this is their id or number."""
        found = [kind + tag for tag in self.tags]
        if self.text:
            end = b"\0" + (owner or self).tag[:OWNER_BYTES]
            found += [word_term(kind, word) + end for word in _beginnings(self.text)]
        return found


class Namer(NamedTuple):
    key: bytes
    keeps_text: bool

    def tag(self, text: str) -> bytes:
        """Stores hold these, so the way that they are made must never change."""
        caseless = _caseless(text).encode(errors="replace")
        return hashlib.blake2b(caseless, key=self.key, digest_size=_TAG_BYTES).digest()

    def name(self, text: str, of_a_person: bool = False) -> Name:
        return _name(self, text[: 4 * _LONGEST_NAME], of_a_person)


@lru_cache(CACHED_NAMES)
def _name(namer: Namer, text: str, of_a_person: bool) -> Name:
    forms = [plain(text), *number_forms(text)]
    if of_a_person and (parts := _NAME_AND_USER.fullmatch(text)):
        forms += (
            _caseless(parts[1]),
            plain(parts[1]),
            _caseless(parts[2]),
            *number_forms(parts[2]),
        )
    caseless = _caseless(text)
    others = [each for each in dict.fromkeys(forms) if each and each != caseless]
    kept = text[:_LONGEST_NAME] if namer.keeps_text else None
    return Name(namer.tag(text), kept, tuple(map(namer.tag, others)))
