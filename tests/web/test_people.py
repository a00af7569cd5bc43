"""Whose a browser's tracks are, which of them belong together, and who could not join."""

import msgspec
import numpy as np
import pytest

from qoemon.counters import Counters
from qoemon.dialects.browser.follower import MOST_CONNECTIONS, Follower
from qoemon.dialects.browser.schema import Sample
from qoemon.dialects.places import Places
from qoemon.readings import Reading
from tests.dialects.told import Told


def track(ssrc, kind="audio", way="in", **more):
    counts = {"packetsReceived" if way == "in" else "packetsSent": 50}
    return {"type": f"{way}bound-rtp", "id": str(ssrc), "kind": kind, "ssrc": ssrc} | counts | more


def sample(time, participant, *stats, **more):
    return {"time": time, "room": "daily", "participant": participant, "stats": stats} | more


def told_of(samples, most=1000, signer=None):
    follower = Follower(counters := Counters(), most, trusted=False)
    posts = ([msgspec.convert(each, Sample)] for each in samples)
    told = Told(it for post in posts for it in follower.take(post, post[0].time, signer=signer))
    told.drops = counters.drops
    return told


def ssrcs_by_stream(told):
    streams = {}
    for each in told.tracks.values():
        streams.setdefault(each.stream, []).append(each.ssrc)
    return sorted(streams.values())


@pytest.mark.parametrize(
    ("pictures", "streams"),
    [
        ([{"frameWidth": w, "frameHeight": h} for w, h in ((320, 180), (426, 240))], [[1, 2]]),
        ([{"rid": "q"}, {"rid": "h"}, {"rid": "f"}], [[1, 2, 3]]),
        ([{"trackId": "t"}, {"trackId": "t"}, {"trackId": "u"}], [[1, 2], [3]]),
        ([{"frameWidth": 640, "frameHeight": 360}] * 2, [[1], [2]]),
        ([{"frameWidth": w, "frameHeight": h} for w, h in ((640, 480), (1920, 1080))], [[1], [2]]),
        ([{"rid": "q"}, {"rid": "f", "contentType": "screenshare"}], [[1], [2]]),
    ],
)
def test_layers_with_no_mid_are_one_stream_and_two_cameras_are_two(pictures, streams):
    stats = [track(n, "video", "out", **each) for n, each in enumerate(pictures, 1)]
    assert ssrcs_by_stream(told_of([sample(1, "Ann", *stats)])) == streams


@pytest.mark.parametrize(
    ("senders", "sure"), [([None], True), ([None, None], False), (["Ben", "Cy"], True)]
)
def test_lip_sync_is_read_only_across_a_sure_pairing(senders, sure):
    def stats(time):
        for n, sender in enumerate(senders):
            yield track(10 + n, mid=n, sender=sender, estimatedPlayoutTimestamp=4e12)
            picture = {"framesDecoded": time, "estimatedPlayoutTimestamp": 4e12 - 500}
            yield track(20 + n, "video", mid=5 + n, sender=sender, **picture)

    told = told_of(sample(time, "Ann", *stats(time)) for time in (1, 2))
    np.testing.assert_equal(told.column(Reading.SYNC_SECONDS, ssrc=20)[-1], 0.5 if sure else np.nan)


def test_a_track_of_which_nothing_arrived_is_described_once_it_is_known_to_be_sent():
    silent = [track(n, packetsReceived=0, remoteId=f"r{n}") for n in (1, 2)]
    reports = [{"type": "remote-outbound-rtp", "id": f"r{n}", "packetsSent": n - 1} for n in (1, 2)]
    assert ssrcs_by_stream(told_of([sample(1, "Ann", *silent, *reports)])) == [[2]]


