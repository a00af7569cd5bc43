"""What Janus's event handlers post: one JSON event or an array of them."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from qoemon.dialects.rows import UNREADABLE
from qoemon.wire.rejected import Rejected

LARGEST_BODY = 8 << 20
"""Janus posts at most 100 events at once."""
MOST_EVENTS = 20_000
MOST_MIDS = 256

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Loss = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Word = Annotated[str, Meta(max_length=256)]
Id = Count | Word
"""Of a room or a participant. They are strings if the videoroom has `string_ids`."""


class LastReport(Struct, gc=False):
    ntp: Count = 0


class Medium(Struct, rename="kebab", gc=False):
    """Counts since the connection began, retransmissions and RTP headers included. Times are ms."""

    media: Word = ""
    mid: Word = ""
    """Janus 0.x has one medium of each kind, and no mid."""
    codec: Word | None = None
    packets_received: Count | None = None
    """None in the events that are not statistics."""
    bytes_received: Count = 0
    lost: Loss = 0
    nacks_sent: Count = 0
    retransmissions_received: Count = 0
    jitter_local: Count = 0
    packets_sent: Count = 0
    bytes_sent: Count = 0
    lost_by_remote: Loss = 0
    nacks_received: Count = 0
    jitter_remote: Count = 0
    rtt: Count = 0
    rtt_values: LastReport | None = None
    out_link_quality: Count = 0
    out_media_link_quality: Count = 0


class Feed(Struct):
    """One mid of a subscriber, and the publisher's medium that it carries."""

    mid: Word = ""
    feed_id: Id | None = None
    feed_mid: Word = ""
    feed_display: str | None = None


class RoomEvent(Struct):
    room: Id
    event: str = ""
    id: Id | None = None
    display: str | None = None
    private_id: Count = 0
    streams: Annotated[list[Feed], Meta(max_length=MOST_MIDS)] | None = None
    feed: Id | None = None
    mid: Word = ""
    moderation: str | None = None


class Plugin(Struct):
    plugin: str = ""
    data: Any = None
    """Each plugin has a shape of its own."""


class Jsep(Struct):
    type: str = ""
    sdp: str = ""


class Negotiation(Struct):
    owner: str
    jsep: Jsep


class Candidate(Struct):
    type: Word = ""
    transport: Word = ""


class Pair(Struct):
    remote: Candidate


class State(Struct):
    name: str = ""
    status: str = ""
    connection: str = ""
    reason: Word = ""
    candidates: Pair | None = None


class Event(Struct, tag_field="type", kw_only=True, gc=False):
    timestamp: Count
    """Microseconds on Janus's wall clock."""
    emitter: Word = ""
    session_id: Count = 0
    handle_id: Count = 0
    opaque_id: str | None = None


class OfSession(Event, tag=1):
    event: State


class OfHandle(Event, tag=2):
    event: State


class External(Event, tag=4): ...


class OfJsep(Event, tag=8):
    event: Negotiation


class OfConnection(Event, tag=16):
    event: State


class OfMedia(Event, tag=32):
    event: Medium | Annotated[list[Medium], Meta(max_length=3 * MOST_MIDS)]


class OfPlugin(Event, tag=64):
    event: Plugin


class OfTransport(Event, tag=128): ...


class OfCore(Event, tag=256):
    event: State


class Sdps(Struct):
    local: str = ""
    remote: str = ""


class HandleInfo(Struct):
    """What the admin API answers to `handle_info`."""

    session_id: Count
    handle_id: Count
    opaque_id: str | None = None
    plugin: str = ""
    plugin_specific: dict[str, Any] = {}
    ice_role: str = msgspec.field(default="", name="ice-role")
    sdps: Sdps = msgspec.field(default_factory=Sdps)

    @property
    def subscribes(self) -> bool:
        return self.plugin_specific.get("type") == "subscriber"

    def events(self) -> list[Event]:
        """The events that would have said the same, older than any that Janus posts."""
        ids: dict[str, Any] = {"session_id": self.session_id, "handle_id": self.handle_id}
        ids |= {"timestamp": 0, "opaque_id": self.opaque_id}
        data = self.plugin_specific | {"event": "subscribing" if self.subscribes else "joined"}
        data.setdefault("feed", data.get("feed_id"))  # Janus 0.x
        found: list[Event] = [OfPlugin(Plugin(self.plugin, data), **ids)]
        # Whoever makes the offer controls ICE.
        offerer = "local" if self.ice_role == "controlling" else "remote"
        for owner, sdp in (("local", self.sdps.local), ("remote", self.sdps.remote)):
            jsep = Jsep("offer" if owner == offerer else "answer", sdp)
            found += [OfJsep(Negotiation(owner, jsep), **ids)] if sdp else []
        return found


_Known = (OfSession | OfHandle | External | OfJsep | OfConnection) | (
    OfMedia | OfPlugin | OfTransport | OfCore
)
_EVENTS = msgspec.json.Decoder(list[_Known] | _Known)
_EVENT = msgspec.json.Decoder(_Known)
_ITEMS = msgspec.json.Decoder(list[Raw])


def parse_events(body: bytes) -> tuple[list[Event], int]:
    """The events, and how many could not be read."""
    if len(body) > LARGEST_BODY or (len(body) > 1 << 18 and body.count(b"{") > 3 * MOST_EVENTS):
        raise Rejected("janus_too_large")
    try:
        posted = _EVENTS.decode(body)
    except UNREADABLE:
        return _one_by_one(body)
    events: list[Event] = [*posted] if isinstance(posted, list) else [posted]
    if len(events) > MOST_EVENTS:
        raise Rejected("janus_too_large")
    return events, 0


def _one_by_one(body: bytes) -> tuple[list[Event], int]:
    try:
        items = _ITEMS.decode(body if body.lstrip().startswith(b"[") else b"[%s]" % body)
    except UNREADABLE as error:
        raise Rejected("janus_bad_json") from error
    if not 0 < len(items) <= MOST_EVENTS:
        raise Rejected("janus_too_large" if items else "janus_bad_json")
    events: list[Event] = []
    for item in items:
        try:
            events.append(_EVENT.decode(item))
        except UNREADABLE:
            continue
    return events, len(items) - len(events)
