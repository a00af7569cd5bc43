"""Streams: their beginning, the tracks that join them, and their end."""

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator

from qoemon.counters import Counters
from qoemon.inputs import Described
from qoemon.ledger import SIDE, VIDEO, Bundle, Host, Registry, Track, stale_bundles, upstream_of
from qoemon.people import Stream
from qoemon.rooms import guess
from qoemon.rooms.calls import Calls
from qoemon.rooms.classify import is_fit_for_a_stream
from qoemon.rooms.descriptions import Descriptions
from qoemon.rooms.told import ToldTracks

MOST_FOUND_GATEWAYS = 64
MOST_TRACKS_OF_A_STREAM = 32
_PARTNER_WAIT_SECONDS = 3.0
_YOUNG_SECONDS = 20.0
_FEW_PLACES = 4
_AT_ONCE = 200
"""Tracks between two pauses, in which a daemon can read its sockets."""


class Streams:
    def __init__(
        self,
        registry: Registry,
        descriptions: Descriptions,
        most_streams: int,
        calls: Calls,
        counters: Counters,
    ) -> None:
        self.live: dict[Bundle, None] = {}
        self.told = ToldTracks(registry)
        self._registry, self._descriptions = registry, descriptions
        self._most_streams, self._counters = most_streams, counters
        self._calls = calls
        self._places: dict[Hashable, list[Track]] = {}
        self._unsettled: dict[Hashable, None] = {}
        self._young: dict[Track, float] = {}
        self._refused: list[Track] = []
        self._ended: list[Stream] = []
        self._free_rows: list[int] = []
        self._rows = itertools.count()
        self._found_gateways = 0

    def take_ended(self) -> list[Stream]:
        ended, self._ended = self._ended, []
        self._free_rows += [stream.row for stream in ended]
        return ended

    def describe(self, fact: Described) -> None:
        if (moved := self.told.describe(self._calls.completed(fact), self.live)) is not None:
            self.detach(moved)

    def add_gateways(self, hosts: Iterable[Host]) -> None:
        if new := [host for host in hosts if not host.is_gateway]:
            for host in new:
                host.is_gateway = True
            for lane in filter(None, self._registry.lanes):
                lane.orient()
            for bundle in self.live:
                bundle.stale = True

    def retry_refused(self) -> None:
        for track in self._refused:
            self._registry.touch(track)
        self._refused = []

    def settle(self, now: float) -> Iterator[None]:
        """Places the tracks that have become fit for a stream, or of which more is now known."""
        # Loss can hide for a while that a video is a layer of another.
        self._young = {t: at for t, at in self._young.items() if at > now and _is_lone_video(t)}
        self._unsettled |= dict.fromkeys(track.place for track in self._young)
        new: dict[Track, None] = {}
        for count, track in enumerate(self._registry.take_changed(), 1):
            if track.number and self._place(track, now):
                new[track] = None
            if count % _AT_ONCE == 0:
                yield
        self._young |= dict.fromkeys(new, now + _YOUNG_SECONDS)
        unsettled, self._unsettled = self._unsettled, {}
        groups = [self._places[place] for place in unsettled if place in self._places]
        if groups and len(self._places) <= _FEW_PLACES:
            # On a mirror port, one track of a lone call may lack the name that the other has.
            lone = [t for tracks in self._places.values() for t in tracks if _is_mirrored(t)]
            groups += [lone] if len({track.lane.scope for track in lone}) == 1 else []
        # Uplinks go first, since their downlinks pair as they do.
        for count, tracks in enumerate(sorted(groups, key=lambda tracks: bool(tracks[0].feed)), 1):
            if len(tracks) > 1:
                self._regroup(tracks)
            if count % _AT_ONCE == 0:
                yield
        for track in reversed(new):
            if len(self.live) > self._most_streams and track.bundle is not None:
                self._refuse(track.bundle, new)

    def _refuse(self, bundle: Bundle, new: dict[Track, None]) -> None:
        if bundle.stream is None and all(track in new for track in bundle.tracks):
            self._counters.drops["too_many_streams"] += 1
            self._refused += bundle.tracks
            for track in list(bundle.tracks):
                self.detach(track)

    def _place(self, track: Track, now: float) -> bool:
        """Says whether the track has just got a stream."""
        role, fit = track.role, is_fit_for_a_stream(track, self._descriptions)
        if track.role == SIDE:
            self.detach(track)
        for each in list(track.bundle.tracks) if track.has_new_sender and track.bundle else ():
            self.detach(each)
            self._registry.touch(each)
        track.has_new_sender = False
        if not (fit or track.role == SIDE) or not self._registry.prove(track) or track.role == SIDE:
            return False
        if (bundle := track.bundle) is not None:
            bundle.stale = True
            others = [each for each in bundle.tracks if each is not track and not each.told]
            guessed = others and len(others) == len(bundle.tracks) - 1 and not track.told
            if guessed and (role != track.role or any(guess.contradict(track, t) for t in others)):
                self.detach(track)
        if new := track.bundle is None:
            self._begin(track, now)
        self.told.note_placed(track)
        for other in self.told.same_stream(track):
            self._join(other, track)
        if track.told is None:
            self._move(track, guess.place_of(track))
            self._follow(track, new)
        return new

    def _follow(self, track: Track, new: bool) -> None:
        """Learns what it can from the legs before and beside a track's."""
        lane, upstream = track.lane, upstream_of(track) or (track.feed and track.feed[0])
        # A plain relay may as well be a phone, or a probe's own loop.
        shows_gateway = upstream and (lane.encrypted or upstream.lane.encrypted or lane.is_browser)
        unknown = not lane.source.is_gateway and lane.source is not lane.destination
        if shows_gateway and unknown and self._found_gateways < MOST_FOUND_GATEWAYS:
            self._found_gateways += 1
            self.add_gateways([lane.source])
        legs = self._registry.first_legs(lane.scope, track.ssrc) if new else []
        for other in guess.moved_from(track, legs):
            self._join(other, track)

    def _move(self, track: Track, place: Hashable) -> None:
        if track.place is not None:
            self._unsettled[track.place] = None
            if place == track.place:
                return
            self._places[track.place].remove(track)
            if not self._places[track.place]:
                del self._places[track.place]
        track.place = place
        if place is not None:
            self._places.setdefault(place, []).append(track)
            self._unsettled[place] = None

    def _regroup(self, tracks: list[Track]) -> None:
        for one, other in guess.find_kin(tracks, self._young):
            self._join(one, other)
        alone = {t.bundle: t for t in tracks if t.bundle is not None and t.bundle.lone_role()}
        for one, other in list(guess.find_pairs(list(alone.values()))):
            self._join(one, other)

    def _begin(self, track: Track, now: float) -> None:
        bundle = track.bundle = Bundle()
        bundle.tracks, self.live[bundle] = [track], None
        bundle.next_end = track.first_open_window(now)
        # Reports of a call's audio and video come seconds apart; packets come together.
        if track.packets is None and track.told is None:
            bundle.held_until = now + _PARTNER_WAIT_SECONDS

    def _join(self, one: Track, other: Track) -> None:
        """Makes one stream of their two. One that has been scored keeps its id."""
        kept, gone = one.bundle, other.bundle
        if kept is None or gone is None or kept is gone:
            return
        if len(kept.tracks) + len(gone.tracks) > MOST_TRACKS_OF_A_STREAM:
            return
        if kept.stream is None and gone.stream is not None:
            kept, gone = gone, kept
        if kept.fresh:
            kept.next_end = min(kept.next_end, gone.next_end)
        for track in gone.tracks:
            track.bundle = kept
            # Equal names become one object, which counts at a hundred thousand streams.
            for name in ("cname", "reporter_cname", "call_id"):
                if getattr(track, name) == (ours := getattr(kept.tracks[0], name)):
                    setattr(track, name, ours)
        kept.tracks += gone.tracks
        kept.stale, kept.held_until = True, -math.inf
        self._end(gone)

    def detach(self, track: Track) -> None:
        self._move(track, None)
        if (bundle := track.bundle) is not None:
            track.bundle, bundle.stale = None, True
            bundle.tracks.remove(track)
            if not bundle.tracks:
                self._end(bundle)

    def _end(self, bundle: Bundle) -> None:
        del self.live[bundle]
        bundle.tracks, bundle.next_end = [], math.inf
        self._calls.forget(bundle)
        if bundle.stream is not None:
            self._ended.append(bundle.stream)

    def remove(self, track: Track) -> None:
        self.detach(track)
        self.told.forget(track)
        self._registry.remove(track)

    def introduce(self, bundles: list[Bundle], end: float) -> Iterator[None]:
        """Looks up the calls and the people of streams whose windows are due."""
        while stale := stale_bundles(bundles, end):
            stale.sort(key=lambda bundle: bundle.upstream() is not None)
            for count, bundle in enumerate(stale, 1):
                if bundle.stream is None:
                    bundle.row = self._free_rows.pop() if self._free_rows else next(self._rows)
                self._calls.refresh(bundle)
                if count % _AT_ONCE == 0:
                    yield


def _is_lone_video(track: Track) -> bool:
    bundle = track.bundle
    return bundle is not None and not track.feed and bundle.lone_role() == VIDEO


def _is_mirrored(track: Track) -> bool:
    return not track.lane.addressed and track.origin.viewer is None
