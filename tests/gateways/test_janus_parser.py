import copy
import gzip
import json
import random
import zlib

import pytest
from qoemon.wire.janus import LARGEST_BODY, MOST_EVENTS, Member, Stats, parse_events

from qoemon.wire.rejected import Rejected
from tests.gateways.events import Monitor, medium, meeting, of_the_room, stamp_of

ODD_VALUES = [None, True, -1, 0, 2**31, 2**62, 2**80, 1.5, float("nan"), "", "\ud800", "x" * 999]
ODD_VALUES += [[], {}, [[]], [{}], {"mid": []}, "video", "joined"]


def parse(posted):
    return parse_events(json.dumps(posted).encode(), compressed=False)


def reason_for(body, compressed=False):
    with pytest.raises(Rejected) as rejection:
        parse_events(body, compressed)
    return rejection.value.reason


def test_one_event_an_array_and_compression_read_alike():
    (one,) = medium(1, rtt=40, codec="VP8", **{"jitter-local": 12})
    (parsed,), malformed = expected = parse(one)
    assert (parsed.handle, malformed) == (1, 0)
    assert parsed.body[:4] == ("1", "video", 0, "vp8")
    assert parsed.body.uplink == (100, 100_000, 0, 0, 0, 0.012, 0.04, True)
    assert parse([one]) == expected
    for compress in (gzip.compress, zlib.compress):
        assert parse_events(compress(json.dumps(one, indent=3).encode()), True) == expected


def test_a_bad_event_costs_only_itself():
    good = medium(2)
    events, malformed = parse([good[0], 5, good[0] | {"timestamp": "now"}, {}, good[1]])
    assert ([type(each.body) for each in events], malformed) == ([Stats, Stats], 3)


def test_string_ids_stay_strings_and_names_are_bounded_text():
    (parsed,), _ = parse(of_the_room(0, "joined", room="a b", id="x", display="\ud800" + "n" * 999))
    assert parsed.body == Member("a b", "x", "?" + "n" * 127, None, True)


def test_a_round_trip_that_wrapped_is_unknown():
    (parsed,), _ = parse(medium(1, rtt=65_535_990))
    assert parsed.body.downlink.rtt_seconds is None


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe\xfd", b"[" * 100_000, b"1" * 5000])
def test_what_is_not_json_is_refused(body):
    assert reason_for(body) == reason_for(gzip.compress(body), True) == "janus_bad_json"
    assert reason_for(body, compressed=True) == "janus_bad_json"


def test_limits():
    assert reason_for(gzip.compress(b" " * (LARGEST_BODY + 1), 1), True) == "janus_too_large"
    assert reason_for(json.dumps([0] * (MOST_EVENTS + 1)).encode()) == "janus_too_large"


def spoil(value, chance):
    """Replaces or removes one thing somewhere inside."""
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = chance.choice(keys)
    if value[key] and isinstance(value[key], dict | list) and chance.random() < 0.9:
        spoil(value[key], chance)
    elif chance.random() < 0.2:
        del value[key]
    else:
        value[key] = copy.deepcopy(chance.choice(ODD_VALUES))


@pytest.mark.parametrize("seed", range(12))
def test_spoiled_events_break_nothing_and_give_only_possible_figures(seed):
    chance, monitor, refused = random.Random(seed), Monitor(), 0
    for each in meeting():
        now = stamp_of(each)
        for _ in range(chance.choice([0, 1, 3])):
            spoil(each, chance)
        events, malformed = parse(each)
        refused += malformed
        monitor.advance(now).calls.add(events, now)
    replay = monitor.finish()
    assert refused and replay.mos
    assert all(1 <= mos <= 5 for mos in replay.mos)
    for score in replay.scores:
        json.dumps(score.window.identity, ensure_ascii=False).encode()
        for track in score.window.tracks:
            assert 0 <= (track.packets_lost or 0) <= (track.packets_expected or 0) < 10**6
