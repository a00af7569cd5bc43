"""The network as trained, as a file, and as the daemon runs it."""

import json

import numpy as np
import onnx
import pytest
from qoemon.scoring.features import FEATURE_NAMES
from qoemon.scoring.narx import Narx

from qoemon.errors import UserError
from qoemon.runtime import SHIPPED_MODELS
from qoemon.training.narx.model_file import Trained, model_bytes, read_trained
from qoemon.training.narx.network import CEILING, SCALE, ClosedLoop, Parameters, bounds

SHIPPED = SHIPPED_MODELS / "narx.onnx"


def any_parameters(rng):
    low, high = (np.clip(limit.vector, -2, 2) for limit in bounds())
    drawn = Parameters.of(rng.uniform(low, high))
    return drawn._replace(biases=drawn.biases + 2)


def any_windows(rng, count):
    return 1.2 * CEILING * rng.random((count, len(FEATURE_NAMES))) ** np.where(SCALE < 0, 8, 1)


def test_onnx_in_the_daemons_loop_agrees_with_the_training_code(tmp_path):
    rng = np.random.default_rng(0)
    shipped = read_trained(SHIPPED)
    other = Trained(any_parameters(rng), shipped.training_range, 0)
    (tmp_path / "other.onnx").write_bytes(model_bytes(other))
    for path, trained in ((SHIPPED, shipped), (tmp_path / "other.onnx", other)):
        # Streams start and end at different times, so that rows of the ring buffers are reused.
        runs = {f"s{start}": (start, any_windows(rng, rng.integers(1, 12))) for start in range(40)}
        narx, scores = Narx(path), {stream: [] for stream in runs}
        for now in range(60):
            live = {s: run[now - at] for s, (at, run) in runs.items() if 0 <= now - at < len(run)}
            for stream in runs.keys() - live.keys():
                narx.forget(stream)
            if live:
                found = narx.step(list(live), np.array(list(live.values())))
                for stream, mos in zip(live, found.mos, strict=True):
                    scores[stream].append(mos)
        expected = ClosedLoop([run for _, run in runs.values()]).scores(trained.parameters)
        assert np.ptp(expected) > 2
        assert np.concatenate(list(scores.values())) == pytest.approx(expected, abs=1e-4)


def test_the_shipped_model_uses_its_lags_and_its_own_past_scores():
    model = onnx.load(SHIPPED)
    [weights] = [onnx.numpy_helper.to_array(t) for t in model.graph.initializer if t.dims[1:]]
    assert [node.op_type for node in model.graph.node].count("Tanh") == 1
    assert len(weights) == 4 * len(FEATURE_NAMES) + 3
    assert all(lag.max() > 0.01 for lag in np.split(weights, [9, 18, 27, 36]))


def test_the_jacobian_is_the_slope_of_the_closed_loop():
    rng = np.random.default_rng(1)
    loop, parameters = ClosedLoop([any_windows(rng, n) for n in (1, 7, 3)]), any_parameters(rng)
    slopes = [
        (loop.scores(Parameters.of(parameters.vector + step)) - loop.scores(parameters)) / 1e-7
        for step in 1e-7 * np.eye(len(parameters.vector))
    ]
    assert loop.jacobian(parameters) == pytest.approx(np.transpose(slopes), abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_any_model_that_training_can_give_is_monotone_and_forgets(seed):
    rng = np.random.default_rng(seed)
    parameters, windows = any_parameters(rng), any_windows(rng, 50)
    worse = windows * np.where(SCALE < 0, 1 + rng.random(windows.shape), rng.random(windows.shape))
    worse[15:] = windows[15:]
    before, after = ClosedLoop([windows, worse]).scores(parameters).reshape(2, -1)
    assert (after <= before + 1e-12).all()
    assert 1 <= after.min() <= before.max() <= 5
    assert after[-1] == pytest.approx(before[-1], abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": "2"}, "format_version '2', but '1' is needed"),
        ({"kind": "picture"}, "kind 'picture', but 'narx' is needed"),
        (
            {"features": json.dumps([*FEATURE_NAMES[:8], "jitter"])},
            "feature 9 'jitter', but 'frame_rate' is needed",
        ),
        ({"features": json.dumps(FEATURE_NAMES[:8])}, "feature 9 None, but 'frame_rate'"),
        ({"features": "7"}, "broken metadata"),
        ({"d_u": None}, "broken metadata: 'd_u'"),
        ({"d_u": "2"}, "graph that does not fit its metadata"),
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
