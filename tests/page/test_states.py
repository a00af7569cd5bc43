"""The page where things are missing, down, narrow or in another script."""

from urllib.request import urlopen

from qoemon.config import load_settings
from qoemon.daemon.listening import listening
from qoemon.inputs import Connection, Person
from qoemon.windows import TOO_FEW_PACKETS, Update
from tests.blame.gateway import unscored
from tests.page.browser import ENTER
from tests.page.site import TOKEN
from tests.page.test_status_page import MANY_ROOMS, PHONE, bad_meeting, open_call
from tests.support.daemon import wait_for

PERSIAN, FAMILY = "علی\u200cرضا", "👨\u200d👩\u200d👧"  # noqa: RUF001
_BROKEN_WORDS = """const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const broken = [], range = document.createRange();
    for (let node; (node = walker.nextNode()); ) {
      for (const word of node.parentNode.checkVisibility() ? node.data.matchAll(/\\w+/g) : []) {
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        const lines = new Set([...range.getClientRects()].map((box) => box.top));
        if (lines.size > 1) broken.push(word[0]);
      }
    }
    return broken"""


def test_with_no_traffic_it_says_where_it_listens_and_how_to_connect(page, site):
    site.status.listening = listening(load_settings(None, hep="127.0.0.1:9060", capture="eth0"))
    site.status.notices.set("example", "qoemon is dropping <b>packets</b>.")
    page.open(site.url)
    welcome = page.text("#welcome")
    for words in ("Nothing has arrived", "HEP on 127.0.0.1:9060", "eth0", "janus_events", "demo"):
        assert words in welcome
    assert "9977" not in welcome
    assert page.text("#notices") == "qoemon is dropping <b>packets</b>."
    site.status.counters.inputs["hep"] += 1
    page.refresh()
    wait_for(lambda: not page.text("#welcome"))
    assert "No calls" in page.text("#count")


def test_with_the_store_down_a_link_says_so(page, site, tmp_path):
    call = site.call_of(bad_meeting(site))
    site.restart(tmp_path / "history.db" / "not a folder")
    site.play(site.gateway("de"), windows=2)
    page.driver.get(f"{site.url}#call={call}")
    page.shows("#trouble", "the store is down")
    assert "No such call" not in page.text("body")


def test_names_go_at_once_though_the_daemon_is_down(page, site):
    site.status.show_identities = False
    bad_meeting(site)
    page.open(site.url)
    page.click("#names")
    page.type("#token", TOKEN + ENTER)
    page.type("#q", "ben")
    page.shows(".matched", "Ben")
    page.click("#calls a")
    page.shows("#verdict", "Ben's uplink")
    page.click("#incidents a")
    page.shows("#stream h2", "Ben")
    site.stop()
    page.click("#names")
    page.shows("#trouble", "does not answer")
    left = page.run("return document.querySelector('main').outerHTML") + page.driver.current_url
    assert "Ben" not in left and "q=ben" not in left and "room-0" not in left


def test_a_call_that_ended_during_a_restart_is_not_live(page, site):
    bad_meeting(site)
    page.open(site.url)
    assert page.text("#calls .live") == "live"
    site.restart(True)
    page.catch_up(site)
    assert page.texts("#calls a") and not page.text("#calls .live")


def test_a_healthy_calls_first_seconds_raise_no_warning(page, site):
    gateway = site.gateway("ab")
    site.play(gateway, ("a b ab ba", unscored(TOO_FEW_PACKETS)))
    page.open(f"{site.url}#call={site.call_of(gateway)}")
    assert "just begun" in page.text("#verdict")
    site.play(gateway, ("ab", unscored(TOO_FEW_PACKETS)))
    page.catch_up(site)
    assert page.texts("#verdict dt") == ["What happened"] and "Nobody was hurt" in page.text(
        "#verdict"
    )


def test_on_a_phone_a_wrong_token_and_long_names_break_nothing(page, site):
    names = {"a": "maria.rossi@engineering.example.com", "b": "sip:4930123456@sbc.example.org"}
    bad_meeting(site, names=names | {"c": "Wolfeschlegelsteinhausen"})
    site.status.show_identities = False
    with page.sized(PHONE):
        open_call(page, site)
        height = page.run("return document.querySelector('header').offsetHeight")
        page.click("#names")
        page.type("#token", "wrong" + ENTER)
        page.shows("#refused", "refused")
        assert page.run("return document.querySelector('header').offsetHeight") == height
        page.type("#token", TOKEN + ENTER)
        page.shows("#verdict", "maria.rossi")
        assert page.run(_BROKEN_WORDS) == []
        page.click("#incidents a")
        page.shows("#stream h2", "sbc.example")
        assert page.run(_BROKEN_WORDS) == []


def test_the_focus_moves_to_a_neighbour_when_its_row_leaves(page, site):
    gateway = site.gateway("ab", "cd")
    site.play(gateway)
    page.open(f"{site.url}#when=live")
    page.type(f"[data-key='{site.call_of(gateway)}']", "")
    site.play(gateway, ("a b ab ba", None))
    page.catch_up(site)
    assert len(page.texts("#calls a")) == 1 and page.focus_is("#calls a")


def test_persian_and_joined_emoji_stay_whole(page, site):
    bad_meeting(site, names={"a": FAMILY, "b": PERSIAN, "c": "Cy"})
    open_call(page, site)
    with urlopen(f"{site.url}api/calls?format=csv") as answer:
        saved = answer.read().decode()
    for text in (page.text("#verdict"), page.text("#people"), saved):
        assert PERSIAN in text and FAMILY in text


def test_a_busy_gateways_calls_are_reached_by_pages_and_by_time(page, site):
    site.play(gateway := site.gateway(*MANY_ROOMS))
    site.apply(Update(list(gateway.streams.values())))
    then = int(site.now)
    page.open(site.url)
    page.shows("#count", "1–50 of 60 calls")
    page.click("[rel=next]")
    page.shows("#count", "51–60 of 60 calls")
    assert len(page.texts("#calls a")) == 10 and page.focus_is("#calls a")

    box = "return new Date(document.getElementById('around').value) / 1e3"
    for around, count in ((then - 5, "60 calls, nearest to"), (then + 3595, "No calls")):
        page.run("location.hash = arguments[0]", f"when=around&around={around}")
        page.shows("#count", count)
        assert page.run(box) == around


def test_a_gateways_word_on_layers_shows(page, site):
    gateway, note = bad_meeting(site), "The gateway lowered a video to 180p for lack of bandwidth."
    said = Connection(site.now, "mediasoup", None, "room-0", Person("c", "Cy"), {"note": note})
    site.apply(Update([], None, (said,)))
    page.open(f"{site.url}#call={site.call_of(gateway)}")
    assert f"Cy · {note}" in page.text("#notes")


def test_one_line_says_how_well_the_rules_agree_with_browsers(page, site):
    page.open(site.url)
    assert page.text("#agreement") == ""
    checks = {("none", "agreed"): 97, ("repeated_nack", "contradicted"): 2, ("none", "missed"): 1}
    site.status.counters.rule_checks.update(checks)
    page.refresh()
    page.shows("#agreement", "in 97% of 100 checks. They contradicted the rule repeated_nack most.")
