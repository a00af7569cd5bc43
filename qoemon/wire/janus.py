"""What Janus's event handlers post: one JSON event or an array of them, perhaps compressed."""

import json
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from qoemon.wire.rejected import Rejected
from qoemon.wire.sdp import Kind, Media, parse_sdp

LARGEST_BODY = 8 << 20
"""Before and after decompression. Janus posts at most 100 events at once."""
MOST_EVENTS = 20_000
MOST_MIDS = 256
_LONGEST_TEXT = 128
_LONGEST_SDP = 1 << 18
_SESSION, _HANDLE, _JSEP, _WEBRTC, _MEDIA, _PLUGIN, _CORE = 1, 2, 8, 16, 32, 64, 256
_LAYERS: dict[str, tuple[Kind, int]] = {
    "audio": ("audio", 0),
    "video": ("video", 0),
    "video-sim1": ("video", 1),
    "video-sim2": ("video", 2),
}

Id = int | str
"""Of a room or a participant. They are strings if the videoroom has `string_ids`."""


class Counts(NamedTuple):
    """One way of one medium, since its connection began."""

    packets: int
    """With retransmissions."""
    octets: int
    """With RTP headers."""
    lost: int
    """Before repair."""
    nacks: int
    repairs: int
    """Retransmissions that filled a gap. Janus knows them only for what it receives."""
    jitter_seconds: float | None
    rtt_seconds: float | None
    reported: bool
    """False until a receiver's report has come, when `lost` is 0 whatever happens."""


class Stats(NamedTuple):
    mid: str
    kind: Kind
    layer: int
    codec: str | None
    uplink: Counts
    downlink: Counts


class Described(NamedTuple):
    by_janus: bool
    is_answer: bool
    sections: list[Media]


class Member(NamedTuple):
    """The handle is this participant's."""

    room: Id
    id: Id
    name: str | None
    private_id: int | None
    in_videoroom: bool


class Feed(NamedTuple):
    """A publisher's medium."""

    id: Id
    mid: str | None
    name: str | None


class Subscribed(NamedTuple):
    room: Id
    private_id: int | None
    feeds: dict[str, Feed]
    """By the subscriber's mid."""


class Unsubscribed(NamedTuple):
    mid: str


class Unpublished(NamedTuple):
    room: Id
    id: Id


class HungUp(NamedTuple):
    detached: bool


class SessionEnded(NamedTuple):
    session: int


class Restarted(NamedTuple):
    """Janus started or stopped."""


Body = (
    (Stats | Described | Member | Subscribed | Unsubscribed | HungUp)  # these have a handle
    | (Unpublished | SessionEnded | Restarted)
)


class Event(NamedTuple):
    emitter: str
    stamp: float
    """Seconds on Janus's wall clock."""
    session: int
    handle: int
    """0 if it has none."""
    body: Body


def parse_events(body: bytes, compressed: bool) -> tuple[list[Event], int]:
    """The events that say something of calls, and how many could not be read."""
    try:
        posted = json.loads(_inflate(body) if compressed else body)
    except (ValueError, RecursionError, zlib.error) as error:
        raise Rejected("janus_bad_json") from error
    items = posted if isinstance(posted, list) else [posted]
    events: list[Event] = []
    malformed = 0
    for item in items[: MOST_EVENTS + 1]:
        try:
            events += _events(item)
        except (KeyError, TypeError, AttributeError):
            malformed += 1
        if max(len(items), len(events)) > MOST_EVENTS:
            raise Rejected("janus_too_large")
    return events, malformed


def _inflate(body: bytes) -> bytes:
    inflated = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, LARGEST_BODY + 1)
    if len(inflated) > LARGEST_BODY:
        raise Rejected("janus_too_large")
    return inflated


def _events(item: Any) -> list[Event]:
    kind, content = _count(item["type"]), item["event"]
    stamp, emitter = _count(item["timestamp"]) / 1e6, _text(item.get("emitter")) or ""
    session, handle = _count(item.get("session_id", 0)), _count(item.get("handle_id", 0))
    return [
        Event(emitter, stamp, session, handle, body)
        for body in _bodies(kind, content, session)
        if handle or isinstance(body, Unpublished | SessionEnded | Restarted)
    ]


