"""Draws held-out scores against ratings."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from qoemon.training.narx.evaluate import Result

_MODELS = ("narx-packets", "narx-reports", "g1070-packets-refitted")


def plot(results: Sequence[Result], path: Path) -> None:
    figure = Figure(figsize=(10, 3.7), layout="constrained")
    shown = [result for result in results if result.model in _MODELS]
    for axes, result in zip(figure.subplots(1, len(shown)), shown, strict=True):
        axes.plot((1, 5), (1, 5), color="0.7", linewidth=1, zorder=0)
        axes.scatter(result.mos, result.scores[0], s=14, alpha=0.7, linewidths=0)
        axes.set(title=result.model, xlabel="rated MOS", ylabel="predicted MOS", aspect="equal")
        axes.set(xlim=(1, 5), ylim=(1, 5), xticks=range(1, 6), yticks=range(1, 6))
    figure.savefig(path, format="png", dpi=110)
