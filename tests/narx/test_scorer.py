"""Scores of made-up experience columns."""

import numpy as np
import pytest

from qoemon.scoring.causes import CAUSES
from qoemon.scoring.scorer import Scorer
from qoemon.training.narx.columns import experience
from qoemon.windows import Windows

SOUND_ALONE = {"video.present": False, "video.usable": False}


def window(scorer, number, given, count=1, fresh=False):
    place = {"row": np.arange(count), "end": np.full(count, 5.0 * (number + 1))}
    columns = experience(count, given) | place | {"fresh": np.full(count, fresh or number == 0)}
    windows = Windows([None] * count, columns)
    scorer.score(windows)
    return windows


def scored(*script):
    """Each column, over one stream's windows."""
    scorer = Scorer()
    found = [window(scorer, number, given) for number, given in enumerate(script)]
    return {name: np.concatenate([each[name] for each in found]) for name in found[0].columns}


def outage(seconds):
    return {"outage_seconds": seconds, "video.frozen_seconds": seconds}


@pytest.mark.parametrize("kind", [{}, SOUND_ALONE])
@pytest.mark.parametrize("parts", [(3,), (1.5, 1.5), (2.8, 0.2), (0.2, 2.8), (2, 5, 5, 5, 1)])
def test_an_outage_is_poor_and_named_and_then_forgotten(kind, parts):
    found = scored(kind, *(kind | outage(part) for part in parts), kind, kind, kind)
    last = len(parts)
    assert found["mos"][last] < 2.5
    assert found["reason"][last] == "outage"
    assert found["mos"][-1] >= 3.5


def test_a_window_with_nothing_usable_has_its_problem_and_no_score():
    found = scored({"video.usable": False, "audio.usable": False, "problem": "no media"})
    assert (found["reason"][0], found["model"][0]) == ("no media", None)
    assert np.isnan([found["mos"], *(found[f"costs.{cause}"] for cause in CAUSES)]).all()


def test_no_windows_are_no_error():
    assert len(window(Scorer(), 0, {}, count=0)["mos"]) == 0


@pytest.mark.parametrize(("number", "fresh"), [(1, True), (2, False)])
def test_a_new_stream_or_a_missed_window_starts_anew(number, fresh):
    scorer = Scorer()
    window(scorer, 0, outage(5) | {"audio.concealed_ratio": 0.5})
    assert window(scorer, number, {}, fresh=fresh)["mos"] == scored({})["mos"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "no impairment"),
        ({"video.frozen_seconds": 1.7}, "freezes"),
        ({"delay_seconds": 1.1}, "delay"),
        ({"sync_seconds": 0.6}, "lip sync"),
        ({"audio.concealed_ratio": 0.1}, "audio loss"),
        ({"audio.concealed_ratio": 0.1} | SOUND_ALONE, "audio loss"),
        ({"video.width": 240, "video.height": 135, "limitation": "bandwidth"}, "low resolution"),
    ],
)
def test_each_cause_is_named(given, cause):
    assert scored(given)["reason"][0] == cause


def test_two_causes_that_each_ruin_a_call_are_both_named():
    damage = ("video_loss", "frame_loss", "worst_second_frame_loss", "broken_picture")
    given = {f"features.{name}_ratio": 0.89 for name in damage}
    found = scored(given | {"video.repairs": False, "audio.concealed_ratio": 0.46})
    assert found["reason"][0] == "video loss and audio loss"
    assert found["cause"][0] == "video loss"
    assert found["costs.video loss"] > found["costs.audio loss"] > 1
