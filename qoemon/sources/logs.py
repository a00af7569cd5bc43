"""Reads files of JSON, from Janus, mediasoup or browsers, as the posts that they record."""

import codecs
import heapq
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from qoemon.counters import Counters
from qoemon.dialects.browser import dumps, follower, rtcstats, schema
from qoemon.dialects.browser.schema import Sample
from qoemon.dialects.janus.follower import Follower
from qoemon.dialects.mediasoup.follower import Follower as MediasoupFollower
from qoemon.dialects.rows import UNREADABLE
from qoemon.errors import UserError
from qoemon.inputs import Input
from qoemon.sources.input_file import InputFile
from qoemon.wire.rejected import Rejected

LARGEST_VALUE_MIB = 256
_SORTED_BYTES = 128 << 20
"""Of all files, this much is held to be put in order: people join logs with `cat`."""
_REPORT_BYTES = 600
_MOST_EVENTS_A_POST = 100
_LATEST_TIME = 2.0**33
_OF_INTERNALS = re.compile(rb'(?ms)^\{.*"(getUserMedia|PeerConnections)"\s*:')
_OF_JITSI = re.compile(rb'\[\s*"')
_OF_JSON = re.compile(rb'^(\[\s*){0,2}\{\s*"', re.MULTILINE)


class MediasoupPost(bytes):
    """The body of one, as the module writes it to its `file`."""


class Post(NamedTuple):
    time: float
    file: int
    content: bytes | Sample
    """Janus's events, a `MediasoupPost`, or a browser's sample."""


class _Line(Struct):
    time: float | str | None = None
    timestamp: float | None = None
    body: Raw = Raw()
    stats: Raw = Raw()
    mediasoup: Raw = Raw()
    rating: Raw = Raw()
    state: Raw = Raw()


_LINE, _ITEMS = msgspec.json.Decoder(_Line), msgspec.json.Decoder(list[Raw])


def is_log(head: bytes) -> bool:
    text = _head_text(head)
    return bool(_OF_JSON.search(text) or _OF_JITSI.match(text) or _is_rtcstats(text))


class Logs:
    def __init__(self, files: Sequence[InputFile], counters: Counters, most_streams: int) -> None:
        self.warnings: list[str] = []
        """Complete once all has been read."""
        self._files = files
        self._counters = counters
        self._janus = Follower(counters, most_streams)
        self._mediasoup = MediasoupFollower(counters, most_streams)
        self._browsers = follower.Follower(counters, most_streams, trusted=True)

    def __iter__(self) -> Iterator[Post]:
        """In order of time, as far as a file's disorder fits in memory."""
        each = (self._in_order(file, number) for number, file in enumerate(self._files))
        return heapq.merge(*each, key=attrgetter("time"))

    def inputs(self, post: Post, now: float) -> list[Input]:
        if isinstance(post.content, Sample):
            return self._browsers.take([post.content], now, poster=f"file {post.file}")
        try:
            if isinstance(post.content, MediasoupPost):
                return self._mediasoup.take(post.content, now)[1]
            return self._janus.take(post.content, now)
        except Rejected as rejection:
            self._counters.rejects[rejection.reason] += 1
            return []

    def _in_order(self, file: InputFile, number: int) -> Iterator[Post]:
        held: list[tuple[float, int, int, bytes | Sample]] = []
        room = _SORTED_BYTES // len(self._files)
        for count, (time, content) in enumerate(self._read(file)):
            size = (
                len(content) if isinstance(content, bytes) else _REPORT_BYTES * len(content.stats)
            )
            heapq.heappush(held, (time, count, size + _REPORT_BYTES, content))
            room -= size + _REPORT_BYTES
            while held and (room < 0 or (held[0][0] < time - 2 and file.is_slow())):
                earliest, _, size, first = heapq.heappop(held)
                room += size
                yield Post(earliest, number, first)
        yield from (Post(time, number, content) for time, _, _, content in sorted(held))

    def _read(self, file: InputFile) -> Iterator[tuple[float, bytes | Sample]]:
        text, good, bad, first_bad = _head_text(file.head), 0, 0, 0
        read: Callable[[bytes], Iterator[tuple[float, bytes | Sample]]] = _posts
        values = _values(file)
        if _is_rtcstats(text) or _OF_JITSI.match(text):
            read = _timed(rtcstats.Rtcstats(by_jitsi=not _is_rtcstats(text)).samples)
        elif _OF_INTERNALS.search(text):
            read, values = _timed(_internals_samples), _values(file, whole=True)
        for line, value in values:
            try:
                for time, content in read(value) if value != rtcstats.MAGIC else ():
                    if not 0 <= time < _LATEST_TIME:
                        raise Rejected("client_bad_sample")
                    yield time, content
                good += 1
            except (Rejected, *UNREADABLE):
                bad, first_bad = bad + 1, first_bad or line
        if bad and not good:
            raise UserError(
                f"{file.name} is cut short, or is JSON that holds neither a gateway's events nor "
                "statistics with their `time` and `stats`"
            )
        self.warnings += file.warnings
        if bad:
            more = f", and so were {bad - 1} more" if bad > 1 else ""
            self.warnings.append(
                f"{file.name} cannot be read at line {first_bad}, which was passed over{more}"
            )


