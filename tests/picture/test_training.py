import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import ImageFilter

from qoemon.cli import root
from qoemon.pictures.model import PictureModel
from qoemon.pictures.patches import cut_patches
from qoemon.pictures.stills import as_frame, open_picture
from qoemon.training.picture import brisque
from qoemon.training.picture.metrics import Agreement, agreement
from qoemon.training.picture.scenes import from_picture
from qoemon.training.picture.synthetic import CLEAN_MOS, EVERYDAY, Source, labelled_scenes
from qoemon.training.picture.vmaf import vmaf
from tests.picture.samples import pebbles
from tests.support import needs

SPLITS = ["training"] * 6 + ["validation"] * 2 + ["test"] * 4


def blurred(picture, radius):
    return picture.filter(ImageFilter.GaussianBlur(radius))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Sharp pictures rated 3.5 and blurred ones 2.5, beside a folder of clean ones."""
    folder = tmp_path_factory.mktemp("data")
    (folder / "clean").mkdir()
    pebbles(400, 400).save(folder / "clean" / "pebbles.png")
    rows = ["image,mos,set"]
    for index, split in enumerate(SPLITS):
        blurred(pebbles(1280, 128, index), index % 2 * 5).save(folder / f"{index}.png")
        rows.append(f"{index}.png,{2.5 if index % 2 else 3.5},{split}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


def qoemon(*arguments):
    result = CliRunner().invoke(root, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def evaluated(*arguments):
    lines = qoemon("evaluate", "picture", "--json", *arguments).stdout.splitlines()
    return {row["model"]: row for row in map(json.loads, lines)}


def test_a_trained_model_learns_its_anchor_and_ratings(data, tmp_path, monkeypatch):
    needs.module("torch").set_num_threads(1)
    # Random filters can tell sharp from blurred too, and need no download.
    loader = "qoemon.training.picture.mobilenet.MobileNet.load_imagenet_weights"
    monkeypatch.setattr(loader, lambda self: None)
    out, anchor = tmp_path / "mine.onnx", data / "0.png"
    qoemon("train", "picture", data, "--anchor", anchor, "--steps", 60, "--out", out)
    assert PictureModel(out).score(as_frame(open_picture(anchor))) == pytest.approx(4.1, abs=0.05)
    row = evaluated(data, "--model", out)[str(out)]
    assert row["pictures"] == SPLITS.count("test")
    assert row["plcc"] > 0.8


def test_the_papers_network_trains_on_damaged_clips(data, tmp_path):
    needs.module("torch").set_num_threads(1)
    out = tmp_path / "paper.onnx"
    options = ["--network", "paper", "--clean", data / "clean", "--scenes", 1, "--steps", 1]
    result = qoemon("train", "picture", data, *options, "--out", out)
    assert "validation scenes SRCC" in result.stderr
    assert 1.5 < PictureModel(out).score(as_frame(pebbles(1280, 128))) < 4.5


def test_the_exported_file_scores_as_the_network_does(tmp_path):
    torch = needs.module("torch")
    from qoemon.training.picture.export import export
    from qoemon.training.picture.networks import SmallNetwork

    torch.manual_seed(0)
    frame = as_frame(pebbles(1280, 128))
    network = SmallNetwork()
    export(network, tmp_path / "a.onnx")
    wanted = network(torch.from_numpy(cut_patches(frame))).item()
    assert 1 < wanted < 5
    assert PictureModel(tmp_path / "a.onnx").score(frame) == pytest.approx(wanted, abs=0.005)


def test_a_set_that_no_model_has_seen_is_evaluated_whole(data):
    rows = evaluated(data)
    assert rows["shipped"]["pictures"] == rows["paper"]["pictures"] == len(SPLITS)
    assert rows["shipped"]["plcc"] > 0.9
    assert (rows["majority"]["accuracy"], rows["majority"]["srcc"]) == (0.5, None)


def test_agreement_on_a_worked_example():
    assert agreement([1.2, 2.5, 2.1, 5.0], [1.9, 2.0, 3.0, 4.0]) == Agreement(
        srcc=pytest.approx(0.8), plcc=pytest.approx(0.864, abs=0.001), accuracy=0.75
    )


def test_vmaf_falls_with_blur():
    picture = pebbles(256, 256)
    versions = [from_picture(blurred(picture, radius)) for radius in (0, 1, 3)]
    same, soft, blurry = vmaf(versions, from_picture(picture))
    assert same == pytest.approx(97.4, abs=0.1)
    assert same - 15 > soft > blurry + 15


def test_scenes_are_labelled_from_clean_to_bad(data):
    scenes = labelled_scenes([Source(data / "clean" / "pebbles.png")], EVERYDAY, 4, seed=0)
    labels = np.array([mos for _, mos in scenes])
    assert (labels[:, 0] == labels.max(1)).all()
    assert CLEAN_MOS - 0.3 < labels[:, 0].min() <= CLEAN_MOS
    assert 1 <= labels.min() < 2


def test_brisque_prefers_the_sharp_picture():
    if not brisque.PARAMETERS.is_dir():
        needs.missing("Debian's opencv-data")
    picture, score = pebbles(256, 256), brisque.Brisque().score
    assert score(as_frame(picture)) > score(as_frame(blurred(picture, 3))) + 0.5
