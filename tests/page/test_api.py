"""The parts of the scrape port that the page and the probes rest on."""

import json
import re

import pytest

from qoemon.export.page import live_page
from qoemon.pictures import messages
from qoemon.scoring import score as causes
from qoemon.scoring import usable
from qoemon.scoring.features import FEATURE_NAMES
from qoemon.scoring.grades import grade
from qoemon.tracking import picture_feed, windows
from tests.page.scores import score
from tests.support.daemon import fetch


@pytest.mark.parametrize(
    ("scores", "word"),
    [
        ((2.49, 4.0), "poor"),
        ((4.0, 2.5), "fair"),
        ((None, 3.49), "fair"),
        ((3.5, None), "good"),
        ((None, None), "unscored"),
    ],
)
def test_the_lower_score_gives_the_grade(scores, word):
    assert grade(*scores) == word


def test_grades_are_counted_before_one_is_chosen(site):
    site.publish([score(1, 5, 1.0), score(2, 5, 2.0, "emodel"), score(3, 5)])
    answer = json.loads(fetch(site.url + "api/streams?grade=good&q=narx")[1])
    assert answer["grades"] == {"poor": 1, "fair": 0, "good": 1, "unscored": 0}
    assert (answer["total"], answer["matching"]) == (3, 1)
    assert fetch(site.url + "api/streams?grade=awful")[0] == 400


def test_a_daemon_that_cannot_listen_is_still_alive(site):
    site.status.health_problem = lambda: "not listening: capture"
    assert [fetch(f"{site.url}-/{probe}")[0] for probe in ("alive", "healthy")] == [200, 503]


def test_the_page_explains_every_phrase_and_feature():
    constants = [*vars(messages.Status).items()]
    constants += [item for m in (causes, usable, windows, picture_feed) for item in vars(m).items()]
    phrases = {str(v) for name, v in constants if name.isupper() and isinstance(v, str)}
    explained = set(re.findall(r'^  "?([\w ]+)"?:', live_page(), re.MULTILINE))
    assert len(phrases) > 20
    assert {*phrases, *FEATURE_NAMES} - explained == {"scored"}
