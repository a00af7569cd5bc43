"""The page at /, in headless Chromium."""

import time

import pytest

from qoemon.scoring.features import FEATURE_NAMES
from qoemon.scoring.usable import STILL_PICTURE
from tests.page.scores import score, stream_id
from tests.support import calls
from tests.support.daemon import play, running, wait_for

HOSTILE_CNAME = '<script>alert(1)</script>"'
ESCAPE = "\ue00c"


def ids(page):
    return page.texts("#rows .id")


def test_no_streams(page, site):
    site.status.notices.set("example", "qoemon is dropping <b>packets</b>.")
    page.open(site.url)
    assert "No calls right now" in page.text("#count")
    assert page.text("#notices") == "qoemon is dropping <b>packets</b>."
    assert ids(page) == []


def test_each_stream_is_explained_worst_first(page, site):
    beyond = score(5, time.time(), 3.0)
    beyond.outside_training = ("video_bitrate",)
    site.publish(
        [
            score(1, time.time(), STILL_PICTURE, picture="waiting for a keyframe"),
            score(2, time.time(), 4.4, "emodel"),
            score(3, time.time(), 1.5, picture=3.0, estimated=True),
            score(4, time.time(), picture=2.49),
            beyond,
        ]
    )
    page.open(site.url)
    assert ids(page) == [stream_id(n) for n in (3, 4, 5, 2, 1)]
    assert page.texts("#rows .score")[:4] == ["1.5", "3.0", "4.3", "2.4"]
    assert page.texts("#rows .score")[-2:] == ["–", "–"]
    assert [" ".join(text.split()) for text in page.texts("#rows .why")] == [
        "video loss \N{MINUS SIGN}2.8 estimated",
        "poor picture",
        "video loss \N{MINUS SIGN}1.3 extrapolated",
        "no impairment audio alone",
        "no score: the picture is still picture: waiting for a keyframe",
    ]
    assert page.texts("#grades button") == ["2 poor", "1 fair", "1 good", "1 no score"]

    page.click("#rows tr:last-child")
    assert page.shows("#detail", "That is no fault")
    assert "No picture score. Decoding can start only at a keyframe" in page.text("#detail")
    page.click("#rows tr:nth-child(3)")
    assert page.shows("#detail mark", "700 kb/s")
    assert len(page.texts("#detail dt [title]")) == len(FEATURE_NAMES)
    assert f"qoemon whois {stream_id(5)}" in page.text("#detail")
    assert "user5" not in page.text("body")
    page.type("body", ESCAPE)
    wait_for(lambda: page.texts("#detail[hidden]"))


def test_a_window_with_no_score_is_a_gap_in_the_line(page, site):
    now = time.time() // 5 * 5
    for age, mos in enumerate((4.3, 4.3, STILL_PICTURE, 2.0, 2.0)):
        site.publish([score(1, now + 5 * (age - 5), mos)])
    page.open(site.url)
    script = "return document.querySelector('#rows .line.mos').getAttribute('d')"
    assert [c for c in page.driver.execute_script(script) if c in "ML"] == list("MLML")


def test_ten_thousand_streams(page, site):
    worst, unscored = score(9_998, time.time(), 1.2, room="a"), score(9_999, 0, STILL_PICTURE)
    others = [score(n, time.time(), room="b" if n else "a") for n in range(9_998)]
    site.publish([*others, worst, unscored])
    page.open(site.url)
    assert len(ids(page)) == 100
    assert ids(page)[0] == stream_id(9_998)
    assert "10,000 streams" in page.text("#count")

    page.click("#grades button:last-child")
    assert page.shows("#count", "1 of 10,000")
    assert ids(page) == [stream_id(9_999)]

    page.open(site.url)
    page.type("#filter", stream_id(7_777))
    assert page.shows("#count", "1 of 10,000")
    assert ids(page) == [stream_id(7_777)]

    page.open(f"{site.url}#stream={stream_id(9_998)}")
    page.click("[data-key=call]")
    assert page.shows("#count", "2 of 10,000")
    assert ids(page) == [stream_id(9_998), stream_id(0)]


def test_old_figures_are_never_passed_off_as_current(page, site):
    site.publish([score(1, time.time())])
    page.open(f"{site.url}#stream={stream_id(1)}")
    site.publish([])
    assert page.shows("#detail", "This stream has ended")
    assert ids(page) == []
    site.stop()
    assert page.shows("#notices", "qoemon does not answer")


@pytest.mark.parametrize("width", [360, 800, 1150, 1400])
def test_nothing_overflows_sideways(page, site, width):
    site.status.show_identities = True
    site.publish([score(1, time.time(), 1.5, room="x" * 255)])
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        page.open(f"{site.url}#stream={stream_id(1)}")
        script = """return [...document.querySelectorAll('html, .card')]
            .map((e) => e.scrollWidth - e.clientWidth)"""
        assert page.driver.execute_script(script) == [0, 0, 0]
    finally:
        page.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_hostile_cname_from_the_wire_stays_text(page):
    traffic = calls.traffic("both", calls.video(60, cname=HOSTILE_CNAME))
    with running("--show-identities", picture_budget_cores=0) as daemon:
        assert play(traffic, daemon.rtp, until=lambda: daemon.api("?q=script")["matching"])
        page.open(daemon.url)
        page.click("#rows tr")
        assert page.shows("#detail-identity", HOSTILE_CNAME)
        assert page.shows("#rows", HOSTILE_CNAME)
        assert page.texts("main script") == []


def test_the_policy_would_stop_markup_that_slipped_in(page, site):
    page.open(site.url)
    script = "try { document.body.innerHTML = '<b>' } catch (error) { return error.name }"
    assert page.driver.execute_script(script) == "TypeError"
    page.errors()
