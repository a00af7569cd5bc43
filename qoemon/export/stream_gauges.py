"""The gauges of each stream, written straight as exposition text.

They are most of a scrape, and prometheus-client spends ten times longer on each, escaping labels.
These need no escaping: they are hex ids and fixed words, and never text from the wire.
"""

from collections.abc import Callable, Iterable, Iterator

from qoemon.scoring.score import Score
from qoemon.tracking.windows import TrackWindow

_OF_STREAM: dict[str, tuple[str, Callable[[Score], float | None]]] = {
    "mos": ("Predicted mean opinion score, 1 to 5.", lambda s: s.mos),
    "frame_mos": ("Predicted score of the decoded picture, 1 to 5.", lambda s: s.frame_mos),
    "rtt_seconds": ("Round trip to the receiver.", lambda s: s.window.rtt_seconds),
    "frames_per_second": (
        "Video frames sent.",
        lambda s: s.window.video.frame_rate if s.window.video else None,
    ),
    "width_pixels": (
        "Width of the decoded picture.",
        lambda s: s.window.picture.width if s.window.picture else None,
    ),
    "height_pixels": (
        "Height of the decoded picture.",
        lambda s: s.window.picture.height if s.window.picture else None,
    ),
    "frozen_seconds": (
        "Time in the last window that the picture was frozen.",
        lambda s: s.window.picture.frozen_seconds if s.window.picture else None,
    ),
}
_OF_TRACK: dict[str, tuple[str, Callable[[TrackWindow], float | None]]] = {
    "loss_ratio": ("Share of packets lost, after repair.", lambda t: t.loss_ratio),
    "jitter_seconds": ("Interarrival jitter.", lambda t: t.jitter_seconds),
    "bytes_per_second": (
        "Payload rate as sent.",
        lambda t: None if t.bitrate is None else t.bitrate / 8,
    ),
}


def stream_gauges(scores: Iterable[Score]) -> bytes:
    streams = [
        (f'direction="{w.direction}",source="{w.source}",stream="{w.stream}"', score)
        for score in scores
        if not (w := score.window).silent
    ]
    tracks = [
        (f'{labels},kind="{kind}"', track)
        for labels, score in streams
        for kind, track in (("video", score.window.video), ("audio", score.window.audio))
        if track is not None
    ]
    lines: list[str] = []
    for name, (text, of_stream) in _OF_STREAM.items():
        lines += _gauge(name, text, ((labels, of_stream(score)) for labels, score in streams))
    for name, (text, of_track) in _OF_TRACK.items():
        lines += _gauge(name, text, ((labels, of_track(track)) for labels, track in tracks))
    costs = (
        (f'{labels},cause="{cause}"', cost)
        for labels, score in streams
        for cause, cost in (score.costs or {}).items()
    )
    lines += _gauge("impairment", "How much higher the score would be without this cause.", costs)
    return "".join(lines).encode()


def _gauge(name: str, text: str, samples: Iterable[tuple[str, float | None]]) -> Iterator[str]:
    yield f"# HELP qoemon_stream_{name} {text}\n# TYPE qoemon_stream_{name} gauge\n"
    for labels, value in samples:
        if value is not None:
            yield f"qoemon_stream_{name}{{{labels}}} {value:.6g}\n"
