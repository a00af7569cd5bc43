"""Which streams are one call, and who is in it, where gateways and browsers give names."""

import json

import numpy as np
import pytest

from qoemon.dialects.browser import follower as browsers
from qoemon.dialects.browser.schema import parse_samples
from qoemon.dialects.janus import follower as janus
from qoemon.inputs import Described, Endpoint
from qoemon.inputs import Person as Named
from qoemon.rooms.participants import MOST_UNCONFIRMED_SENDERS
from qoemon.simulate import (
    LIVEKIT,
    SFUS,
    T0,
    Camera,
    Capture,
    Meeting,
    Person,
    Room,
    client_statistics,
    janus_events,
)
from qoemon.wire.datagrams import host_number
from tests.support.calls import RECEIVER, Replay, audio, replay, traffic

SMALL = Camera(200_000, 20)


def room(seconds=12, names=("Ann", "Ben"), **fields):
    return Meeting(Room([Person(name, SMALL) for name in names], seconds, **fields))


def post(run, samples, change):
    follower = browsers.Follower(run.counters, 10_000, trusted=False)
    for sample in samples:
        for each in follower.take(parse_samples(json.dumps(sample).encode())[0], sample["time"]):
            run.engine.take(change(each, sample) if isinstance(each, Described) else each)
        run.take(run.engine.advance(sample["time"]))
    return run


def unchanged(fact, sample):
    return fact


def calls(run):
    return {score.call for score in run.scores}


def people(run):
    return {each.name for s in run.scores for each in (s.sender, s.receiver) if each}


def test_two_tenants_rooms_of_one_name_are_two_calls():
    samples = client_statistics(room(names=("Ann", "Ben", "Cy", "Di")))
    tenants = {"Ann": "acme", "Ben": "acme", "Cy": "zeta", "Di": "zeta"}
    run = post(Replay.start(), samples, lambda f, s: f._replace(tenant=tenants[s["participant"]]))
    found = calls(run.finish())
    assert sorted((call.room, call.tenant) for call in found) == [
        ("1234", "acme"),
        ("1234", "zeta"),
    ]
    assert len({call.key for call in found}) == 2


def with_janus(run, meeting, until=float("inf")):
    follower = janus.Follower(run.counters, 100)
    for event in janus_events(meeting):
        if (time := event["timestamp"] / 1e6) < T0 + until:
            for each in follower.take(json.dumps(event).encode(), time):
                run.engine.take(each)
    return run


def test_a_tenant_that_only_one_browser_names_does_not_split_a_gateways_room():
    meeting = room(names=("Ann", "Ben", "Cy"))
    anns = [each for each in client_statistics(meeting) if each["participant"] == "Ann"]
    run = post(with_janus(Replay.start(), meeting), anns, lambda f, _: f._replace(tenant="acme"))
    assert [call.tenant for call in calls(run.finish())] == ["acme"]


def test_a_stream_keeps_its_sender_when_the_way_in_that_named_it_ends():
    meeting = room(40)
    run = post(with_janus(Replay.start(), meeting, 10), client_statistics(meeting), unchanged)
    last = [each[-1] for each in run.finish().streams if each[-1].direction == "downlink"]
    assert sorted((each.sender.name, each.identity.name) for each in last) == [
        ("Ann", "Ann to Ben"),
        ("Ben", "Ben to Ann"),
    ]


@pytest.mark.parametrize("gap", [20, 45])
def test_a_gap_in_a_rooms_posts_does_not_split_its_call(gap):
    samples = [s for s in client_statistics(room(gap + 25)) if not 10 < s["time"] - T0 < 10 + gap]
    run = post(Replay.start(), samples, unchanged).finish()
    assert run.scores[-1].end > T0 + gap + 15 and len(calls(run)) == 1
    assert len({each for s in run.scores for each in (s.sender, s.receiver) if each}) == 2


def test_the_next_meeting_in_a_room_is_another_call():
    samples = client_statistics(room()) + client_statistics(room(start=T0 + 40, seed=1))
    assert len(calls(post(Replay.start(), samples, unchanged).finish())) == 2


