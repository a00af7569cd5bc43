"""Reads runs of ring blocks from its input, as live capture does, and prints what that cost.

It runs under this qoemon and under 0.2.0.
"""

import json
import pickle
import sys
import time
from collections import Counter
from itertools import accumulate
from pathlib import Path

import numpy as np

from qoemon.allocator import tune_for_batches
from qoemon.counters import Counters
from qoemon.engine import Engine, Options
from qoemon.inputs import Origin, Traffic
from qoemon.scoring.scorer import Scorer
from qoemon.wire.datagrams import host_number
from qoemon.wire.dissect import Dissector
from qoemon.wire.records import Walk

_OPTIONS = {"max_streams": 200_000, "gateway_hosts": frozenset([host_number("10.0.0.1")])}


def reader():
    engine, dissector = Engine(Scorer(), Options(**_OPTIONS), Counters()), Dissector(True)

    def read(blocks, now):
        walk = Walk(np.concatenate([np.frombuffer(block, np.uint8) for block in blocks]))
        for start in (0, *accumulate(map(len, blocks[:-1]))):
            walk.ring_block(start)
        datagrams = dissector.datagrams(walk.frames())
        engine.take(Traffic(Origin("capture"), datagrams))
        found = [update.windows for update in engine.advance(now) if update.windows]
        return len(datagrams), [end for w in found for end in w["end"][w["mos"] > 0].tolist()]

    return read


def main(warm_until):
    read = reader()
    tune_for_batches()
    seconds, packets, scored = 0.0, 0, Counter()
    while run := pickle.load(sys.stdin.buffer):
        began = time.process_time()
        count, ends = read(*run)
        if run[1] > warm_until:
            seconds, packets = seconds + time.process_time() - began, packets + count
            scored.update(ends)
    status = Path("/proc/self/status").read_text().splitlines()
    kilobytes = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(json.dumps([1e9 * seconds / packets, kilobytes / 1000, min(scored.values(), default=0)]))


if __name__ == "__main__":
    main(float(sys.argv[1]))
