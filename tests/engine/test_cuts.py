"""No result depends on where batches were cut, or on which source was read first."""

import random

import numpy as np
import pytest

from qoemon.export.records import records
from qoemon.inputs import Traffic
from qoemon.simulate import SFUS, Camera, Meeting, Person, Room, Trouble
from tests.support import packets
from tests.support.calls import CAPTURE, Replay, audio, batch, in_order, traffic, video


def hurt_room(seed):
    people = [
        Person("Ann", Camera(300_000, layers=3)),
        Person("Ben", Camera(200_000), uplink=[Trouble(6, 12, 0.1, stall_seconds=(0.2, 0.6))]),
        Person("Cy", Camera(200_000), downlink=[Trouble(4, 9, 0.05), Trouble(13, 17, 1)], joins=2),
    ]
    room = Room(people, 22, sfu=SFUS[seed % len(SFUS)], encrypted=seed % 3 > 0, seed=seed)
    return Meeting(room).capture().datagrams(128)


def call_with_reports(seed):
    """Loss both before and after the point of capture, which only their order tells apart."""
    before = video(22).losing(0.02, seed=seed)
    after = before.losing(0.02, seed=seed + 100)
    sound = traffic("both", audio(22).losing(0.03, seed=seed))
    by_hep = [
        d._replace(payload=packets.hep(d.source, d.destination, d.payload, d.time))
        for d in audio(22, ssrc=9).rtcp(interval=2)
    ]
    seen = before.rtp(), before.retransmissions()[::2], after.rtcp(interval=1)
    return batch(in_order(*seen, sound, by_hep))


def output(batches):
    """Each batch is the rows to take, and the time to advance to after."""
    engine, updates = Replay.start().engine, []

    def keep(found):
        for update in found:
            updates.extend(records(update.windows, True) if update.windows else ())
            updates.extend(stream.id for stream in update.ended)

    for datagrams, now in batches:
        engine.take(Traffic(CAPTURE, datagrams))
        keep(engine.advance(now))
    keep(engine.finish())
    return updates


@pytest.mark.parametrize("make", [hurt_room, call_with_reports])
@pytest.mark.parametrize("seed", range(4))
def test_any_cut_into_batches_gives_the_same_output(make, seed):
    rng, whole = random.Random(seed), make(seed)
    expected = output([(whole, 0)])
    assert len(expected) > 8
    batches, start = [], 0
    while start < len(whole):
        part = whole.select(slice(start, start := start + rng.choice([1, 2, 7, 60, 900])))
        batches.append((part, part.time[-1] - rng.choice([0, 0.2, 3])))
    assert output(batches) == expected


def test_two_interfaces_that_each_hand_over_their_own_batches_are_one_capture():
    whole = hurt_room(1)
    inbound = whole.destination_low == whole.destination_low[0]
    tenths, batches = np.floor(whole.time * 10), []
    for tenth in np.unique(tenths):
        for side in (~inbound, inbound):
            batches.append((whole.select(side & (tenths == tenth)), tenth / 10 - 0.2))
    assert output(batches) == output([(whole, 0)])
