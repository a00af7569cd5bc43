"""Blame from columns that are set by hand."""

import itertools

import numpy as np
import pytest

from qoemon.blame import DETAILS, Blame
from qoemon.people import Call, Stream
from qoemon.windows import Windows

CLEAN = {
    "mos": 4.3,
    "video.frozen_seconds": 0.0,
    "outage_seconds": 0.0,
    "network_loss_ratio": 0.0,
    "audio.concealed_ratio": 0.0,
    "audio.jitter_seconds": 0.002,
    "rtt_seconds": 0.03,
    "costs.delay": 0.0,
    "seen.stalled_seconds": np.nan,
    "seen.loss_ratio": np.nan,
    "seen.rtt_seconds": np.nan,
    "evidence": "packets",
    "limitation": None,
}
FROZEN = {"mos": 1.8, "video.frozen_seconds": 3.0, "network_loss_ratio": 0.2}
DEAD = {"mos": 1.0, "outage_seconds": 5.0}
SMALL = {"mos": 2.9}


class Gateway:
    """Rooms of people named by a letter. "a" is a's uplink, and "ab" is what b gets of a."""

    def __init__(self, *rooms, servers=None, uplinks=True):
        self.blame, self.end, self.streams = Blame(), 0.0, {}
        for number, people in enumerate(rooms):
            call = Call(number, people, 0.0, servers and servers[number])
            pairs = ["".join(pair) for pair in itertools.permutations(people, 2)]
            for name in [*(people if uplinks else ""), *pairs]:
                self.streams[name] = Stream(name, len(self.streams), call)

    def window(self, *changes, by_call=False, column="blame"):
        """Each change is some streams' names and their columns. Returns who is blamed."""
        self.end += 5
        rows = {name: self._row(name) for name in self.streams}
        for names, columns in changes:
            for name in names.split():
                rows[name] |= columns
        found = {}
        for _, batch in itertools.groupby(rows, lambda name: by_call and rows[name]["call"]):
            names = list(batch)
            columns = {
                key: np.array(
                    [rows[name][key] for name in names],
                    object if key in ("evidence", "limitation", "direction") else None,
                )
                for key in rows[names[0]]
            }
            windows = Windows([self.streams[name] for name in names], columns)
            self.blame.add(windows)
            assert set(windows["blame_detail"]) <= {None, *DETAILS}
            found |= dict(zip(names, windows[column], strict=True))
        return {name: word for name, word in found.items() if word}

    def _row(self, name):
        stream, down = self.streams[name], len(name) == 2
        return CLEAN | {
            "end": self.end,
            "row": stream.row,
            "upstream": self.streams[name[0]].row if down and name[0] in self.streams else -1,
            "call": stream.call.number,
            "sender": ord(name[0]),
            "receiver": ord(name[1]) if down else -1,
            "fresh": self.end == 5,
            "direction": "downlink" if down else "uplink",
        }


def all_of(names, word):
    return dict.fromkeys(names.split(), word)


def test_a_bad_uplink_is_the_senders_at_every_viewer():
    assert Gateway("abc").window(("a ab ac", FROZEN)) == all_of("a ab ac", "sender")


def test_damage_across_one_viewers_feeds_is_that_viewers():
    assert Gateway("abc").window(("ac bc", FROZEN)) == all_of("ac bc", "receiver")


def test_a_bad_sender_and_a_bad_viewer_in_one_room_are_each_named():
    lossy = {"mos": 3.0, "video.frozen_seconds": 0.6, "network_loss_ratio": 0.03}
    found = Gateway("abcd").window(("a ab ac", lossy), ("ad bd cd", DEAD))
    assert found == all_of("a ab ac", "sender") | all_of("ad bd cd", "receiver")


def test_repaired_loss_on_an_uplink_explains_its_viewers_freezes():
    found = Gateway("abc").window(("a", {"network_loss_ratio": 0.2}), ("ab ac", FROZEN))
    assert found == all_of("ab ac", "sender")


def test_a_freeze_that_reaches_the_viewer_a_window_later_is_still_the_senders():
    gateway = Gateway("ab")
    gateway.window(("a", FROZEN))
    assert gateway.window(("ab", {"mos": 3.0, "video.frozen_seconds": 1.0})) == {"ab": "sender"}


