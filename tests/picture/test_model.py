"""What an operator may rely on from the shipped model."""

import io
import itertools
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

from qoemon.demo.media import _scene
from qoemon.errors import UserError
from qoemon.pictures.files import sampled_frames
from qoemon.pictures.frames import planes, to_video
from qoemon.pictures.model import PictureModel
from qoemon.pictures.screen import look_at
from qoemon.pictures.stills import as_frame
from qoemon.runtime import SHIPPED_MODELS
from qoemon.training.picture.slides import slide as drawn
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
        lambda part: part.filter(ImageFilter.BoxBlur(20)),
        lambda part: part.reduce(24).resize(part.size, Image.Resampling.NEAREST),
    ],
    ids=["smear", "blocks"],
)
def test_damage_that_no_patch_covers_lowers_the_score(model, damage):
    picture = pebbles()
    clean = model.judge(as_frame(picture))
    picture.paste(damage(picture.crop((0, 290, 1280, 430))), (0, 290))
    damaged = model.judge(as_frame(picture))
    assert damaged.frame_mos < clean.frame_mos - 0.2
    assert damaged.picture_loss > clean.picture_loss + 0.2


def test_the_patches_cover_the_frame_in_time():
    """Each pixel's colour says where it is."""
    frame = to_video(as_frame(pebbles()), 1280, 720)
    _, blue, red = planes(frame)
    blue[:], red[:] = np.arange(640) // 80 * 20, (np.arange(360) // 90 * 20)[:, None]
    visited = [
        {(patch[1, 48, 48] // 20, patch[2, 48, 48] // 20) for patch in look_at(frame, n).patches}
        for n in range(24)
    ]
    assert visited[0] != visited[1]
    assert len(set().union(*visited)) == 8 * 4


@pytest.mark.parametrize("picture", [pebbles(), pebbles(512, 512), slide(540)], ids=range(3))
def test_more_pixels_cost_nothing(model, picture):
    own = model.score(as_frame(picture))
    for lines in (1080, 2160):
        size = picture.width * lines // picture.height, lines
        assert model.score(as_frame(picture.resize(size))) == pytest.approx(own, abs=0.2)


def test_true_4k_detail_gains_and_4k_noise_does_not(model, scene_4k):
    small = scene_4k.resize((1280, 720), Image.Resampling.LANCZOS)
    grain = np.random.default_rng(0).integers(-14, 15, (2160, 3840, 1), np.int16)
    noisy = (np.asarray(small.resize(scene_4k.size)) + grain).clip(0, 255).astype(np.uint8)
    assert model.score(as_frame(scene_4k)) > model.score(as_frame(small)) + 0.15
    assert model.score(as_frame(Image.fromarray(noisy))) < model.score(as_frame(small)) + 0.15


@pytest.mark.parametrize(
    "camera",
    [
        lambda picture: ImageEnhance.Brightness(picture).enhance(0.2),
        lambda picture: picture.filter(ImageFilter.GaussianBlur(2.5)),
    ],
    ids=["dim", "soft"],
)
def test_a_poor_camera_is_not_damage(model, camera):
    clip = needs.shared("inrs/clips/fps25_q23_nr999.3gp")
    picture = next(sampled_frames(clip, 1))[1].to_image()
    good, poor, damaged = (
        model.judge(as_frame(each)) for each in (picture, camera(picture), as_jpeg(picture))
    )
    assert max(poor.frame_mos, damaged.frame_mos) < good.frame_mos - 0.8
    assert max(good.picture_loss, poor.picture_loss) < 1 < damaged.picture_loss


@pytest.mark.parametrize("light", [1, 0.5])
def test_360_lines_are_no_damage_but_starving_or_shrinking_them_is(model, light):
    clip = needs.shared("inrs/clips/fps25_q23_nr999.3gp")
    picture = ImageEnhance.Brightness(next(sampled_frames(clip, 1))[1].to_image()).enhance(light)
    usual = picture.reduce(2)
    clean, starved, shrunk = (
        model.judge(as_frame(each)).picture_loss
        for each in (as_jpeg(usual, 80), as_jpeg(usual), usual.reduce(3))
    )
    assert clean < 0.5
    assert starved > 1
    assert shrunk > clean + 0.7


def test_a_model_in_the_format_of_0_1_0_still_scores():
    """The paper's network was trained with that release."""
    model = PictureModel(SHIPPED_MODELS / "picture-paper.onnx")
    assert "views" not in model.metadata
    sharp, blurred = (pebbles().filter(ImageFilter.GaussianBlur(radius)) for radius in (0, 4))
    assert model.judge(as_frame(sharp)).picture_loss is None
    assert model.score(as_frame(sharp)) > model.score(as_frame(blurred)) + 0.5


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


def test_a_gradient_or_a_finger_on_the_lens_gets_no_score(model):
    glow = np.exp(-np.square(np.mgrid[-1:1:360j, -2:1.5:640j]).sum(0))[..., None] * (140, 25, 15)
    assert model.score(as_frame(Image.fromarray(glow.astype(np.uint8)))) is None
    assert (
        model.score(as_frame(Image.linear_gradient("L").resize((1280, 720)).convert("RGB"))) is None
    )


@pytest.mark.parametrize("radius", [20, 60])
def test_a_frame_smeared_until_no_edge_is_left_scores_worst(model, radius):
    verdict = model.judge(as_frame(pebbles().filter(ImageFilter.GaussianBlur(radius))))
    assert verdict.frame_mos < 1.6
    assert verdict.picture_loss > 1.5


def test_a_frame_coded_down_to_a_few_flat_blocks_scores_worst(model):
    picture = Image.new("RGB", (256, 144), (90, 90, 90))
    picture.paste((95, 95, 95), (64, 32, 96, 64))
    assert model.score(as_frame(picture)) < 2


def test_portrait_10_bit_and_8k_frames_score_like_the_plain_one(model, scene_4k):
    plain = to_video(as_frame(scene_4k), 3840, 2160)
    for frame in (
        plain.reformat(format="yuv420p10le"),
        as_frame(scene_4k.transpose(Image.Transpose.ROTATE_90)),
        as_frame(scene_4k.crop((0, 0, 3839, 2159))),
        to_video(plain, 7680, 4320),
    ):
        assert model.score(frame) == pytest.approx(model.score(plain), abs=0.25)


def test_a_starved_encoder_scores_lower(model, tmp_path):
    pebbles().save(tmp_path / "scene.png")
    scores = []
    for qp in (22, 38, 48):
        ffmpeg("-i", tmp_path / "scene.png", "-pix_fmt", "yuv420p", "-qp", qp, tmp_path / "a.mp4")
        [(_, frame, _)] = sampled_frames(tmp_path / "a.mp4", 0)
        scores.append(model.score(frame))
    assert all(better > worse + 0.3 for better, worse in itertools.pairwise(scores))


def test_inrs_clips_rank_by_quantiser(model):
    clips = [needs.shared(f"inrs/clips/fps25_q{qp}_nr999.3gp") for qp in (23, 27, 31, 35)]
    scores, losses = np.transpose(
        [
            np.mean([model.judge(frame, 0, qp) for _, frame, qp in sampled_frames(clip, 3)], axis=0)
            for clip in clips
        ]
    )
    assert np.diff(scores).max() < 0 < np.diff(losses).min()
    assert scores[0] >= 3.8
    assert scores[3] <= scores[0] - 0.45
    assert losses[3] >= losses[0] + 0.9


@pytest.mark.parametrize(
    ("name", "options", "qp"),
    [
        ("a.mp4", ["-c:v", "libx264", "-qp", 34, "-x264-params", "ipratio=1"], 34),
        ("a.ts", ["-c:v", "libx264", "-qp", 22, "-x264-params", "ipratio=1"], 22),
        ("a.webm", ["-c:v", "libvpx", "-qmin", 63, "-qmax", 63, "-crf", 63], 45),
        ("a.avi", ["-c:v", "mjpeg"], None),
    ],
)
def test_a_files_quantiser_is_read(tmp_path, name, options, qp):
    pebbles(320, 180).save(tmp_path / "scene.png")
    ffmpeg("-i", tmp_path / "scene.png", "-pix_fmt", "yuv420p", *options, tmp_path / name)
    assert [each.qp for each in sampled_frames(tmp_path / name, 0)] == [qp]


def test_flawless_charts_are_not_damaged(model):
    rng = np.random.default_rng(7)
    charts = [*map(_scene, range(0, 125, 25)), *(drawn((1280, 720), rng) for _ in range(10))]
    for sample, chart in enumerate(charts):
        assert model.judge(as_frame(chart), sample).picture_loss < 1


def test_the_shipped_file_is_under_10_mb():
    assert (SHIPPED_MODELS / "picture.onnx").stat().st_size < 10e6


def test_a_broken_model_file_is_named(tmp_path):
    (tmp_path / "cut.onnx").write_bytes((SHIPPED_MODELS / "picture.onnx").read_bytes()[:5000])
    with pytest.raises(UserError, match=r"cut\.onnx is not a usable ONNX file"):
        PictureModel(tmp_path / "cut.onnx")


def test_scoring_imports_no_training_package():
    code = "import sys, qoemon.pictures.model as p; p.PictureModel(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "onnxruntime" in modules
    assert not {"torch", "scipy", "onnx"} & set(modules)
