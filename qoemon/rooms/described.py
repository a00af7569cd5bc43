"""Tracks that a gateway or a browser describes, and which other tracks are the same media."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from weakref import WeakValueDictionary

from qoemon.inputs import Described, Forwarded
from qoemon.ledger import Registry, Track
from qoemon.rooms.state import StreamState, placement_of, state_of, upstream_of

_MOST_COMPARED = 256


class _Feed(list[Track]):
    """The uplink tracks of one publication. It lasts while any track refers to it."""


class DescribedTracks:
    def __init__(self, registry: Registry) -> None:
        self.numbers: defaultdict[str, dict[int, int]] = defaultdict(dict)
        """By source, from its own numbers to the registry's."""
        self.repairs: dict[int, Track] = {}
        """By the SSRC that a gateway says carries their retransmissions."""
        self._registry = registry
        self._streams: dict[tuple[str, str], list[Track]] = {}
        self._feeds: WeakValueDictionary[Hashable, _Feed] = WeakValueDictionary()
        self._published: dict[Track, list[_Feed]] = {}
        self._by_ssrc: dict[int, list[Track]] | None = None
        """Of all placed tracks; None until anyone tells of an SSRC."""
        self._forwards: dict[tuple[str, int], Track] = {}
        self._forward_of: dict[Track, tuple[str, int]] = {}
        self._copies: dict[Track, Track] = {}

    def track(self, source: str, number: int) -> Track | None:
        return self._registry.tracks[self.numbers[source].get(number, 0)]

    def describe(self, fact: Described, placed: Iterable[StreamState]) -> Track | None:
        """Returns the track if it has just been told to be of another stream."""
        registry, track = self._registry, self.track(fact.source, fact.track)
        before = track and track.described
        if track is None:
            if (track := registry.create_described(fact.source, fact.time)) is None:
                return None
            self.numbers[fact.source][fact.track] = track.number
        else:
            self._unlist(track)
        if fact.ssrc is not None and self._by_ssrc is None:
            self._by_ssrc = {}
            for each in (each for state in placed for each in state.tracks):
                self.note_placed(each)
        track.describe(fact)
        self._streams.setdefault((fact.source, fact.stream), []).append(track)
        self._link(track, fact)
        self.repairs |= dict.fromkeys(fact.repair_ssrcs if fact.trusted else (), track)
        registry.touch(track)
        return track if before and before.stream != fact.stream else None

    def _link(self, track: Track, fact: Described) -> None:
        names: list[Hashable] = [fact.publication]
        names.append(fact.sender and (fact.server, fact.room, fact.sender.key, fact.screen))
        names.append(fact.ssrc and (fact.source, fact.room, fact.ssrc))
        feeds = [self._feeds.setdefault((fact.source, n), _Feed()) for n in filter(None, names)]
        if fact.direction == "downlink":
            placement_of(track).feed = feeds[0] if feeds else None
            return
        self._published[track] = feeds
        for feed in feeds:
            feed.append(track)

    def forward(self, fact: Forwarded) -> None:
        if (track := self.track(fact.source, fact.track)) is not None:
            key = self._forward_of[track] = fact.origin.source, fact.ssrc
            self._forwards[key] = track

    def copy_of(self, track: Track) -> Track | None:
        copy = self._copies.get(track)
        return copy if copy and copy.number else None

    def is_forward(self, track: Track) -> bool:
        return (track.origin.source, track.ssrc) in self._forwards

    def note_placed(self, track: Track) -> None:
        if self._by_ssrc is not None and track.ssrc >= 0:
            same = self._by_ssrc.setdefault(track.ssrc, [])
            if track not in same:
                same.append(track)

    def _unlist(self, track: Track) -> None:
        if self._by_ssrc and track in (same := self._by_ssrc.get(track.ssrc, [])):
            same.remove(track)
            if not same:
                del self._by_ssrc[track.ssrc]
        if (fact := track.described) is not None:
            (siblings := self._streams[fact.source, fact.stream]).remove(track)
            if not siblings:
                del self._streams[fact.source, fact.stream]
            for ssrc in fact.repair_ssrcs:
                if self.repairs.get(ssrc) is track:
                    del self.repairs[ssrc]
            for feed in self._published.pop(track, ()):
                feed.remove(track)

    def forget(self, track: Track) -> None:
        self._unlist(track)
        if (fact := track.described) is not None:
            del self.numbers[fact.source][fact.track]
            self._copies.pop(track, None)
            if self._forwards.get(key := self._forward_of.pop(track, ("", 0))) is track:
                del self._forwards[key]

    def same_stream(self, track: Track) -> Iterator[Track]:
        """Placed tracks that are told to be of its stream, or are its media by another way in."""
        if (fact := track.described) is not None:
            yield from self._streams[fact.source, fact.stream]
            # A forward's packets may be placed before the second reading of its original.
            yield from filter(None, [self.copy_of(track)])
        elif (original := self._forwards.get((track.origin.source, track.ssrc))) is not None:
            self._copies[original] = track
            yield original
        same = self._by_ssrc.get(track.ssrc, []) if self._by_ssrc else []
        for other in _sole_matches(track, same) if len(same) > 1 else ():
            if track in _sole_matches(other, same) and _may_join(track, other):
                yield other