@pytest.mark.parametrize(("far", "side"), [("a", "sender"), ("ab", "receiver")])
def test_delay_is_blamed_on_the_leg_with_the_long_round_trip(far, side):
    late = {"mos": 3.4, "costs.delay": 0.9}
    assert Gateway("ab").window(("ab", late), (far, {"rtt_seconds": 0.7})) == {"ab": side}


@pytest.mark.parametrize("hurt", ["ab ac ba bc ca cb", "a b c ab ac ba bc ca cb"])
def test_damage_at_everyone_is_the_gateways(hurt):
    assert Gateway("abc").window((hurt, DEAD)) == all_of(hurt, "gateway")


def test_two_bad_viewers_of_three_are_not_the_gateway():
    assert Gateway("abc").window(("ab cb ac bc", FROZEN)) == all_of("ab cb ac bc", "receiver")


def test_a_gateways_fault_shows_across_calls_that_come_in_several_batches():
    gateway = Gateway("ab", "cd", "ef", "gh")
    gateway.window(by_call=True)
    hurt = "ab ba cd dc ef fe gh"
    gateway.window((hurt, FROZEN), by_call=True)
    assert gateway.window((hurt, FROZEN), by_call=True) == all_of(hurt, "gateway")


def test_one_call_of_two_bad_links_on_a_well_gateway_is_not_the_gateways():
    gateway = Gateway("ab", "cd", "ef", "gh")
    gateway.window(by_call=True)
    assert gateway.window(("ab ba", FROZEN), by_call=True) == all_of("ab ba", "receiver")


def test_each_server_is_judged_by_its_own_calls():
    gateway = Gateway("ab", "cd", "ef", servers=["one", "two", "two"])
    assert gateway.window(("ab ba", FROZEN)) == all_of("ab ba", "gateway")


def test_a_video_that_is_small_by_choice_blames_nobody():
    gateway = Gateway("abc")
    assert gateway.window(("a ab ac", SMALL)) == {}
    assert gateway.window(("a ab ac bc", SMALL)) == {}


def test_a_picture_left_small_by_congestion_keeps_its_blame_for_a_minute():
    gateway = Gateway("ab")
    gateway.window()
    gateway.window(("a ab", FROZEN))
    found = [gateway.window(("a ab", SMALL)) for _ in range(14)]
    assert found == [all_of("a ab", "sender")] * 12 + [{}] * 2


def test_a_browser_tells_its_cpu_from_its_bandwidth():
    for word in ("cpu", "bandwidth"):
        gateway = Gateway("ab")
        gateway.window()
        found = gateway.window(("a ab", SMALL), ("a", {"limitation": word}), column="blame_detail")
        assert found == all_of("a ab", word)


def test_without_the_uplink_it_says_what_would_settle_it():
    gateway = Gateway("ab", uplinks=False)
    assert gateway.window(("ab", FROZEN)) == {"ab": "unknown"}
    assert gateway.window(("ab", FROZEN), column="blame_detail") == {"ab": "uplink unseen"}


def test_without_uplinks_the_spread_still_tells():
    assert Gateway("abc", uplinks=False).window(("ab ac", FROZEN)) == all_of("ab ac", "sender")
    assert Gateway("abc", uplinks=False).window(("ac bc", FROZEN)) == all_of("ac bc", "receiver")


@pytest.mark.parametrize("trouble", ["", "ab cb ac bc", "b ba bc", "ab ac", "ac bc"])
@pytest.mark.parametrize("lie", [CLEAN, FROZEN, DEAD, {"limitation": "cpu", "rtt_seconds": 9.0}])
def test_one_browsers_word_changes_no_other_persons_blame(trouble, lie):
    def others(*changes):
        gateway = Gateway("abc")
        gateway.window()
        found = gateway.window((trouble, FROZEN), *changes)
        return {name: word for name, word in found.items() if name[-1] != "a"}

    seen = [
        (name, {"seen.stalled_seconds": 3.0 * bad, "seen.loss_ratio": 0.2 * bad})
        for name in ("a", "ba", "ca")
        for bad in [name in trouble.split()]
    ]
    assert others(("a ba ca", lie | {"evidence": "client"}), *seen) == others()
