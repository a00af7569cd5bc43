"""Builds the table of `qoemon evaluate narx`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from qoemon.text import table
from qoemon.training.narx.folds import FOLDS, Agreement, agreement, held_out
from qoemon.training.narx.inrs import read_inrs
from qoemon.training.narx.live import Live
from qoemon.training.narx.paper import PUBLISHED, Paper
from qoemon.wire.columns import Floats

FOLDS_PER_REPEAT = 4 * FOLDS  # the paper's rows and the live ones, each split two ways


@dataclass(frozen=True)
class Result:
    model: str
    by_clip: Agreement
    by_setting: Agreement
    scores: Floats
    """Held out by clip: a row for each repeat and replay."""
    mos: Floats

    def as_json(self) -> dict[str, object]:
        published = PUBLISHED.get(self.model)
        return {
            "model": self.model,
            "clips": len(self.mos),
            **asdict(self.by_clip),
            "settings_held_out": asdict(self.by_setting),
            "published": published and dict(zip(("mse", "pearson"), published, strict=True)),
        }


def evaluate(folder: Path, repeats: int, seed: int, on_fold: Callable[[], None]) -> list[Result]:
    rng = np.random.default_rng(seed)
    results = []
    sets: tuple[Paper | Live, ...] = Paper(folder), Live(read_inrs(folder), rng)
    for models in sets:
        by_setting, by_clip = (
            held_out(models.predict, groups, repeats, rng, on_fold)
            for groups in (models.settings, range(len(models.mos)))
        )
        for model, scores in by_clip.items():
            figures = agreement(scores, models.mos), agreement(by_setting[model], models.mos)
            results.append(Result(model, *figures, scores, models.mos))
    return results


def tables(results: Sequence[Result]) -> str:
    heads = ["model", "clips", "MSE", "Pearson", "Spearman"]
    by_clip, by_setting = [[*heads, "published MSE, R"]], [heads]
    for result in results:
        start = [result.model, str(len(result.mos))]
        published = ", ".join(f"{value:.3f}" for value in PUBLISHED.get(result.model, ()))
        by_clip.append([*start, *_cells(result.by_clip), published])
        by_setting.append([*start, *_cells(result.by_setting)])
    lines = ["Clips held out (95% intervals):", "", table(by_clip), ""]
    return "\n".join([*lines, "Whole encoder settings held out:", "", table(by_setting)])


def _cells(found: Agreement) -> list[str]:
    values = found.mse, found.pearson, found.spearman
    intervals = found.mse_interval, found.pearson_interval, found.spearman_interval
    return [
        f"{value:.3f} ({low:.3f} to {high:.3f})"
        for value, (low, high) in zip(values, intervals, strict=True)
    ]
