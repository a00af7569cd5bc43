"""Real calls, recorded with `python -m lab record`, against what their browsers got."""

import functools
from pathlib import Path

import pytest

from lab import report, verdicts
from lab.estimates import Run
from lab.truth import Recording, places

RECORDINGS = {each.name: each for each in places(Path(__file__).with_name("recordings"))}

KNOWN_MISSES = {
    "mediamtx-screen": {"client": "calm", "joined": "calm"},
    "mediasoup-loss-up": {"capture": "frames frozen windows", "events": "poor"},
    "mediasoup-queue-down": {"capture": "audio"},
    "mediasoup-room-viewer": {"capture": "frames"},
}
"""The targets that each way in misses. A miss that is mended must be taken out."""


@functools.cache
def recording(name):
    return Recording(RECORDINGS[name])


def missed(run):
    """Without packets, a freeze or a culprit is often not known. Such ways need only not err."""
    has_packets = run.way in ("capture", "joined")
    targets = [each for each in verdicts.TARGETS if has_packets or each.least_share == 1]
    results = {target: list(target.results(run)) for target in targets}
    assert any(results.values())
    print(*(line for each in results.items() for line in report.misses(*each)), sep="\n")
    return {target.name for target, found in results.items() if target.is_missed(found)}


@pytest.mark.parametrize("name", RECORDINGS)
def test_every_target_holds_but_for_the_known_misses(name):
    assert not recording(name).flaw
    found = {way: missed(Run(recording(name), way)) for way in recording(name).files}
    misses = {way: " ".join(sorted(each)) for way, each in found.items() if each}
    assert misses == KNOWN_MISSES.get(name, {})


def test_a_freeze_is_placed_where_it_happened_and_not_where_the_browser_booked_it():
    (start, end), got = recording("blackout-up").outage, recording("blackout-up").paths[0]
    assert got.frozen_seconds(start + 1, end) == pytest.approx(end - start - 1, abs=0.1)
    assert got.frozen_seconds(got.span[0], start - 1) == 0


def altered(name, **fields):
    """The run of a monitor that gives those fields in every window."""
    run = Run(recording(name), "capture")
    assert run.ends
    run.windows = [window | fields for window in run.windows]
    return run


def test_a_monitor_that_sees_nothing_wrong_misses_the_targets():
    video, audio = {"frozen_seconds": 0, "shown_frame_rate": 15}, {"concealed_ratio": 0}
    blind = altered("blackout-up", mos=4.5, reason="", blame=None, video=video, audio=audio)
    assert missed(blind) >= {"outage", "frozen", "frames", "audio", "culprit", "windows"}


@pytest.mark.parametrize("blame", ["receiver", "gateway"])
def test_a_monitor_that_blames_the_wrong_side_misses_the_targets(blame):
    assert missed(altered("blackout-up", blame=blame)) >= {"innocent", "culprit"}
    assert missed(altered("mute", blame=blame)) >= {"calm"}


@pytest.mark.parametrize(
    ("change", "flaw"), [({"longest_lag_seconds": 0.5}, "short of CPU"), ({"steps": []}, "froze")]
)
def test_a_recording_whose_harm_is_not_in_its_schedule_is_not_judged(change, flaw):
    spoilt = Recording(RECORDINGS["blackout-up"])
    spoilt.schedule |= change
    assert flaw in spoilt.flaw
