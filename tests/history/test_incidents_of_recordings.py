"""The incidents of real calls, with all their files, against what was done to each."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from lab.truth import Recording, places
from qoemon.cli import root
from qoemon.scoring.grades import GOOD_FROM
from tests.support import needs

START_SECONDS, END_SECONDS = 6, 8
SIP_GATEWAY = "10.88.0.1"
KNOWN_MISSES = {
    # Its two faults come at different times, and its schedule has only one span that holds both.
    "sip/xcode-three-calls": "end start",
    # The browser counts the change from camera to screen as a freeze, and reports a long delay.
    "recordings/mediamtx-screen": "count",
}
"""What is wrong with a recording's incidents. A miss that is mended must be taken out."""


def calls_of(recording):
    return analyzed(recording.files.get("joined") or recording.files["capture"])


def analyzed(files):
    command = ["analyze", "--calls", "--json", "--no-pictures", *map(str, files)]
    done = CliRunner().invoke(root, command, catch_exceptions=False)
    return [json.loads(line) for line in done.stdout.splitlines()]


def misses(recording, calls):
    schedule, found = recording.schedule, set()
    incidents = [incident for call in calls for incident in call["incidents"]]
    for call in calls:
        names = [each["name"] for each in call["participants"]]
        found |= (
            {"the gateway is a person"} if schedule.get("gateway", SIP_GATEWAY) in names else set()
        )
        for incident in call["incidents"]:
            assert incident["lowest_mos"] >= call["lowest_mos"]
            hurt = [each for each in call["participants"] if each["id"] in incident["hurt"]]
            assert len({each["lowest_mos"] >= GOOD_FROM for each in hurt}) <= 1, call["verdict"]
    culprits = [each["culprit"] or each["blame"] for each in incidents]
    if len(culprits) != len(recording.culprits):
        return found | {"count"}
    if not all(any(name in said for said in culprits) for name in recording.culprits):
        found.add("culprit")
    for incident in incidents:
        if abs(incident["start"] - schedule["impaired_from"]) > START_SECONDS:
            found.add("start")
        if abs(incident["end"] - schedule["impaired_to"]) > END_SECONDS:
            found.add("end")
    return found


@pytest.mark.parametrize("folder", ["lab", "calls", "rooms", "mediasoup", "sip"])
def test_one_incident_for_each_troubled_link_at_its_time_and_none_in_calm_calls(folder):
    of_the_lab = Path(__file__).parents[1] / "lab" / "recordings"
    recordings = [
        Recording(it) for it in places(of_the_lab if folder == "lab" else needs.shared(folder))
    ]
    found = {each.name: " ".join(sorted(misses(each, calls_of(each)))) for each in recordings}
    assert len(found) >= 3
    assert {name: it for name, it in found.items() if it} == {
        name: it for name, it in KNOWN_MISSES.items() if name in found
    }


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("g711-oneway", "one way", "1010 had an outage and got nothing from Phone 9 (1009)"),
        ("g711-deaf", "one way", "1006's downlink was at fault"),
        ("g711-nomedia", "no media", "no media flowed either way"),
        ("fail-404", "failed", "to 1999 failed with 404 Not Found"),
    ],
)
def test_a_sip_call_that_did_not_work_says_how(name, outcome, words):
    (call,) = analyzed([needs.shared(f"sip/{name}.wire.pcap.gz")])
    assert call["outcome"] == outcome and words in call["verdict"]
    assert [line["about"] for line in call["verdict_lines"]].count("try") == 1
    assert "browser" not in call["verdict"]


@pytest.mark.parametrize("name", ["downloss5-defaults", "room-cy-downlink"])
def test_loss_that_the_gateway_passes_on_to_senders_is_no_second_incident(name):
    recording = Recording(needs.shared(f"mediasoup/{name}"))
    assert not misses(recording, analyzed(recording.files["joined"] + recording.files["script"]))
