"""Packet times are ours to choose, so these calls run faster than life."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

from qoemon.counters import Counters
from qoemon.pictures.live import LivePictures
from qoemon.pictures.messages import Failure
from qoemon.pictures.replay import ReplayPictures
from qoemon.pictures.sampler import Sampler
from tests.picture.processes import decoders
from tests.picture.senders import START, feed, send
from tests.support.daemon import wait_for


@pytest.fixture
def counters():
    return Counters()


@pytest.fixture(scope="module")
def call():
    return {1: send("h264", seconds=20)}


@pytest.fixture
def pictures(counters, call):
    """Five seconds into the call."""
    with closing(LivePictures(0.5, None, counters)) as pictures:
        pictures.watch(1, "h264", "")
        feed(pictures, call, end=0.1)
        feed(pictures, call, 0.1, 5)
        wait_for(lambda: pictures.reading(1, START + 5).frame_mos)
        yield pictures
    assert decoders() == []


def whole_window(pictures, end):
    wait_for(lambda: pictures.reading(1, START + end).frozen_seconds is not None)
    return pictures.reading(1, START + end)


@pytest.fixture(scope="module")
def replayed(call):
    """The reading at the end of each window."""
    with closing(ReplayPictures(None, Counters())) as replay:
        replay.watch(1, "h264", "")
        feed(replay, call)
        return {end: replay.reading(1, START + end) for end in (10, 15, 20)}


def play(pictures, call, start, end):
    for second in range(start, end):
        feed(pictures, call, second, second + 1)


def test_scores_are_those_of_a_replay(pictures, call, replayed):
    play(pictures, call, 5, 10)
    assert whole_window(pictures, 10) == replayed[10]
    assert 0 < pictures.spare_cores < 0.5
    assert pictures.cpu_seconds > 0.1


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
def test_decoder_is_replaced_and_scores_resume(
    pictures, call, replayed, counters, fault, monkeypatch
):
    (first,) = decoders()
    used = pictures.cpu_seconds
    with monkeypatch.context() as patch:
        patch.setattr("qoemon.pictures.process.HANG_SECONDS", 0.5)
        os.kill(first, fault)
        play(pictures, call, 5, 7)
        wait_for(lambda: pictures.reading(1, START + 5) and counters.restarts)
    play(pictures, call, 7, 15)
    assert whole_window(pictures, 15) == replayed[15]
    assert pictures.reading(1, START + 10).frozen_seconds is None
    assert counters.restarts == {"decoder": 1}
    assert counters.drops["decoder_failed"] > 0
    assert decoders() != [first]
    assert pictures.cpu_seconds > used


def test_our_own_drops_are_counted_and_show_no_damage(
    pictures, call, replayed, counters, monkeypatch
):
    (decoder,) = decoders()
    os.kill(decoder, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr("qoemon.pictures.live.QUEUE_BYTES", 1000)
        play(pictures, call, 5, 9)
    os.kill(decoder, signal.SIGCONT)
    play(pictures, call, 9, 20)
    assert counters.drops["decoder_queue"] > 0
    assert whole_window(pictures, 20) == replayed[20]
    assert pictures.reading(1, START + 15).frame_mos == replayed[15].frame_mos
    assert pictures.reading(1, START + 10).frozen_seconds is None


def test_close_does_not_wait_for_a_hung_decoder(pictures, call, monkeypatch):
    monkeypatch.setattr("qoemon.pictures.process.HANG_SECONDS", 3600)
    os.kill(*decoders(), signal.SIGSTOP)
    play(pictures, call, 5, 6)
    time.sleep(0.3)
    pictures.close()
    assert decoders() == []


def test_idle_decoder_exits(pictures, monkeypatch):
    monkeypatch.setattr("qoemon.pictures.live.IDLE_SECONDS", 0.05)
    pictures.forget(1)
    wait_for(lambda: not decoders())


def test_budget_above_one_core_is_spread_over_processes():
    streams = {1: send("h264"), 2: send("vp8")}
    with closing(LivePictures(1.5, None, Counters())) as pictures:
        pictures.watch(1, "h264", "")
        pictures.watch(2, "vp8", "")
        play(pictures, streams, 0, 5)
        wait_for(lambda: all(pictures.reading(track, START + 5).frame_mos for track in streams))
        assert len(decoders()) == 2


def test_track_that_crashes_the_decoder_twice_is_left_out():
    sampler, streams = Sampler(0.5, Counters()), {1: send("h264", 20), 2: send("vp8", 20)}
    sampler.watch(1, "h264", "")
    sampler.watch(2, "vp8", "")
    started = []
    for second in range(20):
        feed(sampler, streams, second, second + 1)
        for turn, start in sampler.take_work().starts.items():
            started.append(start.codec)
            if start.codec == "vp8":
                sampler.take_outcome(Failure(turn, 0, 0))
    assert started == ["h264", "vp8", "h264", "vp8", "h264"]
    assert sampler.reading(2, START + 20).status == "decoder failed"


def test_decoder_that_does_not_answer_is_left_one_track():
    sampler, streams = Sampler(0.5, Counters()), dict.fromkeys(range(8), send("h264", 20))
    for track in streams:
        sampler.watch(track, "h264", "")
    forwarded = []
    for second in range(12):
        feed(sampler, streams, second, second + 1)
        forwarded.append(sampler.take_work().packets.keys() & range(1, 9))
    assert len(forwarded[2]) == 8
    assert len(forwarded[-1]) == 1


def test_daemon_side_loads_no_decoder():
    code = "import sys, qoemon.pictures.live, qoemon.pictures.replay; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"av", "aiortc"} & set(modules)
