"""Who sends what to whom, from traffic that nobody describes."""

import json
from dataclasses import replace

import numpy as np
import pytest

from qoemon.dialects.janus.follower import Follower
from qoemon.simulate import SFUS, Camera, Capture, Meeting, Person, Room, Trouble, janus_events
from qoemon.wire.datagrams import host_number
from tests.support import packets
from tests.support.calls import (
    RECEIVER,
    SENDER,
    T0,
    Replay,
    audio,
    batch,
    in_order,
    replay,
    traffic,
    video,
)

SMALL = Camera(200_000, 20)


def paths(run):
    return {frozenset((s.video.ssrc, s.audio.ssrc)) for s in run.scores if s.video and s.audio}


@pytest.mark.parametrize("sfu", SFUS, ids=lambda sfu: sfu.name)
def test_a_room_of_six_who_join_together_has_a_stream_for_each_path(sfu):
    people = [
        Person(str(n), replace(SMALL, bitrate=400_000, layers=1 + n % 2 * 2)) for n in range(6)
    ]
    meeting = Meeting(Room(people, 11, sfu=sfu))
    run = replay(meeting.capture().datagrams(96))
    assert len(run.streams) == len(meeting.streams) == 36
    assert all(any(path <= each.ssrcs for each in meeting.streams) for path in paths(run))
    scores = [stream[1] for stream in run.streams]
    assert len({score.call for score in scores}) == 1
    uplinks = {score.stream: score for score in scores if score.direction == "uplink"}
    assert len({score.sender for score in uplinks.values()}) == 6
    watched = {
        (s.sender, s.receiver) for s in scores if s.sender is uplinks.get(s.upstream, s).sender
    }
    assert len(watched) == 36 and all(sender is not receiver for sender, receiver in watched)
    assert sum(score.upstream in uplinks for score in scores) == 30


def test_two_rooms_on_one_gateway_are_two_calls():
    rooms = [Room([Person(f"{name}{n}", SMALL) for n in range(2)], 8, name) for name in "ab"]
    run = replay(Capture.join(Meeting(room).capture() for room in rooms).datagrams(96))
    calls = [stream[0].call for stream in run.streams]
    assert sorted(map(calls.count, set(calls))) == [4, 4]


@pytest.mark.parametrize("sfu", SFUS, ids=lambda sfu: sfu.name)
def test_viewers_behind_one_address_keep_their_own_repairs(sfu):
    def viewers(*hosts):
        lossy = [Trouble(loss_ratio=0.03)]
        people = [Person("Ann", watches=False)]
        people += [Person(n, None, None, downlink=lossy * (n == "Ben"), host=h) for n, h in hosts]
        run = replay(Meeting(Room(people, 20, sfu=sfu)).capture().datagrams(96))
        assert len({s.receiver for s in run.scores if s.direction == "downlink"}) == 2
        scored = [[(s.network_loss_ratio, s.mos) for s in each if s.mos] for each in run.streams]
        return np.array(sorted(np.mean(each, axis=0).tolist() for each in scored))

    apart = viewers(("Ben", "10.1.0.1"), ("Cy", "10.1.0.2"))
    assert viewers(("Ben", "10.1.0.1"), ("Cy", "10.1.0.1")) == pytest.approx(apart, abs=0.02)
    assert apart[-1, 0] > apart[-2, 0] + 0.01


def twice(rows, change=lambda copy: copy, first=-1, second=-1):
    copy = change(replace(rows, time=rows.time + 3e-5, outgoing=np.full(len(rows), second)))
    both = type(rows).join([replace(rows, outgoing=np.full(len(rows), first)), copy])
    return both.select(np.argsort(both.time, kind="stable"))


def summary(run):
    return sorted(
        (
            s.end,
            s.video.packets_expected,
            s.video.packets_lost,
            s.audio.packets_lost,
            round(s.mos, 1),
        )
        for s in run.scores
        if s.mos
    )


@pytest.mark.parametrize("sfu", SFUS, ids=lambda sfu: sfu.name)
def test_a_packet_seen_twice_counts_once(sfu):
    people = [Person("Ann", SMALL), Person("Ben", SMALL, downlink=[Trouble(loss_ratio=0.05)])]
    rows = Meeting(Room(people, 20, sfu=sfu)).capture().datagrams(96)
    assert summary(replay(twice(rows))) == summary(replay(rows))


@pytest.mark.parametrize("evidence", ["packets", "both"])
@pytest.mark.parametrize("inner", [SENDER, RECEIVER])
def test_a_call_seen_before_and_after_nat_is_one_stream(inner, evidence):
    rows = batch(traffic(evidence, video(15).losing(0.02), audio(15).losing(0.02)))
    inside, outside = host_number(inner), host_number("198.51.100.9")
    leaves = rows.source_low == inside

    def translated(rows):
        names = ("source_low", "destination_low")
        return replace(
            rows,
            **{n: np.where(getattr(rows, n) == inside, outside, getattr(rows, n)) for n in names},
        )

    parts = [
        twice(rows.select(leaves), translated, 0, 1),
        twice(
            translated(rows.select(~leaves)),
            lambda c: replace(c, destination_low=c.destination_low * 0 + inside),
            0,
            1,
        ),
    ]
    both = type(rows).join(parts)
    run = replay(both.select(np.argsort(both.time, kind="stable")))
    assert len(run.streams) == 1
    assert summary(run) == summary(replay(rows))


