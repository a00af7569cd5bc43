"""Calls as one HTML file: the status page's view, with the data inside."""

import base64
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import accumulate, groupby, takewhile
from typing import Protocol

import msgspec

from qoemon.export.page import report_page
from qoemon.export.records import Record
from qoemon.scoring.grades import UNSCORED
from qoemon.text import fold

MOST_BYTES = 8_000_000
"""Of data. What does not fit is the best of it."""
_SECONDS_READ_AT_ONCE = 20_000


class Calls(Protocol):
    """Answers in the shapes of /api/calls."""

    def calls(self) -> list[Record]: ...
    def call(self, call: str, /) -> Record | None: ...
    def windows(self, call: str, streams: list[str], /) -> dict[str, list[Record]]: ...


class _Blocks:
    """Each stays deflated until it is opened."""

    def __init__(self) -> None:
        self.by_name: dict[str, str] = {}
        self.size = 0

    def add(self, name: str, content: object) -> None:
        self.by_name[name] = base64.b64encode(zlib.compress(msgspec.json.encode(content))).decode()
        self.size += len(name) + len(self.by_name[name])


def report_html(archive: Calls, notices: Sequence[str]) -> str:
    summaries, blocks = archive.calls(), _Blocks()
    listed: list[Record] = []
    streams: list[tuple[str, Record]] = []
    for summary in takewhile(lambda _: blocks.size < MOST_BYTES // 2, summaries):
        if call := archive.call(summary["call"]):
            blocks.add(f"call/{call['call']}", call)
            listed.append(summary | {"live": False} | _found_by(call))
            streams += [(call["call"], stream) for stream in call["streams"]]
    blocks.add("calls", listed)
    streams.sort(key=lambda pair: (-pair[1]["poor_seconds"], pair[1]["lowest_mos"] or UNSCORED))
    kept = 0
    for name, windows in takewhile(lambda _: blocks.size < MOST_BYTES, _windows(archive, streams)):
        blocks.add(name, windows)
        kept += 1
    notices = [
        *notices,
        *_left_out("only the worst", len(listed), len(summaries), "calls"),
        *_left_out("windows for only the worst", kept, len(streams), "streams"),
    ]
    identities = any("identity" in stream for _, stream in streams)
    data = {"version": version("qoemon"), "notices": notices, "identities": identities}
    return report_page(data | {"blocks": blocks.by_name})


def _windows(
    archive: Calls, streams: list[tuple[str, Record]]
) -> Iterator[tuple[str, list[Record]]]:
    """In their order, by the name of the block. A call's streams are far cheaper read together."""
    seconds = accumulate((each["end"] or 0) - (each["start"] or 0) for _, each in streams)
    for _, step in groupby(streams, lambda _: next(seconds) // _SECONDS_READ_AT_ONCE):
        ids, by_call = [(call, each["stream"]) for call, each in step], defaultdict(list)
        for call, stream in ids:
            by_call[call].append(stream)
        read = {call: archive.windows(call, its) for call, its in by_call.items()}
        for call, stream in ids:
            yield f"call/{call}/{stream}", read[call].get(stream, [])


def _found_by(call: Record) -> Record:
    """What a search needs beyond the call's row. The browser cannot fold as `fold` does."""
    ids = [call["call"], call["server"]]
    for stream in call["streams"]:
        ssrcs = [ssrc for kind in ("video", "audio") if (ssrc := stream.get(f"{kind}_ssrc"))]
        ids += [stream["stream"], *map(str, ssrcs), *(f"{ssrc:#010x}" for ssrc in ssrcs)]
        ids += [stream.get("identity", {}).get(each) for each in ("sender", "receiver", "cname")]
    numbers = {p["name"]: p["connection"].get("numbers", "") for p in call["participants"]}
    numbers |= {f"Room {call['room']}": ""} if call["room"] else {}
    spellings = {name: f"{fold(name)} {more}" for name, more in numbers.items()}
    return {"ids": list(dict.fromkeys(filter(None, ids))), "spellings": spellings}


def _left_out(part: str, kept: int, total: int, things: str) -> Iterator[str]:
    if kept < total:
        yield f"To stay small, this report holds {part} {kept:,} of {total:,} {things}."
