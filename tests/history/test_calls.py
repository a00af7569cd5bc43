"""What history tells of a call, the same from SQLite and from PostgreSQL."""

import json
import math

import numpy as np
import pytest

from qoemon import simulate
from qoemon.counters import Counters
from qoemon.dialects.janus.follower import Follower
from qoemon.engine import Engine, Options
from qoemon.export.records import records
from qoemon.history import blobs, finding
from qoemon.history.options import Limits
from qoemon.history.packed import Packed, Packer
from qoemon.history.query import Query
from qoemon.history.replay import Replay
from qoemon.inputs import Connection, Person, Traffic
from qoemon.people import Call, Participant
from qoemon.scoring.scorer import Scorer
from qoemon.windows import NO_MEDIA, Update
from tests.gateways import events
from tests.support.calls import CAPTURE
from tests.support.made_up import CLEAN, T0, room, stream, windows

PAIR = ["Ann", "Bob"]


def by_name(call, field):
    return {each["name"]: each[field] for each in call["participants"]}


def test_it_says_who_was_hurt_when_how_and_by_whose_link(gateway):
    gateway.meeting()
    (call,) = gateway.find()
    assert call["headline"] == (
        "Ann Lee's uplink was at fault: Bob and Cy had video loss for 40 s."
        " 1 other link had trouble too."
    )
    assert "Bob's downlink was at fault" in call["verdict"]
    assert (call["room"], call["start"], call["end"]) == ("Red Room", T0, T0 + 180)
    assert (call["live"], call["poor_seconds"], call["lowest_mos"]) == (False, 60, 1.7)
    assert by_name(call, "poor_seconds") == {"Bob": 60, "Ann Lee": 40, "Cy": 40}
    assert by_name(call, "blamed_seconds") == {"Bob": 20, "Ann Lee": 40, "Cy": 0}
    assert by_name(call, "mean_mos")["Cy"] == pytest.approx(CLEAN - 2.6 * 8 / 108, abs=1e-3)
    whole, ids = gateway.reader().call(call["call"]), by_name(call, "id")
    assert [(i["start"] - T0, i["end"] - T0, i["culprit_id"]) for i in whole["incidents"]] == [
        (60, 100, ids["Ann Lee"]),
        (130, 150, ids["Bob"]),
    ]
    lanes = whole["timeline"]["lanes"]
    assert lanes[ids["Ann Lee"]]["sending"] == [CLEAN] * 12 + [1.7] * 8 + [CLEAN] * 16
    assert set(lanes[ids["Bob"]]["sending"]) == {CLEAN}


def test_the_story_is_the_same_before_and_after_it_is_settled(gateway):
    streams = gateway.meeting()
    (call,) = gateway.find()

    def told():
        reader = gateway.reader()
        return reader.call(call["call"]), reader.windows(call["call"], streams["Cy", "Bob"].id)

    before = told()
    gateway.wait(150)
    assert told() == before
    assert [each["time"] - T0 for each in before[1]] == list(range(5, 185, 5))
    assert (before[1][27]["mos"], before[1][27]["blame"]) == (2.1, "receiver")


def test_files_give_the_call_that_a_daemon_would(start):
    gateway, replay = start(), Replay(named=True)
    daemons = gateway.history_service.apply
    gateway.history_service.apply = lambda update: (daemons(update), replay.apply(update))
    gateway.meeting()
    archive = replay.archive()
    (call,) = archive.calls()
    gateway.now = math.inf  # The advice then names the options of `analyze`.
    assert archive.call(call["call"]) == gateway.reader().call(call["call"])