def test_each_of_2000_viewers_of_one_ssrc_is_scored():
    one = audio(6, packet_rate=10, clock_rate=8000, payload_type=0)
    rows = batch(in_order(one.rtp(), one.rtcp(interval=2)))
    toward = rows.source_low == host_number(SENDER)
    viewers = [
        replace(
            rows,
            source_low=rows.source_low + ~toward * n * 256,
            destination_low=rows.destination_low + toward * n * 256,
        )
        for n in range(2000)
    ]
    rows = type(rows).join(viewers)
    run = replay(rows.select(np.argsort(rows.time, kind="stable")))
    assert sum(stream[0].mos > 3.5 for stream in run.streams) == len(run.streams) == 2000
    assert not +run.counters.drops


@pytest.mark.parametrize("evidence", ["packets", "both"])
@pytest.mark.parametrize("make", [audio, video])
def test_a_track_that_changes_its_ssrc_stays_in_its_stream(make, evidence):
    other = (video if make is audio else audio)(30, port=5000)
    first = make(12, port=5000)
    second = make(18, start=12, port=5000, ssrc=77, sequence=40_000, timestamp=5).losing(
        0.03, 13, 29
    )
    run = replay(traffic(evidence, first, second, other))
    (stream,) = run.streams
    kind = make.__name__
    assert sum(getattr(s, kind).packets_expected for s in stream) == len(first.sent + second.sent)
    assert run.lost(kind) == second.lost


@pytest.mark.parametrize("end", ["source", "destination"])
def test_a_call_that_changes_its_address_stays_one_stream(end):
    def moved(d):
        ours = (SENDER, RECEIVER)[end == "destination"]
        ends = {n: ("192.0.2.77", 9) for n in ("source", "destination") if getattr(d, n)[0] == ours}
        return d._replace(**ends) if d.time > T0 + 12 else d

    tracks = [make(30, port=5000, rtcp_port_step=0) for make in (video, audio)]
    run = replay(list(map(moved, traffic("both", *tracks))))
    assert len(run.streams) == 1
    assert len(run.mos) == 6 and min(run.mos) > 3.9


def test_fec_is_no_stream():
    track = video(15)
    fec = [
        track.datagram(T0 + n / 15 + 0.01, packets.rtp(55, n, 7 + n * 6030, bytes(900), 49))
        for n in range(225)
    ]
    (stream,) = replay(in_order(track.rtp(), fec, audio(15, port=5000).rtp())).streams
    assert {(s.video.ssrc, s.audio.ssrc) for s in stream} == {(track.ssrc, 0x2222)}


@pytest.mark.parametrize("speed", [1000, 100, 11.1])
def test_a_video_whose_clock_breaks_the_rfc_is_scored_as_any_other(speed):
    track = video(20)
    track.sent = [replace(p, timestamp=round(p.timestamp * speed)) for p in track.sent]
    run = replay(track.rtp())
    assert run.lost("video") == 0
    assert run.mos == pytest.approx(replay(video(20).rtp()).mos, abs=0.1)


@pytest.mark.parametrize("evidence", ["packets", "reports", "both"])
def test_simulcast_is_one_stream_judged_by_its_best_layer(evidence):
    layers = [video(26, rate, ssrc=n + 1) for n, rate in enumerate((150_000, 1_500_000, 500_000))]
    (stream,) = replay(traffic(evidence, *layers, audio(26, port=5000))).streams
    assert {(score.video.ssrc, score.audio.ssrc) for score in stream} == {(2, 0x2222)}


def test_the_best_layer_that_is_sent_counts():
    layers = [
        video(60, 150_000, ssrc=1),
        video(54, 500_000, ssrc=2, start=6),
        video(13, 1_500_000, ssrc=3, start=12),
    ]
    (stream,) = replay(traffic("packets", *layers, audio(60, port=5000))).streams
    assert [score.video.ssrc for score in stream] == [1, 2, 3, 3, 3, 2, 2, 2, 2, 2, 2, 2]


def test_a_screen_beside_a_camera_on_one_transport_is_a_stream_of_its_own():
    screen = video(20, 1_200_000, frame_rate=14, ssrc=9, timestamp=77_777_777)
    run = replay(traffic("packets", video(20), screen, audio(20, port=5000)))
    assert sorted(stream[1].video.ssrc for stream in run.streams) == [9, 0x1111]


def test_one_room_number_on_two_janus_servers_is_two_calls():
    run = Replay.start()
    follower, posts = Follower(run.counters, 100), []
    for seed, server in enumerate(("oslo", "lima")):
        meeting = Meeting(Room([Person("Ann"), Person("Ben")], 12, "1234", seed=seed))
        posts += janus_events(meeting, emitter=server)
    for event in sorted(posts, key=lambda event: event["timestamp"]):
        for each in follower.take(json.dumps(event).encode(), event["timestamp"] / 1e6):
            run.engine.take(each)
    calls = [stream[-1].call for stream in run.finish().streams]
    assert sorted((call.server, call.room, calls.count(call)) for call in set(calls)) == [
        ("lima", "1234", 4),
        ("oslo", "1234", 4),
    ]


def test_a_burst_of_audio_with_dtx_gets_the_clock_of_its_shortest_step():
    track = audio(20)
    kept = [p for n, p in enumerate(track.sent) if not (5 < n < 16 or 21 < n < 45)]
    rows = [
        track.datagram(
            T0 + max(p.timestamp - kept[0].timestamp, 24_000) / 48_000,
            packets.rtp(track.ssrc, n, p.timestamp, bytes(60), 111),
        )
        for n, p in enumerate(kept)
    ]
    assert not any(score.audio.concealed_ratio for score in replay(rows).scores)


def test_a_still_screen_keeps_the_usual_clock():
    track = video(40)
    rows = [
        track.datagram(
            T0 + 1.1 * (n // 4), packets.rtp(9, n, 99_000 * (n // 4), bytes(900), 96, n % 4 == 3)
        )
        for n in range(140)
    ]
    run = Replay.start().feed(rows)
    assert [t.clock_rate for t in run.engine._tracker.registry.tracks if t] == [90_000]
