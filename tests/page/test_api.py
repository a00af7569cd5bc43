"""The parts of the scrape port that the page and the probes rest on."""

import json
import re

from qoemon import windows
from qoemon.export.board import Board
from qoemon.export.page import live_page
from qoemon.pictures import messages
from qoemon.scoring import causes
from qoemon.scoring.inputs import THE_NINE
from tests.support.daemon import fetch


def test_grades_are_counted_before_one_is_chosen(site):
    site.play(site.gateway(*"abc"), ("a", {"mos": 1.0}), ("b", {"mos": 2.0, "model": "emodel"}))
    answer = json.loads(fetch(site.url + "api/streams?grade=good&q=narx")[1])
    assert answer["grades"] == {"poor": 1, "fair": 0, "good": 1, "unscored": 0}
    assert (answer["total"], answer["matching"]) == (3, 1)
    assert fetch(site.url + "api/streams?grade=awful")[0] == 400


def test_a_dim_camera_is_not_poor_and_takes_no_hurt_streams_series(site):
    site.status.board = Board(1)
    gateway = site.gateway(*"abc")
    dim, spoilt = {"frame_mos": 1.2, "picture_loss": 0.2}, {"frame_mos": 2.2, "picture_loss": 2.0}
    site.play(gateway, ("a", dim), ("b", spoilt))
    answer = json.loads(fetch(site.url + "api/streams")[1])
    assert answer["grades"] == {"poor": 1, "fair": 0, "good": 2, "unscored": 0}
    assert site.status.board.exported().streams == [gateway.streams["b"]]


def test_a_daemon_that_cannot_listen_is_still_alive(site):
    site.status.health_problem = lambda: "not listening: capture"
    assert [fetch(f"{site.url}-/{probe}")[0] for probe in ("alive", "healthy")] == [200, 503]


def test_the_page_explains_every_phrase_and_feature():
    constants = [item for each in (messages.Status, causes, windows) for item in vars(each).items()]
    phrases = {str(v) for name, v in constants if name.isupper() and isinstance(v, str)}
    explained = set(re.findall(r'^  "?([\w -]+)"?:', live_page(), re.MULTILINE))
    assert len(phrases) > 20
    assert {*phrases, *THE_NINE} - explained == {"scored"}
