"""The page at /, in headless Chromium."""

import codecs
import random

import pytest

from qoemon.inputs import Connection, Person
from qoemon.windows import NO_MEDIA, Update
from tests.blame.gateway import DEAD, FROZEN, unscored
from tests.page.browser import DOWN, ENTER, ESCAPE, LEFT, RIGHT, TAB
from tests.page.site import TOKEN
from tests.support.daemon import wait_for

HOSTILE = '<img src=x onerror=alert(1)></script>"$data\u202e'
PHONE = 390
MANY_ROOMS = [chr(0x4E00 + 2 * n) + chr(0x4E01 + 2 * n) for n in range(60)]


def bad_meeting(site, *other_rooms, **options):
    """Two minutes. Ben's uplink freezes from 20 to 50 s, and Cy gets nothing from 80 to 90 s."""
    gateway = site.gateway("abc", *other_rooms, **options)
    for changes, count in (
        ((), 4),
        (("b ba bc", FROZEN), 6),
        ((), 6),
        (("ac bc", DEAD), 2),
        ((), 6),
    ):
        site.play(gateway, *filter(None, [changes]), windows=count)
    return gateway


def open_call(page, site):
    page.open(site.url)
    page.click("#calls a")
    page.shows("#verdict", "at fault")


def test_a_ticket_is_answered_from_a_name_down_to_a_window(page, site):
    gateway = bad_meeting(site, "de")
    facts = {"failed": "ICE", "browser": "Firefox 140", "relay": 0.0, "ended": "DTLS alert"}
    site.apply(
        Update(
            [], None, (Connection(site.now, "janus", None, "room-0", Person("z", "Zoe"), facts),)
        )
    )
    site.play(gateway, (" ".join(gateway.streams), None))
    page.open(site.url)
    assert page.texts("#calls .title") == ["Room room-0", "Room room-1"]
    assert page.texts("#calls .badge") == ["poor", "good"]

    page.type("#q", "cy")
    page.shows("#count", "1 call.")
    page.click("#calls a")
    page.shows("#verdict", "Ben's uplink")
    assert "Cy's downlink" in page.text("#verdict")
    assert page.texts("#lane-names b") == ["Ann", "Ben", "Cy", "Zoe"]
    assert page.texts("#incidents .blame") == ["Sender", "Receiver"]
    assert "Firefox 140 · failed: ICE · hung up" in page.text("#people")

    page.point("#lanes .u-over", 35 / 120, page.strip(0, "receiving"))
    page.shows("#stream h2", "Ben → Ann")
    page.shows("#causes", "Freezes")
    assert "sender's uplink" in page.text("#causes")
    page.point("#stream-chart .u-over", 0.05)
    page.shows("#causes", "No impairment")


def test_the_timeline_paints_each_lane_by_its_grade(page, site):
    bad_meeting(site)
    open_call(page, site)
    lanes = [page.strip(person, side) for person in range(3) for side in ("sending", "receiving")]
    assert [page.grade_at(35 / 120, y) for y in lanes] == [
        "good",
        "poor",
        "poor",
        "good",
        "good",
        "poor",
    ]
    assert [page.grade_at(87 / 120, y) for y in lanes] == [*["good"] * 5, "poor"]


def test_calls_are_found_by_time(page, site):
    gateway = bad_meeting(site)
    site.play(gateway, (" ".join(gateway.streams), None))
    then, site.now = site.now, site.now + 3 * 3600
    for place, found in (
        ("", 0),
        ("q=ann", 1),
        (f"when=around&around={then}", 1),
        ("when=live", 0),
    ):
        page.open(f"{site.url}#{place}")
        assert len(page.texts("#calls a")) == found, place


