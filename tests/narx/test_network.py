"""The network as trained, as a file, and as the daemon runs it."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from qoemon.errors import UserError
from qoemon.scoring.closed_loop import Narx
from qoemon.scoring.inputs import INPUT_NAMES, MARKS, THE_NINE
from qoemon.training.narx.columns import UNSEEN_FREEZES, experience
from qoemon.training.narx.model_file import Trained, model_bytes, read_trained
from qoemon.training.narx.network import BEST, START, WORST, ClosedLoop, Parameters
from qoemon.training.narx.rated import Streams
from qoemon.training.narx.train import SHIPPED

HERE = Path(__file__).parent


def any_parameters(rng):
    scaled = Parameters.of(START.vector * rng.uniform(0, 2, len(START.vector)))
    return scaled._replace(
        lag_weights=rng.random(len(START.lag_weights)), best=rng.uniform(4, 5, 1)
    )


def any_windows(rng, count):
    values = BEST + (WORST - BEST) * rng.random((count, len(BEST))) ** 12
    return np.hstack([values, rng.integers(2, size=(count, len(MARKS)))])


def loop_of(runs):
    return ClosedLoop(np.vstack(runs), np.concatenate([np.arange(len(run)) == 0 for run in runs]))


def test_onnx_in_the_daemons_loop_agrees_with_the_training_code(tmp_path):
    rng = np.random.default_rng(0)
    shipped = read_trained(SHIPPED)
    other = Trained(any_parameters(rng), shipped.training_range, 0)
    (tmp_path / "other.onnx").write_bytes(model_bytes(other))
    for path, trained in ((SHIPPED, shipped), (tmp_path / "other.onnx", other)):
        # Streams start and end at different times, and take over each other's rows.
        runs = [any_windows(rng, rng.integers(1, 12)) for _ in range(40)]
        narx, scores = Narx(path), [[] for _ in runs]
        for now in range(60):
            live = np.array([at for at, run in enumerate(runs) if 0 <= now - at < len(run)], int)
            features = np.array([runs[at][now - at] for at in live], np.float32)
            found = narx.step(live % 12, live == now, features.reshape(-1, len(INPUT_NAMES)))
            for at, mos in zip(live, found.mos, strict=True):
                scores[at].append(mos)
        expected = loop_of(runs).scores(trained.parameters)
        assert np.ptp(expected) > 1.5
        assert np.concatenate(scores) == pytest.approx(expected, abs=1e-3)


def test_the_shipped_model_uses_its_lags_and_its_own_past_scores():
    parameters = read_trained(SHIPPED).parameters
    assert parameters.lag_shares[1:].max() > 0.03
    assert parameters.feedback[:2].max() > 0.2


def test_the_jacobian_is_the_slope_of_the_closed_loop():
    rng = np.random.default_rng(1)
    loop, parameters = loop_of([any_windows(rng, n) for n in (1, 7, 3)]), any_parameters(rng)
    slopes = [
        (loop.scores(Parameters.of(parameters.vector + step)) - loop.scores(parameters)) / 1e-7
        for step in 1e-7 * np.eye(len(parameters.vector))
    ]
    assert loop.jacobian(parameters) == pytest.approx(np.transpose(slopes), abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_any_model_that_training_can_give_is_monotone_and_forgets(seed):
    rng = np.random.default_rng(seed)
    parameters, windows = any_parameters(rng), any_windows(rng, 60)
    worse = windows.copy()
    harmed = worse[:15, : len(BEST)]
    harmed += (WORST - harmed) * rng.random(harmed.shape) ** 8
    before, after = loop_of([windows, worse]).scores(parameters).reshape(2, -1)
    assert (after <= before + 1e-12).all()
    assert 1 <= after.min() <= before.max() <= 5
    assert after[-1] == pytest.approx(before[-1], abs=1e-4)


def test_a_model_that_a_user_trained_with_the_first_release_scores_as_it_did():
    """That release made the file, and the scores, with `train narx` and `analyze --json`."""
    lines = json.loads((HERE / "trained-by-0.1.0.json").read_text())
    given = {f"features.{name}": [line["features"][name] for line in lines] for name in THE_NINE}
    columns = experience(len(lines), given | UNSEEN_FREEZES)
    scores = Streams.of(columns, np.zeros(len(lines), int)).scores(HERE / "trained-by-0.1.0.onnx")
    assert np.ptp(scores) > 1
    assert scores == pytest.approx([line["mos"] for line in lines], abs=0.006)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": "2"}, "format_version '2', but '1' is needed"),
        ({"kind": "picture"}, "kind 'picture', but 'narx' is needed"),
        ({"features": json.dumps([*INPUT_NAMES[1:], "mood"])}, "needs 'mood', which qoemon does"),
        ({"features": json.dumps(THE_NINE)}, "broken metadata"),
        ({"features": "7"}, "broken metadata"),
        ({"d_u": None}, "broken metadata: 'd_u'"),
        ({"d_u": "3"}, "graph that does not fit its metadata"),
        ({"d_y": "-1"}, "d_u or d_y outside 0 to 16"),
        ({"d_y": "9" * 12}, "d_u or d_y outside 0 to 16"),
        ({"training_range": "[[0, 1]]"}, "broken metadata"),
        ({"initial_mos": "nan"}, "scores that are not numbers"),
    ],
)
def test_a_model_that_does_not_match_is_refused_by_name(tmp_path, changes, message):
    model = onnx.load(SHIPPED)
    metadata = {entry.key: entry.value for entry in model.metadata_props} | changes
    onnx.helper.set_model_props(model, {k: v for k, v in metadata.items() if v is not None})
    onnx.save(model, tmp_path / "changed.onnx")
    with pytest.raises(UserError, match=message):
        Narx(tmp_path / "changed.onnx")
