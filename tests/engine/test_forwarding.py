"""Which uplink a downlink carries on, and when that cannot be known."""

import json
from dataclasses import replace

import numpy as np
import pytest

from qoemon.dialects.janus.follower import Follower
from qoemon.rooms import guess
from qoemon.simulate import (
    JANUS,
    LIVEKIT,
    SFUS,
    T0,
    Camera,
    Capture,
    Meeting,
    Microphone,
    Person,
    Room,
    janus_events,
)
from qoemon.wire.datagrams import host_number
from tests.support import packets
from tests.support.calls import Replay, replay

CAMERA = Camera(200_000, 24)
GATEWAY = "10.0.0.1"
EACH_SFU = pytest.mark.parametrize("sfu", SFUS, ids=lambda sfu: sfu.name)


def silent(dtx, until=99):
    return Microphone(muted=[(0, until)], dtx=dtx)


def played(*captures):
    return replay(Capture.join(captures).datagrams(96))


def assert_is_understood(run, meeting):
    """Each path has one stream, with its own tracks and uplink, in a call of their own."""
    last = {s.video.ssrc: s for stream in run.streams if (s := stream[-1]).video}
    found = {
        (each.sender.name, each.receiver and each.receiver.name): next(
            last[track.ssrc] for track in each.videos if track.ssrc in last
        )
        for each in meeting.streams
    }
    for (sender, receiver), score in found.items():
        if (audio := meeting.stream(sender, receiver).audio) and len(audio.packets) > 20:
            assert score.audio.ssrc == audio.ssrc
        assert score.upstream == (found[sender, None].stream if receiver else None)
    (call,) = {score.call for score in found.values()}
    assert len({score.stream for score in run.scores if score.call is call}) == len(found)


@EACH_SFU
@pytest.mark.parametrize("frame_step", [2, 4])
def test_dropped_temporal_layers_keep_the_link(sfu, frame_step):
    meeting = Meeting(Room([Person(n, CAMERA, frame_step=frame_step) for n in "abc"], 9, sfu=sfu))
    assert_is_understood(played(meeting.capture()), meeting)


@pytest.mark.parametrize("timestamps", ["kept", "from zero"])
def test_stripped_red_keeps_the_link(timestamps):
    sfu = replace(LIVEKIT, strips_red=True, timestamps=timestamps)
    people = [Person(name, None) for name in "abc"]
    run = played(Meeting(Room(people, 9, sfu=sfu)).capture())
    assert sorted(stream[-1].upstream is not None for stream in run.streams) == [0] * 3 + [1] * 6
    meeting = Meeting(Room([Person(name, CAMERA) for name in "abc"], 9, sfu=sfu))
    assert_is_understood(played(meeting.capture()), meeting)


@pytest.mark.parametrize("seed", range(8))
def test_silent_microphones_join_no_rooms(seed):
    rng, sfu = np.random.default_rng(seed), SFUS[seed % 4 * (seed < 4)]
    meetings = []
    for name in "xyz":
        people = [Person(f"{name}{n}", CAMERA, silent(rng.random() < 0.5)) for n in range(3)]
        people.append(Person(name, CAMERA))
        meetings.append(Meeting(Room(people, 14, name, sfu=sfu, seed=seed)))
    run = played(*(meeting.capture() for meeting in meetings))
    for meeting in meetings:
        assert_is_understood(run, meeting)


def with_events(meetings, capture):
    run = Replay.start()
    follower = Follower(run.counters, 100)
    events = [event for meeting in meetings for event in janus_events(meeting)]
    for event in sorted(events, key=lambda event: event["timestamp"]):
        for each in follower.take(json.dumps(event).encode(), event["timestamp"] / 1e6):
            run.engine.take(each)
    return run.feed(capture.datagrams(96)).finish()


@pytest.mark.parametrize("dtx", [False, True])
def test_a_gateways_word_undoes_a_wrong_pairing_of_silent_audio(monkeypatch, dtx):
    def wrongly(alone, rightly=guess._pairs_by_timing):
        pairs = list(rightly(alone))
        return [(video, pairs[n - 1][1]) for n, (video, _) in enumerate(pairs)]

    monkeypatch.setattr(guess, "_pairs_by_timing", wrongly)
    meeting = Meeting(Room([Person(name, CAMERA, silent(dtx)) for name in "abcd"], 16))
    with pytest.raises(AssertionError):
        assert_is_understood(played(meeting.capture()), meeting)
    assert_is_understood(with_events([meeting], meeting.capture()), meeting)


