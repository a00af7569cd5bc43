"""`qoemon analyze --html`, and its report in headless Chromium."""

import base64
import json
import random
import re
import zlib

import pytest

from qoemon.bridge import Bridge
from qoemon.export.report import MOST_BYTES, Report
from tests.page.scores import CLEAN, score, stream_id
from tests.page.test_status_page import HOSTILE_CNAME
from tests.support import calls, packets
from tests.support.calls import T0
from tests.support.daemon import qoemon

RIGHT = "\ue014"


def capture_of(folder, name="call.pcap", **fields):
    tracks = (calls.video(60, **fields), calls.audio(60, **fields))
    traffic = calls.traffic("both", *(track.losing(0.08, 30, 45) for track in tracks))
    (folder / name).write_bytes(packets.pcap(traffic))
    return folder / name


def report_of(capture, *options):
    out = capture.with_name("report.html")
    done = qoemon("analyze", capture, "--no-pictures", "--html", out, *options)
    assert done.returncode == 0, done.stderr
    return out, done.stdout


def data_of(html):
    """With every stream's windows inflated."""
    data = json.loads(re.search(r'application/json">(.*?)</script>', html)[1])
    for stream in data["streams"]:
        blocks = (zlib.decompress(base64.b64decode(block)) for block in stream.pop("blocks"))
        stream["windows"] = [window for block in blocks for window in json.loads(block)]
    return data


def opened(page, folder, scores):
    report = Report(show_identities=False)
    for update in Bridge().in_order(scores):
        report.add(update.windows)
    (path := folder / "report.html").write_text(report.html([]))
    page.open(path.as_uri())
    return path


def test_it_holds_every_window_and_no_identity(tmp_path):
    capture = capture_of(tmp_path, "alice.pcap")
    capture.write_bytes(capture.read_bytes()[:-5])
    out, printed = report_of(capture, "--json")
    lines = [json.loads(line) for line in printed.splitlines()]
    identity = [line.pop("identity") for line in lines][-1]
    assert all(line.pop("call") for line in lines)
    data = data_of(out.read_text())
    assert [stream["windows"] for stream in data["streams"]] == [lines]
    assert "cut short" in data["notices"][0]
    assert identity["cname"] == "sender@example.org"
    for secret in ("alice", "example.org", calls.SENDER, calls.RECEIVER):
        assert secret not in out.read_text() + json.dumps(data)


def test_a_stream_opens_at_its_worst_window_and_any_other_can_be_chosen(page, tmp_path):
    out, table = report_of(capture_of(tmp_path))
    page.open(out.as_uri())
    assert page.text("#rows .id") in table
    assert "video loss" in page.text("#rows .why")
    page.click("#rows tr")
    assert page.shows(".verdict", "Video loss")
    assert float(page.text(".verdict .badge")) < 2
    assert len(page.texts("#detail dt [title]")) == 9

    chart = page.driver.find_element("css selector", "#detail-chart svg")
    second_window = -0.34 * chart.size["width"]
    from selenium.webdriver import ActionChains

    ActionChains(page.driver).move_to_element_with_offset(chart, second_window, 0).perform()
    assert page.shows("#detail dl", "Video packets lost\n0%")
    assert float(page.text(".verdict .badge")) > 3.8
    before = page.text("#detail h3")
    page.type("#detail-chart", RIGHT)
    assert page.text("#detail h3") != before


@pytest.mark.parametrize(
    ("cname", "shown"),
    [
        (HOSTILE_CNAME, HOSTILE_CNAME),
        ("<!--<script>$data\u202e\n", r"<!--<script>$data\u{202e}\u{a}"),
    ],
)
def test_a_hostile_cname_stays_text(page, tmp_path, cname, shown):
    out, _ = report_of(capture_of(tmp_path, cname=cname), "--show-identities")
    page.open(out.as_uri())
    page.click("#rows tr")
    assert page.shows("#detail-identity", shown)
    assert calls.SENDER in page.text("#detail-identity")
    assert len(page.texts("script")) == 2


def test_a_capture_with_no_calls(page, tmp_path):
    other = packets.Datagram(T0, (calls.SENDER, 5353), (calls.RECEIVER, 5353), b"\0" * 40)
    (tmp_path / "quiet.pcap").write_bytes(packets.pcap([other]))
    page.open(report_of(tmp_path / "quiet.pcap")[0].as_uri())
    assert page.text("#count") == "No calls were found in this capture."
    assert "neither RTP nor RTCP" in page.text("#notices")


def test_ten_thousand_streams_leave_out_the_best_and_say_so(page, tmp_path):
    scores = (score(n, T0 + 5 * w, CLEAN - n / 5000) for w in range(2) for n in range(10_000))
    path = opened(page, tmp_path, scores)
    assert path.stat().st_size < 1.01 * MOST_BYTES
    assert "of the capture's 10,000 streams" in page.text("#notices")
    assert page.texts("#rows .id") == [stream_id(9_999 - n) for n in range(100)]
    page.type("#filter", stream_id(7_777))
    assert page.shows("#count", "1 of ")


def test_one_bad_window_in_a_day_long_call_can_be_found(page, tmp_path):
    rng, bad = random.Random(0), 12_345
    scores = [score(1, T0 + 5 * w, 1.1 if w == bad else rng.uniform(4, 4.3)) for w in range(17_280)]
    path = opened(page, tmp_path, scores)
    assert path.stat().st_size < 2_000_000
    sparkline = data_of(path.read_text())["streams"][0]["history"]["mos"]
    assert len(sparkline) <= 60
    assert min(sparkline) == 1.1
    page.click("#rows tr")
    assert page.shows(".verdict .badge", "1.1")


@pytest.mark.parametrize("out", ["call.pcap", "link", "missing/report.html", ".", "-"])
def test_a_bad_place_for_the_report_is_refused_at_once(tmp_path, out):
    (capture := tmp_path / "call.pcap").write_bytes(content := packets.pcap([]))
    (tmp_path / "link").symlink_to(capture)
    done = qoemon("analyze", capture, "--html", out, cwd=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(r"qoemon: --html: .*\n", done.stderr)
    assert capture.read_bytes() == content
