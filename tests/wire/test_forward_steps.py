"""A capture's clock that is set forward, beside silences that are real."""

import functools
import io
from dataclasses import replace

import numpy as np
import pytest

from qoemon.simulate import SFUS, T0, Camera, Meeting, Person, Room, Trouble
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.forward_steps import ForwardSteps
from tests.support import needs
from tests.support.calls import Replay, audio, batch, captured, video

CAMERA = Camera(300_000, 24)


def captures_of(name):
    path = needs.ROOT / f"tests/lab/recordings/{name}/gateway.pcap.gz"
    return captured(io.BufferedReader(io.BytesIO(path.read_bytes())))


@functools.cache
def recorded(name):
    return Datagrams.join([each.datagrams for each in captures_of(name)], "offset")


def simulated(seed, **troubles):
    people = [Person(name, CAMERA, **troubles) for name in "abc"]
    return Meeting(Room(people, 20, sfu=SFUS[seed % len(SFUS)], seed=seed)).capture().datagrams(96)


def stepped(rows, after_seconds, seconds):
    return replace(rows, time=rows.time + seconds * (rows.time > rows.time[0] + after_seconds))


def mended(rows, size=100_000):
    steps = ForwardSteps()
    parts = [rows.select(slice(at, at + size)) for at in range(0, len(rows), size)]
    return list(steps.mended(parts)), steps.seconds


@pytest.mark.parametrize("seconds", [0.3, 1, 2.5, 3600])
@pytest.mark.parametrize("seed", range(5))
def test_a_step_in_a_clean_call_hurts_nobody(seed, seconds):
    rows = simulated(seed) if seed else recorded("mute")
    parts, found = mended(stepped(rows, np.random.default_rng(seed).uniform(4, 12), seconds))
    assert found == pytest.approx(seconds, abs=0.02)
    assert sum(is_new for _, is_new in parts) == (seconds > 3)
    run = Replay.start()
    for datagrams, is_new in parts:
        (run.finish() if is_new else run).feed(datagrams)
    scores = [score for score in run.finish().scores if score.mos is not None]
    assert len(scores) >= 12
    assert not any(s.blame or s.video.frozen_seconds or s.outage_seconds for s in scores)


@pytest.mark.parametrize("size", [7, 500])
def test_nothing_depends_on_where_batches_are_cut(size):
    rows = stepped(stepped(recorded("mute"), 5, 0.4), 11, 1)
    whole, cut = (np.concatenate([p.time for p, _ in mended(rows, n)[0]]) for n in (10**6, size))
    assert np.array_equal(whole, cut)
    assert np.abs(whole - recorded("mute").time).max() < 0.03


@pytest.mark.parametrize("seconds", [0.3, 1, 5])
@pytest.mark.parametrize("kind", ["stall", "outage"])
def test_a_real_silence_of_all_traffic_stays(kind, seconds):
    rows = simulated(1)
    during = (rows.time > T0 + 8) & (rows.time < T0 + 8 + seconds)
    if kind == "stall":
        rows = replace(rows, time=np.where(during, T0 + 8 + seconds, rows.time))
    assert mended(rows if kind == "stall" else rows.select(~during))[1] == 0


def test_hurt_calls_have_no_step():
    stalls = [Trouble(stall_seconds=(0.2, 0.8))]
    assert mended(simulated(2, uplink=stalls, downlink=stalls))[1] == 0
    for name in ("blackout-up", "stalls-down", "bursts-down"):
        captures = captures_of(name)
        assert list(captures) and captures.warnings == []


def test_one_sender_that_falls_behind_is_no_step():
    rows = batch(sorted(video(12).rtp() + audio(12).rtp()))
    assert mended(stepped(rows, 6, 1))[1] == 0
