"""Posts that no Janus would send."""

import json
import random

import numpy as np
import pytest

from qoemon.counters import Counters
from qoemon.dialects.janus.follower import Follower
from qoemon.dialects.janus.schema import LARGEST_BODY, MOST_EVENTS, parse_events
from qoemon.readings import Reading
from qoemon.wire.rejected import Rejected
from tests.dialects.told import Told, spoil
from tests.gateways.events import Monitor, medium, meeting, of_the_room, stamp_of


def parse(posted, **options):
    return parse_events(json.dumps(posted, **options).encode())


def told_of(events):
    return Told(Follower(Counters(), 10).take(json.dumps(events).encode(), stamp_of(events[-1])))


def reason_for(body):
    with pytest.raises(Rejected) as rejection:
        parse_events(body)
    return rejection.value.reason


def test_one_event_and_an_array_read_alike():
    (one,) = medium(1, rtt=40, codec="VP8", **{"jitter-local": 12})
    assert parse(one) == parse([one], indent=3)
    told = told_of([one])
    assert told.find(codec="vp8", direction="uplink")
    readings = (Reading.PAYLOAD_BYTES, Reading.JITTER_SECONDS, Reading.RTT_SECONDS)
    assert [told.column(each).item() for each in readings] == [98_800, 0.012, 0.04]


def test_a_bad_event_costs_only_itself():
    good = medium(2)
    events, malformed = parse([good[0], 5, good[0] | {"timestamp": "now"}, {}, good[1]])
    assert (events, malformed) == (parse(good)[0], 3)


def test_string_ids_stay_strings_and_names_are_bounded():
    joined = of_the_room(0, "joined", room="a b", id="x", display="n" * 999)
    assert told_of([joined, *medium(1)]).find(room="a b", sender="n" * 128)


def test_a_round_trip_that_wrapped_is_unknown():
    assert np.isnan(told_of(medium(1, rtt=65_535_990)).column(Reading.RTT_SECONDS)).all()


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe\xfd", b"[" * 100_000])
def test_what_is_not_json_is_refused(body):
    assert reason_for(body) == "janus_bad_json"


def test_limits():
    many = [[0] * (MOST_EVENTS + 1), medium(1)[0] | {"event": [{}] * 100_000}]
    for body in (b" " * (LARGEST_BODY + 1), *(json.dumps(each).encode() for each in many)):
        assert reason_for(body) == "janus_too_large"


@pytest.mark.parametrize("seed", range(12))
def test_spoiled_events_break_nothing_and_give_only_possible_figures(seed):
    chance, monitor = random.Random(seed), Monitor()
    for each in meeting():
        now = stamp_of(each)
        for _ in range(chance.choice([0, 1, 3])):
            spoil(each, chance)
        try:
            monitor.advance(now).take(json.dumps(each).encode(), now)
        except Rejected:
            assert "\\ud800" in json.dumps(each)
    replay = monitor.finish()
    assert monitor.counters.rejects["janus_bad_event"] and replay.mos
    assert all(1 <= mos <= 5 for mos in replay.mos)
    for track in (each for score in replay.scores for each in (score.video, score.audio) if each):
        assert 0 <= (track.packets_lost or 0) <= (track.packets_expected or 0) < 10**6
