"""SIP messages (RFC 3261), as far as a monitor needs them."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from qoemon.native import ByteView, u8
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
_LINE_FEED, _RETURN, _COLON, _SPACE = 10, 13, 58, 32
_TAG = re.compile(rb";[ \t]*tag[ \t]*=[ \t]*([^;, \t\r]{1,128})", re.IGNORECASE)
_BRANCH = re.compile(rb";[ \t]*branch[ \t]*=[ \t]*([^;, \t\r]{1,128})", re.IGNORECASE)
_ADDRESS = re.compile(
    r"""[\s,]*(?:"((?:[^"\\]|\\.)*)"\s*<|([^<>",]*)<)?\s*
    (?:sips?:(?:([^@<>\s]*)@)?(\[[^\]\s]*\]|[^:;?<>,\s]*)|(?:tel|urn):([^;<>,\s]*))[^<>,]*>?[^,]*""",
    re.IGNORECASE | re.VERBOSE,
)
_PHONE_NUMBER = re.compile(r"\+?[\d*#(). -]+", re.ASCII)
_VISUAL_SEPARATORS = str.maketrans("", "", "(). -")


class Message:
    method: bytes
    """Of a response, that of its request."""
    status: int
    """0 in a request."""
    reason: bytes
    """A response's phrase."""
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
    rest: bytes
    """What follows it: TCP may bring several messages in one segment."""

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


def parse_sip(data: bytes) -> Message:
    message = Message()
    first: list[bytes] = _split(message, data).split(None, 2)
    headers = message.headers
    length: bytes = headers.get(b"content-length", b"")
    if length.isdigit():
        size = min(_decimal(length), len(message.body))
        message.body, message.rest = message.body[:size], message.body[size:].lstrip()
    if len(first) < 2:
        raise Rejected("sip_malformed")
    sequence: list[bytes] = headers.get(b"cseq", b"").split()
    message.method, message.target = first[0], first[1]
    message.reason = first[2] if len(first) > 2 else b""
    if message.method.startswith(b"SIP/"):
        message.status, message.target = _decimal(first[1]), b""
        message.method = sequence[1] if len(sequence) > 1 else b""
        if not 100 <= message.status < 700:
            raise Rejected("sip_malformed")
    message.call_id = text_of(headers.get(b"call-id", b""))
    message.sequence = _decimal(sequence[0]) if sequence else 0
    message.hops = headers.get(b"via", b"").count(b",") + 1
    return message


def _split(message: Message, data: bytes) -> bytes:
    """Sets the headers and the body, and returns the first line."""
    view: ByteView = data
    headers: dict[bytes, bytes] = {}
    first = name = b""
    start: int = 0
    size: int = len(data)
    message.headers, message.body, message.rest = headers, b"", b""
    for number in range(MOST_HEADERS):
        stop: int = start
        colon: int = -1
        while stop < size and u8(view, stop) != _LINE_FEED:
            colon = stop if colon < 0 and u8(view, stop) == _COLON else colon
            stop += 1
        following: int = stop + 1
        while stop > start and u8(view, stop - 1) <= _SPACE:
            stop -= 1
        if stop <= start:
            message.body = data[min(following, size) :]
            return first
        if number == 0:
            first = data[start:stop]
        elif u8(view, start) <= _SPACE and name:  # a folded line
            headers[name] += b" " + data[start:stop].lstrip()
        elif colon > start:
            name = data[start:colon].rstrip().lower()
            name = _COMPACT.get(name, name) if len(name) == 1 else name
            start = colon + 1
            while start < stop and u8(view, start) <= _SPACE:
                start += 1
            value = data[start:stop]
            headers[name] = headers[name] + b"," + value if name in headers else value
        start = following
    raise Rejected("sip_malformed")


def _decimal(digits: bytes) -> int:
    """0 if it is not a number."""
    number: int = 0
    digit: int
    for digit in digits[:10] if digits.isdigit() else b"":
        number = 10 * number + digit - 48
    return number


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
