import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import ImageFilter

from qoemon.cli import root
from qoemon.pictures.model import PictureModel, model_inputs
from qoemon.pictures.screen import look_at
from qoemon.pictures.stills import as_frame, open_picture
from qoemon.training.picture import brisque
from qoemon.training.picture.metrics import Agreement, agreement, srcc_interval
from qoemon.training.picture.scenes import from_picture
from qoemon.training.picture.synthetic import CLEAN_MOS, Source, labelled_scene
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
    assert "validation SRCC" in result.stderr
    assert 1.5 < PictureModel(out).score(as_frame(pebbles(1280, 128))) < 4.5


def test_the_exported_file_scores_as_the_network_does_whatever_its_overview(tmp_path, monkeypatch):
    torch = needs.module("torch")
    from qoemon.training.picture.export import export
    from qoemon.training.picture.networks import Anchored, SmallNetwork

    monkeypatch.setattr("qoemon.training.picture.export.OVERVIEW", 128)
    torch.manual_seed(0)
    frame = as_frame(pebbles(320, 180).resize((1280, 720)))
    model = Anchored(SmallNetwork(), 3.2, 4.1)
    export(model, tmp_path / "a.onnx")
    views = look_at(frame, side=128)
    inputs = {name: torch.tensor(each) for name, each in model_inputs(views).items()}
    wanted = [each.item() for each in model(**inputs)]
    assert 1 < wanted[0] < 5
    assert PictureModel(tmp_path / "a.onnx").judge(frame) == pytest.approx(wanted, abs=0.03)


def test_cross_validation_scores_each_photo_by_a_network_that_never_saw_it(
    data, tmp_path, monkeypatch
):
    needs.module("torch").set_num_threads(1)
    from qoemon.training.picture import train

    seen, fitted = [], train.fitted

    def noted(blank, draws, *rest):
        seen.append({subject for draw in draws for subject in draw.source.subjects[draw.scenes]})
        return fitted(blank, draws, *rest)

    monkeypatch.setattr(train, "fitted", noted)
    out = tmp_path / "a.onnx"
    options = ["--network", "paper", "--folds", 3, "--steps", 1, "--out", out]
    assert "on 12 pictures" in qoemon("train", "picture", data, *options).stderr
    *folds, final = seen
    assert final == set(range(12))
    assert [sum(photo not in fold for fold in folds) for photo in final] == [1] * 12
    assert str(out) not in evaluated(data, "--model", out)


def test_the_interval_is_wider_for_pictures_of_few_sources():
    rng = np.random.default_rng(0)
    sources = np.arange(200) // 20
    ratings = rng.normal(size=10)[sources] + rng.normal(0, 0.2, 200)
    scores = ratings + rng.normal(0, 0.7, 10)[sources]
    low, high = srcc_interval(scores, ratings, np.arange(200))
    assert low < agreement(scores, ratings).srcc < high
    assert np.ptp(srcc_interval(scores, ratings, sources)) > 2 * (high - low)


def test_a_set_that_no_model_has_seen_is_evaluated_whole(data):
    rows = evaluated(data)
    assert rows["shipped"]["pictures"] == rows["paper"]["pictures"] == len(SPLITS)
    assert rows["shipped"]["plcc"] > 0.9
    assert (rows["majority"]["accuracy"], rows["majority"]["srcc"]) == (0.5, None)


def test_picture_loss_follows_vmaf_on_slides_and_a_webcam():
    [row] = evaluated(needs.shared("inrs/clips/fps25_q23_nr999.3gp"), "--calls", 4).values()
    assert (row["frames"], row["clean_as_damaged"]) == (28, 0)
    assert row["srcc"] > 0.7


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


def test_a_scenes_loss_is_what_damage_took_from_its_camera(data):
    _, versions = labelled_scene([Source(data / "clean" / "pebbles.png")], np.random.default_rng(1))
    poor, good = sorted({round(each.mos + each.loss, 4) for each in versions})
    assert poor < good - 0.3
    assert CLEAN_MOS - 0.3 < good <= CLEAN_MOS
    assert {round(each.mos, 4) for each in versions if not each.loss} >= {poor, good}
    assert 1 <= min(each.mos for each in versions) < 2


def test_brisque_prefers_the_sharp_picture():
    if not brisque.PARAMETERS.is_dir():
        needs.missing("Debian's opencv-data")
    picture, score = pebbles(256, 256), brisque.Brisque().score
    assert score(as_frame(picture)) > score(as_frame(blurred(picture, 3))) + 0.5