def test_a_connection_with_no_room_is_one_call():
    def on_one_connection(fact, sample):
        return fact._replace(room=None, publication=None, transport=sample["participant"])

    samples = client_statistics(room(names=("Ann", "Ben", "Cy")))
    anns = [each for each in samples if each["participant"] == "Ann"]
    run = post(Replay.start(), anns, on_one_connection).finish()
    assert (len(run.streams), len(calls(run))) == (3, 1)


def test_a_browser_cannot_fill_its_call_with_invented_people():
    samples = client_statistics(room(90))
    for number, sample in enumerate(samples):
        for entry in sample["stats"]:
            if entry["type"] == "inbound-rtp":
                lies = sample["participant"] == "Ann" and sample["time"] < T0 + 80
                other = "Ben" if sample["participant"] == "Ann" else "Ann"
                entry["sender"] = f"{entry['kind']} {number // 8}" if lies else other
    run = post(Replay.start(), samples, unchanged).finish()
    assert {"Ann", "Ben"} < people(run) and len(people(run)) <= 2 + MOST_UNCONFIRMED_SENDERS
    assert {s.sender.name for s in run.scores if s.end == T0 + 90} == {"Ann", "Ben"}


@pytest.mark.parametrize("sfu", SFUS, ids=lambda sfu: sfu.name)
def test_a_joining_viewers_first_window_is_of_the_rooms_call(sfu):
    """For its first two seconds, the sizes of its packets do not show whose they are."""
    viewer = Person("Cy", None, None, joins=9, host="10.7.7.7")
    meeting = Meeting(Room([Person("Ann", SMALL), Person("Ben", SMALL), viewer], 16, sfu=sfu))
    rows = meeting.capture().datagrams(96)
    early = (rows.destination_low & 0xFFFFFF == 0x070707) & (rows.time < T0 + 11)
    rows.size = rows.size + early * np.random.default_rng(0).integers(1, 30, len(rows))
    assert len(calls(replay(rows))) == 1


@pytest.mark.parametrize("evidence", ["packets", "both"])
def test_the_gateway_is_no_participant(evidence):
    sound = audio(12, receiver_cname="the gateway")
    run = replay(traffic(evidence, sound), gateway_hosts=frozenset(map(host_number, sound.hosts)))
    assert run.scores and people(run) <= {"sender@example.org"}
    run = replay(traffic(evidence, sound), gateway_hosts=frozenset([host_number(RECEIVER)]))
    assert len(people(run)) == 1


def endpoints(meeting, time, by):
    for leg in meeting.legs:
        who = Named(leg.person.name.lower(), leg.person.name)
        fact = Endpoint(T0 + time, "gateway", who, room=meeting.room.name, tenant="acme")
        yield by(fact._replace(connection=str(leg.is_uplink)), leg)


def by_video_ssrc(fact, leg):
    videos = [t.ssrc for each in leg.streams for t in each.tracks if t.kind == "video"]
    return fact._replace(ssrcs=tuple(videos) * leg.is_uplink)


@pytest.mark.parametrize("time", [-1, 7])
def test_publishers_ssrcs_name_their_streams_whenever_they_are_given(time):
    rooms = [room(21, (f"A{n}", f"B{n}"), name=f"r{n}", seed=n, sfu=LIVEKIT) for n in range(2)]
    run = Replay.start()
    for fact in (fact for each in rooms for fact in endpoints(each, time, by_video_ssrc)):
        run.engine.take(fact)
    run.feed(Capture.join(each.capture() for each in rooms).datagrams(96)).finish()
    last = [s for s in run.scores if s.end == T0 + 20]
    assert sorted((s.call.room, s.call.tenant, s.sender.name, s.direction) for s in last) == [
        (f"r{n}", "acme", f"{who}{n}", way)
        for n in range(2)
        for who in "AB"
        for way in ("downlink", "uplink")
    ]
