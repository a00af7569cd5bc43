"""Blame from columns that are set by hand."""

import pytest

from tests.blame.gateway import CLEAN, DEAD, FROZEN, Gateway

SMALL = {"mos": 2.9}


def all_of(names, word):
    return dict.fromkeys(names.split(), word)


def test_a_bad_uplink_is_the_senders_at_every_viewer():
    assert Gateway("abc").blamed(("a ab ac", FROZEN)) == all_of("a ab ac", "sender")


def test_damage_across_one_viewers_feeds_is_that_viewers():
    assert Gateway("abc").blamed(("ac bc", FROZEN)) == all_of("ac bc", "receiver")


def test_a_bad_sender_and_a_bad_viewer_in_one_room_are_each_named():
    lossy = {"mos": 3.0, "video.frozen_seconds": 0.6, "network_loss_ratio": 0.03}
    found = Gateway("abcd").blamed(("a ab ac", lossy), ("ad bd cd", DEAD))
    assert found == all_of("a ab ac", "sender") | all_of("ad bd cd", "receiver")


def test_repaired_loss_on_an_uplink_explains_its_viewers_freezes():
    found = Gateway("abc").blamed(("a", {"network_loss_ratio": 0.2}), ("ab ac", FROZEN))
    assert found == all_of("ab ac", "sender")


def test_a_freeze_that_reaches_the_viewer_a_window_later_is_still_the_senders():
    gateway = Gateway("ab")
    gateway.blamed(("a", FROZEN))
    assert gateway.blamed(("ab", {"mos": 3.0, "video.frozen_seconds": 1.0})) == {"ab": "sender"}


@pytest.mark.parametrize(("far", "side"), [("a", "sender"), ("ab", "receiver")])
def test_delay_is_blamed_on_the_leg_with_the_long_round_trip(far, side):
    late = {"mos": 3.4, "costs.delay": 0.9}
    assert Gateway("ab").blamed(("ab", late), (far, {"rtt_seconds": 0.7})) == {"ab": side}


@pytest.mark.parametrize("hurt", ["ab ac ba bc ca cb", "a b c ab ac ba bc ca cb"])
def test_damage_at_everyone_is_the_gateways(hurt):
    assert Gateway("abc").blamed((hurt, DEAD)) == all_of(hurt, "gateway")


def test_two_bad_viewers_of_three_are_not_the_gateway():
    assert Gateway("abc").blamed(("ab cb ac bc", FROZEN)) == all_of("ab cb ac bc", "receiver")


OFFICE = "ba ca da ab cb db ac bc dc"


def test_an_office_that_is_most_of_the_only_call_is_not_the_gateway_while_someone_is_spared():
    assert Gateway("abcd").blamed((OFFICE, FROZEN)) == all_of(OFFICE, "receiver")
    touched = ("ad bd cd", {"network_loss_ratio": 0.015})
    assert Gateway("abcd").blamed((OFFICE, FROZEN), touched) == all_of(OFFICE, "gateway")


@pytest.mark.parametrize(
    ("host", "side"),
    [
        ("192.0.2.1", "receiver"),
        ("[2001:db8::{}]", "receiver"),
        ("192.0.2.{}", "gateway"),
        ("[2001:db8:{}::1]", "gateway"),
        ("127.0.0.1", "gateway"),
    ],
)
def test_people_of_one_call_behind_one_address_are_one_link(host, side):
    hosts, hurt = {c: host.format(ord(c)) for c in "abc"}, "ab ac ba bc ca cb"
    assert Gateway("abc", hosts=hosts).blamed((hurt, FROZEN)) == all_of(hurt, side)


def test_a_gateway_that_sees_all_its_calls_at_one_address_can_still_be_blamed():
    gateway, hurt = Gateway("ab", "cd", hosts=dict.fromkeys("abcd", "10.0.0.9")), "ab ba cd dc"
    assert gateway.blamed((hurt, FROZEN)) == all_of(hurt, "gateway")


def test_by_browsers_alone_damage_at_everyone_names_nobody():
    hurt = "ab ac ba bc ca cb"
    told = ("a b c " + hurt, {"evidence": "client"}), (hurt, FROZEN)
    assert Gateway("abc").blamed(*told, column="blame_detail") == all_of(hurt, "most browsers")
    one = ("a b c " + hurt, {"evidence": "client"}), ("ac bc", FROZEN)
    assert Gateway("abc").blamed(*one, column="blame_detail") == all_of("ac bc", "all feeds")


def test_a_gateways_fault_shows_across_calls_that_come_in_several_batches():
    gateway = Gateway("ab", "cd", "ef", "gh")
    gateway.blamed(by_call=True)
    hurt = "ab ba cd dc ef fe gh"
    gateway.blamed((hurt, FROZEN), by_call=True)
    assert gateway.blamed((hurt, FROZEN), by_call=True) == all_of(hurt, "gateway")


def test_one_call_of_two_bad_links_on_a_well_gateway_is_not_the_gateways():
    gateway = Gateway("ab", "cd", "ef", "gh")
    gateway.blamed(by_call=True)
    assert gateway.blamed(("ab ba", FROZEN), by_call=True) == all_of("ab ba", "receiver")


def test_each_server_is_judged_by_its_own_calls():
    gateway = Gateway("ab", "cd", "ef", servers=["one", "two", "two"])
    assert gateway.blamed(("ab ba", FROZEN)) == all_of("ab ba", "gateway")


