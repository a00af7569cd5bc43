"""The daemon with no calls, scraped every 5 s, beside an interpreter that only imports."""

import subprocess
import sys
import time

from benchmarks.meter import cpu_seconds, peak_megabytes
from tests.support.daemon import running

SECONDS = 30


def main():
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", "import aiohttp.web, onnxruntime, pydantic_settings"])
    print(f"importing aiohttp, onnxruntime and pydantic alone: {time.monotonic() - began:.2f} s")
    began = time.monotonic()
    with running() as daemon:
        assert daemon.get("/-/ready")[0] == 200
        ready, before = time.monotonic() - began, cpu_seconds(daemon.process.pid)
        for _ in range(SECONDS // 5):
            time.sleep(5)
            daemon.get("/metrics")
        share = (cpu_seconds(daemon.process.pid) - before) / SECONDS
        megabytes = peak_megabytes(daemon.process.pid)
    print(f"qoemon: ready in {ready:.2f} s, then {share:.2%} of a core and {megabytes:.0f} MB")
