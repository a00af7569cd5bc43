"""Floods, qoemon's own drops, and clocks that misbehave."""

import gc
import io
import itertools
import random
import sys

import numpy as np
import pytest

from qoemon.inputs import Missed, Stalled, Traffic
from qoemon.wire.datagrams import Datagrams, Flow
from tests.support import packets
from tests.support.calls import (
    MIRROR,
    T0,
    Replay,
    audio,
    captured,
    in_order,
    replay,
    traffic,
    video,
)


def objects():
    """Compiled ones too, which the garbage collector does not see."""
    gc.collect()
    return sys.getallocatedblocks()


def read(content):
    run = Replay.start()
    for datagrams, clock_stepped_back in captured(io.BufferedReader(io.BytesIO(content))):
        (run.finish() if clock_stepped_back else run).feed(datagrams)
    return run.finish()


def of_payloads(time, payloads):
    return Datagrams.of(np.full(len(payloads), time), payloads, [Flow()], [0] * len(payloads))


FLOODS = {
    "rtp": lambda ssrc: packets.rtp(ssrc, 1, 1),
    "reports": lambda ssrc: packets.receiver_report(
        1, *(packets.block(ssrc + n, 1) for n in range(25))
    ),
    "junk": lambda ssrc: random.Random(ssrc).randbytes(60),
}