def test_a_gateways_word_undoes_a_link_to_another_room():
    """One viewer's packets are made to match those of another room."""
    rooms = [
        Room([Person(f"{name}1", CAMERA, watches=False), Person(f"{name}2", None, None)], 12, name)
        for name in "ab"
    ]
    ours, theirs = map(Meeting, rooms)
    for own, copied in zip(
        ours.stream("a1", "a2").tracks, theirs.stream("b1", "b2").tracks, strict=True
    ):
        own.packets, own.arrival, own.got = copied.packets, copied.arrival, copied.got
    capture = Capture.join([ours.capture(), theirs.capture()])
    assert len({stream[-1].upstream for stream in played(capture).streams}) == 2
    last = [stream[-1] for stream in with_events([ours, theirs], capture).streams]
    rooms = {score.stream: score.identity.room for score in last}
    assert sorted(rooms[s.upstream] + rooms[s.stream] for s in last if s.upstream) == ["aa", "bb"]


def with_other_ssrcs(capture, meeting):
    data = capture.data.copy()
    words = data[: len(data) // 4 * 4].view(">u4")
    tracks = [track for stream in meeting.streams for track in stream.tracks]
    words[np.isin(words, [n for t in tracks for n in (t.ssrc, t.rtx_ssrc) if n])] ^= 0x5555
    return replace(capture, data=data)


@EACH_SFU
@pytest.mark.parametrize("seed", range(2))
def test_rooms_that_play_the_same_file_stay_apart(sfu, seed):
    meeting = Meeting(Room([Person(name, CAMERA) for name in "abc"], 9, sfu=sfu, seed=seed))
    capture, copies = meeting.capture(), []
    for number, delay in enumerate(np.random.default_rng(seed).uniform(0.01, 0.1, 2).cumsum(), 1):
        copy = with_other_ssrcs(capture, meeting).moved(number)
        copies.append(replace(copy, rows=copy.rows.copy()))
        copies[-1].rows["time"] += delay
    assert_is_understood(played(capture, *copies), meeting)


def test_senders_in_lockstep_are_not_told_apart_by_chance():
    meeting = Meeting(Room([Person(name, CAMERA) for name in "ab"], 9))
    capture = meeting.capture()
    run = played(capture, with_other_ssrcs(capture, meeting).moved(1))
    assert len(run.streams) == 8 and not any(score.upstream for score in run.scores)


def flow(source, destination, ssrc, times, sizes, start):
    ends = source, destination
    return [
        packets.Datagram(T0 + time, *ends, packets.rtp(ssrc, n, start + 960 * n, bytes(size), 111))
        for n, (time, size) in enumerate(zip(times, sizes, strict=True))
    ]


@pytest.mark.parametrize("next_sender", ["seen", "unseen"])
def test_a_link_is_withdrawn_when_the_downlink_goes_on_with_other_media(next_sender):
    times = np.arange(1000) * 0.02
    ann, ben = np.random.default_rng(0).integers(50, 120, (2, 1000))
    gateway = GATEWAY, 5000
    rows = flow(("10.1.0.1", 1), gateway, 1, times[:400], ann[:400], 1 << 30)
    rows += flow(gateway, ("10.1.0.3", 3), 3, times + 0.001, [*ann[:400], *ben[400:]], 0)
    if next_sender == "seen":
        rows += flow(("10.1.0.2", 2), gateway, 2, times + 0.0005, ben, 1 << 29)
    run = replay(sorted(rows), gateway_hosts=frozenset([host_number(GATEWAY)]))
    ssrcs = {score.stream: score.audio.ssrc for score in run.scores}
    uplinks = [ssrcs.get(score.upstream) for score in run.scores if score.audio.ssrc == 3]
    assert (uplinks[0], uplinks[-1]) == (1, 2 if next_sender == "seen" else None)


@pytest.mark.parametrize("sfu", [JANUS, SFUS[1]], ids=lambda sfu: sfu.name)
@pytest.mark.parametrize("resumes", [False, True])
def test_a_new_video_replaces_a_stopped_camera_unless_that_resumes(sfu, resumes):
    """Two people at one address and port stand in for one person's two videos."""
    off = [(4, 14 if resumes else 99)]
    people = [Person("Ann", replace(CAMERA, off=off), watches=False), Person("Ben", None, None)]
    people.append(Person("again", Camera(500_000, 13), None, joins=10, watches=False))
    meeting = Meeting(Room(people, 25, sfu=sfu))
    meeting.uplinks[1].flow = meeting.uplinks[0].flow
    run = played(meeting.capture())
    assert len(run.streams) == (4 if resumes else 2)
    new = meeting.stream("again", "Ben").videos[0].ssrc
    (last,) = (s[-1] for s in run.streams if s[-1].video and s[-1].video.ssrc == new)
    assert bool(last.audio) != resumes and last.upstream
