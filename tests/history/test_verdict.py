"""Incidents and the verdict's words, on made-up windows."""

import math
import time
from functools import partial

import msgspec
import pytest

from qoemon.history import call_summary, loading
from qoemon.history.call_summary import CallSummary
from qoemon.history.call_view import CallView
from qoemon.history.incident import Incident
from qoemon.history.numbers import number_forms, sought_forms
from qoemon.inputs import Connection, Person
from qoemon.windows import Update
from tests.support.made_up import T0, room, windows

PAIR, THREE, VIEWER = ["Ann", "Bob"], ["Ann", "Bob", "Cy"], [("Ann", "Bob")]


@pytest.fixture(autouse=True)
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def gateway(start):
    gateway = start()
    gateway.play = partial(gateway.play, video__frozen_seconds=0)
    return gateway


def play(gateway, streams, seconds, hurt, mos, blame, reason="freezes", costs=None, **signs):
    """The signs and the costs are of the hurt streams alone."""
    signs = {"video__packets_lost": 0, "costs__video loss": 0} | signs
    signs |= {f"costs__{cause}": cost for cause, cost in (costs or {reason: 4.3 - mos}).items()}
    columns = {name: [v if key in hurt else 0 for key in streams] for name, v in signs.items()}
    reasons = [reason if key in hurt else "no impairment" for key in streams]
    details = {"sender": "uplink", "receiver": "downlink"}
    detail = signs.get("blame_detail") or details.get(blame)
    columns["blame_detail"] = [detail if key in hurt else None for key in streams]
    gateway.play(streams, seconds, hurt, mos, blame, reason=reasons, **columns)


def spans(call):
    return [(i["start"] - T0, i["end"] - T0, i["culprit"]) for i in call["incidents"]]


def test_it_says_when_who_what_whose_fault_how_sure_what_to_try_and_what_was_fine(gateway):
    streams = room("red", THREE)
    gateway.play(streams, 15)
    to_cy = [key for key in streams if key[1] == "Cy"]
    for mos, frozen in ((1.8, 3), (1.4, 5), (1.3, 5), (1.4, 5)):
        signs = {"video__frozen_seconds": frozen, "audio__concealed_ratio": 0.4}
        play(gateway, streams, 5, to_cy, mos, "receiver", "audio loss", **signs)
    for mos in (2.2, 3.0):
        play(gateway, streams, 5, to_cy, mos, "receiver")
    gateway.play(streams, 15)
    (call,) = gateway.find()
    assert [line["text"] for line in call["verdict_lines"]] == [
        "On 15 Jan 2027 from 09:00:17 to 09:00:35 CET (18 s), Cy saw the picture freeze and heard"
        " the sound break up. The score fell to 1.3 on a scale of 1 to 5, which is poor.",
        "Cy's downlink was at fault. That is the connection from the gateway to Cy. We are fairly"
        " sure, because a device on that connection reported the damage.",
        "Cy could use a cable or move nearer to the Wi-Fi, and stop any other downloads.",
        "What Ann and Bob received was good throughout. Nothing points to the gateway, or to the"
        " connections of Ann and Bob.",
    ]
    (incident,) = call["incidents"]
    assert (incident["blame"], incident["culprit"]) == ("receiver", "Cy")
    assert incident["causes"] == ["audio loss", "freezes"]
    cy = call["participants"][0]
    assert cy["hurt_seconds"] == cy["blamed_seconds"] == incident["end"] - incident["start"] == 18
    assert cy["lowest_mos"] == incident["lowest_mos"] == call["lowest_mos"]


def test_a_starved_video_is_damage_until_its_bit_rate_climbs(gateway):
    streams, sent = room("red", PAIR), [("Ann", None), *VIEWER]
    gateway.play(streams, 10)
    play(gateway, streams, 5, sent, 1.9, "sender", video__frozen_seconds=5, video__bitrate=6e4)
    for bitrate in (5e4, 5e4, 5.5e4, 8e4, 13e4, 17e4):
        play(gateway, streams, 5, sent, 2.4, "sender", "low bit rate", video__bitrate=bitrate)
    assert spans(gateway.find()[0]) == [(10, 30, "Ann")]


@pytest.mark.parametrize(("usual", "end"), [(0.001, 32), (0.012, 15)])
def test_jitter_carries_an_incident_on_only_where_it_is_unusual(gateway, usual, end):
    streams = room("red", PAIR)
    gateway.play(streams, 10, audio__jitter_seconds=usual)
    play(gateway, streams, 5, VIEWER, 2.0, "receiver", video__frozen_seconds=5)
    gateway.play(streams, 20, audio__jitter_seconds=0.012)
    gateway.play(streams, 20, audio__jitter_seconds=usual)
    assert spans(gateway.find()[0]) == [(10, end, "Bob")]


