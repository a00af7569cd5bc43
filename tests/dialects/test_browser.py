"""The inputs that browsers' statistics make."""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import pytest

from qoemon.counters import Counters
from qoemon.dialects.browser.follower import MOST_CONNECTIONS, MOST_TRACKS, Follower
from qoemon.dialects.browser.schema import parse_samples
from qoemon.inference.spans import CONCEALMENT, FREEZE, OUTAGE
from qoemon.ledger import Counted
from qoemon.readings import Reading
from qoemon.simulate import T0, Camera, Meeting, Microphone, Person, Room, Trouble
from qoemon.simulate import client_statistics as statistics
from qoemon.wire.rejected import Rejected
from tests.dialects.told import Told, spoil

PICTURE = {"direction": "downlink", "receiver": "Ann", "kind": "video"}
SOUND = PICTURE | {"kind": "audio"}


def two_browsers():
    """What the script posted: Bob's Chromium and Alice's Firefox, her link dead for 6 s."""
    lines = gzip.decompress((Path(__file__).parent / "two_browsers.jsonl.gz").read_bytes())
    return [json.loads(line) for line in lines.splitlines()]


def call(viewer=None, seconds=1, **sender):
    ann = Person("Ann", camera=None, microphone=None, **viewer or {})
    meeting = Meeting(Room([ann, Person("Ben", watches=False, **sender)], seconds=31))
    return statistics(meeting, seconds)


def told_of(posts, counters=None):
    """Each post is a time of arrival and a body, or a sample that comes on time."""
    follower = Follower(counters or Counters(), 1000, trusted=False)
    timed = [(each["time"], each) if isinstance(each, dict) else each for each in posts]
    samples = [(now, parse_samples(json.dumps(body).encode())[0]) for now, body in timed]
    return Told(each for now, its in samples for each in follower.take(its, now))


def harm(told, **track):
    return [told.seconds(kind, **track or PICTURE) for kind in (OUTAGE, FREEZE)]


def test_chromium_and_firefox_both_show_an_outage_and_whose_link_it_was():
    told = told_of(sorted(((post[-1]["time"], post) for post in two_browsers()), key=min_time))
    assert len(told.streams) == 4 and told.left == told.tracks.keys()
    outage, frozen = harm(told, receiver="Alice", kind="video")
    assert outage == pytest.approx(6, abs=1) and 6 < frozen < 10
    outage, frozen = harm(told, receiver="Bob", kind="video")
    assert outage == pytest.approx(6, abs=1) and 6 < frozen < 10
    sent = {"direction": "uplink", "kind": "audio"}
    assert told.seconds(OUTAGE, sender="Alice", **sent) == pytest.approx(6, abs=1)
    assert told.seconds(OUTAGE, sender="Bob", **sent) == 0
    assert told.facts["Bob"].items() > {"transport": "udp", "relay": 0, "ended": "closed"}.items()
    assert told.facts["Bob"]["first_frame_seconds"] == 1


def min_time(post):
    return post[0]


@pytest.mark.parametrize("seconds", [1, 2, 5])
@pytest.mark.parametrize("lasting", [3, 12])
def test_an_outage_counts_whole_however_seldom_it_is_sampled(seconds, lasting):
    told = told_of(call({"downlink": [Trouble(11.3, 11.3 + lasting, loss_ratio=1)]}, seconds))
    outage, frozen = harm(told)
    assert outage == pytest.approx(lasting, abs=1.1)
    assert lasting <= frozen + 0.1 < lasting + 4


def test_a_freeze_counts_while_it_lasts():
    told = told_of(samples := call({"downlink": [Trouble(10, 22, loss_ratio=1)]}))
    assert told.by_window(Counted.FREEZES, **PICTURE).sum() == 1
    so_far = told_of([each for each in samples if each["time"] < T0 + 18])
    assert 6 < so_far.seconds(FREEZE, **PICTURE) < 8.1


DELIBERATE = {
    "camera off": {"camera": Camera(off=[(10, 22)])},
    "camera off for a moment": {"camera": Camera(off=[(10.5, 12.7)])},
    "mute": {"microphone": Microphone(muted=[(10, 22)])},
    "mute with DTX": {"microphone": Microphone(muted=[(10, 22)], dtx=True)},
    "one, then the other": {
        "camera": Camera(off=[(10, 22)]),
        "microphone": Microphone(muted=[(12, 24)]),
    },
    "a tile out of sight": {"viewer": {"hides": [(10, 22)]}},
    "slides": {"camera": Camera(frame_rate=1, bitrate=30_000)},
}


@pytest.mark.parametrize("seconds", [1, 5])
@pytest.mark.parametrize("case", DELIBERATE.values(), ids=DELIBERATE)
def test_what_was_meant_is_no_harm(case, seconds):
    told = told_of(call(seconds=seconds, **case))
    assert harm(told) == [0, 0]
    assert told.seconds(CONCEALMENT, **SOUND) == 0


def test_the_last_gap_of_a_rest_is_no_freeze():
    """Firefox repeats a frame each second while its camera is off."""
    frames, samples = 0, []
    for second, rate in enumerate([30] * 5 + [1] * 7 + [0, 16, 30]):
        frames, gaps = frames + rate, min(max(second - 4, 0), 7) + (second > 12)
        report = {"type": "inbound-rtp", "id": "v", "kind": "video", "ssrc": 7}
        report |= {"packetsReceived": frames, "bytesReceived": 1000 * frames}
        report |= {"framesDecoded": frames, "freezeCount": gaps, "totalFreezesDuration": 1.1 * gaps}
        samples.append({"time": T0 + second, "participant": "Ann", "stats": [report]})
    assert harm(told_of(samples)) == [0, 0]


