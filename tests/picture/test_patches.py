import av
import numpy as np
import pytest
from PIL import Image

from qoemon.pictures.frames import planes, to_video
from qoemon.pictures.patches import PATCH, cut_patches
from qoemon.pictures.stills import as_frame
from tests.picture.samples import pebbles


def flat(width, height, luma):
    frame = av.VideoFrame(width, height, "yuv420p")
    for plane, level in zip(planes(frame), (luma, 128, 128), strict=True):
        plane[:] = level
    return frame


def test_a_4k_frame_gives_two_patches_a_quarter_one_of_them_native():
    frame = flat(3840, 2160, 0)
    luma = planes(frame)[0]
    # Each quarter has its own level, under stripes that any shrinking would blend.
    luma[1080:] += 100
    luma[:, 1920:] += 50
    luma[:, np.arange(3840) % 66 < 33] += 20
    luma[:, ::2] += 10
    patches = cut_patches(frame)[:, 0]
    native = patches[(patches % 10 == 0).all(axis=(1, 2))]
    assert sorted(patches[:, 64, 64] // 50) == sorted([0, 1, 2, 3] * 2)
    assert sorted(native[:, 64, 64] // 50) == [0, 1, 2, 3]


def test_one_small_mark_on_an_empty_frame_is_found():
    rng = np.random.default_rng(1)
    for _ in range(20):
        frame = flat(3840, 2160, 235)
        top, left = rng.integers([2160 - 40, 3840 - 40])
        planes(frame)[0][top : top + 40, left : left + 40] = 16
        patches = cut_patches(frame)
        assert len(patches) <= 4
        assert patches[:, 0].min() == 16


@pytest.mark.parametrize(
    "name", ["yuv422p", "yuv444p", "yuv420p10le", "yuv444p12le", "yuvj420p", "nv12", "rgb24"]
)
@pytest.mark.parametrize("size", [(1280, 720), (640, 360)])
def test_every_pixel_format_gives_the_same_levels(name, size):
    picture = Image.new("RGB", size, (200, 60, 30))
    picture.paste((20, 20, 20), (0, 0, size[0], size[1] // 8))
    frame = to_video(as_frame(picture), *size)
    full = {"src_color_range": "MPEG", "dst_color_range": "JPEG"} if name == "yuvj420p" else {}
    patch = cut_patches(frame.reformat(format=name, **full))[0].astype(int)
    assert patch[:, -1, 0] == pytest.approx([101, 94, 194], abs=2)
    assert patch[:, 0, 0] == pytest.approx([33, 128, 128], abs=2)


def test_any_size_gives_whole_patches_or_none():
    rng = np.random.default_rng(2)
    picture = pebbles(200, 200)
    sizes = np.exp(rng.uniform(0, np.log(2000), (60, 2))).astype(int).tolist()
    for width, height in [*sizes, (1281, 721), (129, 1999), (32, 32), (33, 7680)]:
        patches = cut_patches(to_video(as_frame(picture.resize((width, height))), width, height))
        short, long = sorted((width, height))
        if short >= PATCH or (short >= 32 and long / short <= 10):
            assert patches.shape[1:] == (3, PATCH, PATCH), (width, height)
        elif short < 32 or long / short > 10.1:
            assert patches is None, (width, height)
