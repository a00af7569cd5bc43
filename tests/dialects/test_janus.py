"""The inputs that Janus's events make."""

import json
import random

import numpy as np
import pytest

from qoemon.counters import Counters
from qoemon.dialects.janus.follower import Follower
from qoemon.inputs import Connection, Described, Left
from qoemon.ledger import Counted
from qoemon.readings import Reading, Readings, Vantage
from tests.dialects.told import Told
from tests.gateways.events import event, medium, meeting, of_the_room, on_time


def inputs_of(posts, poster=""):
    follower = Follower(Counters(), 100)
    posts = sorted(posts, key=lambda post: post[0])
    return [
        it for now, each in posts for it in follower.take(json.dumps(each).encode(), now, poster)
    ]


def tracks_of(inputs):
    return list({each.track: each for each in inputs if isinstance(each, Described)}.values())


def column(inputs, reading, vantage=Vantage.GATEWAY_OUT):
    tables = [each for each in inputs if isinstance(each, Readings) and each.vantage == vantage]
    return np.concatenate([each.table[:, 2 + each.columns.index(reading)] for each in tables])


def test_each_downlink_knows_its_two_people_and_its_uplink():
    tracks = tracks_of(inputs_of(on_time(meeting())))
    uplinks = {each.publication: each for each in tracks if each.direction == "uplink"}
    downlinks = [each for each in tracks if each.direction == "downlink"]
    assert (len(uplinks), len(downlinks), len({each.stream for each in tracks})) == (4, 4, 4)
    for each in downlinks:
        uplink = uplinks[each.publication]
        assert (each.sender, each.kind, each.room) == (uplink.sender, uplink.kind, "1234")
        assert each.receiver.name == "bob" and each.ssrc and each.ice_user


@pytest.mark.parametrize("seed", range(5))
def test_readings_are_of_live_tracks_and_in_order_however_events_come(seed):
    chance, latest, told = random.Random(seed), {}, set()
    for each in inputs_of([(now + chance.uniform(0, 3), it) for now, it in on_time(meeting()) * 2]):
        if isinstance(each, Described):
            assert (each.track in latest) == (each.track in told)
            told.add(each.track)
            latest.setdefault(each.track, 0)
        elif isinstance(each, Left):
            del latest[each.track]
        elif isinstance(each, Readings):
            for track, time, *_ in each.table.tolist():
                assert time > latest[track]
                latest[track] = time
    assert told and not latest


def test_a_server_without_a_name_of_its_own_is_known_by_its_address():
    for emitter, server in [("MyJanusInstance", "10.0.0.1"), ("", "10.0.0.1"), ("oslo", "oslo")]:
        posts = on_time([each | {"emitter": emitter} for each in medium(2)])
        assert [each.server for each in tracks_of(inputs_of(posts, "10.0.0.1"))] == [server]


def test_layers_share_a_stream_and_a_second_video_has_its_own():
    events = medium(2, media="audio", mid="0") + medium(2) + medium(2, media="video-sim1")
    streams = [each.stream for each in tracks_of(inputs_of(on_time(events + medium(2, mid="2"))))]
    assert streams[0] == streams[1] == streams[2] != streams[3]


def test_a_viewer_is_unknown_until_it_reports_and_heard_when_its_figures_move():
    changes = {2: {"rtt": 20}, 4: {"rtt": 1}}
    inputs = inputs_of(
        on_time(medium(14, changes, sent=True, **{"out-link-quality": 0, "jitter-remote": 0}))
    )
    np.testing.assert_equal(column(inputs, Reading.LOST), [np.nan] * 2 + [0] * 12)
    assert Told(inputs).by_window(Counted.HEARD_SECONDS, kind="video").sum() == pytest.approx(8)


def test_a_connection_that_never_came_up_has_failed():
    hangup = event(3, 16, {"connection": "hangup", "reason": "ICE failed"})
    (told,) = inputs_of(on_time([of_the_room(0, "joined", id=5, display="Ann"), hangup]))
    assert isinstance(told, Connection)
    assert (told.person.name, told.room, told.facts) == ("Ann", "7", {"failed": "ICE failed"})
