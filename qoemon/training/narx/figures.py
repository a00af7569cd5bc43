"""How well held-out scores agree with a set's ratings, with intervals over its groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW
from qoemon.text import table
from qoemon.wire.columns import Floats

_RESAMPLES = 500
_BAD_RATING = 2.0
_SAVING = "rmse_saved"
_HEADS = {"pearson": "Pearson", "rmse": "RMSE", "mse": "MSE"}
_HEADS |= {"bad_scored_good": "bad as good", "bad_scored_poor": "bad as poor"}
AGAINST_CLIENT = " against client"
"""Ends the evidence of a line that compares windows with the browser's score."""


class HeldOut(NamedTuple):
    scores: Floats
    """[repeat, rating]; NaN where there is none."""
    mos: Floats
    """[rating], or [repeat, rating]"""
    group: NDArray[Any]
    bad_up_to: float = _BAD_RATING

    def resampled(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Each figure on the ratings as they are, and then on groups drawn with replacement."""
        known = ~np.isnan(self.scores + self.mos)
        x = self.scores[known]
        y, group = (np.broadcast_to(each, known.shape)[known] for each in (self.mos, self.group))
        names, group = np.unique(group, return_inverse=True)
        counts = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES + 1)
        counts[0] = 1

        def mean(values: NDArray[Any]) -> Floats:
            means: Floats = counts @ np.bincount(group, values) / (counts @ np.bincount(group))
            return means

        spread = (mean(x * x) - mean(x) ** 2) * (mean(y * y) - mean(y) ** 2)
        bad, mse = y <= self.bad_up_to, mean((x - y) ** 2)
        return {
            "pearson": (mean(x * y) - mean(x) * mean(y)) / np.sqrt(np.maximum(spread, 1e-12)),
            "rmse": np.sqrt(mse),
            "mse": mse,
            "bad_scored_good": mean(bad & (x >= GOOD_FROM)) / np.maximum(mean(bad), 1e-12),
            "bad_scored_poor": mean(bad & (x < POOR_BELOW)) / np.maximum(mean(bad), 1e-12),
        }


class Figures(NamedTuple):
    set: str
    evidence: str
    model: str
    values: dict[str, Floats]
    """Each with the ends of its 95% interval, if it has one."""

    def as_json(self) -> dict[str, object]:
        record: dict[str, object] = {name: getattr(self, name) for name in self._fields[:3]}
        for name, values in self.values.items():
            record[name], *interval = values.round(4).tolist()
            record |= {f"{name}_interval": interval} if interval else {}
        return record


def figures(name: str, evidence: str, model: str, found: HeldOut) -> Figures:
    resampled = found.resampled(np.random.default_rng(0))
    return Figures(name, evidence, model, {k: _with_interval(v) for k, v in resampled.items()})


def saving(remembering: Sequence[HeldOut], forgetting: Sequence[HeldOut]) -> Figures:
    """The mean over some sets of the share of RMSE that memory saves."""
    with_memory, without = (
        np.array([each.resampled(np.random.default_rng(n))["rmse"] for n, each in enumerate(sets)])
        for sets in (remembering, forgetting)
    )
    saved = _with_interval(1 - np.mean(with_memory / without, axis=0))
    return Figures("rated each second", "columns", "narx-refitted", {_SAVING: saved})


def figures_table(lines: Sequence[Figures]) -> str:
    *others, of_memory = lines
    of_sets = [line for line in others if "pearson" in line.values]
    rows = [[*line[:3], *(_cell(line.values[name]) for name in _HEADS)] for line in of_sets]
    of_calm = [
        "Of {windows[0]:.0f} calm windows, {model} scores {not_good[0]:.1%} under 3.5,"
        " and {poor[0]:.1%} poor.".format(model=line.model, **line.values)
        for line in others
        if "not_good" in line.values
    ]
    return "\n".join(
        [
            "Held out, with 95% intervals. `refitted` is on the set's own scale.",
            "`bad` is a rating of 2 or less, or against client a window that is poor there.",
            "0.1.0 and 0.2.0 are those releases' models on today's inputs, and are not held out.",
            "",
            table([["set", "evidence", "model", *_HEADS.values()], *rows]),
            "",
            *of_calm,
            f"RMSE that memory saves, over the sets rated each second: "
            f"{_cell(of_memory.values[_SAVING])}",
        ]
    )


def _with_interval(resampled: Floats) -> Floats:
    return np.append(resampled[0], np.percentile(resampled[1:], (2.5, 97.5)))


def _cell(values: Floats) -> str:
    return "{:.3f} ({:.2f} to {:.2f})".format(*values)
