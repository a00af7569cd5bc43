"""What is known of each Janus handle, and who is who in the rooms."""

from collections.abc import Hashable
from math import inf, nan
from typing import Any, NamedTuple

from qoemon.dialects.janus.follower.losses import Reported, Unrepaired
from qoemon.dialects.janus.schema import Event, Feed, Id
from qoemon.dialects.rows import short
from qoemon.inputs import Described, Direction, Person
from qoemon.wire.sdp import Kind, Media

SOURCE = "janus"


class HandleTrack:
    """One way of one mid, or of one of its simulcast layers."""

    number: int
    mid: str
    kind: Kind
    direction: Direction
    codec: str | None
    feed: Id | None
    """The publisher whom a subscriber gets by it."""
    place: int
    """Among the mids of its kind and feed. Each further video is a stream of its own."""
    stream: str
    offset: float
    stamp: float = -inf
    packets: int = 0
    readings: int = 0
    unrepaired: Unrepaired
    reported: Reported
    flowed_at: float = -inf
    muted: float = nan
    described: Described | None

    def __init__(self, number: int, mid: str, kind: Kind, direction: Direction) -> None:
        self.number, self.mid, self.kind, self.direction = number, mid, kind, direction
        self.unrepaired, self.reported = Unrepaired(), Reported()


class Member(NamedTuple):
    id: Id
    name: str | None
    private_id: int
    in_videoroom: bool


class Handle:
    id: int
    server: str
    session: int
    opaque_id: str | None
    heard_at: float
    """On the engine's clock, like every `_at`. Each `stamp` is on Janus's."""
    room: Id | None = None
    member: Member | None = None
    private_id: int = 0
    """Of the member who subscribes by this handle."""
    feeds: dict[str, Feed]
    vacant_mids: frozenset[str]
    first_feeds: dict[str, Feed]
    subscription_stamp: float = -inf
    remapped_stamp: float = -inf
    """When a mid last lost its feed. Older statistics may be that feed's."""
    began_stamp: float = inf
    ended_stamp: float = -inf
    """Of the last connection's end. What is older is that connection's."""
    ended_at: float = -inf
    connected: bool = False
    connections: int = 0
    """How many of its connections have ended."""
    uplinks: dict[tuple[str, str], HandleTrack]
    """By mid and by Janus's word for the layer."""
    downlinks: dict[tuple[str, str], HandleTrack]
    ssrcs: dict[tuple[str, str], tuple[Any, tuple[int, ...]]]
    """By direction and mid: the SSRC if there is only one, and those of its repairs."""
    has_rtx: dict[str, bool]
    ice_user: str | None = None
    listed_under: tuple[Hashable, ...] = ()

    def __init__(self, event: Event, server: str) -> None:
        self.id, self.server, self.session = event.handle_id, server, event.session_id
        self.opaque_id, self.vacant_mids = short(event.opaque_id), frozenset()
        self.first_feeds = {}
        self.feeds, self.uplinks, self.downlinks, self.ssrcs, self.has_rtx = {}, {}, {}, {}, {}

    @property
    def tracks(self) -> list[HandleTrack]:
        return [*self.uplinks.values(), *self.downlinks.values()]

    @property
    def person(self) -> Person:
        # Statistics name only the handle, so a qoemon that starts in mid-call finds the same key.
        name = (self.member.name or str(self.member.id)) if self.member else None
        return Person(str(self.id), name)

    def negotiate(self, direction: Direction, sections: list[Media], is_answer: bool) -> None:
        self.ssrcs = {key: each for key, each in self.ssrcs.items() if key[0] != direction}
        by_mid = {section.mid: section for section in sections if section.mid}
        for mid, section in by_mid.items():
            ssrcs = section.ssrcs - section.repair_ssrcs
            ssrc = ssrcs.pop() if len(ssrcs) == 1 else None
            self.ssrcs[direction, mid] = ssrc, tuple(sorted(section.repair_ssrcs))
        if is_answer:
            self.has_rtx = {
                mid: any(each.codec == "rtx" for each in section.formats.values())
                for mid, section in by_mid.items()
            }


