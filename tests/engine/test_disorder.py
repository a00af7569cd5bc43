"""Whatever traffic does, the engine goes on, its figures make sense, and it lets go of all."""

import random
import struct
from dataclasses import replace

import numpy as np
import pytest

from qoemon.inputs import GatewayHosts, Missed
from qoemon.wire.datagrams import host_number
from tests.support import packets
from tests.support.calls import CAPTURE, MIRROR, T0, Replay, batch, played
from tests.support.fuzz_targets import check
from tests.support.packets import Datagram

HOSTS = [f"192.0.2.{number}" for number in range(1, 5)]


class Sender:
    """Few SSRCs and addresses, so that they often collide."""

    def __init__(self, rng):
        self.rng, self.ends = rng, [self.end(rng), self.end(rng)]
        self.ssrc, self.video, self.type = (
            rng.randint(1, 6),
            rng.random() < 0.6,
            rng.choice([0, 96, 97]),
        )
        self.sequence, self.ticks, self.quiet_until = rng.getrandbits(16), 0, 0

    @staticmethod
    def end(rng):
        return rng.choice(HOSTS), rng.choice([5000, 5001])

    def send(self, time, size):
        rng = self.rng
        if rng.random() < 0.004:
            self.ends[rng.randrange(2)] = self.end(rng)
        if rng.random() < 0.004:
            self.quiet_until = time + rng.choice([1, 4, 20])
        self.sequence += rng.choices([1, 2, 0, -3, 40, 20_000], [200, 8, 2, 2, 1, 0.2])[0]
        self.ticks += rng.choices([3600 if self.video else 1920, 0, 2**31], [200, 20, 0.2])[0]
        rtp = packets.rtp(self.ssrc, self.sequence, self.ticks, bytes(size), self.type, self.video)
        found = [Datagram(time, *self.ends, rtp)] * (time > self.quiet_until)
        if rng.random() < 0.1:
            ends = self.ends[:: rng.choice([1, -1])]
            found.append(Datagram(time, *ends, rng.choice(self.feedback(time))))
        return found

    def feedback(self, time):
        rng, reporter = self.rng, self.rng.randint(1, 8)
        block = packets.block(self.ssrc, self.sequence, rng.choice([0, 5, -1, self.sequence // 9]))
        report, name = packets.receiver_report(reporter, block), rng.choice("ab")
        plain = [
            report + packets.sdes(reporter, name),
            packets.sender_report(self.ssrc, time, self.ticks, self.sequence, 99 * self.sequence)
            + packets.sdes(self.ssrc, name),
            packets.receiver_report(reporter),
            packets.nack(reporter, self.ssrc, self.sequence, rng.getrandbits(16)),
            packets.pli(reporter, self.ssrc),
            packets.rtcp(205, 15, bytes(24)),
        ]
        stun = struct.pack(">HHI12xHH4s", rng.choice([1, 257]), 8, 0x2112A442, 6, 3, b"a:b")
        rare = [packets.bye(self.ssrc), b"\x15\xfe\xfd\0\1\0"] * (rng.random() < 0.05)
        return [*plain, *plain, *(packets.srtcp(each, rng) for each in plain), stun, *rare]


@pytest.mark.parametrize("seed", range(30))
def test_a_jumble_of_colliding_tracks(seed):
    rng = random.Random(seed)
    senders, run = [Sender(rng) for _ in range(8)], Replay.start(max_streams=rng.choice([2, 100]))
    for second in range(50):
        sent = []
        for time in (T0 + second + np.arange(25) / 25).tolist():
            size = rng.randint(1, 300)
            sent += [each for sender in senders for each in sender.send(time, size)]
        rows = batch(sent)
        rows = replace(rows, outgoing=np.array([rng.randint(-1, 1) for _ in sent]))
        if rng.random() < 0.05:
            hosts = frozenset([host_number(rng.choice(HOSTS))])
            run.engine.take(rng.choice([GatewayHosts(time, hosts), Missed(time, "capture", time)]))
        check(played(run.engine, rows, MIRROR if seed % 4 == 0 else CAPTURE))
    check(run.engine.finish())
    registry = run.engine._tracker.registry
    assert (registry.count, any(registry.transports)) == (0, False)
    assert all(host.is_gateway for host in registry.hosts.values())