def _bodies(kind: int, content: Any, session: int) -> Iterator[Body]:
    if kind == _MEDIA:
        for medium in content[: 3 * MOST_MIDS] if isinstance(content, list) else [content]:
            if medium.get("media") in _LAYERS and "packets-received" in medium:
                yield _stats(medium)
    elif kind == _PLUGIN and isinstance(data := content.get("data"), dict):
        yield from _of_a_room(data, content.get("plugin") == "janus.plugin.videoroom")
    elif kind == _JSEP and isinstance(sdp := content["jsep"].get("sdp"), str):
        sections = parse_sdp(sdp[:_LONGEST_SDP])
        yield Described(content["owner"] == "local", content["jsep"]["type"] == "answer", sections)
    elif kind == _WEBRTC and content.get("connection") == "hangup":
        yield HungUp(detached=False)
    elif kind == _HANDLE and content.get("name") == "detached":
        yield HungUp(detached=True)
    elif kind == _SESSION and content.get("name") in ("destroyed", "timeout"):
        yield SessionEnded(session)
    elif kind == _CORE and content.get("status") in ("started", "shutdown"):
        yield Restarted()


def _stats(medium: dict[str, Any]) -> Stats:
    def count(key: str) -> int:
        return _count(medium.get(key, 0))

    def seconds(key: str) -> float | None:
        # A round trip that came out below zero has wrapped to hours.
        return count(key) / 1000 if count(key) < 10_000 else None

    rtt_seconds = seconds("rtt") or None
    uplink = Counts(
        packets=count("packets-received"),
        octets=count("bytes-received"),
        lost=_loss(medium["lost"]),
        nacks=count("nacks-sent"),
        repairs=count("retransmissions-received"),
        jitter_seconds=seconds("jitter-local"),
        rtt_seconds=rtt_seconds,
        reported=True,
    )
    downlink = Counts(
        packets=count("packets-sent"),
        octets=count("bytes-sent"),
        lost=_loss(medium.get("lost-by-remote", 0)),
        nacks=count("nacks-received"),
        repairs=0,
        jitter_seconds=seconds("jitter-remote"),
        rtt_seconds=rtt_seconds,
        reported=any(map(medium.get, ("out-link-quality", "lost-by-remote", "rtt"))),
    )
    kind, layer = _LAYERS[medium["media"]]
    codec = _text(medium.get("codec"))
    mid = _text(medium.get("mid")) or kind  # Janus 0.x has one medium of each kind, and no mid
    return Stats(mid, kind, layer, codec and codec.lower(), uplink, downlink)


def _of_a_room(data: dict[str, Any], in_videoroom: bool) -> Iterator[Body]:
    what = data.get("event")
    if "room" not in data:
        return
    room, private_id = _id(data["room"]), _count(data.get("private_id", 0)) or None
    if what in ("joined", "published", "configured") and "id" in data:
        yield Member(room, _id(data["id"]), _text(data.get("display")), private_id, in_videoroom)
    elif what in ("subscribing", "updated", "switched"):
        feeds = {
            _text(each["mid"]) or "": Feed(
                _id(each["feed_id"]), _text(each.get("feed_mid")), _text(each.get("feed_display"))
            )
            for each in data.get("streams", [])[:MOST_MIDS]
            if "feed_id" in each
        }
        if "streams" in data or what == "subscribing":
            yield Subscribed(room, private_id, feeds)
    elif what == "unsubscribed" and (mid := _text(data.get("mid"))):
        yield Unsubscribed(mid)
    elif what in ("unpublished", "leaving", "kicked") and in_videoroom:
        yield Unpublished(room, _id(data["id"]))


def _count(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 1 << 63:
        raise TypeError
    return value


def _loss(value: Any) -> int:
    """As RTCP's 24 bits have it."""
    return _count(value & 0xFFFFFF)


def _id(value: Any) -> Id:
    return _text(value) or _count(value)


def _text(value: Any) -> str | None:
    # JSON can spell half a surrogate pair, which no output could encode.
    is_text = isinstance(value, str)
    return value[:_LONGEST_TEXT].encode(errors="replace").decode() if is_text else None
