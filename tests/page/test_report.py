"""`qoemon analyze --html`, and its report in headless Chromium."""

import base64
import json
import re
import zlib

import pytest

from qoemon.export import report
from qoemon.history.replay import Replay
from tests.blame.gateway import DEAD, FROZEN, Gateway
from tests.page.test_status_page import HOSTILE
from tests.support import calls, packets
from tests.support.daemon import qoemon
from tests.support.made_up import T0


def report_of(capture, *options):
    out = capture.with_name("report.html")
    done = qoemon("analyze", capture, "--no-pictures", "--html", out, *options)
    assert done.returncode == 0, done.stderr
    return out, done.stdout


def data_of(html):
    """With every block inflated."""
    data = json.loads(re.search(r'application/json">(.*?)</script>', html)[1])
    blocks = data.pop("blocks").items()
    return data | {name: json.loads(zlib.decompress(base64.b64decode(b))) for name, b in blocks}


def opened(page, folder, gateway, happenings):
    replay = Replay(named=True)
    for changes in happenings:
        for update in gateway.updates(*changes):
            replay.apply(update)
    (path := folder / "report.html").write_text(report.report_html(replay.archive(), []))
    page.open(path.as_uri())


def test_it_tells_a_capture_with_every_window_and_no_identity(page, tmp_path):
    tracks = (calls.video(60), calls.audio(60))
    traffic = calls.traffic("both", *(track.losing(0.08, 30, 45) for track in tracks))
    (capture := tmp_path / "alice.pcap").write_bytes(packets.pcap(traffic)[:-5])
    out, printed = report_of(capture, "--json")
    lines = [json.loads(line) for line in printed.splitlines()]
    data = data_of(out.read_text())
    windows = data[f"call/{lines[-1]['call']}/{lines[-1]['stream']}"]
    assert [w["mos"] for w in windows] == pytest.approx([w["mos"] for w in lines], abs=0.02)
    assert lines[-1]["identity"]["cname"] == "sender@example.org"
    for secret in ("alice", "example.org", calls.SENDER, calls.RECEIVER):
        assert secret not in out.read_text() + json.dumps(data)

    page.open(out.as_uri())
    assert "cut short" in page.text("#notices")
    assert "break up" in page.text("#verdict")
    page.click("#streams a")
    page.shows("#causes", "loss")
    assert float(page.text("#causes .badge")) < 2.5
    assert len(page.texts("#window dt [title]")) >= 9


def test_calls_rank_by_time_poor_and_names_stay_text(page, tmp_path):
    """The first room has the lower mean, and the second was poor for 40 s."""
    fair = ("a b ab ba", {"mos": 3.0})
    gateway = Gateway("ab", "cd", began=T0, names={"c": HOSTILE})
    opened(page, tmp_path, gateway, [[fair]] * 20 + [[fair, ("c cd", FROZEN)]] * 8)
    assert page.texts("#calls .badge") == ["poor", "fair"]
    assert HOSTILE[:-1] in page.text("#calls .verdict")
    assert len(page.run("return [...document.scripts]")) == 2
    page.type("#q", gateway.streams["ab"].id)
    page.shows("#count", "1 call.")
    assert page.texts("#calls .title") == ["Room room-0"]


def test_its_search_and_its_timeline_work_as_the_daemons_do(page, tmp_path):
    names = {"a": "Ann Smith", "b": "Bob Lee", "d": "Ann Lee", "e": "İpek Yılmaz", "f": "Иван"}  # noqa: RUF001
    gateway = Gateway("abc", "def", began=T0, names=names)
    opened(page, tmp_path, gateway, [[("ac", DEAD)], [("bc", FROZEN)], [], [], [], []])
    for words, found in (
        ("ann lee", "Ann Lee"),
        ("yilmaz", "İpek"),
        ("ivan", "Иван"),
        ("poor", "poor"),
    ):
        page.open(f"{(tmp_path / 'report.html').as_uri()}#q={words}")
        (matched,) = page.texts(".matched")
        assert found in matched
    page.click("#calls a")
    page.shows("#verdict", "at fault")
    page.point("#lanes .u-over", 7.5 / 30, page.strip(2, "receiving"))
    page.shows("#stream h2", "Bob Lee → Person c")


def test_a_capture_with_no_calls(page, tmp_path):
    other = packets.Datagram(T0, (calls.SENDER, 5353), (calls.RECEIVER, 5353), b"\0" * 40)
    (tmp_path / "quiet.pcap").write_bytes(packets.pcap([other]))
    page.open(report_of(tmp_path / "quiet.pcap")[0].as_uri())
    assert page.text("#count") == "No calls were found."
    assert "neither RTP nor RTCP" in page.text("#notices")


def test_past_its_size_it_leaves_out_the_best_and_says_so(page, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_BYTES", 8000)
    opened(page, tmp_path, Gateway(*"abcdefghijklmnopqrstuvwxyz", began=T0), [[("q", DEAD)]] * 3)
    assert "of 26 calls" in page.text("#notices")
    page.click("#calls a")
    page.shows("#verdict", "Person q")
    page.click("#incidents a")
    page.shows("#causes", "Outage")


def test_one_bad_window_in_a_long_call_shows(page, tmp_path):
    happenings = [[("a", DEAD)] if window == 1000 else [] for window in range(1500)]
    opened(page, tmp_path, Gateway("a", began=T0), happenings)
    sending = page.strip(0, "sending")
    assert "poor" in [page.grade_at(1000 / 1500 + step / 2000, sending) for step in range(4)]
    page.click("#streams a")
    page.shows("#causes", "Outage")


@pytest.mark.parametrize("out", ["call.pcap", "link", "missing/report.html", ".", "-"])
def test_a_bad_place_for_the_report_is_refused_at_once(tmp_path, out):
    (capture := tmp_path / "call.pcap").write_bytes(content := packets.pcap([]))
    (tmp_path / "link").symlink_to(capture)
    done = qoemon("analyze", capture, "--html", out, cwd=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(r"qoemon: --html: .*\n", done.stderr)
    assert capture.read_bytes() == content