def test_a_sender_is_found_by_its_publication_and_the_stream_stays_the_same():
    received = [track(1, publication="a", cname="x"), track(2, publication="other", cname="y")]
    received += [track(3, "video", publication="v", cname="x")]
    sent = [track(8, way="out", publication="a"), track(9, "video", "out", publication="v")]
    samples = [sample(1, "Ann", *received), sample(2, "u2", *sent, name="Ben")]
    samples += [sample(time, "Ann", *received) for time in (3, 50, 99)]
    before, told = told_of(samples[:1]), told_of(samples)
    assert [each.ssrc for each in told.find(sender="Ben", direction="downlink")] == [1, 3]
    assert len(before.streams) == 2 and before.streams < told.streams
    assert told.find(ssrc=1)[0].publication == told.find(ssrc=8)[0].publication


def test_a_publication_that_two_people_claim_names_neither():
    claims = [sample(1, name, track(8, way="out", publication="a")) for name in ("Eve", "Ben")]
    told = told_of([*claims, sample(2, "Ann", track(1, publication="a"))])
    assert told.find(ssrc=1)[0].sender is None


def test_a_senders_own_name_overrules_a_viewers():
    lie = track(1, sender="u2", senderName="Mallory")
    samples = [sample(1, "Eve", lie), sample(2, "u2", name="Ben"), sample(3, "Eve", lie)]
    assert told_of(samples[:1]).find(ssrc=1)[0].sender == ("u2", "Mallory")
    assert told_of(samples).find(ssrc=1)[0].sender == ("u2", "Ben")


def test_two_tenants_rooms_of_one_name_share_nothing():
    stats = track(1, way="out"), track(2, sender="Ben")
    told = told_of(sample(1, "Ann", *stats, tags={"tenant": each}) for each in ("acme", 7))
    assert [each.tenant for each in told.tracks.values()] == ["acme", "acme", "7", "7"]
    assert len(told.streams) == len({each.publication for each in told.tracks.values()}) == 4


@pytest.mark.parametrize(
    ("states", "works", "outcome", "failed"),
    [
        ({1: "connecting", 16: "failed"}, False, "failed", "ICE failed"),
        ({1: "connecting", 16: "closed"}, False, "failed", "timed out"),
        ({1: "connecting", 3: "closed"}, False, None, None),
        ({1: "new", 30: "closed"}, False, None, None),
        ({1: "connecting", 2: "connected", 30: "failed", 31: "closed"}, False, None, None),
        ({1: "connecting", 16: "failed"}, True, "connected", "ICE failed"),
    ],
)
def test_a_join_fails_if_no_connection_ever_works(states, works, outcome, failed):
    samples = [sample(0, "Ann", track(1), connection="other")] if works else []
    transport = {"type": "transport"}
    samples += [sample(t, "Ann", transport, connection="c", state=it) for t, it in states.items()]
    facts = told_of(samples).facts["Ann"]
    assert (facts.get("outcome"), facts.get("failed")) == (outcome, failed)


@pytest.mark.parametrize("tracks", [1, 10], ids=["many connections", "many streams"])
def test_one_tenant_cannot_fill_a_table_and_its_places_come_back(tracks):
    def crowd(time, tenant, count):
        stats = [track(n, sender=n) for n in range(1, tracks + 1)]
        return [sample(time, f"P{time} {n}", *stats, tags={"tenant": tenant}) for n in range(count)]

    told = told_of(
        [*crowd(1, "big", 150 // tracks), *crowd(2, "small", 1), *crowd(99, "big", 150 // tracks)],
        100,
    )
    first, small, again = ([it for it in told.tracks.values() if it.time == t] for t in (1, 2, 99))
    assert (len(first), len(small), len(again)) == (80, tracks, 80)
    assert told.drops


def test_a_token_gains_nothing_by_naming_ever_new_tenants():
    samples = [sample(1, "Eve", track(1), tags={"tenant": n}) for n in range(200)]
    assert len(told_of(samples, signer="Eve").tracks) == MOST_CONNECTIONS


def test_with_no_tenants_a_table_fills_whole():
    places, taken = Places(100), 0
    while places.has_room(None):
        places.add(None, 1)
        taken += 1
    assert taken == 100