def test_the_keyboard_enters_a_call_and_returns_to_its_row(page, site):
    bad_meeting(site, *MANY_ROOMS[:30])
    page.open(site.url)
    page.type("#q", "")
    presses = 0
    while not page.focus_is("#calls a"):
        page.press(TAB)
        presses += 1
        assert presses < 10
    page.press(TAB)
    assert not page.focus_is("#calls a"), "the list is one stop"

    page.type("#calls a", DOWN + DOWN + ENTER)
    wait_for(lambda: page.focus_is("#call h2"))
    page.press(ESCAPE)
    wait_for(lambda: page.focus_is("#calls a:nth-child(3)"))

    page.type("#calls a", ENTER)
    wait_for(lambda: page.focus_is("#call h2"))
    page.press(TAB * 2)
    page.press(DOWN * 3 + RIGHT * 4)
    assert "Ben sends · 1.8, poor" in page.text("#pointed")
    page.press(ENTER)
    wait_for(lambda: page.focus_is("#stream h2"))
    page.shows("#causes", "Freezes")
    page.press(TAB * 2 + LEFT)
    page.shows("#causes", "No impairment")
    site.now += 1
    page.catch_up(site)
    assert page.focus_is("#stream-chart")
    page.press(ESCAPE)
    wait_for(lambda: page.focus_is("#timeline"))


def test_on_a_phone_a_tap_picks_and_back_steps_back(page, site):
    gateway = bad_meeting(site)
    with page.sized(PHONE):
        open_call(page, site)
        page.tap("#lanes .u-over", 87 / 120, page.strip(2, "receiving"))
        page.shows("#causes", "Outage")
        page.tap("#stream-chart .u-over", 0.05)
        page.shows("#causes", "No impairment")
        chosen = page.text("#causes h3")
        site.play(gateway)
        page.catch_up(site)
        assert page.text("#causes h3") == chosen

        page.driver.back()
        wait_for(lambda: page.in_sight("#timeline"))
        page.click("#people a")
        page.shows("#of-person", "Ann")
        assert len(page.texts("#streams a")) == 5
        assert page.in_sight("#streams a"), "nothing hides what was filtered"
        page.driver.back()
        page.driver.back()
        wait_for(lambda: page.in_sight("#calls"))


def test_a_dead_daemon_is_told_even_far_down_a_phone(page, site):
    bad_meeting(site, *MANY_ROOMS[:30])
    with page.sized(PHONE):
        page.open(site.url)
        page.run("scrollTo(0, 1e6)")
        site.stop()
        page.shows("#trouble", "qoemon does not answer")  # by the page's own clock
        assert page.in_sight("#trouble")
        assert page.in_sight("#calls a:last-child")
        assert page.run("return getComputedStyle(document.querySelector('main')).filter") != "none"


@pytest.mark.parametrize("kept", [True, False], ids=["with history", "without"])
def test_a_call_goes_on_through_a_restart(page, site, kept):
    bad_meeting(site)
    open_call(page, site)
    page.click("#streams a")
    page.shows("#causes", "No impairment")
    site.restart(kept)
    if kept:
        page.catch_up(site)
    else:
        page.refresh()
        page.shows("#call-head", "just restarted")
    assert "ended" not in page.text("body")
    site.play(site.gateway("abc"), ("a b c ab ac ba bc ca cb", DEAD), windows=2)
    page.catch_up(site)
    page.shows("#causes", "Outage")
    assert page.text("#call .live") == "live"


@pytest.mark.parametrize("status", [200, 302, 401])
def test_a_proxys_login_page_is_named(page, site, status):
    page.open(site.url)
    site.login_status = status
    page.refresh()
    page.shows("#trouble", "login page")


def test_the_search_finds_the_words_that_the_page_shows(page, site):
    gateway = site.gateway("ab", "cd")
    alone = {"model": "emodel", "video.present": False, "video.codec": None}
    alone |= dict.fromkeys(("video.ssrc", "video.height"), float("nan"))
    site.play(gateway, ("a", alone), ("ba", {"video.height": 720.0}))
    words = {
        "audio alone": "a",
        "720p": "ba",
        f"{0x51C0000 + gateway.streams['ab'].row:#010x}": "ab",
    }
    call = site.call_of(gateway)
    for word, name in words.items():
        page.open(f"{site.url}#grade=good")
        page.type("#q", word)
        page.shows("#live-streams .foot", "1 live stream.")
        assert gateway.streams[name].id in page.text("#live-streams")
        page.open(f"{site.url}#call={call}")
        page.type("#find", word)
        (row,) = page.texts("#streams a")
        assert gateway.streams[name].id in row
    page.open(f"{site.url}#q=720p")
    page.click("#live-streams a")
    page.shows("#stream h2", "Ben → Ann")


