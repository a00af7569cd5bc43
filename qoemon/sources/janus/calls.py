"""Follows Janus's handles through their events, and tells the tracker of their media.

Events may come late, twice or out of order, so each is judged by its own timestamp.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from qoemon.counters import Counters
from qoemon.sources.janus.handle import Handle
from qoemon.sources.janus.measures import SOURCE, Measures
from qoemon.sources.janus.timeline import Timeline
from qoemon.tracking.origin import Origin
from qoemon.tracking.tracker import Tracker
from qoemon.wire import janus
from qoemon.wire.janus import Event, Id

MOST_EMITTERS = 16
_FLOWING_SECONDS = 12.0
_DISORDER_SECONDS = 60.0
"""How long an end is remembered, to refuse the events that it overtook."""
_SILENT_MEMBER_SECONDS = 24 * 3600.0
"""A participant who only watches has a handle with no events between joining and leaving."""
_Key = TypeVar("_Key")


class PublishedVideo(NamedTuple):
    room: Id
    publisher: Id
    mid: str
    origin: Origin
    simulcast: bool
    damaged_at: float


class Calls:
    def __init__(self, tracker: Tracker, counters: Counters, most_streams: int) -> None:
        self._tracker = tracker
        self._counters = counters
        self._most_handles = 2 * most_streams
        self._handles: dict[int, Handle] = {}
        self._sessions: dict[int, set[Handle]] = {}
        self._members: dict[tuple[str, Id, Id], Handle] = {}
        self._private_ids: dict[tuple[str, Id, int], Handle] = {}
        self._subscribers: dict[tuple[str, Id], set[Handle]] = {}
        """By room."""
        self._timelines: dict[str, Timeline] = {}
        self._restarts: dict[str, tuple[float, float]] = {}
        """Each emitter's last start or stop: its stamp, and when that came."""
        self._measures = Measures(
            tracker, counters, 4 * most_streams, self._members, self._private_ids
        )
        self._swept_at = -math.inf

    def add(self, events: list[Event], now: float) -> None:
        """Takes the events of one request."""
        self._counters.inputs[SOURCE] += len(events)
        if now > self._swept_at + _DISORDER_SECONDS / 6:
            self._sweep(now)
        events = sorted(events, key=lambda event: event.stamp)
        for emitter, stamp in {event.emitter: event.stamp for event in events}.items():
            self._timeline(emitter).note(stamp, now)
        for event in events:
            if event.emitter in self._timelines:
                self._apply(event, now)

    def published_videos(self, now: float) -> Iterator[PublishedVideo]:
        for (_, room, publisher), handle in self._members.items():
            for (mid, direction), medium in handle.media.items():
                sent = (direction, medium.kind) == ("uplink", "video")
                if sent and medium.origin and now - medium.flowed_at < _FLOWING_SECONDS:
                    simulcast = len(medium.uplinks) > 1
                    yield PublishedVideo(
                        room, publisher, mid, medium.origin, simulcast, medium.damaged_at
                    )

    def _timeline(self, emitter: str) -> Timeline:
        # Last in the table is the latest heard.
        timeline = self._timelines[emitter] = self._timelines.pop(emitter, Timeline())
        if len(self._timelines) > MOST_EMITTERS:
            del self._timelines[oldest := next(iter(self._timelines))]
            self._restarts.pop(oldest, None)
            self._counters.drops["janus_too_many_gateways"] += 1
        return timeline

    def _apply(self, event: Event, now: float) -> None:
        emitter, stamp, _, _, body = event
        restart_stamp, restarted_at = self._restarts.get(emitter, (0.0, -math.inf))
        if stamp <= restart_stamp and now - restarted_at < _DISORDER_SECONDS:
            return
        ending: list[Handle] = []
        match body:
            case janus.Restarted():
                self._restarts[emitter] = stamp, now
                ending = [each for each in self._handles.values() if each.emitter == emitter]
            case janus.SessionEnded(session):
                ending = list(self._sessions.get(session, ()))
            case janus.Unpublished(room, publisher):
                found = self._members.get((emitter, room, publisher))
                ending = [found] if found else []
                # Janus tells of the subscribers' loss too, but under the publisher's handle.
                for viewer in self._subscribers.get((emitter, room), ()):
                    feeds = viewer.subscription.feeds if viewer.subscription else {}
                    mids = [mid for mid, feed in feeds.items() if feed.id == publisher]
                    self._unsubscribe(viewer, mids, stamp, now)
            case _:
                if (handle := self._handle(event, now)) is not None:
                    self._apply_to(handle, event, now)
        for handle in ending:
            self._hang_up(handle, stamp, now, for_good=not isinstance(body, janus.Unpublished))

    def _apply_to(self, handle: Handle, event: Event, now: float) -> None:
        stamp, handle.last_heard = event.stamp, now
        if stamp <= handle.ended_stamp and now - handle.ended_at < _DISORDER_SECONDS:
            return
        match event.body:
            case janus.Stats() as stats:
                self._measures.add(handle, stats, stamp, self._timelines[event.emitter], now)
            case janus.Described() as described:
                handle.describe(described)
            case janus.Member() as member:
                self._seat(handle, member)
            case janus.Subscribed() as subscription if stamp >= handle.subscription_stamp:
                self._subscribe(handle, subscription)
                handle.subscription_stamp = stamp
                self._measures.follow_subscription(handle, stamp, now)
            case janus.Unsubscribed(mid):
                self._unsubscribe(handle, [mid], stamp, now)
            case janus.HungUp(detached):
                self._hang_up(handle, stamp, now, for_good=detached)

    def _handle(self, event: Event, now: float) -> Handle | None:
        if (handle := self._handles.get(event.handle)) is not None:
            return handle
        if len(self._handles) >= self._most_handles:
            self._counters.drops["janus_too_many_handles"] += 1
            return None
        handle = Handle(event.handle, event.emitter, event.session, now)
        self._handles[handle.id] = handle
        self._sessions.setdefault(handle.session, set()).add(handle)
        return handle

    def _hang_up(self, handle: Handle, stamp: float, now: float, for_good: bool) -> None:
        if handle.media and stamp < handle.began_stamp:
            return  # the end of an earlier connection
        self._measures.end(handle, list(handle.media), now)
        handle.began_stamp = math.inf
        handle.ended_stamp, handle.ended_at = max(stamp, handle.ended_stamp), now
        if for_good:
            self._seat(handle, None)
            self._subscribe(handle, None)

    def _subscribe(self, handle: Handle, subscription: janus.Subscribed | None) -> None:
        if (before := handle.subscription) is not None:
            _leave(self._subscribers, (handle.emitter, before.room), handle)
            if subscription is not None and not subscription.private_id:  # as with `switched`
                subscription = subscription._replace(private_id=before.private_id)
        handle.subscription = subscription
        if subscription is not None:
            self._subscribers.setdefault((handle.emitter, subscription.room), set()).add(handle)

    def _unsubscribe(self, handle: Handle, mids: list[str], stamp: float, now: float) -> None:
        if mids and stamp >= handle.subscription_stamp:
            feeds = handle.subscription.feeds if handle.subscription else {}
            for mid in mids:
                feeds.pop(mid, None)
            self._measures.end_feeds(handle, mids, stamp, now)

    def _seat(self, handle: Handle, member: janus.Member | None) -> None:
        if (before := handle.member) is not None:
            seat = (handle.emitter, before.room, before.id)
            if self._members.get(seat) is handle:
                del self._members[seat]
            self._private_ids.pop((handle.emitter, before.room, before.private_id or 0), None)
            if member is not None and member[:2] == before[:2]:  # later events say less
                member = member._replace(
                    name=member.name or before.name,
                    private_id=member.private_id or before.private_id,
                )
        handle.member = member
        if member is not None and member.in_videoroom:
            self._members[handle.emitter, member.room, member.id] = handle
            if member.private_id:
                self._private_ids[handle.emitter, member.room, member.private_id] = handle

    def _sweep(self, now: float) -> None:
        self._swept_at = now
        crowded = len(self._handles) >= self._most_handles
        for handle in list(self._handles.values()):
            silence = now - handle.last_heard
            if silence < _DISORDER_SECONDS:
                continue
            self._measures.end(handle, list(handle.media), now)
            nameless = handle.member is None and handle.subscription is None
            if nameless or crowded or silence > _SILENT_MEMBER_SECONDS:
                self._seat(handle, None)
                del self._handles[handle.id]
                self._subscribe(handle, None)
                _leave(self._sessions, handle.session, handle)


def _leave(groups: dict[_Key, set[Handle]], key: _Key, handle: Handle) -> None:
    groups[key].remove(handle)
    if not groups[key]:
        del groups[key]
