"""Finds the track that a packet or a report belongs to, and keeps the tables bounded.

RTP, sender reports and receiver reports of one track may each have ports of their own, and a
relay repeats an SSRC on several legs. So the first of each is matched to the nearest leg that
still lacks one, and the choice is remembered as a route.
"""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Hashable

from qoemon.counters import Counters
from qoemon.tracking.origin import Origin
from qoemon.tracking.reports import ReceiverLog, SenderLog
from qoemon.tracking.track import Media, Track
from qoemon.wire.datagrams import Flow

MOST_LEGS_OF_AN_SSRC = 1024
_MOST_ROUTES = 16
_WEAK, _SAME_HOSTS = 1, 2


class Registry:
    def __init__(
        self, most_tracks: int, counters: Counters, on_remove: Callable[[Track], None]
    ) -> None:
        self.tracks: dict[int, Track] = {}
        self.routes: dict[Hashable, Track] = {}
        self.changed: dict[int, Track] = {}
        """Tracks that may now be fit for a stream, or pair differently."""
        self._by_owner: dict[str, dict[int, Track]] = {}
        self._by_ssrc: dict[tuple[str, int | None], list[Track]] = {}
        # One report makes a track, so a flood of them must push out only its own kind.
        self._unproven: OrderedDict[int, Track] = OrderedDict()
        self._numbers = itertools.count(1)
        self._most_tracks = most_tracks
        self._counters = counters
        self._on_remove = on_remove

    def bind_media(self, route: Hashable, origin: Origin, ssrc: int, media: Media) -> Track | None:
        free = [track for track in self._siblings(origin, ssrc) if track.media is None]
        track = _nearest(free, origin, media.leg, None, _SAME_HOSTS)
        track = track or self.create(origin, ssrc, media.first_time)
        if track is None or not self.prove(track):
            return None
        track.media = media
        return self.route(route, track)

    def bind_sender(
        self, route: Hashable, origin: Origin, ssrc: int, leg: Flow, call_id: str | None, now: float
    ) -> Track | None:
        siblings = self._siblings(origin, ssrc)
        free = [track for track in siblings if track.sender_leg is None]
        track = _nearest(free, origin, leg, call_id, _WEAK) or self.create(origin, ssrc, now)
        if track is None:
            return None
        track.sender, track.sender_leg = SenderLog(), leg
        for sibling in free:
            sibling.sender = sibling.sender or track.sender
        return self.route(route, track)

    def bind_receiver(
        self,
        route: Hashable,
        origin: Origin,
        ssrc: int,
        leg: Flow,
        call_id: str | None,
        reporter: tuple[int, str | None],
        now: float,
    ) -> Track | None:
        siblings = self._siblings(origin, ssrc)
        track = next((t for t in siblings if _hears_from(t, origin, leg, reporter)), None)
        if track is None:
            free = [track for track in siblings if track.receiver is None]
            track = _nearest(free, origin, leg, call_id, _WEAK) or self.create(origin, ssrc, now)
            if track is None:
                return None
            track.receiver, track.receiver_leg = ReceiverLog(), leg
        track.receiver_ssrc = reporter[0]
        track.receiver_cname = reporter[1] or track.receiver_cname
        return self.route(route, track)

    def sent_along(self, origin: Origin, ssrc: int, leg: Flow, call_id: str | None) -> list[Track]:
        """The tracks that a sender's own word, such as its CNAME or BYE, is about."""
        siblings = self._siblings(origin, ssrc)
        nearest = _nearest(siblings, origin, leg, call_id, _WEAK)
        if nearest is None:
            return []
        if not origin.addressed:
            return list(siblings)
        return [t for t in siblings if t is nearest or (t.sender and t.sender is nearest.sender)]

    def create(self, origin: Origin, ssrc: int | None, now: float) -> Track | None:
        if len(self._unproven) >= self._most_tracks:
            self.remove(next(iter(self._unproven.values())))
            self._counters.drops["too_many_new_tracks"] += 1
        siblings = self._by_ssrc.setdefault((origin.scope, ssrc), [])
        if len(siblings) >= MOST_LEGS_OF_AN_SSRC:
            self._counters.drops["too_many_legs"] += 1
            return None
        track = Track(next(self._numbers), origin, ssrc, now)
        if siblings and ssrc is not None:
            self._reconsider(siblings)
            # One sender's reports serve each of its receivers, until their legs show their own.
            track.sender, track.cname = siblings[-1].sender, siblings[-1].cname
        siblings.append(track)
        if origin.owner is not None:
            self._by_owner.setdefault(origin.scope, {})[track.number] = track
        self.tracks[track.number] = self._unproven[track.number] = track
        return track

    def prove(self, track: Track) -> bool:
        """Counts a track as real, so that nothing pushes it out. False if there is no room."""
        if track.number in self._unproven:
            if len(self.tracks) - len(self._unproven) >= self._most_tracks:
                self._counters.drops["too_many_tracks"] += 1
                return False
            del self._unproven[track.number]
        return True

    def route(self, route: Hashable, track: Track) -> Track:
        if len(track.routes) < _MOST_ROUTES:
            self.routes[route] = track
            track.routes.append(route)
        return track

    def remove(self, track: Track) -> None:
        del self.tracks[track.number]
        self._unproven.pop(track.number, None)
        for route in track.routes:
            if self.routes.get(route) is track:
                del self.routes[route]
        key = (track.origin.scope, track.ssrc)
        self._by_ssrc[key].remove(track)
        if not self._by_ssrc[key]:
            del self._by_ssrc[key]
        if (owned := self._by_owner.get(track.origin.scope)) is not None:
            del owned[track.number]
            if not owned:
                del self._by_owner[track.origin.scope]
        self.changed.pop(track.number, None)
        self._on_remove(track)

    def owned_by(self, origin: Origin) -> list[Track]:
        return list(self._by_owner.get(origin.scope, {}).values())

    def _siblings(self, origin: Origin, ssrc: int) -> list[Track]:
        return self._by_ssrc.get((origin.scope, ssrc), [])

    def _reconsider(self, siblings: list[Track]) -> None:
        """A new leg may be the true home of reports that went to RTP between other hosts."""
        for track in siblings:
            leg = track.receiver_leg
            if track.origin.addressed and track.media and leg and leg.hosts != track.leg.hosts:
                for route in track.routes:
                    if isinstance(route, tuple):
                        self.routes.pop(route, None)
                track.routes = [route for route in track.routes if not isinstance(route, tuple)]
                track.receiver = track.receiver_leg = track.sender_leg = None


