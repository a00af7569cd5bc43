"""An engine that is told to score a third of its streams, beside one that scores them all."""

import gzip
import json
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from qoemon.counters import Counters
from qoemon.dialects.janus.follower import Follower as JanusFollower
from qoemon.export.records import records
from qoemon.inputs import Traffic
from qoemon.readings import Readings
from qoemon.rooms import arrivals
from qoemon.simulate import (
    JANUS,
    MEDIASOUP,
    SFUS,
    T0,
    Camera,
    Capture,
    Meeting,
    Person,
    Room,
    Trouble,
    busy_rooms,
    janus_events,
)
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.demux import Content, demultiplex
from tests.support.calls import CAPTURE, MIRROR, Replay, captured

ROOMS, PEOPLE, SECONDS = 6, 3, 100
STREAMS = ROOMS * PEOPLE**2


@cache
def inputs_of(way):
    """For each second."""
    plain = {"encrypted": False, "report_seconds": 5} if way == "reports" else {}
    sfus = [JANUS if way == "janus" else MEDIASOUP]
    meetings = list(map(Meeting, busy_rooms(ROOMS, PEOPLE, SECONDS, sfus, churn=False, **plain)))
    if way == "janus":
        seconds = [[] for _ in range(SECONDS + 2)]
        follower = JanusFollower(Counters(), 1000)
        events = sorted(
            (e for it in meetings for e in janus_events(it)), key=lambda e: e["timestamp"]
        )
        for event in events:
            time = event["timestamp"] / 1e6
            seconds[min(int(time - T0), SECONDS)] += follower.take(json.dumps(event).encode(), time)
        return seconds
    capture = Capture.join(it.capture(media=way == "capture") for it in meetings)
    return by_second(capture, MIRROR, 1000) if plain else by_second(capture)


def by_second(capture, origin=CAPTURE, snap=96):
    parts = (capture.between(T0 + second, T0 + second + 1) for second in range(SECONDS + 2))
    return [[Traffic(origin, part.datagrams(snap))] for part in parts]


def play(way, orders=(), seconds=None, **options):
    """`orders` has, by second, what is done to the engine's shedding."""
    run, windows, shed = Replay.start(**options), {}, {}
    for second, items in enumerate(seconds or inputs_of(way)):
        if second in orders:
            orders[second](run.engine.shedding)
        for item in items:
            run.engine.take(item)
        for update in run.engine.advance(T0 + second + 1):
            for each in records(update.windows, True) if update.windows else ():
                # By reports, a stream's id is that of whichever track was found first.
                name = (
                    each["video"]["ssrc"] if way == "reports" and each["video"] else each["stream"]
                )
                windows[name, each["time"] - T0] = each
        shed[second] = run.counters.shed_calls, run.counters.shed_streams
    return windows, shed, run.counters


@cache
def unloaded(way):
    return play(way)[0]


def scored(windows, since=0, until=SECONDS):
    return {key: it for key, it in windows.items() if it["mos"] and since < key[1] <= until}


