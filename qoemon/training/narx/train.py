"""The two ways to make a model: from INRS, or from the shipped model and rated captures."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from qoemon.runtime import SHIPPED_MODELS
from qoemon.training.narx.fit import Sums, Target, fit
from qoemon.training.narx.folds import FOLDS, held_out
from qoemon.training.narx.inrs import Inrs
from qoemon.training.narx.model_file import Trained, read_trained
from qoemon.training.narx.network import Parameters
from qoemon.training.narx.priors import priors
from qoemon.training.narx.rated_clips import replay_clips
from qoemon.wire.columns import Flags, Floats


def train_on_inrs(inrs: Inrs, seed: int) -> Trained:
    rng = np.random.default_rng(seed)
    rated = [target for replay in replay_clips(inrs, rng) for target in replay.targets]
    return Trained(fit([*rated, *priors(rng)], seed), _range_of(rated), seed)


def adapt_shipped(captures: Sequence[list[Target]], seed: int) -> tuple[Trained, dict[str, float]]:
    """The shipped model moved toward these ratings, and some mean squared errors on them."""
    shipped = read_trained(SHIPPED_MODELS / "narx.onnx")
    rng = np.random.default_rng(seed)
    rated = [target for targets in captures for target in targets]
    beliefs, sums = priors(rng), Sums(rated)
    mos = np.array([target.low for target in rated])

    def adapted(targets: Sequence[Target]) -> Parameters:
        return fit([*targets, *beliefs], seed, base=shipped.parameters)

    def predict(training: Flags, _: np.random.Generator) -> dict[str, Floats]:
        scores = sums.values(adapted(list(compress(rated, training))))
        return {f"new model, held out in {FOLDS} folds": scores}

    parameters = adapted(rated)
    scores = {
        "shipped model": sums.values(shipped.parameters),
        "new model, on the ratings that it was fitted to": sums.values(parameters),
    }
    if len(captures) >= FOLDS:
        # Ratings of one capture may share windows, so they are held out together.
        groups = [number for number, targets in enumerate(captures) for _ in targets]
        scores |= held_out(predict, groups, 1, rng)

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
