"""Says which tracks are one stream, where no signalling does: layers, successors and pairs."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from operator import attrgetter, itemgetter
from typing import NamedTuple

from qoemon.ledger import AUDIO, VIDEO, Track
from qoemon.rooms.state import feed_of, state_of, upstream_of

Pairs = Iterator[tuple[Track, Track]]
Viewers = Mapping[Track, set[int]]
"""For an uplink, the numbers of the transports on which it was sent on in its first seconds."""
_NEIGHBOURING_PORTS = 4
_SUCCESSION_SECONDS, _OVERLAP_SECONDS = 3.0, 0.1
_FORWARDING_SECONDS = 0.01
_MOST_COMPARED = 8
_LAYER_FRAMES, _LAYER_RATIO = 8, 1.3
_FRAMES_UNTIL_LINKED, _LINKING_SECONDS = 24, 1.0
_TRACKS_OF_ONE_SENDER = 3  # audio, video and its retransmissions


def place_of(track: Track) -> Hashable:
    """Tracks of one stream have this in common."""
    transport = track.transport
    if transport.addressed:
        return transport.scope, transport.source.key, transport.destination.key
    if track.origin.viewer is not None:
        return transport.scope
    return track.cname or _reporter(track) or transport.scope


def _reporter(track: Track) -> Hashable:
    return track.reporter_cname or track.reporter


def _transport(track: Track) -> Hashable:
    return track.transport.addressed and track.transport.number


def _publisher(track: Track) -> Hashable:
    upstream = upstream_of(track)
    return upstream and (state_of(upstream), _reporter(track), track.transport.destination.key)


def _publisher_transport(track: Track) -> Hashable:
    upstream = upstream_of(track)
    return upstream and (upstream.transport.number, track.transport.number)


class _Clue(NamedTuple):
    """What tracks of one stream have in common. A false value is no clue."""

    value_of: Callable[[Track], Hashable]
    names_sender: bool = True
    """Then its audio may go with the largest of several videos."""
    needs_addresses: bool = False


# The surest comes first.
_CLUES = [
    _Clue(attrgetter("origin.viewer")),
    _Clue(lambda t: feed_of(t) and (_publisher(t), _transport(t)), False, needs_addresses=True),
    _Clue(_publisher_transport, needs_addresses=True),
    _Clue(lambda t: t.cname and (t.cname, t.transport.number), needs_addresses=True),
    _Clue(lambda t: t.cname and (reporter := _reporter(t)) and (t.cname, reporter)),
    _Clue(attrgetter("cname")),
    _Clue(attrgetter("call_id")),
    _Clue(_transport, needs_addresses=True),
    _Clue(_reporter, False),
    _Clue(lambda t: True, False),
]


def contradict(one: Track, other: Track) -> bool:
    if one.cname and other.cname and one.cname != other.cname:
        return True
    if one.reporter_cname and other.reporter_cname and one.reporter_cname != other.reporter_cname:
        return True
    if one.call_id and other.call_id and one.call_id != other.call_id:
        return True
    first, second = upstream_of(one), upstream_of(other)
    ours, theirs = first and state_of(first), second and state_of(second)
    if not (first and second and ours and theirs) or ours is theirs:
        return False
    # Their own streams may only have yet to be paired.
    apart = first.transport.source is not second.transport.source or first.role == second.role
    lone = [bool(each.lone_role()) for each in (ours, theirs)]
    return apart or not (any(lone) if first.transport is second.transport else all(lone))


def find_same_uplink(tracks: list[Track]) -> Pairs:
    """Pairs of downlink tracks that carry one stream to one viewer."""
    groups: defaultdict[Hashable, list[Track]] = defaultdict(list)
    for track in tracks:
        if feed_of(track) and _transport(track) and (upstream := upstream_of(track)):
            group = groups[state_of(upstream), track.transport]
            for other in group[-_MOST_COMPARED:]:
                if state_of(other) is not state_of(track) and not contradict(track, other):
                    (_, stopped), (began, _) = sorted((_span(track), _span(other)))
                    if track.role != other.role or stopped < began + _OVERLAP_SECONDS:
                        yield other, track
            group.append(track)


def find_layers_and_successors(
    tracks: list[Track], new: Container[Track], viewers: Viewers
) -> Pairs:
    """Pairs of a track, and a new one of the same role that is its layer or takes over from it."""
    groups: defaultdict[Hashable, list[Track]] = defaultdict(list)
    is_addressed = tracks[0].transport.addressed
    for track in tracks:
        if is_addressed and feed_of(track):
            continue
        if key := track.transport.number if is_addressed else track.origin.viewer or track.cname:
            groups[key, track.role, track.reporter_cname].append(track)
    for group in groups.values():
        for track in [each for each in group if each in new] if len(group) > 1 else ():
            for other in group[-_MOST_COMPARED:]:
                if other is track or state_of(other) is state_of(track) or contradict(track, other):
                    continue
                if succeeds(track, other) or _are_layers(track, other, len(group), viewers):
                    yield other, track


def _span(track: Track) -> tuple[float, float]:
    if track.rtp is not None:
        return track.rtp.first_at, track.rtp.advanced_at
    return (track.loss.began_at, track.loss.flowed_at) if track.loss else (0, 0)


def moved_from(track: Track, legs: list[Track]) -> Iterator[Track]:
    """Those whose very next packet it went on with, from or to a new address."""
    (began, until), transport = _span(track), track.transport
    earliest, latest = began - 0.1, min(began, until - 0.2)
    for other in legs if track.rtp else ():
        if not (other.rtp and earliest < other.rtp.advanced_at < latest):
            continue
        if (
            transport.source is other.transport.source
            or transport.destination is other.transport.destination
        ):
            yield other


def succeeds(track: Track, other: Track) -> bool:
    """Whether it began once the other had stopped, with a new SSRC."""
    (began, until), (_, stopped) = _span(track), _span(other)
    # Reports show a start and an end only to within their interval.
    slack = _SUCCESSION_SECONDS * (1 if track.rtp else 4)
    if track.rtp and track.transport.ends_here and track.transport.is_browser:
        slack = math.inf  # it is one person's, who may close a camera and open it again later
    named = track.cname is not None and track.cname == other.cname
    if not (track.rtp or (named and until - stopped > 8)):
        return False
    return -_OVERLAP_SECONDS < began - stopped < slack and until - stopped > 0.2


def has_resumed(track: Track, successor: Track) -> bool:
    """Whether it has flowed beside the track that was taken to have replaced it."""
    (_, flowed_at), (began, until) = _span(track), _span(successor)
    if track.rtp is None or flowed_at < began + 1:
        return False
    # A still screen flows anew with each frame.
    return until > min(flowed_at, track.rtp.flowing_since + 1) + 2 * _OVERLAP_SECONDS


def _are_layers(track: Track, other: Track, videos: int, viewers: Viewers) -> bool:
    """Simulcast layers differ in size. They show the same instants, and a viewer gets only one."""
    if track.role != VIDEO or feed_of(track) or feed_of(other) or track.transport.source.is_gateway:
        return False
    one, two = track.rtp, other.rtp
    if one is None or two is None:
        # Two may as well be a camera and a screen.
        same_ends = track.cname and _reporter(track) == _reporter(other)
        return bool(videos > 2 and same_ends and track.ssrc != other.ssrc and not (one or two))
    sizes = sorted((one.frames.mean_bytes, two.frames.mean_bytes))
    if one.payload_type != two.payload_type or sizes[1] < _LAYER_RATIO * sizes[0]:
        return False
    if abs(one.frames.began_at - two.frames.began_at) > 0.5:
        return False
    if (
        abs(one.first_at - two.first_at) < 1
        and min(one.frames.count, two.frames.count) > _FRAMES_UNTIL_LINKED
    ):
        ours, theirs = viewers.get(track, set()), viewers.get(other, set())
        if (ours or theirs) and not ours & theirs:
            return True
    slow, fast = sorted((one.frames, two.frames), key=lambda frames: -frames.usual_ticks)
    own, others = slow.recent()[1 : _LAYER_FRAMES + 1], fast.recent()
    own = [ticks - own[0] for ticks in own if own[0] - ticks < (others[0] - others[-1]) / 2]
    # Each layer's timestamps may start anywhere.
    instants = set(others)
    return len(own) > 1 and any(
        len(instants.intersection([start + ticks for ticks in own])) >= 0.85 * len(own)
        for start in others[:_LAYER_FRAMES]
    )


def is_among_senders(track: Track) -> bool:
    """Whether its transport may carry more than one person's media."""
    return not track.transport.ends_here and len(track.transport.media) > _TRACKS_OF_ONE_SENDER


