"""What stands out, in simulated weeks. No seed here was used to choose the search's constants."""

import numpy as np

from qoemon.history.standouts import search
from tests.history.weeks import rows_in, week

SEEDS = range(40)


def found(columns):
    return search(columns, lambda _: True)


def test_the_first_standout_is_the_planted_segment():
    right = 0
    for seed in SEEDS:
        rows, columns, planted = week(seed, True)
        right += any((rows_in(rows, it["where"]) == planted).all() for it in found(columns)[:1])
    assert right >= 0.95 * len(SEEDS)


def test_with_none_planted_nothing_stands_out():
    assert sum(not found(week(seed, False)[1]) for seed in SEEDS) >= 0.95 * len(SEEDS)


def test_a_few_people_who_are_always_bad_do_not_speak_for_their_tenant():
    rows, columns, _ = week(0, False, people=400)
    own = rows.person[rows.keys["tenant"] == "tyrell"]
    busiest = np.isin(rows.person, np.bincount(own).argsort()[-2:])
    assert busiest.sum() > 100
    columns["own_seconds"] = np.where(busiest, rows.seconds, columns["own_seconds"])
    assert found(columns) == []


def test_one_large_bad_call_does_not_either():
    rows, columns, _ = week(0, False)
    many = np.flatnonzero(rows.keys["tenant"] == "tyrell")[:200]
    columns["call"][many], columns["unexplained_seconds"][many] = 0, rows.seconds[many]
    assert found(columns) == []


def test_it_says_since_when_and_leaves_out_what_merely_overlaps():
    rows, columns, _ = week(0, False)
    bad = rows_in(rows, {"browser": "Firefox", "release": "4.2"})
    columns["own_seconds"] = columns["own_seconds"] + 30 * (bad & (rows.call % 3 == 0))
    columns["failed_joins"] |= rows_in(rows, {"transport": "tcp by TURN"}) & (rows.call % 9 == 0)
    poor, joins = sorted(found(columns), key=lambda each: each["kind"], reverse=True)
    assert poor["where"] == {"browser": "Firefox", "release": "4.2"}
    assert poor["text"].startswith("Firefox on release 4.2 has ")
    assert "of the rest, since Monday 18 January." in poor["text"]
    assert (joins["where"], joins["first_day"]) == ({"transport": "tcp by TURN"}, None)


def test_a_key_that_may_not_be_named_is_not():
    rows, columns, _ = week(0, False)
    columns["own_seconds"] = columns["own_seconds"] + 30 * rows_in(rows, {"tenant": "stark"})
    assert found(columns)[0]["where"] == {"tenant": "stark"}
    assert "stark" not in str(search(columns, lambda key: key != "tenant"))