def test_windows_come_back_to_four_digits():
    rng, count = np.random.default_rng(0), 500
    given = {
        "sync_seconds": rng.uniform(-2, 2, count),
        "video__ssrc": rng.integers(0, 2**32 - 1, count),
        "video__packets_lost": rng.integers(0, 500, count),
        "video__width": [None, 3840] * (count // 2),
        "outside_training": [("frame_rate",), ()] * (count // 2),
    }
    shown = windows(map(stream, range(count)), T0, rng.uniform(1, 5, count), **given)
    ids = np.array([each.id for each in shown.streams], object)
    packed = Packer().pack(shown, np.full(count, "call", object), ids)
    packed = blobs.load_entry(blobs.dump_entry(packed.without_unknown()))
    assert records(Packed.join([packed]).windows(), False) == records(shown, False)


def test_calls_rank_by_time_spent_poor_even_while_they_last(gateway):
    brief, long = room("brief", PAIR), room("long", PAIR, first_row=10)
    gateway.play(brief, 5, brief, 1.0)
    gateway.play(long, 10, [("Ann", "Bob")], 2.4)
    gateway.play(room("fair", PAIR, gateway.now, 20), 10, brief, 2.6)
    assert [call["room"] for call in gateway.find(live=True)] == ["long", "brief", "fair"]
    assert gateway.find(recent_first=True)[0]["room"] == "fair"


def test_searches(gateway):
    streams = gateway.meeting()
    gateway.now += 3600
    gateway.meeting("Große 100%", ("Bob", "Dee'); --\0"))

    def rooms(**query):
        return sorted(call["room"][0] for call in gateway.find(**query))

    assert rooms(room="red ROOM") == rooms(participant="ann LEE") == ["R"]
    assert rooms(participant="lee") == rooms(words="ro an") == ["R"]
    assert rooms(room="GROSSE 100%") == rooms(participant="dee'); --\0") == ["G"]
    assert rooms(participant="bob") == rooms(words="Bo") == ["G", "R"]
    assert rooms(participant="bo") == rooms(room="%") == rooms(words="red dee") == []
    assert rooms(words=streams["Cy", None].id) == rooms(until=T0 + 1) == ["R"]
    assert rooms(since=T0 + 179, until=T0 + 3000) == ["R"]
    assert rooms(since=T0 + 181) == ["G"]
    assert rooms(live=True) == rooms(named=False, words="bob") == []


@pytest.mark.parametrize("many", [0, 1, 3, 100])
def test_a_search_finds_the_same_calls_however_common_its_words(gateway, monkeypatch, many):
    monkeypatch.setattr(finding, "_MANY", many)
    monkeypatch.setattr(finding, "_HEAD", 2)
    people = ["Ann Bob", "Ann Cy", "Bob Cy", "Ann Bob", "Ann Dee", "Ann Dee", "Bob Dee", "Cy Dee"]
    for number, names in enumerate(people):
        gateway.play(streams := room(f"r{number}", names.split(), gateway.now), 5)
        gateway.end(streams)
    for text in ("ann", "bo", "ann bob", "bob cy", "ann bob cy", "r ann dee", "r"):
        words = text.replace("r", "").title().split()
        fitting = [f"r{n}" for n, names in enumerate(people) if all(w in names for w in words)]
        found = gateway.reader().find(Query(text, recent_first=True), 2)
        assert [call["room"] for call in found] == fitting[::-1]


def test_with_no_names_kept_an_exact_name_still_finds_its_call(start, place, tmp_path):
    gateway = start(place, names=False)
    gateway.meeting()
    gateway.wait(150)
    (call,) = gateway.find(participant="ANN lee")
    assert "ANN lee's uplink" in call["verdict"]
    assert gateway.find(room="red room") and not gateway.find(participant="ann")
    told = str(gateway.reader().call(call["call"]))
    assert not any(secret in told for secret in ("Ann", "Bob", "Red", "192.0.2"))
    for file in tmp_path.glob("state/*"):
        assert (file.stat().st_mode | file.parent.stat().st_mode) & 0o077 == 0
        assert b"bob" not in file.read_bytes().lower()


def test_a_call_stays_one_through_a_restart_and_tomorrows_is_another(start, place):
    first = start(place)
    first.play(room("red", PAIR), 30)
    first.history_service.close()
    second = start(place, now=T0 + 100)
    assert second.history_service.id_key == first.history_service.id_key
    second.play(streams := room("red", PAIR, T0 + 100), 30)
    second.end(streams)
    second.play(room("red", PAIR, second.now + 1), 10)
    times = sorted((call["start"] - T0, call["end"] - T0) for call in second.find())
    assert times == [(0, 130), (130, 140)]


def test_a_call_with_no_name_is_resumed_by_any_of_its_streams(start, tmp_path):
    for began, first in ((T0, ("Ann", None)), (T0 + 60, ("Bob", "Ann"))):
        gateway, streams = start(tmp_path / "history.db", began), room(None, PAIR, began)
        streams[first].call.key = streams[first].id
        gateway.play(streams, 30)
        (call,) = gateway.find()
        gateway.history_service.close()
    assert (call["start"], call["end"], len(call["participants"])) == (T0, T0 + 90, 2)


def follow_janus(gateway, engine, posts):
    follower = Follower(Counters(), 100)
    for gateway.now, post in posts:
        for each in follower.take(json.dumps(post).encode(), gateway.now):
            engine.take(each)
        for update in engine.advance(gateway.now):
            gateway.apply(update)


def test_a_room_goes_on_through_a_restart_though_janus_names_nobody_again(start, tmp_path):
    heard = [each for each in events.meeting() if events.stamp_of(each) < events.CAROL_LEAVES - 1]
    restart = events.LOSS_BEGINS + 5
    for is_before in (True, False):
        part = [each for each in heard if (events.stamp_of(each) < restart) == is_before]
        gateway = start(tmp_path / "history.db", events.stamp_of(part[0]))
        follow_janus(gateway, Engine(Scorer(), Options(), Counters()), events.on_time(part))
        (call,) = gateway.find()
        streams = gateway.reader().call(call["call"])["streams"]
        gateway.history_service.close()
        assert call["room"] and len(streams) == 4
        assert sorted(each["name"] for each in call["participants"]) == ["alice", "bob", "carol"]
    assert call["start"] < restart < call["end"] - 5


@pytest.mark.parametrize("phase", [0, 2, 4])
@pytest.mark.parametrize("layers", [1, 3])
def test_a_capture_and_janus_still_tell_of_one_stream_after_a_restart(
    start, tmp_path, phase, layers
):
    people = [
        simulate.Person(name, simulate.Camera(layers=layers)) for name in ("Ann", "Ben", "Cy")
    ]
    meeting = simulate.Meeting(simulate.Room(people, 45, start=T0 + phase, sfu=simulate.JANUS))
    capture, told, seen = meeting.capture(), simulate.janus_events(meeting), []
    for since, until in ((T0 - 5, T0 + 20), (T0 + 21 + phase, T0 + 45)):
        gateway = start(tmp_path / "history.db", since)
        engine = Engine(
            Scorer(), Options(remembered=gateway.history_service.remembered), Counters()
        )
        engine.take(Traffic(CAPTURE, capture.between(since, until).datagrams()))
        follow_janus(gateway, engine, [it for it in events.on_time(told) if since <= it[0] < until])
        calls = [gateway.reader().call(each["call"]) for each in gateway.find()]
        seen.append({each["stream"] for call in calls for each in call["streams"]})
        gateway.history_service.close()
    assert seen[0] == seen[1]
    assert [len(call["streams"]) for call in calls if call["end"] >= T0 + 40] == [9]


def test_two_daemons_share_a_store_and_one_settles_what_the_other_left(start, place):
    one, other = start(place), start(place)
    assert one.history_service.id_key != other.history_service.id_key
    one.meeting("red")
    other.meeting("blue")
    before = one.find()
    assert sorted(call["room"] for call in before) == ["blue", "red"]
    other.wait(400)
    assert other.find() == before
    with other.worker.database().reading() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM qoemon_journal").scalar() == 0


def test_a_young_stream_takes_its_windows_to_its_true_call(gateway):
    streams = room("red", PAIR)
    late = streams["Ann", None]
    true = late.call, late.sender
    late.call, late.sender = Call(10**6, "guess", T0), Participant(10**6, "guess", "192.0.2.1")
    gateway.play(streams, 10, [("Ann", None)])
    assert len(gateway.find()) == 2
    late.call, late.sender = true
    gateway.play(streams, 10)
    (call,) = gateway.find()
    assert by_name(call, "poor_seconds") == {"Ann": 10, "Bob": 0}
    assert len(gateway.reader().windows(call["call"], late.id)) == 4


def test_a_guess_does_not_replace_whom_the_gateway_named(start):
    gateway, streams = start(), room("red", PAIR)
    gateway.play(streams, 30, source="janus")
    streams["Ann", None].receiver = Participant(10**6, "guess", "the gateway's CNAME")
    gateway.play(streams, 5, source="udp")
    assert list(by_name(gateway.find()[0], "id")) == PAIR


def test_silence_before_a_stream_is_given_up_is_no_part_of_the_call(start):
    gateway, streams = start(), room("red", PAIR)
    gateway.play(streams, 10)
    gateway.play(streams, 15, streams, None, reason=NO_MEDIA)
    assert gateway.find()[0]["end"] == T0 + 10
    assert gateway.find()[0]["headline"] == "Nobody was hurt."


def test_a_call_goes_on_under_a_new_id_after_a_day(start):
    gateway = start(now=T0 + 86_400 - 60)
    gateway.play(room("red", PAIR), 120)
    assert [call["live"] for call in gateway.find()] == [True, False]


def test_connections_find_their_call_and_a_failed_join_is_one_of_its_own(gateway):
    def tell(name, where, **facts):
        told = Connection(gateway.now, "janus", "server", where, Person("7", name), facts)
        gateway.apply(Update([], None, (told,)))

    tell("Ann", "red", transport="tcp")
    tell("Eve", "empty", failed="ICE failed")
    gateway.play(streams := room("red", PAIR), 40)
    tell("Dee", "red", failed="ICE failed")
    gateway.end(streams)
    tell("Ann", "red", ended="Close PC")
    (red,), (empty,) = gateway.find(participant="dee"), gateway.find(room="empty")
    assert by_name(red, "connection")["Ann"] == {"transport": "tcp", "ended": "Close PC"}
    assert (red["headline"], empty["headline"]) == (
        "A connection failed for Dee.",
        "A connection failed for Eve.",
    )


def test_old_calls_are_forgotten(gateway):
    gateway.meeting("old")
    gateway.wait(150)
    gateway.now += 6 * 86_400
    gateway.meeting("new")
    assert len(gateway.find()) == 2
    gateway.now += 86_400
    gateway.wait(5)
    assert [call["room"] for call in gateway.find(participant="bob")] == ["new"]


def test_over_the_size_cap_old_windows_go_before_any_story(start, place):
    gateway, rng = start(place, limits=Limits(1e9, 1.2e6)), np.random.default_rng(0)
    for number in range(16):
        streams = room(f"room {number}", [f"person {n}" for n in range(8)], gateway.now)
        for _ in range(24):
            noise = {f"features__f{n}": rng.random(len(streams)) for n in range(20)}
            gateway.play(streams, 5, **noise)
        gateway.end(streams)
    gateway.wait(150)
    newest, *_, oldest = calls = gateway.find()
    assert len(calls) == 16
    assert len(gateway.reader().windows(newest["call"], stream(0).id)) == 24
    assert gateway.reader().windows(oldest["call"], stream(0).id) == []
    database = gateway.worker.database()
    with database.reading() as connection:
        assert 0.9e6 < database.used_bytes(connection) <= 1.2e6