def awaits_link(track: Track) -> bool:
    """Whether it is new audio among several senders' tracks, whose uplinks may soon be known."""
    if track.rtp is None or feed_of(track) or track.role != AUDIO:
        return False
    is_new = track.rtp.advanced_at < track.rtp.first_at + _LINKING_SECONDS
    return is_new and is_among_senders(track)


def find_pairs(alone: list[Track]) -> Pairs:
    """Pairs of video and audio. Where the evidence leaves a doubt, tracks stay alone."""
    alone = [track for track in alone if not awaits_link(track)]
    if len({track.role for track in alone}) < 2:
        return
    if len(alone) == 2:  # the usual case, which the last clue would settle if no other did
        yield from () if contradict(*alone) else [(alone[0], alone[1])]
        return
    is_addressed = alone[0].transport.addressed
    if pairs := is_addressed and list(_pairs_by_timing(alone)):
        yield from pairs
        taken = {track for pair in pairs for track in pair}
        alone = [track for track in alone if track not in taken]
    for clue, names_sender, needs_addresses in _CLUES:
        if needs_addresses and not is_addressed:
            continue
        groups: defaultdict[Hashable, list[Track]] = defaultdict(list)
        for track in alone:
            if value := clue(track):
                groups[value].append(track)
        paired: set[Track] = set()
        for tracks in groups.values():
            for pair in _pairs_within(tracks, names_sender) if len(tracks) > 1 else ():
                if not contradict(*pair):
                    paired.update(pair)
                    yield pair
        if paired:
            alone = [track for track in alone if track not in paired]
            if len({track.role for track in alone}) < 2:
                return


