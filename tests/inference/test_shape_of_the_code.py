"""What lets a newcomer find a rule, and trust its numbers."""

import ast
import graphlib
import re
from itertools import pairwise

import pytest

from qoemon.findings import RULES
from tests.support.daemon import qoemon
from tests.support.needs import ROOT, shared

DETECTORS = sorted((ROOT / "qoemon/inference").glob("*.py"))


SOURCE = re.compile(
    r"RFC \d+|\w\.(cc|h|c|kt|conf)\b|the Janus calls|(?i:bounds? on|follows from|odds of)"
)


def numbers_in(node):
    """But for those that need no name, and the length of an enumeration."""
    if isinstance(node, ast.Assign) and ast.unparse(node.value).startswith("range("):
        return set()
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {each for each in constants if type(each) in (int, float)}


def faults(text, recordings):
    body = ast.parse(text).body
    for node, following in pairwise([*body, None]):
        if not isinstance(node, ast.Assign):
            if unnamed := numbers_in(node) - {0, 1, 2}:
                yield f"line {node.lineno}: {unnamed} has no name"
        elif numbers_in(node) and not ast.unparse(node.value).endswith(" + 1"):
            note = following.value.value if isinstance(following, ast.Expr) else ""
            note = " ".join(note.split())
            is_recorded = recordings & set(re.findall("`(.+?)`", note))
            if "ssume" in note or not (SOURCE.search(note) or is_recorded):
                yield f"line {node.lineno}: no source"


@pytest.mark.parametrize("path", DETECTORS, ids=lambda path: path.name)
def test_each_number_has_a_name_and_a_source(path):
    folders = [ROOT / "tests/lab/recordings", *map(shared, ("calls", "rooms", "mediasoup"))]
    recordings = {each.name for folder in folders for each in folder.iterdir()}
    assert list(faults(path.read_text(), recordings)) == []


@pytest.mark.parametrize(
    "text",
    [
        "LIMIT = 3",
        'LIMIT = 3\n"""Long enough."""',
        'LIMIT = 3\n"""As in `no-such-call`."""',
        'LIMIT = 3\n"""Assumed, though RFC 3550 says otherwise."""',
        "def late(seconds): return seconds > 3",
    ],
)
def test_a_number_without_one_is_refused(text):
    assert list(faults(text, {"mute"}))
    assert not list(faults('LIMIT = 3\n"""As in `mute`."""', {"mute"}))


def test_the_ledger_has_no_import_circle_and_knows_no_rule():
    needs = {
        f"qoemon.ledger.{path.stem}": {
            node.module
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom)
        }
        for path in (ROOT / "qoemon/ledger").glob("*.py")
    }
    order = list(graphlib.TopologicalSorter(needs).static_order())
    above = re.compile("findings|inference|rooms")
    assert [each for each in order if above.search(each)] == []


def test_each_rule_is_listed_with_the_lines_that_apply_it_and_what_fires_it():
    recording = ROOT / "tests/lab/recordings/blackout-up"
    text = qoemon("rules", recording).stdout
    entries = dict(zip(RULES, text.split("\n  applied at: ")[1:], strict=True))
    for name, entry in entries.items():
        for place in entry.partition("\n")[0].split(", "):
            path, _, line = place.partition(":")
            assert name.upper() in (ROOT / path).read_text().splitlines()[int(line) - 1]
    assert "gateway.pcap.gz" in entries["sequence_jump"].splitlines()[1]
    assert "none of these" in entries["never_came"].splitlines()[1]
