"""Real calls, of which qoemon misses stretches as it does when its capture ring overflows."""

import gzip
import random
from pathlib import Path

import pytest

from qoemon.inputs import Missed
from qoemon.wire.datagrams import Datagrams
from tests.support.calls import Replay, captured

CAPTURES = sorted((Path(__file__).parents[1] / "lab" / "recordings").glob("*/gateway.pcap.gz"))


def scored(rows, holes):
    run, since = Replay.start(), 0
    for start, stop in holes:
        run.feed(rows.select((rows.time > since) & (rows.time <= start)))
        run.engine.take(Missed(start, "capture", stop))
        since = stop
    scores = run.feed(rows.select(rows.time > since)).finish().scores
    return {
        (each.end, each.direction, (each.video or each.audio).ssrc): each
        for each in scores
        if each.mos is not None
    }


def drawn_holes(began, seed):
    draw, holes = random.Random(seed), []
    time = began + draw.uniform(3, 22)
    until = time + draw.choice([1, 5, 15])
    while time < until:
        seconds = draw.choice([0.2, 1, 3])
        holes.append((time, time + seconds))
        time += 1.5 * seconds
    return holes


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: path.parent.name)
def test_missed_input_invents_no_harm(path):
    with gzip.open(path) as file:
        rows = Datagrams.join([each.copy() for each, _ in captured(file)], "offset")
    whole, compared = scored(rows, []), 0
    for seed in range(8):
        for key, window in scored(rows, drawn_holes(rows.time[0], seed)).items():
            # How fast a score climbs back depends on how much of the harm was seen.
            now, before = whole[key], whole.get((key[0] - 5, *key[1:]), whole[key])
            assert window.mos > min(now.mos, before.mos) - 0.3, (seed, key)
            assert window.blame in (None, "unknown", now.blame, before.blame), (seed, key)
            compared += 1
    assert compared >= 8
