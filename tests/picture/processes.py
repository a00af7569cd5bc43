"""Finds the decoder processes that a test has caused."""

import os
from pathlib import Path


def decoders(parent: int | None = None) -> list[int]:
    tasks = Path(f"/proc/{parent or os.getpid()}/task").glob("*/children")
    children = [int(pid) for task in tasks for pid in task.read_text().split()]
    return [
        pid for pid in children if b"pictures.worker" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]
