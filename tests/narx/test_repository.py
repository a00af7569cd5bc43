"""Deriving the INRS tables from video files laid out as in the authors' repository."""

import csv
import shutil

import av
import pytest

from qoemon.errors import UserError
from qoemon.training.narx.inrs import read_inrs
from qoemon.training.narx.repository import Frame, inrs_tables, lost_frames
from tests.support import needs

NAME = "ntia_HeadShoulders-Female15_h264_720p_baseline_{}_amrwb_m08"
SOURCES = [f"fps25_q{quantiser}_nr999" for quantiser in (23, 27, 31, 35)]


def rows(path, key, wanted):
    with path.open() as file:
        return [row for row in csv.DictReader(file) if row[key] in wanted]


def record(source, path, lost):
    """As a receiver would: without the lost frames or any delimiter, and on a later clock."""
    with av.open(source) as sent, av.open(path, "w", format="3gp") as received:
        streams = [received.add_stream_from_template(s, opaque=True) for s in sent.streams]
        counts = {"video": -1, "audio": -1}
        for packet in filter(lambda packet: packet.size, sent.demux()):
            media = packet.stream.type
            counts[media] += 1
            if (media, counts[media]) not in lost:
                copy = av.Packet(bytes(packet)[6 if media == "video" else 0 :])
                copy.pts = copy.dts = packet.pts + 9
                copy.time_base, copy.duration = packet.time_base, packet.duration
                copy.stream, copy.is_keyframe = streams[packet.stream.index], packet.is_keyframe
                received.mux(copy)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Four real sources, each received with the losses of its 5% clip; and a clip with no file."""
    inrs, clone = needs.shared("inrs"), tmp_path_factory.mktemp("clone")
    for folder in (
        *("MOS", "SubjectDetails", "SourceVideoFiles/VideoFiles"),
        *("OutputVideoFiles/videos", "OutputVideoFiles/parameters"),
    ):
        (clone / folder).mkdir(parents=True)
    shutil.copy(inrs / "FileNameWithMOS.csv", clone / "MOS")
    shutil.copy(inrs / "BitstreamDataset.csv", clone / "MOS/MOSBitstream.csv")
    shutil.copy(inrs / "BitStreamStats.csv", clone / "OutputVideoFiles/parameters")
    for source in SOURCES:
        sent = clone / f"SourceVideoFiles/VideoFiles/{NAME.format(source)}.3gp"
        sent.symlink_to(inrs / f"clips/{source}.3gp")
        lost = rows(inrs / "lost_frames.csv", "clip", [f"{source}_plr5"])
        received = clone / f"OutputVideoFiles/videos/{NAME.format(source + '_plr5')}.3gp"
        record(sent, received, {(row["media"], int(row["frame"])) for row in lost})
    (clone / "SubjectDetails/Subject07Session1Part1.csv").write_text(
        f"GeneralFileName,ACRScore,Time\n{NAME.format('fps25_q23_nr999_plr5')},2,12792\n"
    )
    return clone


def test_the_derived_tables_are_those_that_the_model_was_trained_on(clone):
    inrs, clips = needs.shared("inrs"), [f"{source}_plr5" for source in SOURCES]
    with inrs_tables(clone) as derived:
        for table, key, wanted in (
            ("sent_frames.csv", "source", SOURCES),
            ("lost_frames.csv", "clip", clips),
            ("clips.csv", "clip", clips),
        ):
            assert rows(derived / table, key, wanted) == rows(inrs / table, key, wanted) != []
        found = read_inrs(derived)
        assert (len(found.clips), found.rating_seconds.tolist()) == (4, [12.8])
        assert (derived / "BitstreamDataset.csv").exists()


def test_a_video_file_that_is_broken_or_of_another_source_is_named(clone, tmp_path):
    copy = shutil.copytree(clone, tmp_path / "copy", symlinks=True)
    first, second, *_ = sorted((copy / "OutputVideoFiles/videos").iterdir())
    for content, message in ((second.read_bytes(), "shares no video"), (b"text", "cannot read")):
        first.write_bytes(content)
        with pytest.raises(UserError, match=message) as error, inrs_tables(copy):
            pass
        assert first.name in str(error.value)


def test_a_folder_that_is_not_inrs_is_refused(tmp_path):
    with pytest.raises(UserError, match="neither sent_frames"), inrs_tables(tmp_path):
        pass


def test_time_tells_apart_frames_of_equal_content_and_a_missing_slice_loses_a_frame():
    contents = [[b"key"], [b"still"], [b"still"], [b"still"], [b"top", b"bottom"], [b"last"]]
    sent = [Frame(number / 25, 1, False, slices) for number, slices in enumerate(contents)]
    received = [sent[0], sent[1], sent[3], sent[4]._replace(contents=[b"top"]), sent[5]]
    assert lost_frames(sent, [f._replace(seconds=f.seconds + 3) for f in received]) == [2, 4]
