"""What an operator may rely on from the shipped model."""

import io
import itertools
import statistics
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image, ImageFilter

from qoemon.errors import UserError
from qoemon.pictures.files import sampled_frames
from qoemon.pictures.frames import planes, to_video
from qoemon.pictures.model import PictureModel
from qoemon.pictures.stills import as_frame
from qoemon.runtime import SHIPPED_MODELS
from tests.picture.samples import ffmpeg, pebbles, slide
from tests.support import needs


@pytest.fixture(scope="module")
def model():
    return PictureModel()


@pytest.fixture(scope="module")
def scene_4k():
    return pebbles(3840, 2160)


def as_jpeg(picture, quality=5):
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return Image.open(file)


@pytest.mark.parametrize("height", [720, 1080, 2160])
@pytest.mark.parametrize("colours", [("white", "black"), ("#123", "white")])
def test_a_sharp_slide_is_good(model, height, colours):
    assert model.score(as_frame(slide(height, *colours))) >= 3.8


@pytest.mark.parametrize("picture", [pebbles(), slide()], ids=["scene", "slide"])
def test_a_smaller_frame_scores_lower_whether_or_not_it_was_enlarged(model, picture):
    half, quarter = picture.reduce(2), picture.reduce(4)
    scores = [model.score(as_frame(each)) for each in (picture, half, quarter)]
    assert scores[0] > scores[1] > scores[2]
    assert model.score(as_frame(quarter.resize(picture.size))) < scores[0] - 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda part: part.filter(ImageFilter.BoxBlur(5)),
        lambda part: part.reduce(8).resize(part.size, Image.Resampling.NEAREST),
        as_jpeg,
    ],
    ids=["blur", "blocks", "jpeg"],
)
def test_damage_in_any_quarter_of_a_4k_frame_lowers_the_score(model, scene_4k, damage):
    clean = model.score(as_frame(scene_4k))
    for left, top in itertools.product((0, 1920), (0, 1080)):
        picture = scene_4k.copy()
        picture.paste(damage(picture.crop((left, top, left + 1920, top + 1080))), (left, top))
        assert model.score(as_frame(picture)) < clean - 0.05


def test_the_green_that_a_decoder_leaves_is_damage(model):
    frame = to_video(as_frame(pebbles()), 1280, 720)
    clean = model.score(frame)
    for plane in planes(frame):
        plane[len(plane) // 2 :] = 0
    assert model.score(frame) < clean - 1


@pytest.mark.parametrize("level", [0, 10, 128, 255])
@pytest.mark.parametrize("noise", [0, 6])
def test_a_camera_that_is_off_or_covered_gets_no_score(model, level, noise):
    pixels = np.random.default_rng(0).normal(level, noise, (720, 1280, 1)).repeat(3, 2)
    frame = av.VideoFrame.from_ndarray(pixels.clip(0, 255).astype(np.uint8), "rgb24")
    assert model.score(frame) is None


def test_a_plain_gradient_gets_no_score_but_a_smeared_scene_does(model):
    gradient = Image.linear_gradient("L").resize((1280, 720)).convert("RGB")
    assert model.score(as_frame(gradient)) is None
    assert model.score(as_frame(pebbles().filter(ImageFilter.GaussianBlur(20)))) < 2


def test_portrait_10_bit_and_8k_frames_score_like_the_plain_one(model, scene_4k):
    plain = to_video(as_frame(scene_4k), 3840, 2160)
    tiled = np.tile(np.asarray(scene_4k), (2, 2, 1))
    for frame in (
        plain.reformat(format="yuv420p10le"),
        as_frame(scene_4k.transpose(Image.Transpose.ROTATE_90)),
        as_frame(scene_4k.crop((0, 0, 3839, 2159))),
        av.VideoFrame.from_ndarray(tiled, "rgb24"),
    ):
        assert model.score(frame) == pytest.approx(model.score(plain), abs=0.25)


def test_a_starved_encoder_scores_lower(model, tmp_path):
    pebbles().save(tmp_path / "scene.png")
    scores = []
    for qp in (22, 38, 48):
        ffmpeg("-i", tmp_path / "scene.png", "-pix_fmt", "yuv420p", "-qp", qp, tmp_path / "a.mp4")
        [(_, frame)] = sampled_frames(tmp_path / "a.mp4", 0)
        scores.append(model.score(frame))
    assert all(better > worse + 0.3 for better, worse in itertools.pairwise(scores))


def test_inrs_clips_rank_by_quantiser(model):
    clips = [needs.shared(f"inrs/clips/fps25_q{qp}_nr999.3gp") for qp in (23, 27, 31, 35)]
    scores = [
        statistics.mean(model.score(frame) for _, frame in sampled_frames(clip, 3))
        for clip in clips
    ]
    assert scores == sorted(scores, reverse=True)
    assert scores[0] >= 3.8
    assert scores[3] <= scores[0] - 0.6


def test_the_shipped_file_is_at_most_12_mb():
    assert (SHIPPED_MODELS / "picture.onnx").stat().st_size <= 12e6


def test_a_broken_model_file_is_named(tmp_path):
    (tmp_path / "cut.onnx").write_bytes((SHIPPED_MODELS / "picture.onnx").read_bytes()[:5000])
    with pytest.raises(UserError, match=r"cut\.onnx is not a usable ONNX file"):
        PictureModel(tmp_path / "cut.onnx")


def test_scoring_imports_no_training_package():
    code = "import sys, qoemon.pictures.model as p; p.PictureModel(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "onnxruntime" in modules
    assert not {"torch", "scipy", "onnx"} & set(modules)
