"""Reads files of JSON, from Janus, mediasoup or browsers, as the posts that they record."""

import codecs
import heapq
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from qoemon.counters import Counters
from qoemon.dialects.browser import dumps, follower, rtcstats, schema
from qoemon.dialects.browser.schema import Sample
from qoemon.dialects.janus.follower import Follower
from qoemon.dialects.mediasoup.follower import Follower as MediasoupFollower
from qoemon.dialects.rows import UNREADABLE
from qoemon.engine.queue import STEP_SECONDS
from qoemon.errors import UserError
from qoemon.inputs import Input
from qoemon.sources.input_file import InputFile
from qoemon.wire.rejected import Rejected

LARGEST_VALUE_MIB = 256
_SORTED_BYTES = 128 << 20
"""Of all files, this much is held to be put in order: people join logs with `cat`."""
_REPORT_BYTES = 600
_MOST_EVENTS_A_POST, _MOST_POSTS_AT_ONCE = 100, 500
_LATEST_TIME = 2.0**33
_OF_INTERNALS = re.compile(rb'(?ms)^\{.*"(getUserMedia|PeerConnections)"\s*:')
_OF_JITSI = re.compile(rb'\[\s*"')
_OF_JSON = re.compile(rb'^(\[\s*){0,2}\{\s*"', re.MULTILINE)


class MediasoupPost(bytes):
    """The body of one, as the module writes it to its `file`."""


class _SampleText(bytes):
    """It waits for its turn unparsed, in a third of the memory."""


_Content = bytes | Sample
"""Janus's events, a `MediasoupPost`, or a browser's sample."""
_Timed = Iterable[tuple[float, _Content]]
_Held = tuple[float, int, int, int, _Content]
"""A time, the numbers of its file, its line and itself, and what was posted."""


class Posts(NamedTuple):
    """Those of one step of the engine."""

    time: float
    """The latest."""
    held: list[_Held]


class _Line(Struct, gc=False):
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
        self._files, self._counters = files, counters
        self._janus = Follower(counters, most_streams)
        self._mediasoup = MediasoupFollower(counters, most_streams)
        self._browsers = follower.Follower(counters, most_streams, trusted=True)
        self._bad_lines: defaultdict[int, list[int]] = defaultdict(list)
        self._now = 0.0

    @property
    def warnings(self) -> list[str]:
        """Complete once all has been read."""
        found = []
        for number, file in enumerate(self._files):
            found += file.warnings
            if bad := self._bad_lines[number]:
                more = f", and so were {len(bad) - 1} more" if len(bad) > 1 else ""
                found.append(
                    f"{file.name} cannot be read at line {min(bad)}, which was passed over{more}"
                )
        return found

    def __iter__(self) -> Iterator[Posts]:
        """In order of time, as far as a file's disorder fits in memory."""
        merged = heapq.merge(*map(self._in_order, range(len(self._files))))
        for _, step in groupby(merged, lambda each: each[0] // STEP_SECONDS):
            while held := list(islice(step, _MOST_POSTS_AT_ONCE)):
                yield Posts(held[-1][0], held)

    def inputs(self, posts: Posts, now: float) -> list[Input]:
        inputs = []
        for time, file, line, _, content in posts.held:
            self._now = max(self._now, time)
            try:
                if type(content) is bytes:
                    self._janus.read(content, self._now, "")
                elif isinstance(content, MediasoupPost):
                    inputs += self._mediasoup.take(content, self._now)[1]
                else:
                    sample = _sample(content) if isinstance(content, bytes) else content
                    self._browsers.read([sample], self._now, f"file {file}", None)
            except Rejected as rejection:
                if isinstance(content, _SampleText):
                    self._bad_lines[file].append(line)
                else:
                    self._counters.rejects[rejection.reason] += 1
        return inputs + self._janus.outbox.take(now) + self._browsers.outbox.take(now)

    def _in_order(self, number: int) -> Iterator[_Held]:
        held: list[_Held] = []
        file, room = self._files[number], _SORTED_BYTES // len(self._files)
        for latest in self._read(number):
            heapq.heappush(held, latest)
            room -= _size(latest[-1])
            while held and (room < 0 or (held[0][0] < latest[0] - 2 and file.is_slow())):
                room += _size(held[0][-1])
                yield heapq.heappop(held)
        yield from sorted(held)

    def _read(self, number: int) -> Iterator[_Held]:
        file, bad, count, is_known = self._files[number], self._bad_lines[number], 0, False
        text, values = _head_text(file.head), _values(file)
        read: Callable[[bytes], _Timed] = _posts
        if _is_rtcstats(text) or _OF_JITSI.match(text):
            read = _timed(rtcstats.Rtcstats(by_jitsi=not _is_rtcstats(text)).samples)
        elif _OF_INTERNALS.search(text):
            read, values = _timed(_internals_samples), _values(file, whole=True)
        for line, value in values:
            try:
                for time, content in read(value) if value != rtcstats.MAGIC else ():
                    if not 0 <= time < _LATEST_TIME:
                        raise Rejected("client_bad_sample")
                    if not is_known and isinstance(content, _SampleText):
                        _sample(content)
                    yield time, number, line, (count := count + 1), content
                is_known = True
            except (Rejected, *UNREADABLE):
                bad.append(line)
        if bad and not is_known:
            raise UserError(
                f"{file.name} is cut short, or is JSON that holds neither a gateway's events nor "
                "statistics with their `time` and `stats`"
            )


def _size(content: _Content) -> int:
    """In memory, roughly."""
    own = len(content) if isinstance(content, bytes) else _REPORT_BYTES * len(content.stats)
    return own + _REPORT_BYTES


def _timed(samples: Callable[[bytes], list[Sample]]) -> Callable[[bytes], _Timed]:
    return lambda value: ((sample.time, sample) for sample in samples(value))


def _internals_samples(text: bytes) -> list[Sample]:
    """One that was copied out of a ticket has other lines around it."""
    return dumps.internals_samples(text[text.find(b"{") : text.rfind(b"}") + 1])


def _posts(value: bytes) -> _Timed:
    if not value.startswith(b"["):
        return _post(value, _LINE.decode(value))
    items = _ITEMS.decode(value)
    if items and bytes(items[0]).startswith(b"["):  # a log of posts, after `jq --slurp`
        return chain.from_iterable(_posts(bytes(item)) for item in items)
    lines = [_LINE.decode(item) for item in items]
    stamps = [line.timestamp for line in lines if line.timestamp and not (line.body or line.stats)]
    if 0 < len(stamps) == len(lines) <= _MOST_EVENTS_A_POST and max(stamps) - min(stamps) < 2e6:
        return [(max(stamps) / 1e6, value)]
    return chain.from_iterable(map(_post, map(bytes, items), lines))


def _post(text: bytes, line: _Line) -> _Timed:
    if line.timestamp and not (line.body or line.stats):
        return [(line.timestamp / 1e6, text)]
    if line.stats or line.rating or (line.state and line.time):
        time = schema.in_seconds(line.time) if isinstance(line.time, float) else _sample(text).time
        return [(time, _SampleText(text))]
    if line.mediasoup and isinstance(line.time, float):
        return [(line.time, MediasoupPost(text))]
    if not (body := bytes(line.body)):
        raise Rejected("client_bad_sample")
    body = msgspec.json.decode(body, type=str).encode() if body.startswith(b'"') else body
    return [(schema.in_seconds(line.time), body)] if isinstance(line.time, float) else _posts(body)


def _sample(text: bytes) -> Sample:
    samples, malformed = schema.parse_samples(text)
    if malformed:
        raise Rejected("client_bad_sample")
    return samples[0]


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
