"""From a gateway's events and from browsers' statistics to scores."""

import json
from functools import cache
from itertools import pairwise

import pytest

from qoemon.dialects.browser.follower import Follower as Browsers
from qoemon.dialects.browser.schema import parse_samples
from qoemon.dialects.janus.follower import Follower as Janus
from qoemon.simulate import (
    T0,
    Camera,
    Meeting,
    Microphone,
    Person,
    Room,
    Trouble,
    client_statistics,
    janus_events,
)
from tests.support.calls import Replay

WAYS = pytest.mark.parametrize("ways", ["events", "client", "events client"])


def meeting_of(seconds=50, downlink=(), **sender):
    ann = Person("Ann", camera=None, microphone=None, downlink=downlink)
    return Meeting(Room([ann, Person("Ben", watches=False, **sender)], seconds))


def replayed(meeting, ways, samples=None):
    replay = Replay.start()
    janus, browsers = Janus(replay.counters, 100), Browsers(replay.counters, 100, trusted=False)
    posts = [(it["timestamp"] / 1e6, it) for it in janus_events(meeting) if "events" in ways]
    posts += [(it["time"], it) for it in samples or client_statistics(meeting) if "client" in ways]
    for now, post in sorted(posts, key=lambda each: each[0]):
        body = json.dumps(post).encode()
        told = (
            browsers.take(parse_samples(body)[0], now) if "stats" in post else janus.take(body, now)
        )
        for each in told:
            replay.engine.take(each)
        replay.take(replay.engine.advance(now))
    return replay.finish()


def viewed(ways, **scenario):
    """The viewer's windows, by their end."""
    replay = replayed(meeting_of(**scenario), ways)
    assert len(replay.streams) == 2
    return {each.end - T0: each for each in replay.scores if each.direction == "downlink"}


@WAYS
@pytest.mark.parametrize("lasting", [3.5, 12])
def test_a_senders_outage_is_named_in_its_own_windows_and_then_forgotten(ways, lasting):
    windows = viewed(ways, uplink=[Trouble(15.5, 15.5 + lasting, loss_ratio=1)])
    assert (windows[20].reason, windows[20].mos < 2.5) == ("outage", True)
    outage = sum(each.outage_seconds or 0 for each in windows.values())
    assert outage == pytest.approx(lasting, abs=1.2)
    assert windows[15].mos > 4 and not windows[35].outage_seconds and windows[50].mos > 3.5


@WAYS
def test_a_viewer_who_is_gone_is_not_said_to_be_well(ways):
    dead = [Trouble(15, loss_ratio=1)]
    ann = Person("Ann", camera=None, microphone=None, downlink=dead, uplink=dead)
    replay = replayed(Meeting(Room([ann, Person("Ben", watches=False)], 45)), ways)
    late = [it for it in replay.scores if it.direction == "downlink" and 35 <= it.end - T0 <= 40]
    assert len(late) == 2
    assert all(it.cause in ("outage", "no receiver reports") for it in late)
    assert all(it.mos is None or it.mos < 2.5 for it in late)


@WAYS
@pytest.mark.parametrize(
    "meant",
    [
        {"camera": Camera(off=[(12, 27)])},
        {"microphone": Microphone(muted=[(12, 27)], dtx=True)},
        {"camera": Camera(off=[(12, 27)]), "microphone": Microphone(muted=[(14, 27)], dtx=True)},
        {"camera": Camera(frame_rate=1, bitrate=40_000)},
    ],
    ids=["camera off", "mute", "both", "slides"],
)
def test_what_was_meant_scores_well(ways, meant):
    assert min(replayed(meeting_of(30, **meant), ways).mos) > 3.5


HARMS = {
    "a longer outage": [{"uplink": [Trouble(11, 11 + s, loss_ratio=1)]} for s in (0, 2, 4, 6, 12)],
    "more delay": [{"rtt_seconds": s} for s in (0.02, 0.3, 0.6, 1.2, 2)],
}


@WAYS
@pytest.mark.parametrize("steps", HARMS.values(), ids=HARMS)
def test_more_harm_never_raises_the_score(ways, steps):
    runs = [replayed(meeting_of(30, **step), ways).scores for step in steps]
    means = [sum(it.mos for it in scores if 10 < it.end - T0 <= 25) for scores in runs]
    assert all(later <= earlier + 0.05 for earlier, later in pairwise(means))


@cache
def room_of_three():
    return Meeting(Room([Person(name) for name in ("Ann", "Ben", "Eve")], 25))


def figures(replay, liar):
    """Of all streams but those that the liar receives."""
    others = (it for it in replay.scores if it.receiver is None or it.receiver.name != liar)
    return {(it.identity.name, it.end): (it.mos, it.blame) for it in others}


@pytest.mark.parametrize("as_whom", ["Eve", "Ann"])
def test_a_browser_that_lies_changes_nobody_elses_score(as_whom):
    """Eve knows the SSRCs of Ann, who posts nothing herself."""
    samples = [it for it in client_statistics(room_of_three()) if it["participant"] == as_whom]
    for sample in samples:
        sample["participant"], rise = "Eve", sample["time"] - T0
        for report in sample["stats"]:
            report |= {"packetsLost": 60 * rise, "totalFreezesDuration": rise, "freezeCount": rise}
            report |= {"concealedSamples": 40_000 * rise, "muted": rise > 15, "sender": "Ben"}
            if as_whom != "Eve":
                report.pop("iceLocalUsernameFragment", None)
    honest = figures(replayed(room_of_three(), "events"), "Eve")
    lied = figures(replayed(room_of_three(), "events client", samples), "Eve")
    expected = {key: it for key, it in honest.items() if key[0] != "Eve"}
    assert {key: lied.get(key) for key in expected} == expected
