"""Pairs audio with video by the best evidence at hand."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from qoemon.tracking.track import Track

_NEIGHBOURING_PORTS = 4


def _place(track: Track) -> Hashable:
    return track.leg.hosts if track.origin.addressed else None


def _transport(track: Track) -> Hashable:
    return track.origin.addressed and track.leg


def _reporter(track: Track) -> Hashable:
    return track.receiver_cname or track.receiver_ssrc


# What tracks of one stream have in common, the surest first. A false value is no clue. The flag
# says that the clue names one sender, so that its audio may go with the largest of several videos.
_CLUES: list[tuple[Callable[[Track], Hashable], bool]] = [
    (lambda t: t.origin.owner is not None, True),
    (lambda t: t.cname and _transport(t) and (t.cname, t.leg), True),
    (lambda t: t.cname and _reporter(t) and (t.cname, _place(t), _reporter(t)), True),
    (lambda t: t.cname and (t.cname, _place(t)), True),
    (lambda t: t.call_id and (t.call_id, _place(t)), True),
    (_transport, True),
    (lambda t: _reporter(t) and (_reporter(t), _place(t)), False),
    (lambda t: t.leg.hosts, False),
]


def contradict(one: Track, other: Track) -> bool:
    names = (
        (one.cname, other.cname),
        (one.receiver_cname, other.receiver_cname),
        (one.call_id, other.call_id),
    )
    return one.kind == other.kind or any(a and b and a != b for a, b in names)


def find_pairs(alone: list[Track]) -> Iterator[tuple[Track, Track]]:
    """Pairs of video and audio. Where the evidence leaves a doubt, tracks stay alone."""
    for clue, names_sender in _CLUES:
        if len({track.kind for track in alone}) < 2:
            return
        groups: defaultdict[Hashable, list[Track]] = defaultdict(list)
        for track in alone:
            if value := clue(track):
                groups[track.origin.scope, value].append(track)
        paired: set[Track] = set()
        for tracks in groups.values():
            for pair in _pairs_within(tracks, names_sender) if len(tracks) > 1 else ():
                if not contradict(*pair):
                    paired.update(pair)
                    yield pair
        alone = [track for track in alone if track not in paired]


def find_larger_layers(
    new: list[Track], streams: Iterable[list[Track]]
) -> Iterator[tuple[Track, Track]]:
    """Pairs of a new video and audio to move to it. Simulcast starts with its smallest layer."""
    videos = [track for track in new if track.kind == "video" and track.media and _transport(track)]
    videos.sort(key=lambda video: video.packet_rate)
    largest = {(video.origin.scope, video.leg): video for video in videos}
    beside: defaultdict[Track, list[Track]] = defaultdict(list)
    for tracks in streams if largest else ():
        if len(tracks) == 2 and (video := largest.get((tracks[0].origin.scope, tracks[0].leg))):
            beside[video] += tracks
    for video, tracks in beside.items():
        audio, smaller, *of_others = sorted(tracks, key=lambda track: track.kind == "video")
        larger = video.packet_rate > smaller.packet_rate
        if larger and not of_others and not contradict(video, audio):
            yield video, audio


def _pairs_within(tracks: list[Track], names_sender: bool) -> list[tuple[Track, Track]]:
    videos = [track for track in tracks if track.kind == "video"]
    audios = [track for track in tracks if track.kind == "audio"]
    if len(audios) == 1 and videos and (names_sender or len(videos) == 1):
        return [(max(videos, key=lambda video: video.packet_rate), audios[0])]
    if len(audios) != len(videos) or not tracks[0].origin.addressed:
        return []
    # Many calls between two hosts: each takes its ports side by side.
    for side in (videos, audios):
        side.sort(key=lambda track: track.leg.destination_port)
    pairs = list(zip(videos, audios, strict=True))
    apart = {video.leg.destination_port - audio.leg.destination_port for video, audio in pairs}
    ports = {track.leg.destination_port for track in tracks}
    in_step = len(apart) == 1 and abs(apart.pop()) <= _NEIGHBOURING_PORTS
    return pairs if in_step and len(ports) == len(tracks) else []