def _pairs_by_timing(alone: list[Track]) -> Pairs:
    """Silent audio shows no publisher, but it follows its uplink at once, and in the same order.

    That is enough to give it to one of the viewer's videos, and too little to make it a `feed`.
    """
    sent: defaultdict[Hashable, list[tuple[float, Track]]] = defaultdict(list)
    for video in alone:
        upstream = upstream_of(video) if video.role == VIDEO else None
        state = upstream and state_of(upstream)
        for each in state.tracks if state else ():
            if each.role == AUDIO and each.rtp:
                sent[_transport(video)].append((each.rtp.advanced_at, video))
    for times in sent.values():
        times.sort(key=itemgetter(0))
    silent = [t for t in alone if t.role == AUDIO and t.rtp and not feed_of(t)] if sent else []
    for audio in sorted(silent, key=lambda track: -_span(track)[1]):
        times, time = sent[_transport(audio)], _span(audio)[1]
        place = bisect(times, time, key=itemgetter(0)) - 1
        is_prompt = place >= 0 and time - times[place][0] < _FORWARDING_SECONDS
        if is_prompt and not contradict(times[place][1], audio):
            yield times.pop(place)[1], audio


def _size(track: Track) -> float:
    """Roughly: enough to tell the main video from a thumbnail."""
    if track.rtp is not None:
        return track.rtp.frames.mean_bytes / max(track.rtp.frames.usual_ticks, 1)
    return track.loss.rate if track.loss else 0.0


def _pairs_within(tracks: list[Track], names_sender: bool) -> list[tuple[Track, Track]]:
    videos = [track for track in tracks if track.role == VIDEO]
    audios = [track for track in tracks if track.role == AUDIO]
    senders = {upstream.transport for video in videos if (upstream := upstream_of(video))}
    if len(senders) > 1:
        return []
    if len(audios) == 1 and videos and (names_sender or len(videos) == 1):
        return [(videos[0] if len(videos) == 1 else max(videos, key=_size), audios[0])]
    if len(audios) != len(videos) or not tracks[0].transport.addressed:
        return []
    # Many calls between two hosts: each takes its ports side by side.
    port = {track: track.transport.flow().destination_port for track in tracks}
    pairs = list(
        zip(*(sorted(each, key=port.__getitem__) for each in (videos, audios)), strict=True)
    )
    apart = {port[video] - port[audio] for video, audio in pairs}
    in_step = len(apart) == 1 and abs(apart.pop()) <= _NEIGHBOURING_PORTS
    return pairs if in_step and len(set(port.values())) == len(tracks) else []
