"""Whether the lab's calm calls stay good."""

import json
from pathlib import Path

import numpy as np

from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW
from qoemon.training.narx.teacher import Paired
from qoemon.wire.columns import Flags, Floats


def of_calm_calls(pairs: Paired) -> Flags:
    """By the lab's `schedule.json` beside each recording: nothing was done to the network."""
    folders = pairs.teacher.columns["folder"][pairs.places[:, 0]]
    calm = {folder: _is_calm(Path(folder) / "schedule.json") for folder in set(folders.tolist())}
    return np.array([calm[folder] for folder in folders.tolist()], bool)


def _is_calm(path: Path) -> bool:
    if not path.is_file():
        return False
    schedule = json.loads(path.read_text())
    harmed = any(step.get("kind") == "network" for step in schedule.get("steps", ()))
    return not harmed and not schedule.get("at_fault")


def false_alarms(scores: Floats) -> dict[str, Floats]:
    """The shares of some calm windows that are not good, and that are poor."""
    scores = scores[~np.isnan(scores)]
    shares = {"not_good": np.mean(scores < GOOD_FROM), "poor": np.mean(scores < POOR_BELOW)}
    return {name: np.array([value]) for name, value in (shares | {"windows": len(scores)}).items()}
