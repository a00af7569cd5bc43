"""Simulated weeks as the rows of `participants` that the search for standouts reads."""

import numpy as np

from qoemon.demo.fleet import attendance, trouble
from qoemon.export.ids import digest
from qoemon.history.filters import DIMENSIONS
from qoemon.history.rows import tags_text
from tests.support.made_up import T0

START = T0 // 86_400 * 86_400


def columns_of(rows, harm):
    pairs = list(zip(rows.keys["tenant"], rows.keys["release"], strict=True))
    tags = {pair: tags_text({"tenant": pair[0], "release": pair[1]}) for pair in set(pairs)}
    keys = [digest(str(number), size=8) for number in range(rows.person.max() + 1)]
    nothing = np.zeros(len(pairs), int)
    return {name: rows.keys[name] for name in DIMENSIONS} | {
        "person": np.array(keys, object)[rows.person],
        "call": rows.call,
        "tags": [tags[pair] for pair in pairs],
        "start_time": rows.start,
        "end_time": rows.start + rows.seconds * ~harm.failed,
        "own_seconds": harm.own_seconds,
        "unexplained_seconds": harm.shared_seconds,
        "gateway_seconds": nothing,
        "failed_joins": harm.failed.astype(int),
        "one_way_joins": nothing,
        "no_media_joins": nothing,
    }


def week(seed, planted, calls=4000, people=4000, times=6):
    """With its columns, and the rows of a random segment of one key or two: 4 to 6% of them."""
    rng = np.random.default_rng(seed)
    rows = attendance(rng, START, 7, calls, people)
    chosen = np.zeros(len(rows.call), bool)
    size = rng.integers(1, 3)
    for tries in range(10_000 if planted else 0):
        keys = rng.choice(list(rows.keys), size if tries < 1000 else 2, replace=False)
        row = rng.integers(len(chosen))
        chosen = rows_in(rows, {key: rows.keys[key][row] for key in keys})
        if 0.04 <= chosen.mean() <= 0.06:
            break
    return rows, columns_of(rows, trouble(rng, rows, chosen, times)), chosen


def rows_in(rows, where):
    return np.all([rows.keys[key] == value for key, value in where.items()], axis=0)
