"""Derives the INRS tables from a clone of the authors' repository and its video files."""

import csv
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import av

from qoemon.errors import UserError
from qoemon.training.narx.inrs import read_columns

_PREFIX, _SUFFIX = "ntia_HeadShoulders-Female15_h264_720p_baseline_", "_amrwb_m08"
_SOURCES, _RECEIVED = "SourceVideoFiles/VideoFiles", "OutputVideoFiles/videos"
_SLICE_NAL_TYPES = (1, 5)
_HEADINGS = {
    "clips": ("clip", "source", "mos", "video_packets_lost", "audio_packets_lost", "traced"),
    "sent_frames": ("source", "frame", "seconds", "bytes", "keyframe"),
    "lost_frames": ("clip", "media", "frame"),
    "ratings": ("clip", "viewer", "score", "seconds"),
}


class Frame(NamedTuple):
    seconds: float
    size: int
    keyframe: bool
    contents: list[bytes]
    """What reaches a receiver unchanged: H.264 slices, or a whole audio frame."""


def is_inrs(folder: Path) -> bool:
    return (folder / "sent_frames.csv").exists() or (folder / _SOURCES).is_dir()


@contextmanager
def inrs_tables(folder: Path) -> Iterator[Path]:
    """The folder itself if it holds the tables; for a clone, a temporary one that does."""
    if not is_inrs(folder):
        raise UserError(f"{folder} has neither sent_frames.csv nor INRS's {_SOURCES}")
    if not (folder / _SOURCES).is_dir():
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        derive_tables(folder, Path(scratch))
        yield Path(scratch)


def derive_tables(clone: Path, out: Path) -> None:
    rows: defaultdict[str, list[tuple[object, ...]]] = defaultdict(list)
    columns = "GeneralFileName", "VideoPacketsLost", "AudioPacketsLost"
    packets_lost = {
        row.text(columns[0]): [int(row.number(name, 0)) for name in columns[1:]]
        for row in read_columns(clone / "OutputVideoFiles/parameters/BitStreamStats.csv", *columns)
    }
    sent: dict[str, dict[str, list[Frame]]] = {}
    for row in read_columns(clone / "MOS/FileNameWithMOS.csv", "GeneralFileName", "MOS"):
        if (name := row.text("GeneralFileName")) not in packets_lost:
            raise row.error("BitStreamStats.csv has no row for this file")
        clip = _short(name)
        source = clip.rpartition("_")[0]
        original = clone / _SOURCES / f"{_PREFIX}{source}{_SUFFIX}.3gp"
        received = clone / _RECEIVED / f"{name}.3gp"
        traced = original.exists() and received.exists()
        mos = round(row.number("MOS", 1, 5), 4)
        rows["clips"].append((clip, source, mos, *packets_lost[name], int(traced)))
        if not traced:
            continue
        if source not in sent:
            sent[source] = read_frames(original)
            rows["sent_frames"] += [
                (source, number, round(frame.seconds, 4), frame.size, int(frame.keyframe))
                for number, frame in enumerate(sent[source]["video"])
            ]
        for media, frames in read_frames(received).items():
            lost = lost_frames(sent[source][media], frames)
            if len(lost) == len(sent[source][media]):
                raise UserError(f"{received} shares no {media} frame with {original.name}")
            rows["lost_frames"] += [(clip, media, number) for number in lost]
    rows["ratings"] = list(_ratings(clone))

    for table, headings in _HEADINGS.items():
        with (out / f"{table}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([headings, *rows[table]])
    # The authors' own table of features has had two names.
    for name in ("MOSBitstream.csv", "BitstreamDataset.csv"):
        if (clone / "MOS" / name).exists():
            shutil.copyfile(clone / "MOS" / name, out / "BitstreamDataset.csv")


def read_frames(path: Path) -> dict[str, list[Frame]]:
    """The coded video and audio frames of a file, with nothing decoded."""
    frames: dict[str, list[Frame]] = {"video": [], "audio": []}
    try:
        with av.open(path) as container:
            for packet in container.demux():
                if packet.size and packet.pts is not None and packet.stream.type in frames:
                    media, data = packet.stream.type, bytes(packet)
                    contents = list(_slices(data)) if media == "video" else [data]
                    seconds = float(packet.pts * packet.time_base)
                    frames[media].append(Frame(seconds, len(data), packet.is_keyframe, contents))
    except av.FFmpegError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    return frames


def lost_frames(sent: list[Frame], received: list[Frame]) -> list[int]:
    """The sent frames that did not arrive whole. Time decides between frames of equal content."""
    places = defaultdict(list)
    for number, frame in enumerate(sent):
        for content in frame.contents:
            places[content].append(number)
    arrived, offset_seconds = set(), 0.0
    for frame in received:
        for content in frame.contents:
            if numbers := places.get(content):
                due = frame.seconds + offset_seconds
                _, number = min((abs(sent[number].seconds - due), number) for number in numbers)
                arrived.add((number, content))
                offset_seconds = sent[number].seconds - frame.seconds
    return [
        number
        for number, frame in enumerate(sent)
        if any((number, content) not in arrived for content in frame.contents)
    ]


def _slices(sample: bytes) -> Iterator[bytes]:
    """Delimiters and parameter sets are left out, since the recorder adds and drops those."""
    end = 0
    while (start := end + 4) < len(sample):
        end = start + int.from_bytes(sample[end:start])
        if sample[start] & 0x1F in _SLICE_NAL_TYPES:
            yield sample[start:end]


def _ratings(clone: Path) -> Iterator[tuple[object, ...]]:
    for path in sorted(clone.glob("SubjectDetails/Subject[0-9][0-9]Session*.csv")):
        viewer = int(path.name.removeprefix("Subject")[:2])
        for row in read_columns(path, "GeneralFileName", "ACRScore", "Time"):
            seconds = round(row.number("Time") / 1000, 1)
            yield _short(row.text("GeneralFileName")), viewer, row.cells["ACRScore"], seconds


def _short(file_name: str) -> str:
    return file_name.removeprefix(_PREFIX).removesuffix(_SUFFIX)
