import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import ExifTags, Image

from qoemon.cli.picture import command
from tests.picture.samples import ffmpeg, pebbles, slide


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    result = CliRunner().invoke(command, [*arguments, "--json"], catch_exceptions=False)
    return result, [json.loads(line) for line in result.stdout.splitlines()]


def clip(name, *options):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=320x180:10:d=2.5", *options, name)


def test_grey_deep_alpha_and_rotated_images_score_as_they_are_shown():
    grey = slide().convert("L")
    grey.convert("RGB").save("plain.png")
    grey.save("grey.png")
    grey.convert("P").save("palette.gif")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save("deep.png")
    ink = Image.new("RGBA", grey.size, "black")
    ink.putalpha(grey.point(lambda level: 255 - level))
    ink.save("alpha.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    grey.transpose(Image.Transpose.ROTATE_90).save("rotated.png", exif=exif)

    names = ["plain.png", "grey.png", "palette.gif", "deep.png", "alpha.png", "rotated.png"]
    result, lines = run(*names)
    assert result.exit_code == 0
    assert lines[0]["frame_mos"] > 3
    assert lines[0]["picture_loss"] < 1
    assert lines == [lines[0] | {"file": name} for name in names]


def test_each_unreadable_file_is_named_and_the_rest_are_scored(tmp_path):
    pebbles(320, 240).save("good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:2000])
    (tmp_path / "empty.png").touch()
    (tmp_path / "words.jpg").write_text("not a picture\n" * 100)
    (tmp_path / "notes.txt").write_text("not a picture\n" * 1000)
    (tmp_path / "folder").mkdir()
    Image.new("1", (9000, 9000)).save("huge.png")
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", "sound.wav")
    bad = [
        "cut.jpg",
        "empty.png",
        "words.jpg",
        "notes.txt",
        "folder",
        "huge.png",
        "sound.wav",
        "no",
    ]

    result, lines = run(*bad, "good.jpg")
    assert result.exit_code == 1
    assert [line["file"] for line in lines] == ["good.jpg"]
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == bad
    assert "huge.png: larger than the limit" in result.stderr


def test_blank_and_tiny_images_get_a_reason_and_no_score():
    Image.new("RGB", (640, 360)).save("black.png")
    pebbles(16, 16).save("tiny.png")
    result, lines = run("black.png", "tiny.png")
    assert result.exit_code == 0
    assert [(line["frame_mos"], line["reason"]) for line in lines] == [
        (None, "too small or too empty to judge")
    ] * 2


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.ts", "a.h264", "a:b%d.mkv"])
def test_a_video_is_sampled_each_second_from_its_start(name):
    clip(f"file:{name}", "-deadline", "realtime")
    result, lines = run(name)
    assert result.exit_code == 0
    assert [line["time"] for line in lines] == [0, 1, 2]
    assert all(1 <= line["frame_mos"] <= 5 for line in lines)


def test_a_video_that_was_cut_short_is_scored_as_far_as_it_goes(tmp_path):
    clip("whole.ts", "-g", 5)
    content = (tmp_path / "whole.ts").read_bytes()
    (tmp_path / "cut.ts").write_bytes(content[: len(content) * 6 // 10])
    assert [line["time"] for line in run("cut.ts")[1]] == [0, 1]


def test_a_playlist_does_not_open_other_files(tmp_path):
    clip("other.ts")
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile other.ts\n")
    result, lines = run("list.ffconcat")
    assert (result.exit_code, lines) == (1, [])


def test_a_name_cannot_drive_the_terminal():
    slide().save("a\x1b[2Jb.png")
    result = CliRunner().invoke(command, ["a\x1b[2Jb.png", "c\nd"], color=True)
    assert result.stdout.endswith("  a\\x1b[2Jb.png\n")
    assert result.stderr == "qoemon: c\\nd: No such file or directory\n"
