"""Names as they are kept, and the terms by which they are found."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

ROOM, PERSON, CALL_ID = b"r", b"p", b"c"
_LONGEST_NAME, _MOST_WORDS, _LONGEST_WORD = 256, 8, 40
_BETWEEN_WORDS = re.compile(r"""[\s@_,;:<>()\[\]"/-]+""")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:_LONGEST_NAME]).casefold().strip()


def words(text: str) -> list[bytes]:
    found = filter(None, _BETWEEN_WORDS.split(_folded(text)))
    return [word.encode(errors="replace")[:_LONGEST_WORD] for word in found][:_MOST_WORDS]


def id_term(text: str) -> bytes:
    """Of a stream's id or an SSRC, which are no secret."""
    return b"#" + text.encode(errors="replace")[:_LONGEST_WORD]


class Name(Struct, frozen=True, array_like=True, gc=False):
    tag: bytes
    """A keyed hash, whatever the letter case."""
    text: str | None

    def terms(self, kind: bytes) -> Iterator[bytes]:
        yield kind + self.tag
        yield from (kind.upper() + word for word in words(self.text or ""))


class Namer(NamedTuple):
    key: bytes
    keeps_text: bool

    def tag(self, text: str) -> bytes:
        folded = _folded(text).encode(errors="replace")
        return hashlib.blake2b(folded, key=self.key, digest_size=8).digest()

    def name(self, text: str) -> Name:
        return Name(self.tag(text), text[:_LONGEST_NAME] if self.keeps_text else None)
