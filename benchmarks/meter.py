"""What a process has used, and the two versions of qoemon that are compared."""

import functools
import io
import os
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.rows import ROOT
from tests.support.daemon import QOEMON

_RELEASE_COMMIT = "7c3cee2"


@functools.cache
def released():
    """What to put before a Python command so that it imports qoemon 0.2.0."""
    folder = ROOT / "build" / "qoemon-0.2.0"
    if not folder.exists():
        line = ["git", "-C", ROOT, "archive", _RELEASE_COMMIT, "qoemon", "models", "native_build"]
        with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(line))) as archive:
            archive.extractall(folder)
    subprocess.run([QOEMON[0], folder / "native_build/compile.py"], check=True)
    # Both have their bytecode, as after an install.
    subprocess.run([QOEMON[0], "-m", "compileall", "-q", folder, ROOT / "qoemon"], check=True)
    return "env", f"PYTHONPATH={folder}", "PYTHONSAFEPATH=1"


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def cost(*command, runs=1):
    """CPU time and peak memory of the cheapest run."""
    return min(_cost(command) for _ in range(runs))


def _cost(command):
    # A child's peak memory counts from its parent's, so GNU time, which is small, stands between.
    with tempfile.TemporaryFile("w+") as output:
        line = ["time", "-f", "%U %S %M", *map(str, command)]
        done = subprocess.run(line, stdout=output, stderr=subprocess.PIPE, text=True)
        assert done.returncode == 0, done.stderr
        user, system, kilobytes = map(float, done.stderr.split()[-3:])
        output.seek(0)
        return Cost(user + system, kilobytes / 1000, output.read())


def tshark_cost(path):
    found = cost("tshark", "-r", path, "--enable-heuristic", "rtp_udp", "-qz", "rtp,streams")
    assert " 0x" in found.output, "tshark lists no SSRC"
    return found


def scored_streams(analysis):
    """The lines of `qoemon analyze`'s table that have a score."""
    return len(re.findall(r"(?m)^[0-9a-f]{10}\s+\d+\s+\d\.\d\d", analysis.output))


def all_scored(scored, streams):
    """Too many is as wrong as too few."""
    return abs(scored - streams) <= 0.01 * streams


def _family(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(each) for path in lists for each in path.read_text().split()]
    return [pid, *(each for child in children for each in _family(child))]


def cpu_seconds(pid, alone=False):
    """Unless `alone`, with that of all the processes below it, running or ended."""
    pids = [pid] if alone else _family(pid)
    stats = (Path(f"/proc/{each}/stat").read_text().rpartition(")")[2] for each in pids)
    return sum(int(n) for stat in stats for n in stat.split()[11:15]) / os.sysconf("SC_CLK_TCK")


def main_thread_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def peak_megabytes(pid):
    """Its own peak, and what each process below it adds. Libraries that they share count once."""

    def kilobytes(process, file, name):
        return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{process}/{file}").read_text())[1])

    total = kilobytes(pid, "status", "VmHWM")
    for child in _family(pid)[1:]:
        shared = kilobytes(child, "smaps_rollup", "Shared_Clean")
        total += kilobytes(child, "status", "VmHWM") - shared
    return total / 1000