def are_kept_apart(one: StreamState | None, other: StreamState | None) -> bool:
    """Whether a gateway says that they are two streams."""
    if one is None or other is None or one is other:
        return False
    names = {fact.source: fact.stream for fact in _gateway_facts(one)}
    return any(names.get(f.source, f.stream) != f.stream for f in _gateway_facts(other))


def withdraw_guessed_feeds(state: StreamState) -> None:
    """Of those that a gateway contradicts."""
    uplinks = [upstream_of(t) for t in state.tracks if t.described and t.described.trusted]
    for uplink in filter(None, uplinks):
        for track in state.tracks:
            guessed = upstream_of(track) if track.described is None else None
            if guessed and are_kept_apart(state_of(guessed), state_of(uplink)):
                placement_of(track).feed = None


def _gateway_facts(state: StreamState) -> list[Described]:
    return [
        t.described for t in state.tracks if t.described and t.described.trusted and not t.ended
    ]


def _ice_users(track: Track) -> list[str]:
    if track.described is not None:
        return [track.described.ice_user] if track.described.ice_user else []
    return track.transport.ice_users or []


def _is_trusted(track: Track) -> bool:
    return track.described is None or track.described.trusted


def _direction(track: Track) -> str:
    if track.described is not None:
        return track.described.direction
    transport = track.transport
    return (
        "uplink"
        if transport.ends_here
        else "downlink"
        if transport.source.is_gateway
        else "unknown"
    )


def _sole_matches(track: Track, same_ssrc: list[Track]) -> list[Track]:
    """Of each other way in, the one track that can be on this track's leg."""
    users, direction = _ice_users(track), _direction(track)
    found: defaultdict[str, list[Track]] = defaultdict(list)
    for other in same_ssrc if users else same_ssrc[:_MOST_COMPARED]:
        if other.origin.source == track.origin.source or not other.has_stream or other.ended:
            continue
        theirs, ways = _ice_users(other), {direction, _direction(other)}
        # Others may know an SSRC, so a browser must show the ICE user where one is known.
        asked = (users and (theirs or not _is_trusted(other))) or (
            theirs and not _is_trusted(track)
        )
        strangers = asked and not set(users) & set(theirs)
        if (track.stats or other.stats) and not strangers and ways != {"uplink", "downlink"}:
            found[other.origin.source].append(other)
    return [each[0] for each in found.values() if len(each) == 1]


def _stream_tracks(track: Track) -> list[Track]:
    return state.tracks if (state := state_of(track)) else [track]


def _may_join(one: Track, other: Track) -> bool:
    """A browser's word may add to a stream, but neither take over nor fuse other people's."""
    if _is_trusted(one) and _is_trusted(other):
        return True
    claims = [
        {
            each.origin.source: each.described.stream
            if each.described
            else each.transport.destination
            for each in _stream_tracks(track)
            if not each.ended
        }
        for track in (one, other)
    ]
    return all(claims[1].get(source, claim) == claim for source, claim in claims[0].items())
