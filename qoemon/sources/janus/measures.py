"""Hands each medium's intervals to the tracker, under the stream that it belongs to."""

import itertools
from collections.abc import Mapping

from qoemon.counters import Counters
from qoemon.sources.janus.handle import Handle, Medium
from qoemon.sources.janus.ledger import DownlinkLedger, Interval, Ledger, UplinkLedger
from qoemon.sources.janus.timeline import Timeline
from qoemon.tracking.origin import Direction, GatewayStats, Origin, Owner
from qoemon.tracking.tracker import Tracker
from qoemon.wire.janus import MOST_MIDS, Counts, Feed, Id, Stats

SOURCE = "janus"
STALE_SECONDS = 30.0
_MUTED_SECONDS = 10.0
_DIRECTIONS: tuple[Direction, Direction] = ("uplink", "downlink")
_LAYER_PATIENCE = 1.5
"""In intervals: how long a simulcast layer may be silent before a lower one is scored."""


class Measures:
    def __init__(
        self,
        tracker: Tracker,
        counters: Counters,
        most_media: int,
        members: Mapping[tuple[str, Id, Id], Handle],
        private_ids: Mapping[tuple[str, Id, int], Handle],
    ) -> None:
        self._tracker = tracker
        self._counters = counters
        self._room_for_media = most_media
        self._members = members
        self._private_ids = private_ids
        self._owner_numbers = itertools.count(1)

    def add(
        self, handle: Handle, stats: Stats, stamp: float, timeline: Timeline, now: float
    ) -> None:
        for direction, counts in zip(_DIRECTIONS, (stats.uplink, stats.downlink), strict=True):
            medium = self._medium(handle, stats, direction, stamp) if counts.packets else None
            if medium is None:
                continue
            handle.began_stamp = min(handle.began_stamp, stamp)
            ledger = medium.uplinks.get(stats.layer) if direction == "uplink" else medium.downlink
            if ledger is not None and ledger.went_back_in_time(counts, stamp):
                timeline.restart(stamp, now)
                handle.began_stamp = handle.subscription_stamp = handle.remapped_stamp = stamp
            elif ledger is not None and stamp <= ledger.stamp:
                continue
            elif ledger is not None and ledger.continues(counts, stamp):
                interval, end = self._interval(handle, stats, ledger, stamp), timeline.place(stamp)
                if end < now - STALE_SECONDS:
                    self._counters.drops["janus_stale_events"] += 1
                elif counts.reported and _is_top_layer(medium, stats.layer, interval, end):
                    self._report(handle, medium, stats, direction, counts, interval, end)
                continue
            if direction == "uplink":
                medium.uplinks[stats.layer] = UplinkLedger(counts, stamp)
            else:
                medium.downlink = DownlinkLedger(counts, stamp)

    def follow_subscription(self, handle: Handle, stamp: float, now: float) -> None:
        """Ends the media that now carry another publisher, or none."""
        moved = [
            mid
            for (mid, direction), medium in handle.media.items()
            if direction == "downlink" and medium.origin and medium.feed != _feed_id(handle, mid)
        ]
        self.end_feeds(handle, moved, stamp, now)

    def end_feeds(self, handle: Handle, mids: list[str], stamp: float, now: float) -> None:
        if mids:
            handle.remapped_stamp = max(handle.remapped_stamp, stamp)
            self.end(handle, [(mid, "downlink") for mid in mids], now)

    def end(self, handle: Handle, keys: list[tuple[str, Direction]], now: float) -> None:
        """Forgets these media, and ends each stream that they leave empty."""
        gone = [handle.media.pop(key) for key in keys if key in handle.media]
        self._room_for_media += len(gone)
        kept = {medium.origin.scope for medium in handle.media.values() if medium.origin}
        for medium in gone:
            if medium.origin is not None and medium.origin.scope not in kept:
                self._tracker.end_owner(medium.origin, now)

    def _medium(
        self, handle: Handle, stats: Stats, direction: Direction, stamp: float
    ) -> Medium | None:
        medium = handle.media.get((stats.mid, direction))
        if medium is None and stamp > handle.remapped_stamp:
            if self._room_for_media <= 0 or len(handle.media) >= MOST_MIDS:
                self._counters.drops["janus_too_many_media"] += 1
                return None
            self._room_for_media -= 1
            medium = handle.media[stats.mid, direction] = Medium(stats.kind)
        return medium

    def _interval(self, handle: Handle, stats: Stats, ledger: Ledger, stamp: float) -> Interval:
        if isinstance(ledger, UplinkLedger):
            return ledger.add(stats.uplink, stamp)
        assert isinstance(ledger, DownlinkLedger)
        upstream = None
        if handle.subscription and (feed := _feed(handle, stats.mid)):
            publisher = self._members.get((handle.emitter, handle.subscription.room, feed.id))
            upstream = publisher.media.get((feed.mid or "", "uplink")) if publisher else None
        counts_repairs = stats.kind == "audio" or stats.mid in handle.mids_without_rtx
        loss_ratio = upstream.loss_ratio if upstream else 0.0
        return ledger.add(stats.downlink, stamp, counts_repairs, loss_ratio)

    def _report(
        self,
        handle: Handle,
        medium: Medium,
        stats: Stats,
        direction: Direction,
        counts: Counts,
        interval: Interval,
        end: float,
    ) -> None:
        # Janus goes on counting a medium that has stopped, whose track should then fall idle.
        if end - medium.flowed_at > _MUTED_SECONDS:
            return
        medium.loss_ratio = interval.lost / max(interval.expected, 1)
        medium.damaged_at = end if interval.lost else medium.damaged_at
        medium.origin = self._origin(handle, medium, stats.mid, direction)
        self._tracker.add_stats(
            GatewayStats(
                medium.origin,
                track=stats.mid,
                kind=medium.kind,
                start=end - interval.seconds,
                end=end,
                packets_expected=interval.expected,
                packets_lost=interval.lost,
                payload_bytes_per_packet=interval.payload_bytes_per_packet,
                codec=stats.codec,
                ssrc=handle.ssrcs.get((stats.mid, direction)),
                jitter_seconds=counts.jitter_seconds,
                rtt_seconds=counts.rtt_seconds,
                estimated=interval.estimated,
            )
        )

    def _origin(self, handle: Handle, medium: Medium, mid: str, direction: Direction) -> Origin:
        """Names may come late, so they are looked up each time. The key never changes."""
        if medium.owner_key is None:
            medium.feed = _feed_id(handle, mid) if direction == "downlink" else None
            keys = (
                other.owner_key
                for (_, way), other in handle.media.items()
                if (way, other.feed) == (direction, medium.feed)
            )
            fresh = f"{handle.id}/{next(self._owner_numbers)}"
            medium.owner_key = next(filter(None, keys), fresh)
        room, name = (handle.member.room, _name(handle)) if handle.member else (None, None)
        if direction == "downlink" and (subscription := handle.subscription) is not None:
            room, feed = subscription.room, _feed(handle, mid)
            viewer = self._private_ids.get((handle.emitter, room, subscription.private_id or 0))
            name = _name(viewer) if viewer else None
            if feed is not None:
                name = f"{feed.name or feed.id} to {name or 'a viewer'}"
        owner = Owner(medium.owner_key, direction, None if room is None else str(room), name)
        return Origin(SOURCE, addressed=False, owner=owner)


def _is_top_layer(medium: Medium, layer: int, interval: Interval, end: float) -> bool:
    silence = end - medium.flowed_at
    takes_over = layer >= medium.layer or silence > _LAYER_PATIENCE * interval.seconds
    if interval.expected and takes_over:
        medium.layer, medium.flowed_at = layer, end
    return layer == medium.layer


def _feed(handle: Handle, mid: str) -> Feed | None:
    return handle.subscription.feeds.get(mid) if handle.subscription else None


def _feed_id(handle: Handle, mid: str) -> Id | None:
    feed = _feed(handle, mid)
    return feed.id if feed else None


def _name(handle: Handle) -> str | None:
    return (handle.member.name or str(handle.member.id)) if handle.member else None
