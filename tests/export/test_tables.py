"""The tables of docs/metrics.md. `python -m tests.export.test_tables` writes them again."""

import re

from qoemon.counters import Counters
from qoemon.export.board import Board
from qoemon.export.fields import FIELDS
from qoemon.export.fleet import COUNTERS, HISTOGRAMS, SUMS, Fleet
from qoemon.export.prometheus import OWN, STREAMS_MEANING, metrics_text
from qoemon.export.status import Status
from qoemon.notices import Notices
from tests.support.needs import ROOT

PAGE = ROOT / "docs/metrics.md"


def code(name, label=None):
    return f"`qoemon_{name}{{{label}}}`" if label else f"`qoemon_{name}`"


def field_rows():
    yield "JSON field", "meaning", "gauge", "sum"
    for field in FIELDS:
        gauge = code(f"stream_{field.gauge}") if field.gauge else "label" * field.label
        total = code(field.total, SUMS[field.total].label) if field.total else ""
        yield f"`{field.name.removesuffix('.*')}`", field.meaning, gauge, total


def fleet_rows():
    yield "name", "meaning"
    yield code("streams", "state"), STREAMS_MEANING
    for name, total in (HISTOGRAMS | COUNTERS).items():
        yield code(name, total.label), total.meaning


def own_rows():
    yield "name", "meaning"
    for name, own in OWN.items():
        yield code(name, own.label), own.meaning


def current(page):
    for name, rows in (("fields", field_rows), ("fleet", fleet_rows), ("own", own_rows)):
        head, *body = rows()
        lines = "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *body))
        page = re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\1{lines}", page)
    return page


def test_the_tables_are_current():
    assert PAGE.read_text() == current(PAGE.read_text())


def test_they_name_every_metric_and_no_other():
    text = metrics_text(Status(Board(1), Fleet(["udp"]), Counters(), Notices())).decode()
    served = set(re.findall(r"^# TYPE (qoemon_\w+)", text, re.MULTILINE))
    assert served == set(re.findall(r"`(qoemon_\w+)", PAGE.read_text()))


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text()))
