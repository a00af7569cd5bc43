"""`qoemon train narx` on captures or events beside browsers' statistics, with no ratings."""

import re
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from qoemon.cli.train_narx import command
from qoemon.errors import UserError
from qoemon.training.narx.columns import UNSEEN_FREEZES, UNSEEN_SIZE, experience
from qoemon.training.narx.rated import Streams
from qoemon.training.narx.teacher import Paired, recorded_pairs
from qoemon.training.narx.train import SHIPPED, as_file, teach_shipped
from tests.support import needs


def seen(ssrcs, windows, given):
    stream = np.repeat(np.arange(len(ssrcs)), windows)
    place = {"video.ssrc": np.array(ssrcs, float)[stream], "direction": "downlink"}
    return Streams.of(experience(len(stream), place | given), stream)


def test_a_gateway_whose_small_losses_freeze_viewers_is_learnt_from_its_browsers():
    loss = np.random.default_rng(0).choice([0, 0, 0.005, 0.01], 20 * 30)
    teacher = seen(range(20), 30, {"video.frozen_seconds": 150 * loss})
    student = seen(range(20), 30, {"network_loss_ratio": loss} | UNSEEN_FREEZES | UNSEEN_SIZE)
    pairs = Paired.of(teacher, student, teacher.columns["row"], 1)
    trained, errors = teach_shipped([pairs], 0)
    shipped, _, held_out = errors.values()
    assert held_out < shipped / 2
    with as_file(trained.parameters) as path:
        assert np.abs(teacher.scores(path) - teacher.scores(SHIPPED)).mean() < 0.1


def test_an_ssrc_that_several_viewers_get_is_not_paired():
    teacher, student = seen([1, 2, 2, 3], 2, {}), seen([2, 2, 1], 2, {})
    pairs = Paired.of(teacher, student, teacher.columns["row"], 1)
    assert pairs.places.tolist() == [[0, 4], [1, 5]]


def test_real_calls_pair_by_capture_and_by_events_and_the_gain_is_printed(tmp_path):
    for name in ("clean", "up300"):
        shutil.copytree(needs.shared(f"calls/{name}"), tmp_path / name)
    pairs = recorded_pairs([tmp_path], lambda _: None)
    assert pairs.keys() == {"packets", "reports"}
    assert all(len(set(each.group)) == 2 and len(each.places) > 16 for each in pairs.values())
    result = CliRunner().invoke(command, [str(tmp_path), "--out", str(tmp_path / "ours.onnx")])
    assert re.search(r"held out in 2 folds\nHeld-out gain: ", result.stdout)
    assert "left out: schedule.json" in result.stderr


def test_a_folder_with_nothing_to_learn_from_is_refused_with_the_cause(tmp_path):
    with pytest.raises(UserError, match="no CSV of ratings, and no video that both"):
        CliRunner().invoke(command, [str(tmp_path)], catch_exceptions=False)
