"""`qoemon train narx` on a folder of captures."""

import numpy as np
import pytest
from click.testing import CliRunner

from qoemon.cli.train_narx import command
from qoemon.errors import UserError
from qoemon.training.narx.rated_captures import rated_captures
from qoemon.training.narx.train import adapt_shipped
from qoemon.training.ratings_csv import find_table
from tests.support import packets
from tests.support.calls import audio, replay, traffic, video
from tests.support.daemon import analyze, play, qoemon, running, wait_for

# These viewers think far less of a clean call than INRS's did.
RATINGS = {
    "clean": (0, 3.6),
    "clean 2": (0, 3.4),
    "1%": (0.01, 2.4),
    "2%": (0.02, 2),
    "ü": (0.05, 1.3),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures")
    for number, (name, (ratio, _)) in enumerate(RATINGS.items()):
        tracks = video(20).losing(ratio), audio(20).losing(ratio)
        seen = traffic(("packets", "reports")[number % 2], *tracks)
        (folder / f"{name}.pcap").write_bytes(packets.pcap(seen))
    rows = [f"{name}.pcap;{str(mos).replace('.', ',')}" for name, (_, mos) in RATINGS.items()]
    (folder / "Ratings.CSV").write_text("\ufeffCapture;MOS\r\n;\r\n" + "\r\n".join(rows), "utf-8")
    return folder


def read(folder, tmp_path, table):
    (tmp_path / "table.csv").write_text(table, "utf-8")
    warnings = []
    return rated_captures(folder, tmp_path / "table.csv", warnings.append), warnings


def test_a_model_trained_on_a_few_captures_scores_calls_in_the_daemon(folder, tmp_path):
    model = tmp_path / "ours.onnx"
    done = qoemon("train", "narx", folder, "--out", model)
    assert done.returncode == 0, done.stderr
    assert "held out in 5 folds" in done.stdout

    lines = analyze(folder / "clean.pcap", "--narx-model", model)
    assert np.mean([line["mos"] for line in lines]) == pytest.approx(3.5, abs=0.25)

    with running(narx_model=model) as daemon:
        play(traffic("packets", video(12), audio(12)), daemon.rtp, lambda: gauges(daemon))
        [gauge] = wait_for(lambda: gauges(daemon))
    assert gauge.value == pytest.approx(3.5, abs=0.25)


def gauges(daemon):
    return daemon.samples("qoemon_stream_mos")


def test_training_sees_the_features_that_the_engine_scores(folder, tmp_path):
    [[target]], _ = read(folder, tmp_path, "file,rating\n1%.pcap,2\n1%.pcap,3\n")
    [(run, _)] = target.terms
    live = replay(traffic("packets", video(20).losing(0.01), audio(20).losing(0.01))).scores
    assert run.features == pytest.approx(np.array([score.features for score in live]), rel=1e-3)
    assert target.low == target.high == 2.5


def test_an_accented_name_is_found_however_it_is_spelt(folder, tmp_path):
    [[target]], _ = read(folder, tmp_path, "capture,mos\nu\u0308.pcap,1\n\u00fc.pcap,2\n")
    assert target.low == 1.5


def test_a_rating_may_name_one_stream_of_a_capture(tmp_path):
    lossy = video(10, ssrc=5, hosts=("192.0.2.2", "192.0.2.1"), timestamp=5).losing(0.05)
    (tmp_path / "two.pcap").write_bytes(packets.pcap(traffic("packets", video(10), lossy)))
    stream = next(line["stream"] for line in analyze(tmp_path / "two.pcap") if line["mos"] < 2)
    table = f"capture,mos,stream\ntwo.pcap,1.5,{stream}\ntwo.pcap,3,\n"
    [(one, whole)], _ = read(tmp_path, tmp_path, table)
    assert [run.video_ssrc for run, _ in one.terms] == [5]
    assert len(whole.terms) == 2


def test_ratings_of_one_capture_are_held_out_together(folder, tmp_path):
    """These ratings follow no rule, so only a fit that saw a capture can come near its own."""
    ratings = zip(RATINGS, (4.8, 1.2, 4.8, 1.2, 4.8), strict=True)
    table = "capture,mos\n" + "".join(f"{name}.pcap,{mos}\n" for name, mos in ratings)
    captures, _ = read(folder, tmp_path, table)
    _, fitted, held_out = adapt_shipped([4 * targets for targets in captures], 0)[1].values()
    assert held_out > fitted + 2
    assert len(adapt_shipped([5 * captures[0]], 0)[1]) == 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("clean.pcap,7", "line 3: mos is 7, outside 1 to 5"),
        ("clean.pcap,good", "line 3: mos is 'good', which is not a plain number"),
        (",3", "line 3: capture is empty"),
        ("gone.pcap,3", "line 3: .* has no file 'gone.pcap'"),
        ("x" * 300 + ",3", "line 3: .*xxx"),
        ("Ratings.CSV,3", "line 3: Ratings.CSV is not a pcap or pcapng capture"),
        ("clean.pcap,3,abc", "line 3: clean.pcap has no video stream 'abc', only [0-9a-f]+$"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(folder, tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        read(folder, tmp_path, f"capture,mos,stream\nclean.pcap,4\n{row}\n")


def test_a_capture_without_video_is_refused_and_one_cut_short_is_warned_of(folder, tmp_path):
    (tmp_path / "voice.pcap").write_bytes(packets.pcap(traffic("packets", audio(10))))
    with pytest.raises(UserError, match=r"line 2: voice\.pcap has no video"):
        read(tmp_path, tmp_path, "capture,mos\nvoice.pcap,4\n")
    (tmp_path / "cut.pcap").write_bytes((folder / "clean.pcap").read_bytes()[:-7])
    _, warnings = read(tmp_path, tmp_path, "capture,mos\ncut.pcap,4\n")
    assert warnings == ["cut.pcap is cut short; the part before that was read"]


def test_the_table_must_be_the_only_csv_or_be_named(folder, tmp_path):
    with pytest.raises(UserError, match="holds no CSV"):
        find_table(tmp_path)
    for name in ("a.csv", "b.csv", "._a.csv"):
        (tmp_path / name).write_text("capture,mos\nclean.pcap,4\n")
    with pytest.raises(UserError, match=r"holds a\.csv, b\.csv: name the table"):
        find_table(tmp_path)
    arguments = [folder, "--ratings", tmp_path / "b.csv", "--out", tmp_path / "one.onnx"]
    assert "on 1 rated" in CliRunner().invoke(command, list(map(str, arguments))).output