def test_a_poor_picture_and_a_gap_are_explained(page, site):
    gateway = site.gateway("ab")
    site.play(gateway, windows=2)
    site.play(gateway, ("a", unscored(NO_MEDIA)), windows=3)
    spoilt, dim = ({"frame_mos": 1.9, "picture_loss": lost} for lost in (2.0, 0.2))
    site.play(gateway, ("a", spoilt), ("b", dim))
    page.open(f"{site.url}#stream={gateway.streams['a'].id}")
    page.shows("#causes", "Damaged picture")
    assert "15 s with no score" in page.text("#stream-key")
    page.open(f"{site.url}#stream={gateway.streams['b'].id}")
    page.shows("#causes", "That is not the network")
    site.play(gateway, ("b", dim | {"video.width": 320, "video.height": 180}))
    page.open(f"{site.url}#stream={gateway.streams['b'].id}")
    page.shows("#causes", "Small picture")
    site.play(gateway, ("a", {"frame_mos": 3.7, "picture_loss": 1.2}))
    page.open(f"{site.url}#stream={gateway.streams['a'].id}")
    page.shows("#causes", "The call cost it 1.2")
    assert "Damaged" not in page.text("#causes"), "it is still good"


def test_a_refresh_keeps_selected_text_and_the_order_of_near_equals(page, site):
    gateway, rng = bad_meeting(site, *MANY_ROOMS[:8]), random.Random(0)

    def jitter():
        site.play(gateway, *((name, {"mos": rng.uniform(4.1, 4.3)}) for name in gateway.streams))

    def order():
        return page.run("return [...document.querySelectorAll('.rows > a')].map((a) => a.href)")

    jitter()
    page.open(f"{site.url}#grade=good")
    page.run("getSelection().selectAllChildren(document.querySelector('#calls .verdict'))")
    before, when = order(), page.text("#calls .when")
    jitter()
    page.catch_up(site)
    assert page.text("#calls .when") != when
    assert order() == before
    assert "Ben's uplink" in page.run("return getSelection().toString()")

    site.play(gateway, (MANY_ROOMS[5][0], DEAD), windows=20)
    page.catch_up(site)
    assert page.texts("#calls .title b")[0] == "Room room-6"


def test_the_token_shows_names(page, site):
    site.status.show_identities = False
    bad_meeting(site)
    open_call(page, site)
    assert "Ben" not in page.text("body")
    page.click("#names")
    page.type("#token", "wrong" + ENTER)
    page.shows("#refused", "refused")
    page.type("#token", TOKEN + ENTER)
    page.shows("#verdict", "Ben's uplink")
    assert TOKEN not in page.driver.current_url
    page.click("#names")
    wait_for(lambda: "Ben" not in page.run("return document.querySelector('main').textContent"))


def test_the_csv_is_saved(page, site, tmp_path):
    bad_meeting(site)
    page.open(site.url)
    where = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", where)
    page.click("#csv")
    wait_for((tmp_path / "calls.csv").exists)
    saved = (tmp_path / "calls.csv").read_bytes()
    assert saved.startswith(codecs.BOM_UTF8) and b"room-0" in saved


def test_hostile_and_long_names_stay_text_and_in_bounds(page, site):
    bad_meeting(site, names={"a": "x" * 255, "b": HOSTILE})
    overflow = """return [...document.querySelectorAll('html, .card')]
        .reduce((most, e) => Math.max(most, e.scrollWidth - e.clientWidth), 0)"""
    for width in (340, 1150):
        with page.sized(width):
            page.open(site.url)
            for link, then in (("#calls a", "#verdict"), ("#incidents a", "#stream h2")):
                assert page.run(overflow) == 0
                page.click(link)
                page.shows(then, HOSTILE[:-1])
            assert page.run(overflow) == 0
    assert "\u202e" not in page.text("main")
    assert page.texts("main img") == []


def test_the_policy_would_stop_markup_that_slipped_in(page, site):
    page.open(site.url)
    script = "try { document.body.innerHTML = '<b>' } catch (error) { return error.name }"
    assert page.run(script) == "TypeError"
    page.errors()
