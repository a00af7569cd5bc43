"""The two ways to make a model: from INRS, or from the shipped model and rated captures."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from qoemon.scoring.runtime import SHIPPED_MODELS
from qoemon.training.narx.fit import Sums, Target, fit
from qoemon.training.narx.inrs import Inrs
from qoemon.training.narx.model_file import Trained, read_trained
from qoemon.training.narx.network import Parameters
from qoemon.training.narx.priors import priors
from qoemon.training.narx.rated_clips import replay_clips
from qoemon.wire.columns import Floats

_FEWEST_TO_HOLD_OUT = 5
_FOLDS = 5


def train_on_inrs(inrs: Inrs, seed: int) -> Trained:
    rng = np.random.default_rng(seed)
    rated = [target for replay in replay_clips(inrs, rng) for target in replay.targets]
    return Trained(fit([*rated, *priors(rng)], seed), _range_of(rated), seed)


def adapt_shipped(rated: Sequence[Target], seed: int) -> tuple[Trained, dict[str, float]]:
    """The shipped model moved toward these ratings, and some mean squared errors on them."""
    shipped = read_trained(SHIPPED_MODELS / "narx.onnx")
    rng = np.random.default_rng(seed)
    beliefs, sums = priors(rng), Sums(rated)
    mos = np.array([target.low for target in rated])

    def adapted(targets: Sequence[Target]) -> Parameters:
        return fit([*targets, *beliefs], seed, base=shipped.parameters)

    parameters = adapted(rated)
    scores = {
        "shipped model": sums.values(shipped.parameters),
        "new model, on the ratings that it was fitted to": sums.values(parameters),
    }
    if len(rated) >= _FEWEST_TO_HOLD_OUT:
        fold = rng.permutation(len(rated)) % _FOLDS
        held_out = scores[f"new model, held out in {_FOLDS} folds"] = np.zeros(len(rated))
        for number in range(_FOLDS):
            others = list(compress(rated, fold != number))
            held_out[fold == number] = sums.values(adapted(others))[fold == number]

    both = np.hstack([shipped.training_range, _range_of(rated)])
    trained = Trained(parameters, np.column_stack([both.min(axis=1), both.max(axis=1)]), seed)
    return trained, {name: float(np.mean((found - mos) ** 2)) for name, found in scores.items()}


def _range_of(rated: Sequence[Target]) -> Floats:
    """Rounded outward to two digits."""
    features = np.vstack([run.features for target in rated for run, _ in target.terms])
    spans = np.column_stack([features.min(axis=0), features.max(axis=0)])
    unit = 10 ** (np.floor(np.log10(np.where(spans > 0, spans, 1))) - 1)
    digits = np.column_stack([np.floor(spans / unit)[:, 0], np.ceil(spans / unit)[:, 1]])
    rounded: Floats = np.round(digits * unit, 9)
    return rounded
