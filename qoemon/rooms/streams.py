"""Streams: their beginning, the tracks that join them, and their end."""

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator
from operator import attrgetter

from qoemon.inputs import Described
from qoemon.ledger import AUDIO, SIDE, VIDEO, Host, Registry, Track
from qoemon.people import Stream
from qoemon.rooms import guess
from qoemon.rooms.arrivals import Arrivals
from qoemon.rooms.calls import Calls
from qoemon.rooms.classify import is_fit_for_a_stream, set_aside
from qoemon.rooms.described import DescribedTracks, are_kept_apart, withdraw_guessed_feeds
from qoemon.rooms.descriptions import Descriptions
from qoemon.rooms.schedule import Schedule, first_open_window, stale_streams
from qoemon.rooms.state import StreamState, feed_of, placement_of, put_in, state_of, upstream_of
from qoemon.windows import WINDOW_SECONDS

MOST_FOUND_GATEWAYS = 64
MOST_TRACKS_OF_A_STREAM = 32
_PARTNER_WAIT_SECONDS = 3.0
_YOUNG_SECONDS = 20.0
_FEW_PLACES = 4
AT_ONCE = 200
"""Tracks between two pauses, in which a daemon can read its sockets."""


class Streams:
    def __init__(
        self,
        registry: Registry,
        descriptions: Descriptions,
        calls: Calls,
    ) -> None:
        self.live: dict[StreamState, None] = {}
        self.schedule = Schedule()
        self.introduced = 0
        """How many of those have an id and a call."""
        self.unadmitted: dict[StreamState, None] = {}
        """Those of them of which `Shedding` has yet to say whether there is room."""
        self.described = DescribedTracks(registry)
        self._registry, self._descriptions = registry, descriptions
        self._calls = calls
        self._places: dict[Hashable, list[Track]] = {}
        self.arrivals = Arrivals(self._places)
        self._unsettled: dict[Hashable, None] = {}
        self._young: dict[Track, float] = {}
        """Each with when it got its stream."""
        self._replaced: dict[Track, Track] = {}
        """Tracks that are thought to have taken over from one that has not yet expired."""
        self._viewers: dict[Track, set[int]] = {}
        self._unjoinable: dict[Track, bool] = {}
        """Each with whether it is left to the capture."""
        self._ended: list[Stream] = []
        self._free_rows: list[int] = []
        self._rows = itertools.count()
        self._found_gateways = 0

    def take_ended(self) -> list[Stream]:
        ended, self._ended = self._ended, []
        self._free_rows += [stream.row for stream in ended]
        return ended

    def leave(self, track: Track, time: float) -> None:
        """A described track has ended, and so has the copy of it that its gateway forwards."""
        for each in filter(None, (track, self.described.copy_of(track))):
            each.leave(min(track.heard_at, time))

    def describe(self, fact: Described) -> None:
        if (moved := self.described.describe(self._calls.completed(fact), self.live)) is not None:
            self.detach(moved)

    def add_gateways(self, hosts: Iterable[Host]) -> None:
        if new := [host for host in hosts if not host.is_gateway]:
            self._registry.add_gateways(new)
            for state in self.live:
                state.stale = True

    def settle(self, now: float) -> Iterator[None]:
        """Places the tracks that have become fit for a stream, or of which more is now known."""
        self._young = {t: at for t, at in self._young.items() if _may_yet_join(t, now - at)}
        # Reports tell more of a track only every few seconds.
        has_reports = now % WINDOW_SECONDS < 1
        young = (track for track in self._young if track.rtp or has_reports)
        self._unsettled |= dict.fromkeys(placement_of(track).place for track in young)
        self._part_resumed()
        new: dict[Track, None] = {}
        changed = self.arrivals.let_through(self._registry.take_changed(), new)
        for count, track in enumerate(changed, 1):
            if track and track.number and not track.is_shed and self._place(track, now):
                new[track] = None
            if count % AT_ONCE == 0:
                yield
        self._young |= dict.fromkeys(new, now)
        unsettled, self._unsettled = self._unsettled, {}
        groups = [self._places[place] for place in unsettled if place in self._places]
        if groups and len(self._places) <= _FEW_PLACES:
            # On a mirror port, one track of a lone call may lack the name that the other has.
            lone = [t for tracks in self._places.values() for t in tracks if _is_mirrored(t)]
            groups += [lone] if len({track.transport.scope for track in lone}) == 1 else []
        # Uplinks go first, since their downlinks pair as they do.
        for count, tracks in enumerate(
            sorted(groups, key=lambda tracks: bool(feed_of(tracks[0]))), 1
        ):
            if len(tracks) > 1:
                self._regroup(tracks)
            if count % AT_ONCE == 0:
                yield
        if new and not all(self._unjoinable.values()):
            self._leave_to_capture()

    def _leave_to_capture(self) -> None:
        """A capture sees more of a call than statistics that name neither people nor packets."""
        if any(_is_only_captured(state) for state in self.live):
            for track in self._unjoinable:
                self._unjoinable[track] = True
                self.detach(track)

    def _place(self, track: Track, now: float) -> bool:
        """Says whether the track has just got a stream."""
        if (fact := track.described) is not None:
            # Janus tells of SSRCs and of the room only as a call begins.
            if fact.ssrc is not None or fact.ice_user is not None or not fact.trusted:
                self._unjoinable.pop(track, None)
            elif self._unjoinable.get(track):
                return False
            elif fact.room is None:
                self._unjoinable[track] = False
        elif (rtp := track.rtp) and rtp.shape and track.ssrc in self.described.repairs:
            # After an outage, a run of retransmissions has the shape of a video.
            set_aside(track, rtp, rtp.shape)
        role, fit = track.role, is_fit_for_a_stream(track, self._descriptions)
        self._calls.identify(track)
        if track.role == SIDE:
            self.detach(track)
        if track.placement is not None and (placement := placement_of(track)).has_new_sender:
            placement.has_new_sender = False
            self._place_again(list(placement.state.tracks if placement.state else ()))
        if not (fit or track.role == SIDE) or not self._registry.prove(track) or track.role == SIDE:
            return False
        if (state := state_of(track)) is not None:
            state.stale, state.has_packets = True, state.has_packets or track.rtp is not None
            others = [each for each in state.tracks if each is not track and not each.stats]
            guessed = others and len(others) == len(state.tracks) - 1 and not track.stats
            if guessed and (role != track.role or any(guess.contradict(track, t) for t in others)):
                self.detach(track)
        if new := not track.has_stream:
            self._begin(track, now)
        self.described.note_placed(track)
        for other in self.described.same_stream(track) if self.described.numbers else ():
            captured = track if track.stats is None else other
            if captured.stats is None and are_kept_apart(state_of(track), state_of(other)):
                # A guess had put it in the wrong stream.
                self.detach(captured)
                self._begin(captured, now)
                self._move(captured, guess.place_of(captured))
            self._join(other, track)
        if track.stats is None:
            self._move(track, guess.place_of(track))
            self._follow(track, new)
        return new

    def _follow(self, track: Track, new: bool) -> None:
        """Learns what it can from the legs before and beside a track's."""
        transport, feed = track.transport, feed_of(track)
        if not (feed or track.rtp):
            return
        upstream = upstream_of(track) or (feed and feed[0])
        # A plain relay may as well be a phone, or a probe's own loop.
        shows_gateway = upstream and (
            transport.encrypted or upstream.transport.encrypted or transport.is_browser
        )
        unknown = not transport.source.is_gateway and transport.source is not transport.destination
        if shows_gateway and unknown and self._found_gateways < MOST_FOUND_GATEWAYS:
            self._found_gateways += 1
            self.add_gateways([transport.source])
        rtp = upstream.rtp if upstream and upstream.number and track.role == VIDEO else None
        if upstream and rtp and rtp.advanced_at < rtp.first_at + _YOUNG_SECONDS:
            self._viewers.setdefault(upstream, set()).add(transport.number)
        legs = self._registry.first_legs(transport.scope, track.ssrc) if new else []
        for other in guess.moved_from(track, legs):
            self._join(other, track)

    def _move(self, track: Track, place: Hashable) -> None:
        own = placement_of(track)
        if own.place is not None:
            self._unsettled[own.place] = None
            if place == own.place:
                return
            self._places[own.place].remove(track)
            if not self._places[own.place]:
                del self._places[own.place]
        own.place = place
        if place is not None:
            self._places.setdefault(place, []).append(track)
            self._unsettled[place] = None

    def _regroup(self, tracks: list[Track]) -> None:
        for one, other in guess.find_layers_and_successors(tracks, self._young, self._viewers):
            if one.rtp is not None and guess.succeeds(other, one):
                self._replaced[other] = one
            self._join(one, other)
        for one, other in (
            list(guess.find_same_uplink(tracks)) if tracks[0].transport.addressed else ()
        ):
            self._join(one, other)
            # Silent audio that was only thought to be this publisher's gives way.
            tracks_here = state.tracks if (state := state_of(one)) else []
            audios = [each for each in tracks_here if each.rtp and each.role == AUDIO]
            if any(feed_of(each) for each in audios):
                self._place_again([each for each in audios if not feed_of(each)])
        alone = {it: t for t in tracks if (it := state_of(t)) and it.lone_role()}
        for one, other in list(guess.find_pairs(list(alone.values()))):
            self._join(one, other)

    def _part_resumed(self) -> None:
        """A screen that was shared while the camera was off is no successor once both flow."""
        self._replaced = {
            new: old
            for new, old in self._replaced.items()
            if new.has_stream and state_of(new) is state_of(old)
        }
        if parted := {new for new, old in self._replaced.items() if guess.has_resumed(old, new)}:
            tracks = [track for state in self.live for track in state.tracks]
            self._place_again([t for t in tracks if t in parted or upstream_of(t) in parted])

    def _place_again(self, tracks: list[Track]) -> None:
        for track in tracks:
            self.detach(track)
            self._registry.touch(track)

    def _begin(self, track: Track, now: float) -> None:
        state = StreamState()
        put_in(track, state)
        state.tracks, self.live[state] = [track], None
        self.schedule.add(state, first_open_window(track, now))
        state.has_packets = track.rtp is not None
        # Reports of a call's audio and video come seconds apart; packets come together.
        if (track.rtp is None and track.stats is None) or guess.awaits_link(track):
            state.held_until = now + _PARTNER_WAIT_SECONDS

    def _join(self, one: Track, other: Track) -> None:
        """Makes one stream of their two. One that has been scored keeps its id."""
        kept, gone = state_of(one), state_of(other)
        if kept is None or gone is None or kept is gone:
            return
        if one.stats is None and other.stats is None and are_kept_apart(kept, gone):
            return
        if len(kept.tracks) + len(gone.tracks) > MOST_TRACKS_OF_A_STREAM:
            return
        if kept.stream is None and gone.stream is not None:
            kept, gone = gone, kept
        if kept.fresh and gone.next_end < kept.next_end:
            kept.close_next_at(gone.next_end)
        for track in gone.tracks:
            put_in(track, kept)
            track.share_names(kept.tracks[0])
        kept.tracks, kept.has_packets = (
            kept.tracks + gone.tracks,
            kept.has_packets or gone.has_packets,
        )
        kept.stale, kept.held_until = True, -math.inf
        self._end(gone)

    def detach(self, track: Track) -> None:
        self._move(track, None)
        if (state := state_of(track)) is not None:
            put_in(track, None)
            state.stale = True
            state.tracks.remove(track)
            if not state.tracks:
                self._end(state)

    def _end(self, state: StreamState) -> None:
        del self.live[state]
        state.tracks, state.next_end, state.calendar = [], math.inf, None
        self._calls.forget(state)
        if state.stream is not None:
            self._ended.append(state.stream)
            self.introduced -= 1
            self.unadmitted.pop(state, None)

    def remove(self, track: Track) -> None:
        self.detach(track)
        self._unjoinable.pop(track, None)
        self._viewers.pop(track, None)
        self.described.forget(track)
        self._registry.remove(track)

    def introduce(self, states: list[StreamState], end: float, now: float) -> Iterator[None]:
        """Looks up the calls and the people of streams whose windows are due."""
        while stale := stale_streams(states, end, now):
            stale.sort(key=attrgetter("serial"))
            for state in stale if self.described.numbers else ():
                withdraw_guessed_feeds(state)
            stale.sort(key=lambda state: state.upstream() is not None)
            for count, state in enumerate(stale, 1):
                if state.stream is None:
                    state.row = self._free_rows.pop() if self._free_rows else next(self._rows)
                    self.introduced, self.unadmitted[state] = self.introduced + 1, None
                self._calls.refresh(state)
                if count % AT_ONCE == 0:
                    yield


def _may_yet_join(track: Track, age_seconds: float) -> bool:
    """Whether it may find its stream though nothing marks it as changed."""
    if (state := state_of(track)) is None or not state.lone_role():
        return False
    if track.role == VIDEO and not feed_of(track):  # loss can hide for a while that it is a layer
        return age_seconds < _YOUNG_SECONDS
    # Its uplink, or its partner's, may have yet to be found.
    return (
        track.rtp is not None
        and bool(feed_of(track) or guess.is_among_senders(track))
        and age_seconds < _PARTNER_WAIT_SECONDS
    )


def _is_only_captured(state: StreamState) -> bool:
    return all(
        t.stats is None and t.transport.addressed and t.transport.encrypted for t in state.tracks
    )


def _is_mirrored(track: Track) -> bool:
    return not track.transport.addressed and track.origin.viewer is None
