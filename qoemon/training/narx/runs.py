"""Replays traffic through the daemon's own tracker, and keeps what the NARX would be fed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qoemon.counters import Counters
from qoemon.scoring.features import features_of
from qoemon.scoring.per_object import usable_tracks
from qoemon.sources.file import Batch
from qoemon.tracking.origin import Origin
from qoemon.tracking.tracker import Tracker, TrackerOptions
from qoemon.training.narx.traffic import EPOCH, Call, call_of_ssrc, rtcp_reports, rtp_headers
from qoemon.windows import Evidence, StreamWindow
from qoemon.wire.columns import Floats

EVIDENCE: tuple[Evidence, ...] = ("packets", "reports")


@dataclass(frozen=True, eq=False)
class Run:
    """Windows of one stream that the NARX scores in a row, from a cold start."""

    stream: str
    video_ssrc: int
    ends: Floats
    features: Floats


def runs_of(batches: Iterable[Batch]) -> list[Run]:
    begun: dict[str, list[tuple[float, Floats]]] = {}
    found = []
    for windows in _windows(batches):
        scored = []
        for window in windows:
            video, audio, _ = usable_tracks(window)
            if video is None:
                begun.pop(window.stream, None)
                continue
            if window.stream not in begun:
                begun[window.stream] = []
                found.append((window.stream, video.ssrc or 0, begun[window.stream]))
            scored.append((window, video, audio))
        if scored:
            windows_scored, videos, audios = zip(*scored, strict=True)
            for window, row in zip(windows_scored, features_of(videos, audios), strict=True):
                begun[window.stream].append((window.end, row))
    return [
        Run(stream, ssrc, *map(np.array, zip(*rows, strict=True))) for stream, ssrc, rows in found
    ]


def replay_calls(
    calls: Sequence[Call], evidence: Evidence, rng: np.random.Generator
) -> list[list[Run]]:
    """Each call's runs, with window ends in seconds since the call began."""
    datagrams = rtp_headers(calls) if evidence == "packets" else rtcp_reports(calls, rng)
    by_call: list[list[Run]] = [[] for _ in calls]
    for run in runs_of([Batch(datagrams, clock_stepped_back=False)]):
        number = call_of_ssrc(run.video_ssrc)
        run.ends[:] -= EPOCH + calls[number].start_seconds
        by_call[number].append(run)
    return by_call


def _windows(batches: Iterable[Batch]) -> Iterator[list[StreamWindow]]:
    tracker = Tracker(TrackerOptions(), Counters())
    for batch in batches:
        if batch.clock_stepped_back:
            yield from tracker.advance(math.inf)
        yield from tracker.replay(batch.datagrams, Origin("file"))
    yield from tracker.advance(math.inf)