@pytest.mark.parametrize(("seconds", "incidents"), [(5, []), (20, [(10, 30, "Bob")])])
def test_a_long_round_trip_is_named_though_it_hardly_lowers_the_score(gateway, seconds, incidents):
    streams = room("red", PAIR)
    gateway.play(streams, 10)
    play(gateway, streams, seconds, VIEWER, 3.9, None, "delay", rtt_seconds=0.62)
    gateway.play(streams, 10)
    (call,) = gateway.find()
    assert spans(call) == incidents
    assert ("a long delay (a round trip of 0.6 s)" in call["verdict"]) == bool(incidents)


def test_six_failures_of_one_uplink_lead_as_one(gateway):
    streams = room("red", THREE)
    play(gateway, streams, 15, [("Ann", "Cy")], 1.2, "receiver", video__frozen_seconds=5)
    for _ in range(6):
        gateway.play(streams, 30)
        from_bob = [key for key in streams if key[0] == "Bob"]
        play(gateway, streams, 5, from_bob, 1.5, "sender", "outage", outage_seconds=5)
    gateway.play(streams, 10)
    (call,) = gateway.find()
    assert call["verdict"].startswith(
        "On 15 Jan 2027, 6 times between 09:00:45 and 09:03:45 CET (30 s in all), Ann and Cy had an"
        " outage and got nothing from Bob."
    )
    assert "Cy's downlink" in call["verdict"] and "lesser" not in call["verdict"]
    assert len(call["incidents"]) == 7


@pytest.mark.parametrize(
    ("other", "blame", "seconds", "culprits"),
    [
        (("Ann", "Cy"), "unknown", 20, ["Ann"]),
        (("Ann", "Cy"), "receiver", 5, ["Ann"]),
        (("Bob", "Ann"), "receiver", 20, ["Ann"]),
        (("Bob", "Cy"), "receiver", 20, ["Ann", "Cy"]),
        (("Bob", "Cy"), "unknown", 20, ["Ann", None]),
    ],
)
def test_one_fault_is_one_incident_and_two_are_two(gateway, other, blame, seconds, culprits):
    streams = room("red", THREE)
    for second in range(0, 20, 5):
        blames = {key: "sender" for key in streams if key[0] == "Ann"}
        blames |= {other: blame} if second >= 20 - seconds else {}
        gateway.now += 5
        scores = [1.7 if key in blames else 4.3 for key in streams]
        shown = windows(streams.values(), gateway.now, scores, blame=list(map(blames.get, streams)))
        gateway.apply(Update([], shown))
    gateway.play(streams, 10)
    assert spans(gateway.find()[0]) == [(0, 20, culprit) for culprit in culprits]


@pytest.mark.parametrize(("outage", "incidents"), [(2, 0), (5, 1)])
def test_the_half_window_in_which_everyone_leaves_is_no_incident(gateway, outage, incidents):
    gateway.play(streams := room("red", PAIR), 30)
    play(gateway, streams, 5, streams, 1.9, "gateway", "outage", outage_seconds=outage)
    gateway.end(streams)
    (call,) = gateway.find()
    assert len(call["incidents"]) == incidents
    assert ("as somebody left" in call["verdict"]) == (not incidents)


@pytest.mark.parametrize(
    ("source", "detail", "option"),
    [
        ("capture", "gateway unknown", "the setting gateway_addresses"),
        ("file", "gateway unknown", "qoemon analyze again with --gateway"),
        ("hep", "gateway unknown", "the setting capture"),
        ("client", "uplink unseen", "the setting capture"),
        ("capture", "links look clean", "the setting client_stats"),
    ],
)
def test_advice_fits_the_command_and_the_way_in(gateway, source, detail, option):
    gateway.play(room("red", PAIR), 20, VIEWER, 2, "unknown", source=source, blame_detail=detail)
    lines = {each["about"]: each["text"] for each in gateway.find()[0]["verdict_lines"]}
    assert option in lines["try"]
    assert "Nothing points to" not in str(lines), "nobody is cleared while the fault is not known"


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({}, "We are sure"),
        ({"evidence": "client"}, "fairly sure"),
        ({"estimated": True}, "not certain"),
    ],
)
def test_it_is_less_sure_of_what_was_not_counted(gateway, columns, words):
    gateway.play(room("red", PAIR), 20, [("Ann", None), *VIEWER], 2, "sender", **columns)
    assert words in gateway.find()[0]["verdict"]


@pytest.mark.parametrize("frozen", [None, 0])
def test_it_says_where_a_freeze_could_not_be_seen(gateway, frozen):
    gateway.play(room("red", PAIR), 20, video__frozen_seconds=frozen)
    hidden = "may have frozen for Ann and Bob without qoemon seeing it"
    assert (hidden in gateway.find()[0]["verdict"]) == (frozen is None)


