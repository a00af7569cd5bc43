"""The INRS Audiovisual Quality Dataset, and its clips as calls that can be replayed."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qoemon.errors import UserError
from qoemon.training.narx.traffic import Call, audio_track, video_track
from qoemon.training.ratings_csv import Row, read_table
from qoemon.wire.columns import Floats, Ints

CLIP_SECONDS = 42.9
_PACKET_BYTES = 1400
_OTHER_PACKET_BYTES = (1000, 1200, 1400)
_REPORT_INTERVALS_SECONDS = (1.0, 5.0, 5.0)


class Source(NamedTuple):
    """An encoding that was sent: a row for each frame."""

    name: str
    seconds: Floats
    frame_bytes: Ints


class Clip(NamedTuple):
    source: Source
    setting: str
    """The frame rate and quantiser. Two sources share each, with and without noise reduction."""
    mos: float
    video_packets_lost: int
    lost_video_frames: list[int]
    lost_audio_frames: list[int]


@dataclass(frozen=True)
class Inrs:
    clips: list[Clip]
    """Those whose lost frames are known."""
    rating_seconds: Floats
    """How long a viewer had watched, for every rating of every clip."""

    @property
    def mos(self) -> Floats:
        return np.array([clip.mos for clip in self.clips])


def read_columns(path: Path, *names: str) -> list[Row]:
    return read_table(path, {name: (name,) for name in names})


def read_inrs(folder: Path) -> Inrs:
    frames = defaultdict(list)
    for row in read_columns(folder / "sent_frames.csv", "source", "seconds", "bytes"):
        frames[row.text("source")].append(
            (row.number("seconds", 0, 60), row.number("bytes", 1, 1e6))
        )
    sources = {
        name: Source(name, np.array(rows)[:, 0], np.array(rows, np.int64)[:, 1])
        for name, rows in frames.items()
    }
    lost = defaultdict(list)
    for row in read_columns(folder / "lost_frames.csv", "clip", "media", "frame"):
        lost[row.text("clip"), row.text("media")].append(int(row.number("frame", 0)))

    clips = []
    columns = "clip", "source", "mos", "video_packets_lost", "traced"
    for row in read_columns(folder / "clips.csv", *columns):
        if not row.number("traced"):
            continue
        if (source := sources.get(row.text("source"))) is None:
            raise row.error(f"sent_frames.csv has no source {row.text('source')!r}")
        video, audio = (lost[row.text("clip"), media] for media in ("video", "audio"))
        if max(video, default=0) >= len(source.seconds):
            raise row.error("lost_frames.csv has a frame of this clip that was never sent")
        packets_lost = int(row.number("video_packets_lost", 0))
        setting = source.name.rpartition("_")[0]
        clips.append(Clip(source, setting, row.number("mos", 1, 5), packets_lost, video, audio))
    if not clips:
        raise UserError(f"{folder / 'clips.csv'}: no clip is traced")
    times = [row.number("seconds") for row in read_columns(folder / "ratings.csv", "seconds")]
    return Inrs(clips, np.clip(times, 1, CLIP_SECONDS))


def call_of(clip: Clip, rng: np.random.Generator, as_sent: bool) -> Call:
    """The clip at a random window phase: packed as INRS sent it, or as another sender might."""
    packet_bytes = _PACKET_BYTES if as_sent else int(rng.choice(_OTHER_PACKET_BYTES))
    delimited = as_sent or rng.random() < 0.25
    source = clip.source
    video, frame = video_track(source.seconds, source.frame_bytes, packet_bytes, delimited)
    for number in clip.lost_video_frames:
        video.lost[rng.choice(np.flatnonzero(frame == number))] = True

    # The other lost packets did no further harm, and when they were lost is not known.
    harmless = ~video.lost & (np.isin(frame, clip.lost_video_frames) | (frame < 0))
    surplus = max(clip.video_packets_lost - len(clip.lost_video_frames), 0)
    if not delimited:
        surplus = rng.binomial(surplus, harmless.sum() / (harmless.sum() + len(source.seconds)))
    video.lost[rng.permutation(np.flatnonzero(harmless))[:surplus]] = True

    audio = audio_track(CLIP_SECONDS)
    audio.lost[np.isin(np.arange(len(audio.lost)), clip.lost_audio_frames)] = True
    interval = 5.0 if as_sent else float(rng.choice(_REPORT_INTERVALS_SECONDS))
    return Call(video, audio, rng.uniform(0, 5), interval)
