"""Says which tracks are one stream, where nobody tells: layers, successors and pairs."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator

from qoemon.ledger import AUDIO, VIDEO, Track, upstream_of

Pairs = Iterator[tuple[Track, Track]]
_NEIGHBOURING_PORTS = 4
_SUCCESSION_SECONDS = 3.0
_MOST_COMPARED = 8
_LAYER_FRAMES, _LAYER_RATIO = 8, 1.3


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
    return upstream and (upstream.state, _reporter(track), track.transport.destination.key)


def _publisher_transport(track: Track) -> Hashable:
    upstream = upstream_of(track)
    return upstream and (upstream.transport.number, track.transport.number)


# What tracks of one stream have in common, the surest first. A false value is no clue. The flag
# says that the clue names one sender, so that its audio may go with the largest of several videos.
_CLUES: list[tuple[Callable[[Track], Hashable], bool]] = [
    (lambda t: t.origin.viewer, True),
    (lambda t: t.feed and (_publisher(t), _transport(t)), False),
    (_publisher_transport, True),
    (lambda t: t.cname and _transport(t) and (t.cname, t.transport.number), True),
    (lambda t: t.cname and _reporter(t) and (t.cname, _reporter(t)), True),
    (lambda t: t.cname, True),
    (lambda t: t.call_id, True),
    (_transport, True),
    (_reporter, False),
    (lambda t: True, False),
]


def contradict(one: Track, other: Track) -> bool:
    if one.cname and other.cname and one.cname != other.cname:
        return True
    if one.reporter_cname and other.reporter_cname and one.reporter_cname != other.reporter_cname:
        return True
    if one.call_id and other.call_id and one.call_id != other.call_id:
        return True
    first, second = upstream_of(one), upstream_of(other)
    if not (first and second and first.state and second.state) or first.state is second.state:
        return False
    # Their own streams may only have yet to be paired.
    apart = first.transport.source is not second.transport.source or first.role == second.role
    lone = [bool(each.lone_role()) for each in (first.state, second.state)]
    return apart or not (any(lone) if first.transport is second.transport else all(lone))


def find_kin(tracks: list[Track], new: Container[Track]) -> Pairs:
    """Pairs of a new track and one of the same role that it is a layer of, or takes over from."""
    groups: defaultdict[Hashable, list[Track]] = defaultdict(list)
    for track in tracks:
        if key := _transport(track) or track.origin.viewer or track.cname:
            groups[key, track.role, track.reporter_cname].append(track)
    for group in groups.values():
        for track in [each for each in group if each in new] if len(group) > 1 else ():
            for other in group[-_MOST_COMPARED:]:
                if other is track or other.state is track.state or contradict(track, other):
                    continue
                if _succeeds(track, other) or _are_layers(track, other, len(group)):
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


def _succeeds(track: Track, other: Track) -> bool:
    """Whether it began as the other stopped, with a new SSRC."""
    (began, until), (_, stopped) = _span(track), _span(other)
    # Reports show a start and an end only to within their interval.
    slack = _SUCCESSION_SECONDS * (1 if track.rtp else 4)
    named = track.cname is not None and track.cname == other.cname
    if not (track.rtp or (named and until - stopped > 8)):
        return False
    return -0.1 < began - stopped < slack and until - stopped > 0.2


def _are_layers(track: Track, other: Track, videos: int) -> bool:
    """Simulcast layers are frames of the same instants, in different sizes."""
    if track.role != VIDEO or track.feed or other.feed or track.transport.source.is_gateway:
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
    slow, fast = sorted((one.frames, two.frames), key=lambda frames: -frames.usual_ticks)
    own, others = slow.recent()[1 : _LAYER_FRAMES + 1], fast.recent()
    own = [ticks for ticks in own if own[0] - ticks < (others[0] - others[-1]) / 2]
    # Each layer's timestamps may start anywhere.
    return len(own) > 1 and any(
        sum(ticks + start - own[0] in others for ticks in own) >= 0.85 * len(own)
        for start in others[:_LAYER_FRAMES]
    )


def find_pairs(alone: list[Track]) -> Pairs:
    """Pairs of video and audio. Where the evidence leaves a doubt, tracks stay alone."""
    if len({track.role for track in alone}) < 2:
        return
    if len(alone) == 2:  # the usual case, which the last clue would settle if no other did
        yield from () if contradict(*alone) else [(alone[0], alone[1])]
        return
    for clue, names_sender in _CLUES:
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
        if not (alone := [track for track in alone if track not in paired]):
            return


def _size(track: Track) -> float:
    """Roughly: enough to tell the main video from a thumbnail."""
    if track.rtp is not None:
        return track.rtp.frames.mean_bytes / max(track.rtp.frames.usual_ticks, 1)
    return track.loss.rate if track.loss else 0.0


def _pairs_within(tracks: list[Track], names_sender: bool) -> list[tuple[Track, Track]]:
    videos = [track for track in tracks if track.role == VIDEO]
    audios = [track for track in tracks if track.role == AUDIO]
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