def test_a_browser_that_invents_senders_fills_only_its_own_share(gateway, monkeypatch):
    monkeypatch.setattr(call_summary, "MOST_STREAMS_A_BROWSER", 3)
    streams = room("red", [*THREE, *"defgh"])
    gateway.play({key: s for key, s in streams.items() if key[1] == "Cy"}, 10, source="client")
    (call,) = gateway.find()
    assert call["headline"] == "It is not known whether anyone was hurt."
    assert "Nobody was hurt" not in call["verdict"]
    gateway.play({VIEWER[0]: streams[VIEWER[0]]}, 10, VIEWER, blame="receiver", source="client")
    assert "Bob's downlink" in gateway.find()[0]["verdict"]


def test_a_summary_with_only_the_fields_of_the_first_release_gives_a_verdict(gateway):
    gateway.meeting()
    gateway.wait(150)
    (call,) = gateway.find()
    with gateway.worker.database().reading() as connection:
        (summary,) = loading.summaries(connection, [call["call"]]).values()
    old = msgspec.msgpack.decode(msgspec.msgpack.encode(summary))[:11]
    old[8] = [incident[: Incident.__struct_fields__.index("head")] for incident in old[8]]
    summary = msgspec.msgpack.decode(msgspec.msgpack.encode(old), type=CallSummary)
    again = CallView(gateway.now, True).summary(call["call"], summary)
    assert (again["headline"], spans(again)) == (call["headline"], spans(call))


def test_a_gateways_notes_are_all_kept_with_their_times(gateway):
    gateway.play(streams := room("red", PAIR), 10)
    for text in ("The gateway lowered a video to 180p.", "The gateway sent a video in full again."):
        note = Connection(
            gateway.now, "mediasoup", "server", "red", Person("7", "Bob"), {"note": text}
        )
        gateway.apply(Update([], None, (note,)))
        gateway.play(streams, 10)
    call = gateway.reader().call(gateway.find()[0]["call"])
    bob = next(each["id"] for each in call["participants"] if each["name"] == "Bob")
    assert [(n["time"] - T0, n["participant"]) for n in call["notes"]] == [(10, bob), (20, bob)]


@pytest.mark.parametrize(("ended", "status"), [("busy", 486.0), ("cancelled", 487.0)])
def test_a_busy_or_cancelled_call_is_no_fault(gateway, ended, status):
    facts = {"outcome": "failed", "status_code": status, "ended": ended}
    said = tuple(
        Connection(gateway.now, "sip", None, None, Person(name, name), own, None, "a Call-ID")
        for name, own in (("1002", {"numbers": "1002"}), ("1001", facts))
    )
    gateway.apply(Update([], None, said))
    gateway.wait(40)
    (call,) = gateway.find(words="1002")
    (line,) = call["verdict_lines"]
    assert "from 1001 to 1002" in line["text"] and ended in line["text"]
    assert line["text"].endswith("That is no fault.")


def test_numbers_match_however_they_are_written():
    def match(kept, typed):
        return bool(set(number_forms(kept)) & set(sought_forms(typed)))

    same = ["+4930123456", "+49 (0)30 123-456", "004930123456", "030 123456", "sip:4930123456@x"]
    assert all(match(kept, typed) for kept in same for typed in same)
    assert match("sip:1003@10.88.0.1:22060", "1003") and match("+14155550123", "(415) 555-0123")
    for kept, typed in (
        ("+14155550123", "212 555 0123"),
        ("+4930123456", "+3330123456"),
        ("1003", "003"),
    ):
        assert not match(kept, typed)
    assert number_forms("10.88.0.1") == number_forms("alice") == []


def test_a_calm_verdict_names_a_picture_score_that_the_timeline_shows(gateway):
    gateway.play(room("red", PAIR), 20, frame_mos=3.42, picture_loss=1.2)
    (call,) = gateway.find()
    assert call["headline"] == "No link was at fault."
    assert "lowest score was 4.3" in call["verdict"] and "fell to 3.4" in call["verdict"]


@pytest.mark.parametrize("downlinks_are_seen", [True, False])
def test_with_no_downlink_scored_it_does_not_say_that_nobody_was_hurt(gateway, downlinks_are_seen):
    streams = {k: s for k, s in room("red", PAIR).items() if downlinks_are_seen or not k[1]}
    gateway.play(streams, 15, [key for key in streams if key[1]], math.nan)
    gateway.end(streams)
    (call,) = gateway.find()
    assert call["headline"] == "It is not known whether anyone was hurt."
    assert "How the call was for Ann and Bob is not known" in call["verdict"]
