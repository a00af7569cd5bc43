"""Rated sets of streamed video, as experience columns. They have no packets to replay."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qoemon.training.narx.columns import experience, sized
from qoemon.training.narx.rated import Rated, Streams, mean_of
from qoemon.training.narx.table import Table
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Floats

CODING_SETS = {"avt-uhd-1": 150.0, "avt-pnats-short": 50.0, "avt-appeal": 25.0}
SERIES_SETS = ("lfovia", "live-stall-2", "live-nflx-1", "live-nflx-2")
SESSION_SETS = ("waterloo-sqoe-4",)
NON_COMMERCIAL_SETS = ("p1203-open", "waterloo-sqoe-1", "waterloo-sqoe-2")
"""Their terms allow them for evaluation only."""

_SERIES_WEIGHT, _SESSION_WEIGHT = 120.0, 40.0
_BITS_OF_A_FACE = 0.25
"""A film needs about four times the bits that a face needs to look as good (AVT-VQDB-UHD-1-VD)."""
_CODECS = {"hevc": "h265", "vvc": "av1"}
_NFLX_1_TOP_BITRATE = 250_000
_TICKS_A_SECOND = 10


def read_coding_set(folder: Path) -> Rated:
    """Short clips on a 4K screen. Each of its tests has a scale of its own."""
    names = "test", "source", "codec", "video_kbps", "height", "fps", "mos"
    clips = Table(folder / "clips.csv", *names)
    codecs = clips.words("codec").tolist()
    mos = clips.numbers("mos")
    given = sized(clips.numbers("height"), 2160.0) | {
        "video.bitrate": 1000 * _BITS_OF_A_FACE * clips.numbers("video_kbps"),
        "video.frame_rate": clips.numbers("fps"),
        "video.repairs": False,
        "video.codec": np.array([_CODECS.get(c, c) for c in codecs], object),
    }
    each = np.arange(len(mos))
    streams = Streams.of(experience(len(mos), given), each)
    scales = [f"{folder.name} {test}" for test in clips.words("test")]
    weight = CODING_SETS[folder.name]
    # The sets spell one film's name in several ways, but they begin alike.
    films = [source.lower()[:5] for source in clips.words("source")]
    return Rated.of(streams, mean_of(each, len(mos)), mos, weight, films, scales)


def read_series_set(folder: Path) -> Rated:
    """A window's rating is that of its last second. The first shows only the slider's start."""
    coding = {
        "lfovia": ("video_kbps",),
        "live-nflx-1": ("bitrate_level",),
        "live-nflx-2": ("video_kbps", "height"),
    }.get(folder.name, ())
    clips = Table(folder / "clips.csv", "item", "source")
    seconds = Table(folder / "seconds.csv", "item", "stalled", "rating", *coding)
    places = np.array(list(_whole_windows(seconds.places_in(clips))))
    clip = seconds.places_in(clips)[places[:, 0]]
    stalled = np.minimum(seconds.numbers("stalled"), 1)  # one set marks a stall with 100
    given = {"video.frozen_seconds": stalled[places].sum(axis=1)}

    def while_playing(name: str) -> Floats:
        """A stall holds the last picture."""
        values = seconds.numbers(name)
        last_played = np.maximum.accumulate(np.arange(len(values)) * (stalled == 0))
        means: Floats = values[last_played][places].mean(axis=1)
        return means

    if "bitrate_level" in coding:
        bitrate = _NFLX_1_TOP_BITRATE * while_playing("bitrate_level")
        given |= sized(360.0) | {"video.bitrate": _BITS_OF_A_FACE * bitrate}
    elif coding:
        height = while_playing("height") if "height" in coding else 1080.0
        bitrate = 1000 * while_playing("video_kbps")
        given |= sized(height, 1080.0) | {"video.bitrate": _BITS_OF_A_FACE * bitrate}
    # A player stalls where a call's sender would back off, so its rate is never forced down.
    streams = Streams.of(experience(len(clip), given | {"video.repairs": False}), clip)

    rated = ~streams.columns["fresh"]
    rating = seconds.numbers("rating")[places[rated, -1]]
    mos = _as_mos(rating)
    mix = mean_of(np.where(rated, np.cumsum(rated) - 1, -1), len(mos))
    sources = clips.words("source")[clip[rated]]
    return Rated.of(streams, mix, mos, _SERIES_WEIGHT, sources, folder.name)


def read_session_set(folder: Path) -> Rated:
    """Clips that stall or change quality, with one rating each. Each device has its own scale."""
    clips = Table(folder / "clips.csv", "item", "source", "device", "mos")
    names = "item", "stall_before_s", "video_kbps", "height", "fps"
    if (folder / "segments.csv").exists():
        parts = Table(folder / "segments.csv", *names, "seconds")
        lengths = parts.numbers("seconds")
    else:
        parts = Table(folder / "seconds.csv", *names)
        lengths = np.ones(len(parts.words("item")))
    values = np.column_stack([lengths, *(parts.numbers(name) for name in names[1:])])
    items = parts.words("item")
    windows = [_session_windows(values[items == item]) for item in clips.words("item")]
    seconds, frozen, kilobits, height, frame_rate = np.vstack(windows).T
    given = sized(height, 1080.0) | {
        "video.bitrate": 1000 * _BITS_OF_A_FACE * kilobits,
        "video.frame_rate": frame_rate,
        "video.frozen_seconds": frozen,
        "video.repairs": False,
    }
    clip = np.repeat(np.arange(len(windows)), [len(each) for each in windows])
    streams, mos = Streams.of(experience(len(clip), given), clip), _as_mos(clips.numbers("mos"))
    scales = [f"{folder.name} {device}" for device in clips.words("device")]
    mix = mean_of(clip, len(mos), seconds)
    return Rated.of(streams, mix, mos, _SESSION_WEIGHT, clips.words("source"), scales)


def _session_windows(parts: Floats) -> Floats:
    """From rows of seconds played, seconds stalled before, and coding: the same by window."""
    ticks = np.rint(_TICKS_A_SECOND * parts[:, 1::-1]).astype(int).ravel()
    stalled = np.repeat(np.tile([1.0, 0.0], len(parts)), ticks)
    coding = np.repeat(np.repeat(parts[:, 2:], 2, axis=0), ticks, axis=0)
    starts = np.arange(0, len(stalled), _TICKS_A_SECOND * WINDOW_SECONDS)
    sums = np.add.reduceat(np.column_stack([np.ones(len(stalled)), stalled, coding]), starts)
    return np.column_stack([sums[:, :2] / _TICKS_A_SECOND, sums[:, 2:] / sums[:, :1]])


def _as_mos(ratings: Floats) -> Floats:
    """Roughly: each scale's offset and gain are fitted."""
    if ratings.min() < 0:
        return 3 + ratings
    return 1 + ratings / 25 if ratings.max() > 5 else ratings


def _whole_windows(clip: NDArray[np.int64]) -> Iterator[list[int]]:
    places = defaultdict(list)
    for place, number in enumerate(clip.tolist()):
        places[number].append(place)
    for number in sorted(places.keys() - {-1}):
        for end in range(WINDOW_SECONDS, len(places[number]) + 1, WINDOW_SECONDS):
            yield places[number][end - WINDOW_SECONDS : end]
