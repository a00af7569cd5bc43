"""The daemon with no calls."""

from benchmarks import live
from benchmarks.meter import cpu_seconds, peak_megabytes
from benchmarks.rows import Row


def rows(scale):
    found = []
    for old in (False, True):
        with live.daemon(old=old) as daemon:
            assert daemon.get("/-/ready")[0] == daemon.get("/metrics")[0] == 200
            found.append((cpu_seconds(daemon.process.pid), peak_megabytes(daemon.process.pid)))
    ours, theirs = (f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in found)
    yield Row("Starting, and idle", ours, f"0.2.0: {theirs}", "150 MB", found[0][1] <= 150)
