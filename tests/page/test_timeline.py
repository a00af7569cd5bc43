"""Picking a moment and zooming, and that a call's page agrees with itself."""

import re

import numpy as np
import pytest

from tests.blame.gateway import FROZEN
from tests.page.browser import DOWN, ENTER, RIGHT, Page, firefox
from tests.page.test_status_page import PHONE, bad_meeting, open_call
from tests.support.daemon import wait_for

LANES, ZOOMED = "#lanes .u-over", "#timeline-card .zoomed"


def zoomed_seconds(page):
    found = re.search(r"zoom=(\d+)-(\d+)", page.driver.current_url)
    return found and int(found[2]) - int(found[1])


@pytest.fixture(params=["chromium", "firefox"])
def any_page(request):
    if request.param == "chromium":
        yield request.getfixturevalue("page")
    else:
        with firefox() as driver:
            yield Page(driver)


def test_from_a_name_to_a_ticket_and_a_shared_moment(any_page, site):
    page = any_page
    bad_meeting(site, "de", names={"a": "Ann", "b": "Ben Müller", "c": "Cy"})
    page.open(site.url)
    page.type("#q", "muller")
    page.shows("#count", "1 call.")
    assert page.text(".matched") == "Found by Ben Müller"
    page.click("#calls a")
    page.shows("#verdict", "Ben Müller's uplink")
    page.click("#copy")
    page.shows("#copy", "Copied")
    title, *lines = page.pasted().splitlines()
    assert lines == page.texts("#verdict dd") and title.endswith("in room room-0")

    page.drag(LANES, 0.1, 300, page.strip(0, "sending"))
    page.shows(ZOOMED, "Zoomed to")
    page.point(LANES, 0.7, page.strip(0, "receiving"))
    page.shows("#causes", "Freezes")
    picked, zoom = page.text("#picked"), page.text(ZOOMED)
    assert "Ann gets · 1.8, poor" in picked and page.text("#causes h3") in picked
    page.hover(LANES, 0.2, page.strip(2, "sending"))
    page.shows("#pointed", "Cy sends")
    assert page.text("#picked") == picked
    page.open(page.driver.current_url)
    page.shows("#causes", "Freezes")
    assert (page.text("#picked"), page.text(ZOOMED)) == (picked, zoom)


def test_a_cell_opens_the_stream_that_was_worst_at_that_moment(page, site):
    gateway = site.gateway("abc")
    for of_ann, of_ben in ((1.2, 4.3), (4.3, 2.0), (4.1, 3.9), (3.6, 4.0), (4.3, 4.3), (4.3, 4.3)):
        site.play(gateway, ("ac", {"mos": of_ann}), ("bc", {"mos": of_ben}))
    page.open(f"{site.url}#call={site.call_of(gateway)}")
    page.type("#timeline", DOWN * 6)
    for sender, score in (("Ann", "1.2"), ("Ben", "2.0"), ("Ben", "3.9"), ("Ann", "3.6")):
        page.press(ENTER)
        page.shows("#causes .badge", score)
        assert page.text("#stream h2") == f"{sender} → Cy"
        assert score in page.text("#picked")
        page.type("#timeline", RIGHT)


def test_a_double_click_undoes_the_zoom_and_opens_nothing(page, site):
    bad_meeting(site)
    open_call(page, site)
    page.drag(LANES, 0.1, 300, page.strip(0, "sending"))
    page.shows(ZOOMED, "Zoomed to")
    page.double_click(LANES, 0.5, page.strip(0, "receiving"))
    wait_for(lambda: not page.text(ZOOMED))
    # A timer that is set later runs later, so the first click's has had its turn.
    page.driver.execute_async_script("setTimeout(arguments[0], 800)")
    assert "stream=" not in page.driver.current_url


def test_keys_buttons_and_fingers_zoom(page, site):
    bad_meeting(site)
    open_call(page, site)
    for keys, seconds in (("+", 60), ("+", 30), ("-", 60), ("0", None)):
        page.type("#timeline", keys)
        assert zoomed_seconds(page) == seconds
    with page.sized(PHONE):
        page.pinch(LANES, 20, 80)
        wait_for(lambda: 20 <= (zoomed_seconds(page) or 0) <= 45, what="a fourfold zoom")
        page.tap("#timeline-card [data-key=all]", 0.5)
        wait_for(lambda: not page.text(ZOOMED))
    assert "stream=" not in page.driver.current_url


def test_every_duration_and_score_agrees_and_inputs_have_units(page, site):
    gateway = site.gateway("abc")
    everyone = " ".join(gateway.streams), {"features.bitrate_as_720p": 879_000.0}
    site.play(gateway, windows=3)
    for mos, frozen in ((1.8, 3.0), (1.39, 5.0), (1.5, 5.0), (1.5, 5.0), (2.2, 0.0), (2.4, 0.0)):
        own = {"mos": mos, "video.frozen_seconds": frozen, "network_loss_ratio": frozen / 20}
        (update,) = gateway.updates(everyone, ("ac bc", FROZEN | own))
        rules = (
            ("feedback_stopped",) if s else None for s in update.windows["video.frozen_seconds"]
        )
        update.windows.columns["rules"] = np.fromiter(rules, object)
        site.now += 5
        site.apply(update)
    site.play(gateway, windows=3)
    open_call(page, site)
    shown = page.text("#verdict, #incidents, #people a:last-child, #streams a:first-child")
    assert set(re.findall(r"\b(\d+) s\b", page.text("#call-body, #verdict"))) == {"18"}
    assert {score for score in re.findall(r"\b\d\.\d\b", shown) if score < "2"} == {"1.3"}
    assert "at fault for 18 s" in shown and "hurt for 18 s" in shown
    evidence = "the viewer's feedback stopped for {} s while video was being sent"
    assert evidence.format(18) in page.text("#verdict") and evidence.format(18) in page.text(
        "#incidents"
    )
    page.click("#incidents a")
    page.shows("#causes", evidence.format(5))
    assert page.text("#causes .badge") == "1.3"
    assert "879 kb/s" in page.text("#window")