class Directory:
    """Finds handles by what later events call them."""

    _lists: dict[Hashable, dict[Handle, bool]]

    def __init__(self) -> None:
        self._lists = {}

    def enter(self, handle: Handle) -> None:
        self.strike(handle)
        room = handle.server, handle.room
        keys: set[Hashable] = {handle.session}
        keys |= {(room, "watches", feed.feed_id) for feed in handle.feeds.values()}
        if (member := handle.member) is not None and member.in_videoroom:
            keys |= {(room, "is", member.id), (room, handle.session, handle.opaque_id)}
            keys |= {(room, "private", member.private_id)} if member.private_id else set()
        handle.listed_under = tuple(keys)
        for key in keys:
            self._lists.setdefault(key, {})[handle] = True

    def strike(self, handle: Handle) -> None:
        for key in handle.listed_under:
            del self._lists[key][handle]
            if not self._lists[key]:
                del self._lists[key]
        handle.listed_under = ()

    def of_session(self, session: int) -> list[Handle]:
        return list(self._lists.get(session, ()))

    def watchers(self, server: str, room: Id, publisher: Id) -> list[Handle]:
        return list(self._lists.get(((server, room), "watches", publisher), ()))

    def member(self, server: str, room: Id | None, member: Id | None) -> Handle | None:
        return next(reversed(self._lists.get(((server, room), "is", member), {})), None)

    def unrepaired_above(self, handle: Handle, track: HandleTrack) -> Unrepaired | None:
        """Of the uplink that this downlink carries on; of simulcast, the worst layer's."""
        publisher = self.member(handle.server, handle.room, track.feed)
        if publisher is None or (feed := handle.feeds.get(track.mid)) is None:
            return None
        worst: Unrepaired | None = None
        for layer in publisher.uplinks.values():
            if layer.mid == feed.feed_mid and (not worst or layer.unrepaired.count > worst.count):
                worst = layer.unrepaired
        return worst

    def owner(self, handle: Handle) -> Handle:
        """A subscriber's handle belongs to a member who joined by another."""
        room = handle.server, handle.room
        key = ("private", handle.private_id) if handle.private_id else None
        found = self._lists.get((room, *(key or (handle.session, handle.opaque_id))), {})
        if handle.member is not None or len(found) != 1:
            return handle
        (owner,) = found
        # An application's server may keep one session for a speaker and all who watch.
        watched = any(owner.member and owner.member.id == f.feed_id for f in handle.feeds.values())
        return handle if watched and not key else owner

    def describe(self, handle: Handle, track: HandleTrack, now: float) -> Described:
        sender = receiver = None
        origin: tuple[Id | None, str] | None = None
        if track.direction == "uplink":
            sender, origin = handle.person, handle.member and (handle.member.id, track.mid)
        else:
            receiver = self.owner(handle).person
            if (feed := handle.feeds.get(track.mid)) is not None:
                publisher = self.member(handle.server, handle.room, feed.feed_id)
                named = Person(f"feed {feed.feed_id}", short(feed.feed_display or str(track.feed)))
                sender = publisher.person if publisher else named
                origin = feed.feed_id, feed.feed_mid
        ssrc, repair_ssrcs = handle.ssrcs.get((track.direction, track.mid), (None, ()))
        if (
            described := track.described
        ) is not None:  # what is known stays so while a call is taken down
            ssrc = ssrc or described.ssrc
            sender, receiver = (
                _better(sender, described.sender),
                _better(receiver, described.receiver),
            )
        return Described(
            now,
            SOURCE,
            track.number,
            f"{handle.id}/{track.direction}/{track.stream}",
            track.kind,
            track.direction,
            server=handle.server or None,
            room=None if handle.room is None else str(handle.room),
            sender=sender,
            receiver=receiver,
            publication=origin and (handle.server, handle.room, *origin),
            ssrc=ssrc,
            repair_ssrcs=repair_ssrcs,
            codec=track.codec and track.codec.lower(),
            has_rtx=handle.has_rtx.get(track.mid, None if track.kind == "video" else False),
            ice_user=handle.ice_user,
            transport=(handle.id, handle.connections),
        )


def _better(new: Person | None, old: Person | None) -> Person | None:
    return old if old and new and old.name and old.key != new.key else new or old
