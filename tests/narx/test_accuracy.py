"""The figures that are claimed, and the code that gives them."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from qoemon.cli.evaluate_narx import command
from qoemon.training.narx.bayesian import fit_bayesian
from qoemon.training.narx.figures import figures_table
from qoemon.training.narx.folds import agreement, held_out
from qoemon.training.narx.inrs import call_of, read_inrs
from qoemon.training.narx.live import Live
from qoemon.training.narx.model_file import read_trained
from qoemon.training.narx.paper import PUBLISHED, Paper
from qoemon.training.narx.peers import PEERS, Conditions
from qoemon.training.narx.survey import Survey
from qoemon.training.narx.train import SHIPPED, scores_of, train
from qoemon.training.narx.video_sets import NON_COMMERCIAL_SETS
from tests.support import needs


@pytest.fixture(scope="module")
def inrs():
    return read_inrs(needs.shared("inrs"))


@pytest.fixture(scope="module")
def survey(inrs):
    return Survey(needs.shared("rated"), inrs, [], np.random.default_rng(0))


def test_retraining_gives_about_the_shipped_scores(survey):
    """Loose, so that it fails only once a change to the engine calls for a new model."""
    sets, pairs = (list(each.values()) for each in survey.corpus)
    models = read_trained(SHIPPED).parameters, train(sets, pairs, 0).parameters
    for shipped, again in zip(*(scores_of(each, sets) for each in models), strict=True):
        assert np.nanmean(np.abs(again - shipped)) < 0.15


def test_one_network_agrees_with_people_on_every_kind_of_set(survey):
    lines = survey.run(1, peers=False)
    found = {line[:3]: line.as_json() for line in lines}
    for evidence, most in (("packets", 0.10), ("reports", 0.144)):
        assert found["inrs", evidence, "narx"]["mse"] < most
    for evidence, least, most in (("client", 0.55, 0.8), ("reports", 0.5, 0.9)):
        meet = found["monash-meet", evidence, "narx"]
        assert meet["pearson"] > least
        assert meet["rmse"] < most
    assert found["monash-meet", "client", "narx"]["bad_scored_good"] < 0.2
    against = found["monash-meet", "reports against client", "narx"]
    assert against["pearson"] > 0.78
    assert against["bad_scored_good"] < 0.1
    assert found["cagliari-webrtc", "client", "narx"]["pearson"] > 0.85
    assert found["avt-uhd-1", "columns", "narx"]["pearson"] > 0.87
    assert found["nisqa-loss", "columns", "emodel"]["rmse"] < 0.3
    assert lines[-1].as_json()["rmse_saved"] > 0.05
    assert "monash-meet" in figures_table(lines)
    assert not {name for name, _ in survey.corpus.rated} & set(NON_COMMERCIAL_SETS)


def test_held_out_scores_beat_the_paper_and_every_peer_with_the_same_evidence(inrs):
    rng = np.random.default_rng(0)
    live = Live(inrs, rng)
    scores = held_out(lambda clips, rng: live.narx(clips) | live.peers(clips), range(150), 1, rng)
    mse = {model: np.mean((rows - inrs.mos) ** 2) for model, rows in scores.items()}
    assert mse["narx-packets"] <= 0.10
    assert agreement(scores["narx-packets"], inrs.mos).pearson >= 0.94
    assert mse["narx-reports"] <= 0.144
    for evidence in ("packets", "reports"):
        for peer in PEERS:
            published, refitted = (mse[f"{peer}-{evidence}{end}"] for end in ("", "-refitted"))
            assert mse[f"narx-{evidence}"] < refitted < published


def test_the_random_forest_matches_the_papers():
    paper = Paper(needs.shared("inrs"))
    scores = held_out(paper.forests, range(160), 2, np.random.default_rng(0))
    mse = np.mean((scores["paper-random-forest"] - paper.mos) ** 2)
    assert mse == pytest.approx(PUBLISHED["paper-random-forest"][0], abs=0.02)


def test_a_clip_replayed_as_sent_loses_as_many_packets_as_it_did(inrs):
    rng = np.random.default_rng(0)
    for clip in inrs.clips:
        call = call_of(clip, rng, as_sent=True)
        assert call.video.lost.sum() == max(clip.video_packets_lost, len(clip.lost_video_frames))
        assert np.flatnonzero(call.audio.lost).tolist() == clip.lost_audio_frames


def test_the_command_prints_every_row_as_json_and_draws_its_plot(tmp_path):
    for table in needs.shared("inrs").glob("*.csv"):
        lines = table.read_text().splitlines()
        few = table.name in ("clips.csv", "BitstreamDataset.csv")
        (tmp_path / table.name).write_text("\n".join(lines[:: 11 if few else 1]))
    arguments = [str(tmp_path), "--repeats", "1", "--json", "--plot", str(tmp_path / "plot.png")]
    output = CliRunner().invoke(command, arguments, catch_exceptions=False).stdout
    rows = {row["model"]: row for row in map(json.loads, output.splitlines())}
    assert len(rows) == len(output.splitlines())
    assert {*PUBLISHED, "narx-packets", "narx-reports", "livekit-reports-refitted"} < rows.keys()
    assert all(row["mse"] > 0 and -1 <= row["pearson"] <= 1 for row in rows.values())
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_no_clip_is_scored_by_a_fit_that_saw_its_group():
    groups = np.array([f"g{number % 7}" for number in range(30)])

    def saw_group(training, _):
        return {"saw": np.isin(groups, groups[training]) * 1.0}

    scores = held_out(saw_group, groups, 3, np.random.default_rng(0))["saw"]
    assert scores.tolist() == [[0] * 30] * 3


def test_agreement_is_a_mean_over_replays_and_not_that_of_their_mean():
    rng = np.random.default_rng(0)
    mos, error = rng.uniform(1, 5, 100), rng.normal(0, 0.5, 100)
    rows = np.array([mos + error, mos - error])
    found = agreement(rows, mos)
    for figure, expected in (
        ("mse", np.mean(error**2)),
        ("pearson", np.mean([stats.pearsonr(row, mos).statistic for row in rows])),
        ("spearman", np.mean([stats.spearmanr(row, mos).statistic for row in rows])),
    ):
        low, high = getattr(found, f"{figure}_interval")
        assert getattr(found, figure) == pytest.approx(expected, abs=1e-4)
        assert low < expected < high


def test_bayesian_regularisation_learns_a_curve_and_not_its_noise():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (400, 4))
    truth = np.sin(2 * inputs[:, 0]) + inputs[:, 1] * inputs[:, 2]
    network = fit_bayesian(inputs[:150], truth[:150] + rng.normal(0, 0.2, 150), rng)
    assert np.mean((network.predict(inputs[150:]) - truth[150:]) ** 2) < 0.2**2


@pytest.mark.parametrize(
    ("peer", "expected"), [("g1070", 2.993), ("rtcscore", 3.553), ("livekit", 4.339)]
)
def test_peers_formulas_at_1_percent_loss_and_1_megabit(peer, expected):
    formula, published = PEERS[peer]
    conditions = Conditions(*np.array([1.0, 1.0, 1000.0, 25.0, 1280 * 720, 0.025]))
    assert formula(conditions, np.array(published)) == pytest.approx(expected, abs=0.001)
