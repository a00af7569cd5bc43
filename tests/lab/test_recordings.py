"""Real calls, recorded with `python -m lab record --seed 1`, against what their browsers got."""

import functools
from dataclasses import replace
from pathlib import Path

import pytest

from lab import report, verdicts
from lab.estimates import estimates
from lab.truth import Recording

RECORDINGS = Path(__file__).with_name("recordings")


@functools.cache
def judged(name, way):
    return estimates(Recording(RECORDINGS / name), way)


@pytest.mark.parametrize("way", ["capture", "events", "client", "joined"])
@pytest.mark.parametrize("name", sorted(each.name for each in RECORDINGS.iterdir()))
def test_every_target_holds(name, way):
    found = judged(name, way)
    lines = list(report.verdicts(found))
    print("\n".join([report.HEADING, *map(report.row, found), *lines]))
    assert any("held" in line for line in lines)
    assert not [line for line in lines if "MISSED" in line]


def test_a_freeze_is_placed_where_it_happened_and_not_where_the_browser_booked_it():
    recording = Recording(RECORDINGS / "blackout-up")
    (start, end), got = recording.outage, recording.paths[0]
    assert got.frozen_seconds(start + 1, end) == pytest.approx(end - start - 1, abs=0.1)
    assert got.frozen_seconds(got.span[0], start - 1) == 0


def test_a_monitor_that_sees_nothing_wrong_misses_the_targets():
    real = judged("blackout-up", "capture")[0]
    well = {
        "mos": 4.5,
        "reason": "no impairment",
        "video": {"frozen_seconds": 0, "shown_frame_rate": 15},
        "audio": {"concealed_ratio": 0},
    }
    blind = replace(real, windows=[window | well for window in real.windows])
    checks = (
        verdicts.outage_is_named,
        verdicts.frozen_agrees,
        verdicts.frames_agree,
        verdicts.concealed_agrees,
    )
    assert [check(blind) for check in checks] == [False] * 4
