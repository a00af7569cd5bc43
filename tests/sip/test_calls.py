"""Made-up phone calls: their people, outcomes and culprits, by capture and by HEP."""

import pytest

from qoemon.dialects.sip import calls as signalling
from qoemon.inputs import Missed
from qoemon.simulate import T0
from tests.sip.outcomes import run
from tests.sip.phones import GATEWAY, Dialog, Phone, ann, behind_b2bua, ben, by_hep, cy, in_order

ANN, BEN = "Ann (1001)", "1002"
WAYS = pytest.mark.parametrize("way", [list, by_hep], ids=["capture", "hep"])


def call(seconds=30, dialog=None, *speakers, **talk):
    return (dialog or Dialog()).set_up().talk(0.3, seconds, *speakers, **talk).hang_up(seconds)


@WAYS
def test_a_calm_call_is_named_and_connected(way):
    (found,) = run(way(in_order(call())))
    assert (found.people, found.outcomes, found.blamed) == ({ANN, BEN}, ["connected"], set())
    assert found.facts[ANN] == {
        "numbers": "1001 1001@pbx.example",
        "id": "1001@pbx.example",
        "address": "192.0.2.1",
        "status_code": 200,
        "outcome": "connected",
        "ended": "BYE",
    }
    assert found.paths == {(ANN, BEN), (BEN, ANN)} and found.lowest > 3.5


@WAYS
@pytest.mark.parametrize("advertised", [None, "203.0.113.7"])
def test_a_phone_behind_nat_is_known_by_the_relays_port(way, advertised):
    dialog = Dialog(ann(sdp_host="10.0.0.9"), advertised=advertised)
    (found,) = run(way(in_order(call(20, dialog))))
    assert (found.paths, found.outcomes) == ({(ANN, BEN), (BEN, ANN)}, ["connected"])


@WAYS
def test_audio_that_never_comes_is_its_senders_outage(way):
    (found,) = run(way(in_order(call(dead=(0, 99)))))
    assert (found.outcomes, found.blamed) == (["one way"], {("sender", ANN)})
    assert found.outage[ANN, BEN] == pytest.approx(30, abs=1.5) and not found.outage[BEN, ANN]


@WAYS
@pytest.mark.parametrize(("until", "outcome"), [(40, "connected"), (99, "one way")])
def test_audio_that_stops_with_no_hold_is_its_senders_outage(way, until, outcome):
    (found,) = run(way(in_order(call(55, dead=(12, until)))))
    assert ("one way" in found.outcomes, found.outcomes[-1]) == (True, outcome)
    assert found.blamed - {("unknown", None)} == {("sender", ANN)}
    assert found.outage[ANN, BEN] == pytest.approx(min(until, 55) - 12, abs=3 if way is list else 8)
    assert len(found.calls) == 1


@WAYS
@pytest.mark.parametrize("since", [0, 12])
def test_a_phone_that_hears_nothing_has_an_outage(way, since):
    (found,) = run(way(in_order(call(40, deaf=(since, 99)))))
    assert found.outcomes[-1] == "one way"
    assert found.blamed - {("unknown", None)} == {("receiver", ANN)}
    assert found.outage[BEN, ANN] == pytest.approx(40 - since, abs=5 if way is list else 8)


@WAYS
def test_a_device_that_never_reports_what_it_hears_is_not_deaf(way):
    (found,) = run(way(in_order(call(30, Dialog(ann(attributes="", agent="Desk")), deaf=(0, 99)))))
    assert (found.outcomes, found.blamed) == (["connected"], set())


def test_a_make_of_phone_that_is_known_to_report_is_believed():
    dialog = Dialog(ann(attributes=""), ben(attributes=""))
    (found,) = run(in_order(call(30, dialog, deaf=(0, 99))))
    assert (found.outcomes[-1], found.blamed) == ("one way", {("receiver", ANN)})


@WAYS
@pytest.mark.parametrize(("tick", "muted"), [(200, (11, 36)), (20, (9.6, 33)), (220, (10, 33.9))])
def test_a_phone_that_sends_nothing_while_muted_has_no_outage(way, tick, muted):
    (found,) = run(way(in_order(call(45, Dialog(ann(report_tick=tick)), muted=muted))))
    assert (found.outcomes, found.blamed) == (["connected"], set())


@WAYS
@pytest.mark.parametrize("hold", [("sendonly", "recvonly"), ("inactive", "inactive")])
def test_a_long_hold_is_no_outage_and_keeps_the_call_whole(way, hold):
    dialog = Dialog().set_up().talk(0.3, 16).reinvite(16, *hold)
    dialog.reinvite(200, "sendrecv", "sendrecv").talk(200, 216).hang_up(216)
    (found,) = run(way(in_order(dialog)))
    assert (found.outcomes, found.blamed, len(found.calls)) == (["connected"], set(), 1)
    assert found.scores[-1].end > T0 + 210