def shed_to_a_third(shedding):
    shedding.shed_down_to(STREAMS // 3)


WAYS = ["capture", "reports", "janus"]


@pytest.mark.parametrize("when", [1, 22, None])
@pytest.mark.parametrize("way", WAYS)
def test_every_window_that_is_scored_is_the_unloaded_one(way, when):
    options = {} if when else {"max_streams": STREAMS // 3}
    windows, shed, counters = play(way, {when: shed_to_a_third}, **options)
    for key, window in scored(windows).items():
        assert window == unloaded(way)[key], key
    kept = Counter(key[0] for key in scored(windows, 30, 90))
    assert len(kept) == STREAMS // 3 and set(kept.values()) == {12}
    # Reports on a mirror port do not show which streams are of one call.
    assert shed[60] == (2 * (STREAMS if way == "reports" else ROOMS) // 3, 2 * STREAMS // 3)
    assert counters.drops["overload" if when else "too_many_streams"] >= 12 * shed[60][1]


def test_of_a_call_larger_than_max_streams_the_uplinks_and_some_downlinks_are_scored():
    seconds = by_second(Meeting(next(busy_rooms(1, 6, 20, [JANUS], churn=False))).capture())[:19]
    windows, _, counters = play("capture", {}, seconds, max_streams=10)
    whole = play("capture", {}, seconds)[0]
    directions = Counter(it["direction"] for it in scored(windows, 10, 15).values())
    assert directions == {"uplink": 6, "downlink": 4} and counters.shed_streams == 26
    assert all(window["mos"] == whole[key]["mos"] for key, window in scored(windows).items())


def test_a_call_past_max_streams_is_scored_once_there_is_room():
    rooms = [
        Room([Person(f"{name}{n}") for n in range(2)], until, name, T0 + at)
        for name, at, until in (("a", 0, 15), ("b", 6, 90))
    ]
    seconds = by_second(Capture.join(Meeting(room).capture() for room in rooms))
    windows, shed, _ = play("capture", {}, seconds, max_streams=4)
    assert shed[14] == (1, 4) and shed[60] == (0, 0)
    assert len(scored(windows, 10, 15)) == len(scored(windows, 85, 90)) == 4


@pytest.mark.parametrize("way", WAYS)
def test_calls_come_back_with_no_harm_invented_or_missed(way):
    orders = {12: shed_to_a_third, 32: lambda it: it.resume_up_to(STREAMS)}
    windows, shed, _ = play(way, orders)
    assert shed[30][1] == 2 * STREAMS // 3 and shed[34] == (0, 0)
    assert len(scored(windows, 80, 85)) == STREAMS
    for key, window in scored(windows).items():
        assert window["mos"] == pytest.approx(unloaded(way)[key]["mos"], abs=0.02), key
        assert window["blame"] == unloaded(way)[key]["blame"], key


@pytest.mark.parametrize("sfu", SFUS, ids=lambda sfu: sfu.name)
def test_one_who_joins_a_shed_call_is_shed_but_a_new_call_that_fits_is_scored(sfu):
    def room(name, start, *joins):
        people = [Person(f"{name}{n}", Camera(200_000, 20), joins=at) for n, at in enumerate(joins)]
        people[0] = replace(people[0], uplink=[Trouble(loss_ratio=0.1)])
        return Meeting(Room(people, 50 - start, name, T0 + start, sfu)).capture()

    rooms = room("kept", 0, 0, 0, 21), room("shed", 5, 0, 0, 0, 0, 17), room("new", 33, 0, 0)
    seconds = by_second(Capture.join(rooms))[:49]
    windows = play("capture", {16: lambda it: it.shed_down_to(19)}, seconds)[0]
    whole = play("capture", {}, seconds)[0]
    assert all(window == whole[key] for key, window in scored(windows).items())
    downlinks = [it for it in scored(windows, 40, 45).values() if it["direction"] == "downlink"]
    assert len(downlinks) == 6 + 2


def test_a_captured_call_stays_shed_by_its_feedback_alone_and_then_comes_back():
    run, counts = Replay.start(), {}
    for second, ((_, datagrams),) in enumerate(inputs_of("capture")):
        if second in (12, 52):
            shedding = run.engine.shedding
            shed_to_a_third(shedding) if second == 12 else shedding.resume_up_to(STREAMS)
        ports = [flow.source_port * flow.destination_port for flow in run.engine.shedding.flows()]
        is_shed = np.isin(datagrams.source_port * datagrams.destination_port, ports)
        left_out = is_shed & (demultiplex(datagrams)[1] == Content.RTP)
        run.feed(datagrams.select(~left_out))
        counts[second] = run.counters.shed_calls, left_out.mean() if len(datagrams) else 0
    assert all(counts[second][0] == 4 and counts[second][1] > 0.5 for second in range(13, 52))
    last = [it for it in run.scores if it.end == T0 + 90]
    whole = {key[0]: it["mos"] for key, it in unloaded("capture").items() if key[1] == 90}
    assert {it.stream: it.mos for it in last} == pytest.approx(whole, abs=0.02)


def test_a_room_stays_shed_while_its_source_gives_no_readings(monkeypatch):
    monkeypatch.setattr("qoemon.engine.tracker._FORGOTTEN_SECONDS", 20)
    run, asked = Replay.start(), {}
    for second, items in enumerate(inputs_of("janus")):
        if second == 12:
            run.engine.shedding.shed_down_to(0)
        if second == 60:
            run.engine.shedding.resume_up_to(STREAMS)
        asked[second] = run.engine.shedding.sheds(None, "1000")
        for item in items:
            if not (asked[second] and isinstance(item, Readings)):
                run.engine.take(item)
        run.take(run.engine.advance(T0 + second + 1))
    assert [second for second, is_shed in asked.items() if is_shed] == list(range(13, 61))
    whole = {(it["stream"], it["time"]): it["mos"] for it in unloaded("janus").values()}
    later = [it for it in run.scores if it.end > T0 + 60 and it.mos]
    assert len({it.stream for it in later}) == STREAMS
    assert all(it.mos == pytest.approx(whole[it.stream, it.end], abs=0.02) for it in later)


@pytest.mark.parametrize("name", ["kamailio-transcoded-clean", "kamailio-loss-down"])
@pytest.mark.parametrize("resumed", [False, True])
def test_a_phone_call_that_is_shed_is_not_taken_for_a_silent_one(name, resumed):
    with gzip.open(Path(__file__).parents[1] / "lab/recordings" / name / "gateway.pcap.gz") as file:
        rows = Datagrams.join([each.copy() for each, _ in captured(file)], "offset")
    run, began, updates = Replay.start(), rows.time[0], []
    run.engine.take(Traffic(CAPTURE, rows))
    updates += run.engine.advance(began + 1)
    run.engine.shedding.shed_down_to(0)
    updates += run.engine.advance(began + 14)
    assert run.counters.shed_calls == 1
    if resumed:
        run.engine.shedding.resume_up_to(100)
    updates += run.engine.finish()
    facts = [each.facts for update in updates for each in update.connections]
    assert {it["outcome"] for it in facts if "outcome" in it} == {"connected"}
    assert [it["ended"] for it in facts if "ended" in it] == ["BYE"]


@pytest.mark.parametrize("way", ["reports", "janus"])
def test_streams_that_wait_to_be_admitted_lose_no_window_and_no_track(monkeypatch, way):
    whole = unloaded(way)
    monkeypatch.setattr(arrivals, "MOST_A_SECOND", STREAMS // 6)
    run, counts = Replay.start(), [0]
    for second, items in enumerate(inputs_of(way)[:40]):
        for item in items:
            run.engine.take(item)
        run.take(run.engine.advance(T0 + second + 1))
        counts.append(run.engine.shedding.kept_streams)
    assert max(np.diff(counts)) <= STREAMS // 4 and counts[-1] == STREAMS
    found = [it for it in run.scores if it.mos and 10 < it.end - T0 <= 30]
    assert all(it.video and it.audio for it in found) and len(found) == len(scored(whole, 10, 30))
