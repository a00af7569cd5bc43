"""Finds the decoder processes that a test has caused."""

import os
import time
from pathlib import Path


def decoders(parent=None):
    tasks = Path(f"/proc/{parent or os.getpid()}/task").glob("*/children")
    children = [int(pid) for task in tasks for pid in task.read_text().split()]
    return [pid for pid in children if b"video.worker" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value