@WAYS
def test_a_bye_that_is_not_seen_is_no_outage(way):
    later = Dialog(cy(), call_id="later").invite(400).reply(401, 486)
    found, _ = run(way(in_order(Dialog().set_up().talk(0.3, 20), later)))
    assert (found.outcomes, found.blamed) == (["connected"], set())
    assert found.facts[ANN]["ended"] == "timeout"


def test_input_that_qoemon_dropped_is_no_outage():
    (found,) = run(in_order(call(40, dead=(12, 24))), Missed(T0 + 12, "capture", T0 + 24))
    assert (found.outcomes, found.blamed) == (["connected"], set())


def silent(count, **fields):
    dialogs = (Dialog(call_id=f"call-{number}", **fields) for number in range(count))
    return [each.set_up(number / 10).hang_up(20) for number, each in enumerate(dialogs)]


@WAYS
def test_an_answered_call_with_no_media_is_kept_and_blames_nobody(way):
    working = call(12, Dialog(cy(), ben(port=4100), "working"))
    found = run(way(in_order(working, *silent(4))))[1:]
    assert [(each.people, each.outcomes) for each in found] == 4 * [({ANN, BEN}, ["no media"])]
    assert all(each.blamed == {("unknown", None)} and each.lowest < 1.5 for each in found)


@WAYS
@pytest.mark.parametrize(("count", "relay"), [(4, GATEWAY), (1, "192.0.2.200"), (1, None)])
def test_signalling_alone_says_nothing_of_media(way, count, relay):
    found = run(way(in_order(*silent(count, relay=relay))))
    assert [(each.outcomes, each.scores) for each in found] == count * [(["connected"], [])]


@WAYS
@pytest.mark.parametrize(
    ("rings", "status", "ended", "failed"),
    [
        (False, 404, "refused", "404 Words"),
        (False, 480, "refused", "480 Words"),
        (True, 503, "refused", "503 Words"),
        (True, 480, "no answer", None),
        (False, 486, "busy", None),
        (True, 603, "declined", None),
        (True, 487, "cancelled", None),
    ],
)
def test_a_call_that_is_not_answered_is_kept_with_its_status(way, rings, status, ended, failed):
    dialog = Dialog().invite()
    (found,) = run(
        way(in_order((dialog.reply(1, 180) if rings else dialog).reply(50 * rings + 1, status)))
    )
    facts = found.facts[ANN]
    assert (found.people, found.outcomes) == ({ANN, BEN}, ["failed"])
    assert (facts["status_code"], facts["ended"], facts.get("failed")) == (status, ended, failed)


@pytest.mark.parametrize(
    ("reason", "failed"),
    [
        ("No trunk", "503 No trunk"),
        ("No route to 5550123", "503"),
        ("eve@example.org is barred", "503"),
        ("ANN is barred", "503"),
        ("<b>No trunk</b>", "503"),
        (20 * "Sorry ", "503"),
        ("", "503"),
    ],
)
def test_a_refusal_keeps_its_phrase_unless_that_may_name_someone(reason, failed):
    (found,) = run(in_order(Dialog().invite().reply(1, 503, reason=reason)))
    assert found.facts[ANN]["failed"] == failed


def test_an_invite_that_nobody_replies_to_times_out():
    later = Dialog(call_id="later").invite(60)
    (found,) = run(in_order(Dialog().invite().invite(0.5), later))
    assert found.facts[ANN]["failed"] == "408 Request Timeout"


def test_a_challenge_is_no_call_unless_the_password_is_wrong():
    def challenged():
        dialog = Dialog().invite(only=0).reply(0.01, 407, only=1)
        dialog.sequence += 1
        return dialog

    password = "Proxy-Authorization: Digest x\r\n"
    assert run(in_order(challenged())) == []
    (found,) = run(in_order(challenged().set_up(0.1, headers=password).talk(0.4, 15).hang_up(15)))
    assert found.outcomes == ["connected"]
    (found,) = run(in_order(challenged().invite(1, headers=password, only=0).reply(2, 407, only=1)))
    assert found.facts[ANN]["status_code"] == 407


@WAYS
def test_a_forked_call_is_that_of_the_phone_that_answers(way):
    dialog, busy, late = Dialog(), cy(), Phone("192.0.2.4", "<sip:1004@pbx.example>")
    dialog.invite().invite(callee=busy, only=1).invite(callee=late, only=1)
    dialog.reply(0.1, 486, callee=busy, only=0).reply(0.2, 183, "sendrecv", callee=late)
    dialog.reply(10, 200, "sendrecv").reply(10.1, 200, "sendrecv", callee=late)
    dialog.request(10.2, "BYE", callee=late).talk(10, 35, dead=(20, 99)).hang_up(35)
    (found,) = run(way(in_order(dialog)))
    assert (found.people, found.outcomes[-1]) == ({ANN, BEN}, "one way")
    assert found.facts[BEN]["address"] == "192.0.2.2"


