"""What lets a newcomer find a rule, and trust its numbers."""

import ast
import graphlib
from itertools import pairwise

import pytest

from qoemon.findings import RULES
from tests.support.daemon import qoemon
from tests.support.needs import ROOT

DETECTORS = sorted((ROOT / "qoemon/inference").glob("*.py"))


@pytest.mark.parametrize("path", DETECTORS, ids=lambda path: path.name)
def test_each_number_has_a_name_and_a_source(path):
    body = ast.parse(path.read_text()).body
    for node, following in pairwise([*body, None]):
        numbers = {
            each.value
            for each in ast.walk(node)
            if isinstance(each, ast.Constant) and type(each.value) in (int, float)
        }
        if isinstance(node, ast.Assign):
            assert isinstance(following, ast.Expr), f"line {node.lineno} gives no source"
        else:
            assert numbers <= {0, 1, 2}, f"{ast.unparse(node)[:40]} has {numbers}"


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
    assert [each for each in order if "findings" in each or "inference" in each] == []


def test_each_rule_is_listed_with_the_lines_that_apply_it_and_what_fires_it():
    recording = ROOT / "tests/lab/recordings/blackout-up"
    text = qoemon("rules", recording).stdout
    entries = dict(zip(RULES, text.split("\n  applied at: ")[1:], strict=True))
    for name, entry in entries.items():
        for place in entry.partition("\n")[0].split(", "):
            path, _, line = place.partition(":")
            assert name.upper() in (ROOT / path).read_text().splitlines()[int(line) - 1]
    assert "gateway.pcap.gz" in entries["sequence_jump"].splitlines()[1]
    assert "none of these" in entries["large_nack"].splitlines()[1]