@pytest.mark.parametrize(
    ("flood", "datagrams", "ssrcs_each"),
    [("rtp", 500_000, 1), ("reports", 20_000, 25), ("junk", 50_000, 1)],
)
def test_a_flood_of_fresh_ssrcs_leaves_memory_bounded_and_calls_tracked(
    flood, datagrams, ssrcs_each
):
    call = traffic("both", video(30), audio(30))
    run, ssrcs, sizes = Replay.start(max_streams=1000), itertools.count(1 << 20, ssrcs_each), []
    for second in range(30):
        run.feed([d for d in call if int(d.time - T0) == second], MIRROR)
        if 5 <= second < 25:
            payloads = [FLOODS[flood](next(ssrcs)) for _ in range(datagrams // 20)]
            run.feed(of_payloads(T0 + second + 0.999, payloads), MIRROR)
            del payloads
        if second in (3, 14, 24):
            sizes.append(objects())
    assert max(sizes) - sizes[0] < 150_000  # 20 or so for each of 4,000 tracks
    assert len(run.finish().streams) == 1
    assert run.mos == pytest.approx(replay(call, MIRROR).mos, abs=0.01)


def test_streams_past_the_cap_are_counted_and_the_established_stay():
    tracks = [
        audio(50 if number < 3 else 10, start=number, ssrc=number + 1, cname=None)
        for number in range(12)
    ]
    run = replay(traffic("both", *tracks), MIRROR, max_streams=3)
    assert sorted(stream[0].audio.ssrc for stream in run.streams) == [1, 2, 3]
    assert run.counters.drops["too_many_streams"] > 0


def test_a_day_of_calls_ends_with_flat_memory():
    run, sizes, scored = Replay.start(), [], 0
    rounds, calls_a_round = 240, 139
    for number in range(rounds):
        ssrcs = range(1 + number * calls_a_round, 1 + (number + 1) * calls_a_round)
        for step in range(2):
            payloads = [
                packets.receiver_report(s, packets.block(s << 8, 500 * step)) for s in ssrcs
            ]
            payloads += [packets.bye(ssrc << 8) for ssrc in ssrcs if step and ssrc % 2]
            run.engine.take(Traffic(MIRROR, of_payloads(T0 + 360 * number + 5 * step, payloads)))
        for update in run.engine.advance(T0 + 360 * number + 100):
            scored += np.count_nonzero(update.windows["mos"] > 0) if update.windows else 0
        if number in (rounds // 3, rounds - 1):
            sizes.append(objects())
    assert scored == rounds * calls_a_round
    assert sizes[1] - sizes[0] < 1000


def test_rtp_calls_that_come_and_go_leave_nothing_behind():
    run, sizes, ended = Replay.start(), [], 0
    for number in range(60):
        track = video(8, start=30 * number, ssrc=number + 1, port=5000 + number).losing(0.03)
        run.feed(in_order(traffic("both", track), track.retransmissions()))
        ended += len(run.take(run.engine.advance(T0 + 30 * number + 29.9)).ended)
        run.scores, run.ended = [], []
        sizes += [objects()] if number in (19, 59) else []
    assert ended == 60
    assert sizes[1] - sizes[0] < 400  # the interpreter's caches; a call has 40 objects


def with_a_hole(evidence, ratio=1.0):
    call = traffic(evidence, video(40), audio(40))
    run = Replay.start().feed([d for d in call if d.time < T0 + 12])
    run.engine.take(Missed(T0 + 12, "capture", T0 + 13, ratio))
    return run.feed([d for d in call if d.time > T0 + 13]).finish()


@pytest.mark.parametrize("evidence", ["packets", "both", "reports"])
def test_qoemons_own_drops_withhold_the_score(evidence):
    run = with_a_hole(evidence)
    unscored = {s.end - T0: s.reason for s in run.scores if not s.mos and s.end <= T0 + 40}
    assert unscored == dict.fromkeys([15, 20, 25, 30, 35], "qoemon dropped input")
    assert min(run.mos) > 3.9
    assert run.lost("video") == 0


def test_reports_alone_count_on_through_a_few_drops():
    run = with_a_hole("reports", 0.01)
    assert len(run.mos) == len(replay(traffic("reports", video(40), audio(40))).mos)
    assert min(run.mos) > 3.9


def test_a_call_stays_one_through_a_long_hole_but_one_that_ended_in_it_ends():
    going, ending = video(80), video(20, ssrc=5, port=6000, hosts=("192.0.2.7", "192.0.2.8"))
    call, run = traffic("packets", going, ending), Replay.start()
    run.engine.take(Missed(T0 + 12, "capture", T0 + 42))
    run.feed([d for d in call if not T0 + 12 < d.time < T0 + 42])
    assert len(run.ended) == 1
    scored = [score for score in run.scores if score.mos and score.video.ssrc == going.ssrc]
    assert [score.end - T0 for score in scored] == [5, 10, 70, 75]
    assert len({score.call.number for score in scored}) == 1
    assert min(run.mos) > 3.9


@pytest.mark.parametrize("seconds", [9, 60])
def test_reports_held_up_by_a_stall_make_no_false_rate(seconds):
    reports, resumed = traffic("reports", video(100), audio(100)), T0 + 20 + seconds
    run = Replay.start().feed([d for d in reports if d.time < T0 + 20])
    run.engine.take(Stalled(T0 + 20, until=resumed + 1))
    later = [d._replace(time=max(d.time, resumed)) for d in reports if d.time >= T0 + 20]
    run.feed(later).finish()
    assert run.scores[-1].end >= T0 + 95
    assert min(run.mos) > 3.9


def shifted(datagrams, seconds, rows):
    chosen = set(range(len(datagrams))[rows])
    return [d._replace(time=d.time + seconds * (n in chosen)) for n, d in enumerate(datagrams)]


YEARS = 3 * 365 * 86_400


@pytest.mark.parametrize(
    ("seconds", "rows"),
    [
        (YEARS, slice(2500, None)),
        (-YEARS, slice(2500, None)),
        (-30, slice(2500, None)),
        (-0.7, slice(2500, None)),
        (3, slice(2500, None)),
        (YEARS, slice(2500, 2501)),
        (-YEARS, slice(100, None, 97)),
        (YEARS, slice(2500, 2503)),
        (0.02, slice(None, None, 3)),
    ],
)
@pytest.mark.parametrize("evidence", ["packets", "both"])
def test_capture_times_out_of_order_or_years_apart_make_no_false_drop(evidence, seconds, rows):
    run = read(packets.pcap(shifted(traffic(evidence, video(40), audio(40)), seconds, rows)))
    mos = run.mos
    assert len(run.streams) == 1
    assert len(mos) >= 7
    assert min(mos) > 3.9


def test_two_interfaces_with_different_clocks_are_each_read_in_order():
    first, second = audio(20).rtp(), audio(20, ssrc=5, port=6000).rtp()
    turns = [
        d for pair in zip(first, shifted(second, 5000, slice(None)), strict=True) for d in pair
    ]
    assert [mos > 4.3 for mos in read(packets.pcap(turns)).mos] == [True] * 8
