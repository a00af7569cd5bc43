"""`qoemon train narx` on a folder of captures."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from qoemon.cli.train_narx import command
from qoemon.errors import UserError
from qoemon.inputs import Connection, Person
from qoemon.training.narx.call_traffic import statistics
from qoemon.training.narx.rated import Rated
from qoemon.training.narx.rated_captures import rated_captures
from qoemon.training.narx.train import SHIPPED, adapt_shipped
from qoemon.training.ratings_csv import find_table
from qoemon.windows import Update
from tests.history.gateway import Gateway
from tests.support import packets
from tests.support.calls import audio, replay, traffic, video
from tests.support.daemon import analyze, play, qoemon, running, wait_for
from tests.support.made_up import room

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


def test_training_sees_what_the_engine_scores(folder, tmp_path):
    rated, _ = read(folder, tmp_path, "file,rating\n1%.pcap,2\n1%.pcap,3\n")
    live = replay(traffic("packets", video(20).losing(0.01), audio(20).losing(0.01))).scores
    scored = [score.mos for score in live if score.mos]
    assert rated.means(rated.streams.scores(SHIPPED)) == pytest.approx(np.mean(scored), abs=0.01)
    assert rated.low == rated.high == 2.5


def test_an_accented_name_is_found_however_it_is_spelt(folder, tmp_path):
    rated, _ = read(folder, tmp_path, "capture,mos\nu\u0308.pcap,1\n\u00fc.pcap,2\n")
    assert rated.low == 1.5


def test_a_rating_may_name_one_stream_of_a_capture(tmp_path):
    lossy = video(10, ssrc=5, hosts=("192.0.2.2", "192.0.2.1"), timestamp=5).losing(0.05)
    (tmp_path / "two.pcap").write_bytes(packets.pcap(traffic("packets", video(10), lossy)))
    stream = next(line["stream"] for line in analyze(tmp_path / "two.pcap") if line["mos"] < 2)
    table = f"capture,mos,stream\ntwo.pcap,1.5,{stream}\ntwo.pcap,3,\n"
    rated, _ = read(tmp_path, tmp_path, table)
    one, whole = (set(rated.streams.columns["video.ssrc"][row > 0]) for row in rated.mix.toarray())
    assert one == {5}
    assert len(whole) == 2


def test_each_person_rates_what_their_browser_received(tmp_path):
    seconds, lines, table = np.arange(1.0, 31), [], "stats,room,participant,stars\n"
    for number in range(10):
        frozen = 0.05 * (number % 2)
        rates = {"video_kbps": 800, "video_packets": 100, "client_frames_decoded": 30 - 30 * frozen}
        rates |= {"client_freeze_s": frozen, "audio_packets": 50, "video_packets_lost": 0}
        call = {name: rate * seconds for name, rate in rates.items()}
        names = {"room": f"Room {number // 2}", "participant": ("Ann", "Zoë")[number % 2]}
        lines += [sample | names for sample in statistics(number, call, "vp8")]
        table += f"all.jsonl,room {number // 2},{('ann', 'ZOË')[number % 2]},{1 if frozen else 4}\n"
    lines.sort(key=lambda line: line["time"])
    (tmp_path / "all.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    rated, _ = read(tmp_path, tmp_path, table)
    assert len(rated.low) == 10
    shipped, _, held_out = adapt_shipped(rated, 0)[1].values()
    assert held_out < shipped / 2
    with pytest.raises(UserError, match=r"line 2: .* for participant 'Ben', only Ann, Zoë"):
        read(tmp_path, tmp_path, "file,rating,participant\nall.jsonl,3,Ben\n")


def test_stars_in_a_history_store_train_a_model(tmp_path):
    """These users give a call that freezes a little one star."""
    store, model = tmp_path / "history.db", tmp_path / "ours.onnx"
    gateway = Gateway(store)
    arguments = ["--history", str(store), "--out", str(model)]
    for number in range(10):
        name, frozen = f"Room {number}", 0.05 * (number % 2)
        streams = room(name, ("Ann", "Bob"), gateway.now)
        features = {
            "frozen_ratio": frozen,
            "moving_frame_rate": 30,
            "repairs": 1,
            "freezes_known": 1,
        }
        gateway.play(streams, 20, **{f"features__{key}": each for key, each in features.items()})
        stars = {"rating": 1.0 if frozen else 4.0}
        rating = Connection(
            gateway.now, "client", "server", name, Person("key of Bob", "Bob"), stars
        )
        gateway.apply(Update([], None, (rating,)))
        gateway.end(streams)
    gateway.wait(120)
    gateway.history_service.close()
    output = CliRunner().invoke(command, arguments, catch_exceptions=False).output
    assert "on 10 ratings" in output
    assert int(re.search(r"the error is (\d+)% lower", output)[1]) > 50


def test_ratings_of_one_capture_are_held_out_together(folder, tmp_path):
    """These ratings follow no rule, so only a fit that saw a capture can come near its own."""
    ratings = zip(RATINGS, (4.8, 1.2, 4.8, 1.2, 4.8), strict=True)
    table = "capture,mos\n" + "".join(f"{name}.pcap,{mos}\n" for name, mos in ratings)
    rated, _ = read(folder, tmp_path, table)
    many = Rated.join([rated._replace(weight=10 * rated.weight)] * 4)
    _, fitted, held_out = adapt_shipped(many, 0)[1].values()
    assert held_out > fitted + 1
    assert len(adapt_shipped(many.select(many.group == many.group[0]), 0)[1]) == 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("clean.pcap,7", "line 3: mos is 7, outside 1 to 5"),
        ("clean.pcap,good", "line 3: mos is 'good', which is not a plain number"),
        (",3", "line 3: capture is empty"),
        ("gone.pcap,3", "line 3: .* has no file 'gone.pcap'"),
        ("x" * 300 + ",3", "line 3: .*xxx"),
        ("Ratings.CSV,3", "line 3: Ratings.CSV is not a pcap or pcapng capture"),
        ("clean.pcap,3,abc", "line 3: clean.pcap has no video for stream 'abc', only [0-9a-f]+$"),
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
