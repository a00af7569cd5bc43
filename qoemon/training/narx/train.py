"""The ways to make a model: from the rated sets, or from the shipped one and further calls."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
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
from qoemon.training.narx.teacher import Paired
from qoemon.wire.columns import Flags, Floats

SHIPPED = SHIPPED_MODELS / "narx.onnx"
_LARGEST = float(np.finfo(np.float32).max)
_SHARE_OF_PRIORS = 0.00002
"""An operator's raters may be harder to please than the priors suppose."""
_SHARE_OF_PRIORS_BESIDE_BROWSERS = 0.005
"""Each then counts as ten windows, so they hold only where the calls say little."""


def train(sets: Sequence[Rated], pairs: Sequence[Paired], seed: int) -> Trained:
    return Trained(taught([*sets, priors()], pairs), range_of(sets), seed)


def taught(sets: Sequence[Rated], pairs: Sequence[Paired]) -> Parameters:
    """Fitted to the ratings, and then again with that fit's scores by client as more of them."""
    teacher = fit(sets)
    if not pairs:
        return teacher
    with as_file(teacher) as path:
        lessons = [each.lessons(path)[1] for each in pairs]
    return fit([*sets, *lessons], guess=teacher)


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

    trained = Trained(parameters, _widened(shipped, [rated]), seed)
    return trained, {name: float(np.mean((each - rated.low) ** 2)) for name, each in scores.items()}


def teach_shipped(pairs: Sequence[Paired], seed: int) -> tuple[Trained, dict[str, float]]:
    """The shipped model moved toward the browsers' scores, and some mean squared errors on them.

    The browsers' own windows are fitted too, so that their scores stay as they are.
    """
    shipped, beliefs = read_trained(SHIPPED), priors()
    beliefs = beliefs._replace(weight=_SHARE_OF_PRIORS_BESIDE_BROWSERS * beliefs.weight)
    of_teachers, of_students = zip(*(each.lessons(SHIPPED) for each in pairs), strict=True)
    teachers, students = Rated.join(of_teachers), Rated.join(of_students)

    def adapted(chosen: Flags) -> Parameters:
        sets = [teachers.select(chosen), students.select(chosen), beliefs]
        return fit(sets, base=shipped.parameters)

    calls = len(set(students.group.tolist()))
    folds = min(calls, FOLDS)

    def predict(training: Flags, _: np.random.Generator) -> dict[str, Floats]:
        [scores] = scores_of(adapted(training), [students])
        return {f"new model, held out in {folds} folds": scores}

    parameters = adapted(np.ones(len(students.low), bool))
    scores = {
        "shipped model": scores_of(shipped.parameters, [students])[0],
        "new model, on the windows that it was fitted to": scores_of(parameters, [students])[0],
    }
    if folds > 1:
        rng = np.random.default_rng(seed)
        scores |= held_out(predict, students.group.tolist(), 1, rng, folds=folds)
    errors = {name: float(np.nanmean((each - students.low) ** 2)) for name, each in scores.items()}
    return Trained(parameters, _widened(shipped, [students]), seed), errors


def _widened(shipped: Trained, sets: Sequence[Rated]) -> Floats:
    both = np.hstack([shipped.training_range, range_of(sets)])
    return np.column_stack([both.min(axis=1), both.max(axis=1)])


@contextmanager
def as_file(parameters: Parameters) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "narx.onnx"
        path.write_bytes(model_bytes(Trained(parameters, np.zeros((len(INPUT_NAMES), 2)), 0)))
        yield path


def scores_of(parameters: Parameters, sets: Iterable[Rated]) -> list[Floats]:
    """For each rating of each set, from the model's file and the daemon's own scorer."""
    with as_file(parameters) as path:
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
