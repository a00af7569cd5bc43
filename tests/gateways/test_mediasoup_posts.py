"""The module's real posts: Alice watches Bob's simulcast, from Chromium through mediasoup 3.19.3.

mediasoup_call.json has the time of each thing that was done to the call.
"""

import functools
import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest

from qoemon.address import Address
from qoemon.dialects.mediasoup import follower
from qoemon.dialects.mediasoup.follower import Follower, flowing_videos
from qoemon.inputs import Connection, Described
from qoemon.pictures.feed import Watched
from qoemon.pictures.interface import PictureReading
from qoemon.sources.allowance import Allowance
from qoemon.sources.mediasoup.forwards import Forwards
from qoemon.wire.rejected import Rejected
from tests.gateways.servers import inlet_of
from tests.support.calls import Replay
from tests.support.daemon import analyze

RECORDING = Path(__file__).with_name("mediasoup_call.jsonl.gz")
STEPS = json.loads(RECORDING.with_name("mediasoup_call.json").read_text())
UPLINK, DOWNLINK = "Bob", "Bob to Alice"


def posts():
    return [json.loads(line) for line in gzip.decompress(RECORDING.read_bytes()).splitlines()]


class Monitor:
    def __init__(self, most_streams=100):
        self.replay, self.inputs = Replay.start(), []
        self.counters = self.replay.counters
        self.follower = Follower(self.counters, most_streams)

    def post(self, *posts):
        for post in posts:
            self.replay.take(self.replay.engine.advance(post["time"]))
            self.inputs += (
                inputs := self.follower.take(json.dumps(post).encode(), post["time"])[1]
            )
            for each in inputs:
                self.replay.engine.take(each)
        return self

    def facts(self, key):
        found = (it for it in self.inputs if isinstance(it, Connection) and key in it.facts)
        return [(it.person.name, it.facts[key]) for it in found]


@functools.cache
def played(every=1):
    monitor = Monitor().post(*posts()[::every])
    monitor.replay.finish()
    assert not monitor.counters.rejects and not +monitor.counters.drops
    return monitor


def windows(step, name, every=1, late=0):
    """Those that end while the step holds, from `late` seconds into it."""
    start, end = STEPS[step]
    found = [it for it in played(every).replay.scores if it.identity.name == name]
    return [it for it in found if start + late <= it.end <= end + 2]


def test_analyze_reads_the_file_as_two_named_streams():
    found = analyze(RECORDING)
    assert len({it["stream"] for it in found}) == 2
    assert {(it["source"], it["identity"]["name"]) for it in found} == {
        ("mediasoup", name) for name in (UPLINK, DOWNLINK)
    }


@pytest.mark.parametrize("step", ["clean", "thumbnail", "consumer paused", "producers paused"])
def test_what_was_meant_is_calm(step):
    found = windows(step, UPLINK, late=3) + windows(step, DOWNLINK, late=3)
    assert not any(it.blame or it.outage_seconds for it in found)
    scores = [it.mos for it in found if it.mos is not None]
    assert min(scores, default=5) >= 3.5
    assert scores or step == "producers paused"


@pytest.mark.parametrize(
    ("step", "side", "below"),
    [
        ("downlink dead", "receiver", 1.5),
        ("downlink lossy", "receiver", 3.5),
        ("downlink narrow", "receiver", 2.5),
        ("viewer gone", "receiver", 1.5),
        ("uplink dead", "sender", 1.5),
        ("uplink lossy", "sender", 3.5),
    ],
)
def test_trouble_is_laid_on_its_own_side(step, side, below):
    viewed = windows(step, DOWNLINK, late=5)
    assert min(it.mos or 5 for it in viewed) < below
    assert {it.blame for it in viewed} - {None} == {side}
    assert any(it.blame for it in windows(step, UPLINK, late=5)) == (side == "sender")


@pytest.mark.parametrize("step", ["downlink dead", "downlink narrow", "viewer gone", "uplink dead"])
def test_a_call_with_no_picture_is_never_good(step):
    assert all((it.mos or 0) < 3 for it in windows(step, DOWNLINK, late=6))


def test_a_dead_downlink_shows_also_where_stun_is_not_counted():
    """A WebRtcServer leaves it out. These bytes a second are from another call, through one."""
    received, rest = None, iter([896, 136, 156, 156, 84, 104, 52])
    start, end = STEPS["downlink dead"]
    monitor = Monitor()
    for post in (post for post in posts() if post["time"] < end):
        (alice,) = (each for each in post["transports"] if each["consumers"])
        if post["time"] > start:
            alice["bytesReceived"] = received + next(rest, 0)
        received = alice["bytesReceived"]
        monitor.post(post)
    viewed = [it for it in monitor.replay.finish().scores if it.identity.name == DOWNLINK]
    assert sum(it.outage_seconds or 0 for it in viewed) == pytest.approx(end - start, abs=3)


