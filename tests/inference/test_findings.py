"""Findings account for a window's figures, and browsers can check them."""

import gzip
import json

import pytest

from lab.estimates import analyze
from qoemon.findings import RULES
from tests.support.daemon import qoemon
from tests.support.needs import ROOT

RECORDINGS = ROOT / "tests/lab/recordings"
WAYS = {"capture": "gateway.*", "events": "janus-*", "client": "*stats.*", "joined": "*.gz"}


def files(name, way):
    return sorted((RECORDINGS / name).glob(WAYS[way]))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["blackout-up", "bursts-down", "stalls-down"])
def test_damage_has_a_finding_and_a_finding_has_damage(name, way):
    for window in analyze(files(name, way)):
        kinds = {each["kind"] for each in window["findings"]}
        frozen = (window["video"] or {}).get("frozen_seconds") or 0
        assert ("outage" in kinds) == ((window["outage_seconds"] or 0) >= 0.05), window
        assert frozen < 0.1 or kinds & {"freeze", "outage"}, window
        assert frozen or "freeze" not in kinds, window
        assert set(window["rules"]) == {each["rule"] for each in window["findings"]}
        for each in window["findings"]:
            assert each["basis"] == RULES[each["rule"]].basis
            assert each["start"] < each["end"] <= window["time"]


def test_a_mute_is_no_damage():
    findings = [each for window in analyze(files("mute", "joined")) for each in window["findings"]]
    assert [each for each in findings if each["kind"] in ("freeze", "outage")] == []


def test_explain_gives_the_rule_and_its_evidence():
    text = qoemon("analyze", "--explain", *files("stalls-down", "capture")).stdout
    assert "feedback_paused (inferred): pauses in the viewer's feedback show" in text


def audited(*paths):
    lines = qoemon("audit", "--json", *paths).stdout.splitlines()
    return {each["rule"]: each for each in map(json.loads, lines)}


def test_browsers_confirm_the_stalls_that_a_capture_infers():
    found = audited(*files("stalls-down", "capture"), *files("stalls-down", "client"))
    assert found["feedback_paused"]["agreed"] >= 2
    assert found["feedback_paused"]["contradicted"] == found["none"]["missed"] == 0


def test_an_audit_shows_the_freezes_that_events_cannot_see():
    found = audited(*files("bursts-down", "events"), *files("bursts-down", "client"))
    assert found["none"]["missed"] >= 1


def test_a_browser_that_saw_nothing_contradicts_the_rule(tmp_path):
    (viewer,) = (RECORDINGS / "stalls-down").glob("sub-stats.*")
    samples = [json.loads(line) for line in gzip.decompress(viewer.read_bytes()).splitlines()]
    for report in (each for sample in samples for each in sample["stats"]):
        for field in {"freezeCount", "totalFreezesDuration", "concealedSamples"} & report.keys():
            report[field] = 0
    (calm := tmp_path / "calm.jsonl").write_text("\n".join(map(json.dumps, samples)))
    found = audited(*files("stalls-down", "capture"), calm)
    assert found["feedback_paused"]["contradicted"] >= 2


def test_an_audit_with_one_way_in_says_what_it_needs():
    done = qoemon("audit", *files("stalls-down", "capture"))
    assert (done.returncode, "nothing to compare" in done.stderr) == (1, True)