def test_slides_rest_and_a_slow_camera_does_not():
    slides, slow = (told_of(call(camera=Camera(frame_rate=rate))) for rate in (0.5, 5))
    assert slides.by_window(Counted.RESTS, **PICTURE).sum() > 10
    assert slow.by_window(Counted.RESTS, **PICTURE).sum() == 0


def test_the_page_can_tell_that_a_stop_of_both_is_meant():
    samples = call(uplink=[Trouble(10, 20, loss_ratio=1)])
    assert harm(told_of(samples))[0] > 8
    for sample in samples:
        for report in sample["stats"]:
            report["muted"] = 10 < sample["time"] - T0 < 25
    assert harm(told_of(samples)) == [0, 0]


def test_older_browsers_names_read_alike():
    samples = call({"downlink": [Trouble(10, 20, stall_seconds=(0.4, 0.9))]})
    expected = harm(told_of(samples))
    for sample in samples:
        for it in [each for each in sample["stats"] if each["type"] == "inbound-rtp"]:
            moved = {k: it.pop(k) for k in list(it) if "reeze" in k or k.startswith("frame")}
            it |= {"mediaType": it.pop("kind"), "trackId": f"t{it['ssrc']}", "jitter": None}
            sample["stats"].append(moved | {"type": "track", "id": it["trackId"]})
    assert harm(told_of(samples)) == expected
    assert expected[1] > 1


@pytest.mark.parametrize("named", [False, True])
def test_each_senders_sound_and_picture_make_one_stream(named):
    people = [Person("Ann"), Person("Ben", camera=None), Person("Cy", joins=3), Person("Di")]
    meeting = Meeting(Room(people, seconds=8))
    paths = {name: meeting.stream(name, "Ann").ssrcs for name in ("Ben", "Cy", "Di")}
    paths = {name: set(it.values() if isinstance(it, dict) else it) for name, it in paths.items()}
    samples = statistics(meeting)
    for report in (each for sample in samples for each in sample["stats"] if named):
        report["sender"] = next((n for n in paths if report.get("ssrc") in paths[n]), None)
    streams = {}
    for track in told_of(samples).find(receiver="Ann"):
        streams.setdefault(track.stream, set()).add(track.ssrc)
        assert not named or track.ssrc in paths[track.sender.name]
    assert sorted(map(sorted, streams.values())) == sorted(map(sorted, paths.values()))


def test_simulcast_layers_are_one_stream():
    tracks = told_of(call(camera=Camera(layers=3))).find(direction="uplink")
    assert (len(tracks), len({each.stream for each in tracks})) == (4, 1)


CLOCKS = {
    "a year slow": lambda time: time - 3e7,
    "an hour fast": lambda time: time + 3600,
    "in milliseconds": lambda time: time * 1000,
    "set back": lambda time: time - 3600 * (time > T0 + 15),
    "set forward": lambda time: time + 3600 * (time > T0 + 15),
    "stopped": lambda time: 0,
}


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
def test_a_wrong_clock_changes_nothing(clock):
    samples = call({"downlink": [Trouble(10, 20, loss_ratio=1)]})
    right = told_of(samples)
    wrong = told_of([(each["time"], each | {"time": clock(each["time"])}) for each in samples])
    assert wrong.column("time", **PICTURE) == pytest.approx(
        right.column("time", **PICTURE), abs=0.01
    )
    assert harm(wrong) == pytest.approx(harm(right), abs=0.01)


def test_a_post_that_comes_again_is_passed_over():
    samples = call()
    again = [(each["time"] + delay, each) for each in samples for delay in (0, 2.5)]
    rows = told_of(sorted(again, key=min_time)).column(Reading.PACKETS, **PICTURE)
    np.testing.assert_equal(rows, told_of(samples).column(Reading.PACKETS, **PICTURE))


def test_one_participants_flood_takes_no_room_from_another():
    def tracks(first):
        found = {"type": "inbound-rtp", "kind": "audio", "packetsReceived": 1}
        return [found | {"ssrc": ssrc} for ssrc in range(first, first + 100)]

    who, counters = {"room": "1234", "participant": "Eve"}, Counters()
    flood = [
        who | {"time": T0 + n / 50, "connection": n % 200, "stats": tracks(100 * n)}
        for n in range(400)
    ]
    told = told_of(sorted(flood + call(), key=lambda each: each["time"]), counters)
    assert len(told.find(receiver="Eve")) <= MOST_TRACKS + 8
    assert counters.drops["client_too_many_connections"] == 2 * (200 - MOST_CONNECTIONS)
    assert len(told.column(Reading.PACKETS, **PICTURE)) == 30


@pytest.mark.parametrize("seed", range(10))
def test_lies_break_nothing_and_no_harm_outruns_the_clock(seed):
    chance, posts = random.Random(seed), [(post[-1]["time"], post) for post in two_browsers()]
    for _, post in posts:
        for _ in range(12):
            spoil(post, chance) if post else None
    readable = []
    for now, post in sorted(posts, key=min_time):
        try:
            parse_samples(json.dumps(post).encode())
        except Rejected:
            continue
        readable.append((now, post))
    told = told_of(readable)
    assert told.rows
    for track in told.tracks:
        assert all(told.seconds(kind, track=track) < 60 for kind in (OUTAGE, FREEZE))