def test_a_gateway_that_recovers_keeps_the_blame_for_its_last_window():
    gateway = Gateway("abc")
    gateway.blamed(("ab ac ba bc ca cb", FROZEN))
    assert gateway.blamed(("ac bc", FROZEN)) == all_of("ac bc", "gateway")
    assert gateway.blamed(("ac bc", FROZEN)) == all_of("ac bc", "receiver")


def test_a_picture_that_waits_for_its_keyframe_keeps_its_blame():
    gateway = Gateway("ab")
    gateway.blamed(("a ab", DEAD))
    waiting = {"mos": 1.2, "video.frozen_seconds": 5.0}
    assert [gateway.blamed(("ab", waiting)) for _ in range(3)] == [{"ab": "sender"}] * 3


def test_a_little_loss_that_nothing_repairs_is_placed():
    broken = {"mos": 2.6, "costs.video loss": 1.7, "video.repairs": False}
    broken |= {"video.packets_lost": 3.0, "network_loss_ratio": 0.006}
    assert Gateway("ab").blamed(("ab", broken)) == {"ab": "receiver"}


def test_a_video_that_is_small_by_choice_blames_nobody():
    gateway = Gateway("abc")
    assert gateway.blamed(("a ab ac", SMALL)) == {}
    assert gateway.blamed(("a ab ac bc", SMALL)) == {}


def test_a_picture_left_small_by_congestion_keeps_its_blame_for_a_minute():
    gateway = Gateway("ab")
    gateway.blamed()
    gateway.blamed(("a ab", FROZEN))
    found = [gateway.blamed(("a ab", SMALL)) for _ in range(14)]
    assert found == [all_of("a ab", "sender")] * 12 + [{}] * 2


def test_blame_ends_when_the_score_is_good_again():
    gateway = Gateway("ab")
    gateway.blamed(("ab", FROZEN))
    climbing = [{"mos": mos, "costs.freezes": 4.3 - mos} for mos in (2.9, 3.6)]
    assert [gateway.blamed(("ab", each)) for each in climbing] == [{"ab": "receiver"}, {}]


def test_a_browser_tells_its_cpu_from_its_bandwidth():
    for word in ("cpu", "bandwidth"):
        gateway = Gateway("ab")
        gateway.blamed()
        found = gateway.blamed(("a ab", SMALL), ("a", {"limitation": word}), column="blame_detail")
        assert found == all_of("a ab", word)


def test_without_the_uplink_it_says_what_would_settle_it():
    gateway = Gateway("ab", uplinks=False)
    assert gateway.blamed(("ab", FROZEN)) == {"ab": "unknown"}
    assert gateway.blamed(("ab", FROZEN), column="blame_detail") == {"ab": "uplink unseen"}


def test_without_uplinks_the_spread_still_tells():
    assert Gateway("abc", uplinks=False).blamed(("ab ac", FROZEN)) == all_of("ab ac", "sender")
    assert Gateway("abc", uplinks=False).blamed(("ac bc", FROZEN)) == all_of("ac bc", "receiver")


@pytest.mark.parametrize("trouble", ["", "ab cb ac bc", "b ba bc", "ab ac", "ac bc"])
@pytest.mark.parametrize("lie", [CLEAN, FROZEN, DEAD, {"limitation": "cpu", "rtt_seconds": 9.0}])
def test_one_browsers_word_changes_no_other_persons_blame(trouble, lie):
    def others(*changes):
        gateway = Gateway("abc")
        gateway.blamed()
        found = gateway.blamed((trouble, FROZEN), *changes)
        return {name: word for name, word in found.items() if name[-1] != "a"}

    seen = [
        (name, {"seen.stalled_seconds": 3.0 * bad, "seen.loss_ratio": 0.2 * bad})
        for name in ("a", "ba", "ca")
        for bad in [name in trouble.split()]
    ]
    assert others(("a ba ca", lie | {"evidence": "client"}), *seen) == others()


def test_a_call_that_learns_its_server_late_is_still_one_gateways():
    gateway = Gateway("ab")
    list(gateway.updates(("b ba", None)))
    gateway.streams["a"].call.server = "one"
    assert gateway.blamed(("a b ab ba", DEAD)) == all_of("a b ab ba", "gateway")


def test_a_dead_sender_is_no_longer_blamed_once_all_are_dead():
    gateway, still_dead = Gateway("ab"), DEAD | {"video.freezes": 0.0, "video.frozen_seconds": 5.0}
    assert gateway.blamed(("a ab", DEAD)) == all_of("a ab", "sender")
    assert gateway.blamed(("a b ab ba", still_dead)) == all_of("a b ab ba", "gateway")


def test_a_senders_long_round_trip_does_not_explain_a_viewers_loss():
    found = Gateway("ab").blamed(
        ("a", {"rtt_seconds": 0.7}), ("ab", {"mos": 3.0, "audio.concealed_ratio": 0.1})
    )
    assert found == {"ab": "receiver"}


def test_a_hole_that_a_downlink_has_at_the_gateway_is_not_the_viewers():
    counted = {"counted.stalled_seconds": 3.0, "counted.loss_ratio": 0.2}
    clean = ("a b ab ba", dict.fromkeys(counted, 0.0))
    assert Gateway("ab").blamed(clean, ("ab", FROZEN | counted)) == {"ab": "unknown"}


def test_a_sender_that_an_sfu_slows_for_one_viewer_is_not_blamed():
    gateway = Gateway("abc")
    gateway.blamed()
    found = gateway.blamed(("a ab", SMALL), ("a", {"limitation": "bandwidth"}), ("ac bc", FROZEN))
    assert found == all_of("ac bc", "receiver")