def _timed(
    samples: Callable[[bytes], list[Sample]],
) -> Callable[[bytes], Iterator[tuple[float, Sample]]]:
    return lambda value: ((sample.time, sample) for sample in samples(value))


def _internals_samples(text: bytes) -> list[Sample]:
    """One that was copied out of a ticket has other lines around it."""
    return dumps.internals_samples(text[text.find(b"{") : text.rfind(b"}") + 1])


def _posts(value: bytes) -> Iterator[tuple[float, bytes | Sample]]:
    items = _ITEMS.decode(value) if value.startswith(b"[") else [Raw(value)]
    if items and bytes(items[0]).startswith(b"["):  # a log of posts, after `jq --slurp`
        yield from chain.from_iterable(_posts(bytes(item)) for item in items)
        return
    lines = [_LINE.decode(item) for item in items]
    stamps = [line.timestamp for line in lines if line.timestamp and not (line.body or line.stats)]
    if 0 < len(stamps) == len(lines) <= _MOST_EVENTS_A_POST and max(stamps) - min(stamps) < 2e6:
        yield max(stamps) / 1e6, value
        return
    for item, line in zip(items, lines, strict=True):
        if line.stats or line.rating or (line.state and line.time):
            samples, malformed = schema.parse_samples(bytes(item))
            if malformed:
                raise Rejected("client_bad_sample")
            yield samples[0].time, samples[0]
        elif line.mediasoup and isinstance(line.time, float):
            yield line.time, MediasoupPost(item)
        elif line.body:
            body = bytes(line.body)
            body = msgspec.json.decode(body, type=str).encode() if body.startswith(b'"') else body
            timed = isinstance(line.time, float)
            yield from [(schema.in_seconds(float(line.time or 0)), body)] if timed else _posts(body)
        elif line.timestamp:
            yield line.timestamp / 1e6, bytes(item)
        else:
            raise Rejected("client_bad_sample")


def _values(file: InputFile, whole: bool = False) -> Iterator[tuple[int, bytes]]:
    """Each value with its first line. One that is indented ends at a bracket in column 1."""
    most, size, first = LARGEST_VALUE_MIB << 20, 0, 1
    parts: list[str] = []
    text = io.TextIOWrapper(io.BufferedReader(file), _encoding(file.head), errors="replace")
    for number, line in enumerate(iter(lambda: text.readline(most + 1), ""), 1):
        if (size := size + len(line)) > most:
            raise UserError(f"{file.name} has a JSON value over {LARGEST_VALUE_MIB} MiB")
        if parts and not whole and line[0] in "]}":
            yield first, "".join([*parts, line[0]]).encode()
            parts, line, size = [], line[1:], 0
        bare = line.strip("\ufeff\x1e\0 \t\n")
        if parts or whole or bare in ("[", "{", "[{"):
            first = first if parts else number
            parts.append(line.lstrip("\ufeff"))
            continue
        size = 0
        if bare := bare.rstrip(","):
            yield number, bare.encode()
    if parts:
        yield first, "".join(parts).encode()


def _encoding(head: bytes) -> str:
    """PowerShell's `>` writes UTF-16."""
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def _head_text(head: bytes) -> bytes:
    return head.decode(_encoding(head), errors="replace").lstrip("\x1e \t\r\n").encode()


def _is_rtcstats(text: bytes) -> bool:
    return text.startswith(rtcstats.MAGIC)
