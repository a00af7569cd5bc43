"""SIP messages (RFC 3261), as far as a monitor needs them."""

import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from qoemon.wire.rejected import Rejected

MOST_HEADERS = 256
_LONGEST_TEXT = 256
_COMPACT = {
    b"i": b"call-id",
    b"f": b"from",
    b"t": b"to",
    b"v": b"via",
    b"l": b"content-length",
    b"r": b"refer-to",
}
_FOLD = re.compile(rb"\r?\n[ \t]+")
_TAG = re.compile(rb";[ \t]*tag[ \t]*=[ \t]*([^;, \t\r]{1,128})", re.IGNORECASE)
_BRANCH = re.compile(rb";[ \t]*branch[ \t]*=[ \t]*([^;, \t\r]{1,128})", re.IGNORECASE)
_ADDRESS = re.compile(
    r"""[\s,]*(?:"((?:[^"\\]|\\.)*)"\s*<|([^<>",]*)<)?\s*
    (?:sips?:(?:([^@<>\s]*)@)?(\[[^\]\s]*\]|[^:;?<>,\s]*)|(?:tel|urn):([^;<>,\s]*))[^<>,]*>?[^,]*""",
    re.IGNORECASE | re.VERBOSE,
)
_PHONE_NUMBER = re.compile(r"\+?[\d*#(). -]+", re.ASCII)
_VISUAL_SEPARATORS = str.maketrans("", "", "(). -")


@dataclass(slots=True)
class Message:
    method: bytes
    """Of a response, that of its request."""
    status: int
    """0 in a request."""
    target: bytes
    """The Request-URI."""
    call_id: str
    """Empty if it is missing."""
    sequence: int
    hops: int
    """The number of Vias. A request gains one at each proxy, and its response loses it there."""
    headers: dict[bytes, bytes]
    """By full name in lower case. Repeated ones are joined by commas."""
    body: bytes

    def text(self, name: bytes) -> str:
        return text_of(self.headers.get(name, b""))


class Address(NamedTuple):
    """Of a From, a To, a P-Asserted-Identity or a Request-URI. Any part may be empty."""

    display_name: str
    user: str
    """If it is a phone number, without its visual separators (RFC 3966 §5.1.1)."""
    host: str


def text_of(value: bytes) -> str:
    return value[:_LONGEST_TEXT].decode(errors="replace").strip()


def parse_sip(data: bytes) -> tuple[Message, bytes]:
    """The first message, and what follows it: TCP may bring several in one segment."""
    head, found, body = data.partition(b"\r\n\r\n")
    if not found:
        head, _, body = data.partition(b"\n\n")
    if b"\n " in head or b"\n\t" in head:
        head = _FOLD.sub(b" ", head)
    lines = head.split(b"\n", MOST_HEADERS)
    headers: dict[bytes, bytes] = {}
    for line in lines[1:]:
        name, _, value = line.partition(b":")
        name = name.rstrip().lower()
        name = _COMPACT.get(name, name)
        headers[name] = headers[name] + b"," + value if name in headers else value
    rest, length = b"", headers.get(b"content-length", b"").strip()
    if length.isdigit() and len(length) < 7:
        body, rest = body[: int(length)], body[int(length) :].lstrip()
    first, sequence = lines[0].split(None, 2), headers.get(b"cseq", b"").split()
    call_id = text_of(headers.get(b"call-id", b""))
    if len(first) < 2 or len(lines) > MOST_HEADERS:
        raise Rejected("sip_malformed")
    method, status, target = first[0], 0, first[1]
    if method.startswith(b"SIP/"):
        if len(target) != 3 or not target.isdigit() or target < b"100":
            raise Rejected("sip_malformed")
        method, status, target = sequence[1] if len(sequence) > 1 else b"", int(target), b""
    number = int(sequence[0][:10]) if sequence and sequence[0].isdigit() else 0
    hops = headers.get(b"via", b"").count(b",") + 1
    return Message(method, status, target, call_id, number, hops, headers, body), rest


def tag_of(value: bytes) -> bytes:
    """Of a From or a To. A `tag` within the angle brackets would be the URI's own."""
    found = _TAG.search(value, value.rfind(b">") + 1)
    return found[1] if found else b""


def branch_of(vias: bytes) -> bytes:
    """Of the topmost, which names the transaction."""
    found = _BRANCH.search(vias)
    return found[1] if found else b""


def parse_addresses(value: bytes) -> list[Address]:
    """At most two, which is as many as P-Asserted-Identity may have."""
    text, position = value[: 2 * _LONGEST_TEXT].decode(errors="replace"), 0
    found: list[Address] = []
    while len(found) < 2 and (match := _ADDRESS.match(text, position)):
        quoted, bare, user, host, number = match.groups("")
        name = re.sub(r"\\(.)", r"\1", quoted) if "\\" in quoted else quoted or bare
        user = (user or number).partition(";")[0]
        # What follows a colon in a SIP URI's user is a password.
        user = unquote(user if number else user.partition(":")[0])
        if _PHONE_NUMBER.fullmatch(user):
            user = user.translate(_VISUAL_SEPARATORS)
        found.append(Address(" ".join(name.split()), "".join(user.split()), host.lower()))
        position = match.end()
    return found
