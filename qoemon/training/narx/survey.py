"""Cross-validates one network over all the rated sets at once, beside its peers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from qoemon.runtime import SHIPPED_MODELS
from qoemon.training.narx.call_sets import CAGLIARI, MEET
from qoemon.training.narx.corpus import INRS, read_corpus
from qoemon.training.narx.figures import Figures, HeldOut, figures, saving
from qoemon.training.narx.fit import NO_MEMORY, fit
from qoemon.training.narx.folds import FOLDS, held_out
from qoemon.training.narx.inrs import Inrs
from qoemon.training.narx.live import TEST_REPLAYS
from qoemon.training.narx.peers import PEERS, peer_scores, refit
from qoemon.training.narx.priors import priors
from qoemon.training.narx.rated import Rated
from qoemon.training.narx.rated_clips import EVIDENCE, replay_clips
from qoemon.training.narx.speech_set import NISQA, OpusClips
from qoemon.training.narx.table import Table
from qoemon.training.narx.train import scores_of
from qoemon.training.narx.video_sets import NON_COMMERCIAL_SETS, SERIES_SETS, read_session_set
from qoemon.wire.columns import Flags, Floats

Key = tuple[str, str]
"""A set, and the evidence by which it is seen."""
Choice = Callable[[str, Rated], Flags]

_FIRST_RELEASE = SHIPPED_MODELS / "narx-0.1.0.onnx"
_TESTED = ("client", "reports", "columns")
_WITH_PEERS = (INRS, MEET, CAGLIARI, "avt-uhd-1")


class Survey:
    def __init__(self, rated: Path, inrs: Inrs, rng: np.random.Generator) -> None:
        self._rng, self._priors = rng, priors()
        self.corpus = read_corpus(rated, inrs, rng)
        self._tests = {
            **{(INRS, kind): replay_clips(inrs, kind, rng, TEST_REPLAYS) for kind in EVIDENCE},
            **{k: each for k, each in self.corpus.items() if k[0] != INRS and k[1] in _TESTED},
            **{(name, "columns"): read_session_set(rated / name) for name in NON_COMMERCIAL_SETS},
        }
        self._first_release = {
            key: test.means(test.streams.scores(_FIRST_RELEASE))
            for key, test in self._tests.items()
            if key[0] in _WITH_PEERS
        }
        self._pairs = Table(rated / CAGLIARI / "calls.csv", "pair").words("pair")
        self._opus = OpusClips(rated / NISQA)

    def run(
        self, repeats: int, on_fold: Callable[[], None] = lambda: None, peers: bool = True
    ) -> list[Figures]:
        rows = defaultdict(list)
        for _ in range(repeats):
            scores: dict[tuple[Key, str], Floats] = {}
            for training, testing in self._folds():
                for (key, model), values in self._predict(training, peers):
                    scores[key, model] = np.where(
                        testing(key[0], self._tests[key]), values, scores.get((key, model), np.nan)
                    )
                on_fold()
            for name, values in scores.items():
                rows[name].append(values)
        found = {name: self._held_out(name[0], np.vstack(each)) for name, each in rows.items()}
        opus = self._opus
        of_opus = held_out(opus.predict, opus.conditions.tolist(), repeats, self._rng)
        for model, values in of_opus.items():
            found[(NISQA, "columns"), model] = HeldOut(values, opus.mos, opus.conditions)
        remembering, forgetting = (
            [found[(name, "columns"), model] for name in SERIES_SETS]
            for model in ("narx-refitted", "narx-no-memory-refitted")
        )
        lines = [figures(*key, model, each) for (key, model), each in found.items()]
        order = [*self._tests, (NISQA, "columns")]
        lines.sort(key=lambda line: order.index((line.set, line.evidence)))
        return [*lines, saving(remembering, forgetting)]

    def _folds(self) -> Iterator[tuple[Choice, Choice]]:
        """Which ratings train, and which test. A call of Cagliari's tests only if both its
        condition and its pair of raters are held out."""
        groups = defaultdict(set)
        for (name, _), test in self._tests.items():
            groups[_family(name)].update(test.group.tolist())
        groups["pairs"].update(self._pairs.tolist())
        folds = {
            family: dict(zip(sorted(each), self._rng.permutation(len(each)) % FOLDS, strict=True))
            for family, each in groups.items()
        }

        def held(number: int, name: str, rated: Rated) -> Flags:
            columns = [(_family(name), rated.group)] + [("pairs", self._pairs)] * (name == CAGLIARI)
            return np.array([[folds[f][g] == number for g in each.tolist()] for f, each in columns])

        def trains(number: int, name: str, rated: Rated) -> Flags:
            return np.asarray(~held(number, name, rated).any(axis=0))

        def tests(number: int, name: str, rated: Rated) -> Flags:
            return np.asarray(held(number, name, rated).all(axis=0))

        for number in range(FOLDS):
            yield partial(trains, number), partial(tests, number)

    def _predict(self, training: Choice, peers: bool) -> Iterator[tuple[tuple[Key, str], Floats]]:
        sets = [each.select(training(name, each)) for (name, _), each in self.corpus.items()]
        remembering, forgetting = fit([*sets, self._priors]), fit([*sets, self._priors], NO_MEMORY)
        for key, test in self._tests.items():
            seen = training(key[0], test)
            scores = {"narx": scores_of(remembering, [test])[0]}
            if key[0] in SERIES_SETS:
                scores["narx-no-memory"] = scores_of(forgetting, [test])[0]
            refitted = dict(scores)
            if peers and key[0] in _WITH_PEERS:
                scores["0.1.0"] = refitted["0.1.0"] = self._first_release[key]
                rated = self.corpus[key]
                for name, peer in PEERS.items():
                    scores[name] = peer_scores(peer, peer.published, test)
                    coefficients = refit(peer, rated.select(training(key[0], rated)))
                    refitted[name] = peer_scores(peer, coefficients, test)
            for model, values in scores.items():
                yield (key, model), values
                yield (key, f"{model}-refitted"), _on_own_scale(refitted[model], test, seen)

    def _held_out(self, key: Key, scores: Floats) -> HeldOut:
        test = self._tests[key]
        if key[0] != CAGLIARI:
            return HeldOut(scores, test.low, test.group)
        conditions = np.unique(test.group)
        means = [
            (np.nanmean(scores[:, test.group == each]), test.low[test.group == each].mean())
            for each in conditions
        ]
        predicted, mos = np.transpose(means)
        return HeldOut(predicted[None], mos, conditions)


def _family(name: str) -> str:
    """The AVT sets share films."""
    return "avt" if name.startswith("avt") else name


def _on_own_scale(scores: Floats, test: Rated, seen: Flags) -> Floats:
    """With an offset and a gain for each scale, fitted to the training ratings."""
    scaled = np.full(len(scores), np.nan)
    for scale in np.unique(test.scale):
        own = test.scale == scale
        known = own & seen & ~np.isnan(scores)
        design = np.column_stack([scores, np.ones(len(scores))])
        scaled[own] = design[own] @ np.linalg.lstsq(design[known], test.low[known])[0]
    return scaled
