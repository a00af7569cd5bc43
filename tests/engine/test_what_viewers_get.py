"""Simulated calls through each SFU, read as `qoemon analyze` reads them."""

import itertools
import json
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

from qoemon.analysis import Analysis
from qoemon.simulate import (
    JANUS,
    JITSI,
    LIVEKIT,
    MEDIASOUP,
    T0,
    Camera,
    Meeting,
    Microphone,
    Person,
    Room,
    Trouble,
    client_statistics,
    janus_events,
)
from qoemon.sources.input_file import InputFile
from tests.support.calls import Replay, audio, replay, traffic, video

SECONDS, START = 35, 11
SFUS = pytest.mark.parametrize("sfu", [JANUS, MEDIASOUP, LIVEKIT, JITSI], ids=lambda sfu: sfu.name)
WAYS = pytest.mark.parametrize("way", ["capture", "events", "client"])
SLACK = 0.05
"""Of a mean score, since each call draws its own packets."""


@pytest.fixture
def call(tmp_path):
    def watched(ann=None, ben=None, way="capture", sfu=JANUS):
        """What Ben got of Ann, and its windows."""
        people = [Person("Ann", **ann or {}), Person("Ben", **ben or {})]
        meeting, path = Meeting(Room(people, seconds=SECONDS, sfu=sfu)), tmp_path / way
        if way == "capture":
            meeting.capture().write_pcap(path, 128)
        else:
            lines = janus_events(meeting) if way == "events" else client_statistics(meeting)
            path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        run, got = Replay.start(), meeting.stream("Ann", "Ben")
        run.take(Analysis([InputFile(str(path))], run.counters).updates(run.engine))
        (windows,) = (
            stream
            for stream in run.streams
            if stream[-1].direction == "downlink"
            and any(each.audio and each.audio.ssrc in got.ssrcs for each in stream)
        )
        return got, [each for each in windows if each.end <= T0 + SECONDS]

    return watched


def frozen_seconds(windows):
    return sum(each.video.frozen_seconds or 0 for each in windows if each.video)


def assert_each_is_no_better(calls):
    means = [fmean(each.mos for each in windows if each.mos) for _, windows in calls]
    assert all(later <= earlier + SLACK for earlier, later in itertools.pairwise(means)), means
    return means


@WAYS
@pytest.mark.parametrize("side", ["sender", "viewer"])
def test_a_longer_outage_never_raises_the_score(call, way, side):
    def cut_off(seconds):
        dead = [Trouble(START, START + seconds, loss_ratio=1)]
        people = [{"uplink": dead}, {}] if side == "sender" else [{}, {"downlink": dead}]
        return call(*people, way)

    means = assert_each_is_no_better(cut_off(seconds) for seconds in (0, 3, 4, 6, 20))
    assert means[-1] < means[0] - 1


@WAYS
def test_more_delay_never_raises_the_score(call, way):
    means = assert_each_is_no_better(
        call(ben={"rtt_seconds": rtt}, way=way, sfu=JANUS if way == "events" else JITSI)
        for rtt in (0.02, 0.2, 0.6, 1.2, 2)
    )
    assert means[-1] < means[0] - 0.3


@WAYS
def test_fewer_frames_never_raise_the_score(call, way):
    assert_each_is_no_better(
        call({"camera": Camera(bitrate=rate * 25_000, frame_rate=rate)}, way=way)
        for rate in (30, 20, 12, 8, 5, 3)
    )


@SFUS
@pytest.mark.parametrize("seconds", [4, 15])
def test_a_dead_downlink_is_named_while_it_lasts(call, sfu, seconds):
    got, windows = call(ben={"downlink": [Trouble(START, START + seconds, loss_ratio=1)]}, sfu=sfu)
    soon = [each for each in windows if each.end <= T0 + START + 10]
    assert any(each.mos < 2.5 and "outage" in each.reason for each in soon)
    assert frozen_seconds(windows) == pytest.approx(got.frozen_seconds(0, SECONDS), abs=2, rel=0.25)
    dark = [each for each in windows if got.frozen_seconds(each.end - T0 - 5, each.end - T0) > 2]
    assert max(each.mos for each in dark) < 2.5


@SFUS
def test_a_pause_in_feedback_is_a_freeze_only_if_the_media_was_held(call, sfu):
    stalls = [Trouble(START, 25, stall_seconds=(0.3, 1))]
    got, held = call(ben={"downlink": stalls}, sfu=sfu)
    assert frozen_seconds(held) == pytest.approx(got.frozen_seconds(0, SECONDS), rel=0.25)
    _, answered_late = call(ben={"uplink": stalls}, sfu=sfu)
    assert frozen_seconds(answered_late) == 0


def test_feedback_that_is_lost_on_its_way_is_no_freeze(call):
    bursts = [Trouble(START, 30, loss_ratio=0.3, burst_seconds=0.5)]
    _, windows = call(ben={"uplink": bursts}, sfu=LIVEKIT)
    assert frozen_seconds(windows) == 0


@pytest.mark.parametrize("sfu", [MEDIASOUP, JITSI], ids=lambda sfu: sfu.name)
def test_video_that_the_gateway_drops_for_a_slow_link_is_frozen(call, sfu):
    _, windows = call(ben={"downlink": [Trouble(START, 25, bitrate=300_000)]}, sfu=sfu)
    dropped = [each for each in windows if T0 + 20 <= each.end <= T0 + 25]
    assert [(each.video.frozen_seconds, each.mos < 2.5) for each in dropped] == [(5, True)] * 2


@SFUS
def test_probes_mutes_and_hidden_tiles_are_no_fault(call, sfu):
    ann = {"camera": Camera(off=[(6, 13)]), "microphone": Microphone(muted=[(8, 16)], dtx=True)}
    _, windows = call(ann, {"hides": [(22, 29)]}, sfu=sfu)
    assert frozen_seconds(windows) == 0
    assert min(each.mos for each in windows if each.mos) >= 3.5


def test_frames_before_a_track_is_known_as_video_count_as_shown():
    first = replay(traffic("packets", video(10, start=2.5, frame_rate=15))).scores[0]
    assert first.video.shown_frame_rate == pytest.approx(15, abs=1)


def test_a_camera_that_comes_back_in_slow_motion_is_not_frozen():
    """Its first frames are too large for the pacer, so each is a little later than the last."""
    track = video(20, frame_rate=30, keyframe_seconds=100)
    resting = [p for p in track.sent if not 5 < p.time - T0 < 12 or p.time % 1 < 0.02]
    sent = [
        replace(p, sequence=number, time=p.time + np.interp(p.time - T0, (12, 12.5, 16), (0, 1, 0)))
        for number, p in enumerate(resting)
    ]
    assert frozen_seconds(replay(traffic("packets", replace(track, sent=sent))).scores) == 0


@pytest.mark.parametrize(("loss_ratio", "model"), [(1, "narx"), (0, "emodel")])
def test_a_stumble_just_after_a_freeze_is_no_rest(loss_ratio, model):
    track = video(20, 200_000, 15)
    kept = (p for p in track.sent if not 12 < p.time - T0 < 12.8)
    track = replace(track, sent=[replace(p, sequence=number) for number, p in enumerate(kept)])
    run = replay(traffic("packets", track.losing(loss_ratio, 6, 8), audio(20)))
    assert run.scores[2].model == model