@pytest.mark.parametrize("also_sends", [False, True])
def test_a_link_that_is_dead_from_a_sender_says_nothing_of_what_they_get(also_sends):
    """All that comes from the person stops. Only one who merely watches is surely cut off."""
    start, end = STEPS["viewer gone"]
    monitor, sent = Monitor(), None
    for post in (post for post in posts() if start - 20 < post["time"] < end):
        (bob,) = (each for each in post["transports"] if each["producers"])
        if also_sends:
            text = json.dumps(bob).replace("bob", "alice").replace("Bob", "Alice")
            own = json.loads(text.replace('"id": "', '"id": "2').replace("2alice", "alice"))
            sent = own if post["time"] < start else sent | {"clock": own["clock"]}
            post["transports"].append(sent)
        monitor.post(post)
    late = [it for it in monitor.replay.finish().scores if start + 8 < it.end < end]
    viewed = [it for it in late if it.identity.name == DOWNLINK]
    assert viewed and all(it.mos is None if also_sends else it.mos < 1.5 for it in viewed)
    assert {it.blame for it in late if it.identity.name == "Alice"} == {"sender"} or not also_sends


def test_a_publishers_loss_is_not_counted_again_as_its_viewers():
    sent, viewed = (
        sum(
            it.audio.packets_lost
            for it in played().replay.scores
            if it.identity.name == name
            and STEPS["uplink lossy"][0] < it.end < STEPS["uplink dead"][0]
        )
        for name in (UPLINK, DOWNLINK)
    )
    assert sent > 20 and viewed <= 1.2 * sent


@pytest.mark.parametrize("every", [5, 25])
def test_a_busy_modules_slow_round_keeps_the_streams_and_their_blame(every):
    assert len(played(every).replay.streams) == 2
    calm = windows("thumbnail", UPLINK, every, late=5)
    assert calm and all(it.mos for it in calm)
    assert "receiver" in {it.blame for it in windows("downlink narrow", DOWNLINK, every)}


def test_the_gateways_own_word_on_layers_and_pauses():
    notes = played().facts("note")
    wanted = [
        ("Alice", "The application asked for a smaller video, at half its height."),
        ("Alice", "The application paused a video stream to this person."),
        ("Alice", "The video was sent in full again."),
        ("Bob", "This person paused their video."),
        ("Alice", "The gateway stopped a video to this person for lack of bandwidth."),
    ]
    rest = iter(notes)
    assert all(each in rest for each in wanted)
    assert len(notes) <= 12


def calm_post(seconds=0.0):
    """The same counts, that much later."""
    post = posts()[12]
    for each in (post, *post["transports"]):
        each["clock"] += seconds
    post["time"] += seconds
    post["transports"].sort(key=lambda each: each["person"]["name"])
    return post


@pytest.mark.parametrize(("height", "size"), [(None, "half its height"), (360, "180p")])
def test_a_lowered_video_has_a_size_once_its_picture_is_known(height, size):
    monitor = Monitor().post(calm_post())
    (process,) = monitor.follower.processes.values()
    (video,) = process.videos.values()
    video.height = height
    for second in range(1, 20):
        post = calm_post(second)
        post["transports"][0]["consumers"][1]["layers"]["current"] = 0
        monitor.post(post)
    note = f"The gateway lowered a video to {size} for lack of bandwidth."
    assert monitor.facts("note") == [("Alice", note)]


@pytest.mark.parametrize(
    ("states", "paused", "failed"),
    [
        (("new", "new"), False, [("Alice", "ICE failed")]),
        (("completed", "failed"), False, [("Alice", "DTLS failed")]),
        (("new", "new"), True, []),
    ],
)
def test_a_transport_that_is_needed_and_never_connects_is_a_failed_join(states, paused, failed):
    monitor = Monitor()
    for second in range(20):
        alice = (post := calm_post(second))["transports"][0]
        alice["iceState"], alice["dtlsState"] = states
        for consumer in alice["consumers"]:
            consumer["paused"] = paused
        monitor.post(post)
    assert monitor.facts("failed") == failed


