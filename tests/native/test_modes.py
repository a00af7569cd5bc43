"""Real recordings give the same windows whether qoemon is compiled or not."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import needs

RECORDINGS = needs.ROOT / "tests/lab/recordings"


def analyzed(paths, uncompiled):
    command = [sys.executable, "-m", "qoemon", "analyze", "--json", *paths]
    environment = os.environ | {"QOEMON_UNCOMPILED": str(int(uncompiled))}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "uncompiled" not in done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("recording", "files"),
    [
        ("bursts-down", "gateway.pcap.gz"),
        ("blackout-up", "gateway.pcap.gz"),
        ("blackout-up", "janus-events.jsonl.gz"),
        ("stalls-down", "*-stats.jsonl.gz"),
    ],
)
def test_both_modes_give_the_same_windows(recording, files):
    paths = sorted((RECORDINGS / recording).glob(files))
    compiled = analyzed(paths, uncompiled=False)
    assert len(compiled) > 5
    assert analyzed(paths, uncompiled=True) == compiled