def _hears_from(track: Track, origin: Origin, leg: Flow, reporter: tuple[int, str | None]) -> bool:
    """Whether the track already has this receiver's reports, perhaps under another of its SSRCs."""
    ssrc, cname = reporter
    if track.receiver is None:
        return False
    if cname and track.receiver_cname:
        return cname == track.receiver_cname and (leg == track.receiver_leg or not origin.addressed)
    return leg == track.receiver_leg if origin.addressed else ssrc == track.receiver_ssrc


def _nearest(
    tracks: list[Track], origin: Origin, leg: Flow, call_id: str | None, least: int
) -> Track | None:
    if not origin.addressed:
        return tracks[0] if tracks else None
    scored = [(_nearness(track, leg, call_id), track) for track in tracks]
    score, track = max(scored, key=lambda pair: pair[0], default=(0, None))
    return track if score >= least else None


def _nearness(track: Track, leg: Flow, call_id: str | None) -> int:
    known = track.leg
    if known.hosts == leg.hosts:
        apart = (known.source_port - leg.source_port, known.destination_port - leg.destination_port)
        return _SAME_HOSTS + sum(max(0, 2 - abs(distance)) for distance in apart)
    if call_id and track.call_id:
        return _WEAK if call_id == track.call_id else 0
    return _WEAK if set(known.hosts) & set(leg.hosts) else 0