def test_forwards_keep_to_the_budget_and_ask_for_keyframes_seldom():
    monitor, spare = Monitor(), [1.0]
    inlet = replace(inlet_of(monitor.replay), watched={})
    allowance = Allowance(0.5, lambda: spare[0])
    forwards = Forwards(Address("127.0.0.1", 9980), monitor.follower, allowance, inlet)

    def answers(recorded, ssrcs):
        for each in recorded:
            for process in "abc":
                body = json.dumps(each | {"process": process, "pictures": True, "forwards": ssrcs})
                post, _ = monitor.follower.take(body.encode(), each["time"])
                yield forwards.answer(post, each["time"])

    spare[0] = 0.0
    first = list(answers(posts()[:4], {}))[-3:]
    assert [len(each["forward"]) for each in first] == [1, 0, 0]
    ((producer, _, described),) = flowing_videos(monitor.follower.processes["a"])
    waiting = PictureReading("waiting for a keyframe")
    inlet.watched[described.stream] = Watched(waiting, -1.0)
    asked = [each["keyframes"] for each in answers(posts()[4:19], {producer: 7})]
    assert asked.count([producer]) == 1
    spare[0] = 1.0
    assert [len(each["forward"]) for each in answers(posts()[19:20], {})] == [1, 1, 1]


def test_a_restart_of_qoemon_keeps_each_streams_id():
    before, after = (
        Monitor().post(*part).replay.finish() for part in (posts()[:20], posts()[40:60])
    )
    assert {it.stream for it in before.scores} == {it.stream for it in after.scores}


def test_two_tenants_rooms_of_one_name_are_two_calls():
    monitor = Monitor()
    for post in posts()[:20]:
        for tenant in ("acme", "zenith"):
            text = json.dumps(post).replace('"room":', f'"tenant": "{tenant}", "room":')
            for track in (it for each in post["transports"] for it in each["producers"]):
                text = text.replace(track["id"], tenant + track["id"])
            for each in post["transports"]:
                text = text.replace(each["id"], tenant + each["id"])
            monitor.post(json.loads(text))
    streams = [each[-1] for each in monitor.replay.finish().streams]
    assert len(streams) == 4 and len({stream.call.number for stream in streams}) == 2


@pytest.mark.parametrize("body", [b"", b"[]", b'{"mediasoup": 2}', b"\xff", b"[" * 100_000])
def test_what_is_no_post_is_rejected(body):
    with pytest.raises(Rejected, match="mediasoup_bad_json"):
        Monitor().follower.take(body, 0)


def test_a_bad_transport_costs_the_others_nothing():
    post = calm_post()
    post["transports"][0]["consumers"][0]["streams"][0]["packetCount"] = -1
    monitor = Monitor().post(post)
    assert monitor.counters.rejects == {"mediasoup_bad_transport": 1}
    assert {it.direction for it in monitor.inputs if isinstance(it, Described)} == {"uplink"}


def test_every_table_has_a_cap_and_room_comes_back(monkeypatch):
    monkeypatch.setattr(follower, "MOST_PROCESSES", 3)
    monitor = Monitor(most_streams=2).post(*(calm_post() | {"process": str(n)} for n in range(5)))
    assert monitor.counters.drops["mediasoup_too_many_gateways"] == 2
    assert monitor.counters.drops.pop("mediasoup_too_many_tracks") > 0
    monitor.post(calm_post(follower.FORGOTTEN_SECONDS + 1))
    assert len(monitor.follower.processes) == 1
    assert not monitor.counters.drops["mediasoup_too_many_tracks"]


def test_a_shed_room_has_no_readings_and_keeps_its_tracks():
    follower, (start, end) = Follower(Monitor().counters, 100), STEPS["clean"]
    kinds = {False: set(), True: set()}
    for post in (each for each in posts() if each["time"] < end):
        is_shed = post["time"] > start + 5
        inputs = follower.take(json.dumps(post).encode(), post["time"], lambda *_, a=is_shed: a)[1]
        kinds[is_shed] |= {type(each).__name__ for each in inputs}
    assert "Readings" in kinds[False] and not kinds[True]


def test_a_consumer_whose_receiver_sends_no_rtcp_is_listed_without_a_score():
    clean = [each for each in posts() if each["time"] < STEPS["clean"][1]]
    for consumer in (c for post in clean for it in post["transports"] for c in it["consumers"]):
        for stream in consumer["streams"]:
            stream |= {"roundTripTime": 0, "packetsLost": 0}
    scores = Monitor().post(*clean).replay.finish().scores
    found = {(it.mos, it.reason) for it in scores if it.identity.name == DOWNLINK}
    assert found == {(None, "no receiver reports")}
