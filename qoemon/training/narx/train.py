"""The two ways to make a model: from the rated sets, or from the shipped one and more ratings."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from qoemon.runtime import SHIPPED_MODELS
from qoemon.scoring.inputs import INPUT_NAMES, MARKS
from qoemon.training.narx import network
from qoemon.training.narx.fit import fit
from qoemon.training.narx.folds import FOLDS, held_out
from qoemon.training.narx.model_file import Trained, model_bytes, read_trained
from qoemon.training.narx.network import Parameters
from qoemon.training.narx.priors import priors
from qoemon.training.narx.rated import Rated
from qoemon.wire.columns import Flags, Floats

SHIPPED = SHIPPED_MODELS / "narx.onnx"
_LARGEST = float(np.finfo(np.float32).max)
_SHARE_OF_PRIORS = 0.0002
"""An operator's raters may be harder to please than the priors suppose."""


def train(sets: Sequence[Rated], seed: int) -> Trained:
    return Trained(fit([*sets, priors()]), range_of(sets), seed)


def adapt_shipped(rated: Rated, seed: int) -> tuple[Trained, dict[str, float]]:
    """The shipped model moved toward these ratings, and some mean squared errors on them."""
    shipped, beliefs = read_trained(SHIPPED), priors()
    beliefs = beliefs._replace(weight=_SHARE_OF_PRIORS * beliefs.weight)

    def adapted(ratings: Rated) -> Parameters:
        return fit([ratings, beliefs], base=shipped.parameters)

    def predict(training: Flags, _: np.random.Generator) -> dict[str, Floats]:
        [scores] = scores_of(adapted(rated.select(training)), [rated])
        return {f"new model, held out in {FOLDS} folds": scores}

    parameters = adapted(rated)
    scores = {
        "shipped model": scores_of(shipped.parameters, [rated])[0],
        "new model, on the ratings that it was fitted to": scores_of(parameters, [rated])[0],
    }
    if len(set(rated.group.tolist())) >= FOLDS:
        scores |= held_out(predict, rated.group.tolist(), 1, np.random.default_rng(seed))

    both = np.hstack([shipped.training_range, range_of([rated])])
    trained = Trained(parameters, np.column_stack([both.min(axis=1), both.max(axis=1)]), seed)
    return trained, {name: float(np.mean((each - rated.low) ** 2)) for name, each in scores.items()}


def scores_of(parameters: Parameters, sets: Iterable[Rated]) -> list[Floats]:
    """For each rating of each set, from the model's file and the daemon's own scorer."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "narx.onnx"
        path.write_bytes(model_bytes(Trained(parameters, np.zeros((len(INPUT_NAMES), 2)), 0)))
        return [rated.means(rated.streams.scores(path)) for rated in sets]


def range_of(sets: Sequence[Rated]) -> Floats:
    """Rounded outward to two digits. Past a value where the model's input ends, it is open."""
    inputs = np.vstack([each.streams.inputs[each.streams.columns["video.usable"]] for each in sets])
    spans = np.column_stack([inputs.min(axis=0), inputs.max(axis=0)])
    unit = 10 ** (np.floor(np.log10(np.where(spans > 0, spans, 1))) - 1)
    low, high = (
        np.round(r(spans / unit) * unit, 9)[:, n] for n, r in enumerate((np.floor, np.ceil))
    )
    # Better than the best that counts is no extrapolation, and nor is any mark.
    sign = np.append(network.SIGN, np.zeros(len(MARKS)))
    best = np.append(network.BEST, np.zeros(len(MARKS)))
    low = np.where((sign >= 0) & (low <= best) | (sign == 0), 0, low)
    high = np.where((sign <= 0) & (high >= best), _LARGEST, high)
    return np.column_stack([low, high])
