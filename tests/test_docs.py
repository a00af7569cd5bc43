"""The docs name all that a user can meet. `python -m tests.test_docs` writes their tables."""

import re

import click
import pytest

from qoemon.cli import root
from qoemon.config import Settings
from qoemon.counters import Counters
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.prometheus import Scrape
from qoemon.export.status import Status
from qoemon.notices import Notices
from tests.support.doc_tables import with_current_tables
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]
ALL_TEXT = "".join(page.read_text() for page in PAGES)


def code_words(page):
    return set(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))


def test_every_setting():
    assert Settings.model_fields.keys() - code_words("configuration.md") == set()


def test_every_metric_and_no_other():
    text = Scrape(Status(Board(1), Fleet(["udp"]), Counters(), Notices())).text().decode()
    served = set(re.findall(r"^# TYPE (qoemon_\w+)", text, re.MULTILINE))
    assert served == set(re.findall(r"`(qoemon_\w+)", (ROOT / "docs/metrics.md").read_text()))


def test_the_tables_are_current():
    stale = [page.name for page in PAGES if (text := page.read_text()) != with_current_tables(text)]
    assert stale == [], "run python -m tests.test_docs"


def test_every_reason_for_a_reject_or_a_drop():
    source = "".join(path.read_text() for path in ROOT.glob("qoemon/**/*.py"))
    reasons = set(re.findall(r'(?:rejects\[|drops\[|Rejected\()"(\w+)"', source))
    assert len(reasons) > 25
    assert {reason for reason in reasons if f"`{reason}`" not in ALL_TEXT} == set()


def test_every_command():
    commands = root.list_commands(click.Context(root))
    assert [name for name in commands if f"qoemon {name}" not in ALL_TEXT] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{target}#{anchor}"


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_current_tables(page.read_text()))
