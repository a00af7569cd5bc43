"""`qoemon analyze` beside tshark, on 200 calls captured with a snap length of 96."""

import itertools
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.traffic import FRAME, second_of_calls
from qoemon.text import table
from tests.support.daemon import QOEMON

CALLS = 200
_RECORD = np.dtype([("header", "<u4", 4), ("frame", FRAME)])


def write_capture(path, packets):
    rng = np.random.default_rng(1)
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, FRAME.itemsize, 1))
        for second in itertools.count():
            offset, frames, sizes = second_of_calls(CALLS, second, rng)
            records = np.zeros(len(frames), _RECORD)
            fields = (1_800_000_000 + second, offset * 1e6, FRAME.itemsize, sizes)
            records["header"], records["frame"] = np.stack(np.broadcast_arrays(*fields), 1), frames
            file.write(records[:packets].tobytes())
            if (packets := packets - len(records)) <= 0:
                return


def cost(command, mark, expected):
    """CPU seconds and peak MB, after checking that the program found every stream."""
    # A child's peak memory counts from its parent's, so GNU time, which is small, stands between.
    line = ["time", "-f", "%U %S %M", *map(str, command)]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert done.stdout.count(mark) == expected, done.stdout[:2000]
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return user + system, kilobytes / 1000


def main():
    rows = [("packets", "qoemon CPU s", "MB", "tshark CPU s", "MB", "times less CPU")]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calls.pcap")
        for packets, runs in ((1_000_000, 3), (10_000_000, 1)):
            write_capture(path, packets)
            tshark = [
                "tshark",
                "-r",
                path,
                "--enable-heuristic",
                "rtp_udp",
                "-q",
                "-z",
                "rtp,streams",
            ]
            ours = min(cost([*QOEMON, "analyze", path], " > ", CALLS) for _ in range(runs))
            theirs = min(cost(tshark, "RTPType", 2 * CALLS) for _ in range(runs))
            figures = (text for cpu, mb in (ours, theirs) for text in (f"{cpu:.2f}", f"{mb:.0f}"))
            rows.append((f"{packets:,}", *figures, f"{theirs[0] / ours[0]:.1f}"))
    print(table(rows))