def test_early_media_goes_one_way_and_is_of_the_call():
    dialog = Dialog().invite().reply(0.1, 183, "sendrecv")
    dialog.talk(0.2, 20, dialog.callee, reports=False).reply(20, 200, "sendrecv")
    (found,) = run(in_order(dialog.talk(20, 35).hang_up(35)))
    assert (found.outcomes, found.blamed, len(found.calls)) == (["connected"], set(), 1)
    assert found.scores[0].end == T0 + 5 and found.scores[0].sender.name == BEN


def test_an_offer_in_the_answer_and_a_move_to_other_ports():
    dialog = Dialog().invite(direction=None).reply(0.2, 200, "sendrecv")
    dialog.request(0.21, "ACK", direction="sendrecv").talk(0.3, 12)
    dialog.caller.port, dialog.caller.relay_port, dialog.caller.ssrc = 4500, 62_000, 99
    (found,) = run(in_order(dialog.reinvite(12, "sendrecv", "sendrecv").talk(12, 30).hang_up(30)))
    assert (found.outcomes, found.blamed, len(found.calls)) == (["connected"], set(), 1)
    assert found.paths == {(ANN, BEN), (BEN, ANN)}


@WAYS
def test_a_transfer_keeps_the_call_whole(way):
    first = Dialog().set_up().talk(0.3, 15)
    first.request(15, "REFER", first.callee, headers="Refer-To: <sip:1003@pbx.example>\r\n")
    second = Dialog(ann(port=4100), cy(), "call-2").set_up(15.5).talk(15.8, 32).hang_up(32)
    (found,) = run(way(in_order(first.hang_up(15.1, first.callee), second)))
    assert (found.people, found.outcomes) == ({ANN, BEN, "1003"}, ["connected"])
    assert len(found.calls) == 1 and found.blamed == set() and ("1003", ANN) in found.paths


SESSION = "Session-ID: " + "ab" * 16 + ";remote=" + "0" * 32 + "\r\n"


@pytest.mark.parametrize("headers", [("X-CID: call-1\r\n", ""), (SESSION, SESSION)])
def test_the_legs_of_a_b2bua_are_one_call(headers):
    first, second = behind_b2bua(*headers)
    first.talk(0.3, 30, dead=(99, 99)).hang_up(30)
    second.talk(0.3, 30, second.caller, reports=False).hang_up(30)
    (found,) = run(in_order(first, second))
    assert (found.people, len(found.calls)) == ({ANN, BEN}, 1)
    assert (found.outcomes, found.blamed) == (["one way"], {("sender", BEN)})


@pytest.mark.parametrize("sdp_host", ["", "10.0.0.9"], ids=["public", "behind NAT"])
def test_legs_that_nothing_joins_are_two_calls(sdp_host):
    dialogs = [each.talk(0.3, 15).hang_up(15) for each in behind_b2bua(sdp_host=sdp_host)]
    found = run(in_order(*dialogs))
    assert [(each.people, each.outcomes) for each in found] == 2 * [({ANN, BEN}, ["connected"])]


def test_the_next_call_between_the_same_ports_is_another():
    first = call(12)
    phones = ann(relay_port=first.caller.relay_port), cy(relay_port=first.callee.relay_port)
    second = Dialog(*phones, "call-2").set_up(13).talk(13.3, 28).hang_up(28)
    found = run(in_order(first, second))
    assert [each.people for each in found] == [{ANN, BEN}, {ANN, "1003"}]
    assert not found[0].blamed and not found[1].blamed


def test_a_call_in_progress_is_taken_up_at_its_next_invite():
    dialog = Dialog().talk(0, 30).reinvite(8, "sendrecv", "sendrecv").hang_up(30)
    (found,) = run(in_order(dialog))
    assert (found.outcomes, found.scores[-1].sender.name in (ANN, BEN)) == (["connected"], True)


def test_the_proxys_tags_and_asserted_identity_overrule_the_callers():
    caller = Phone("192.0.2.1", '"Anonymous" <sip:anonymous@anonymous.invalid>')
    forwarded = (
        'X-Tenant: acme\r\nX-Release: 4.2\r\nP-Asserted-Identity: "Ann" <tel:+49-30-1234>\r\n'
    )
    dialog = Dialog(caller).set_up(headers="X-Tenant: other\r\n", forwarded=forwarded)
    (found,) = run(in_order(dialog.talk(0.3, 10).hang_up(10)))
    facts = found.facts["Ann (+49301234)"]
    assert (facts["tag.tenant"], facts["tag.release"]) == ("acme", "4.2")
    assert facts["numbers"] == "+49301234" and [each.tenant for each in found.calls] == ["acme"]


def test_calls_past_the_cap_are_counted_and_the_others_kept(monkeypatch):
    monkeypatch.setattr(signalling, "MOST_LEGS", 3)
    dialogs = [
        Dialog(call_id=str(n)).invite(n / 100, only=0).reply(1, 404, only=1) for n in range(5)
    ]
    found = run(in_order(*dialogs))
    assert (len(found), found[0].counters.drops["sip_too_many_calls"]) == (3, 2)
