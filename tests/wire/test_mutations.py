"""Seeded mutations of well-formed input: parsers may refuse it, and nothing else."""

import random

import pytest

from tests.support.fuzz_targets import TARGETS

SLOW = ("browser", "capture", "frames", "janus", "mediasoup", "rtcstats_socket", "sip", "video")


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 2, 5, 1 + len(data) // 100])):
        at = rng.randrange(len(data))
        data[at] = rng.choice([0, 255, data[at] ^ 1 << rng.randrange(8), rng.randrange(256)])
    return bytes(data[: rng.choice([len(data)] * 3 + [rng.randrange(len(data))])])


@pytest.mark.parametrize("name", TARGETS)
def test_no_mutation_crashes(name):
    target, seeds = TARGETS[name]
    rng = random.Random(name)
    for _ in range(500 if name in SLOW else 5000):
        target(mutated(rng.choice(seeds), rng))
