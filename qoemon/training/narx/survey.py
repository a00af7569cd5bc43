"""Cross-validates one network over all the rated sets at once, beside its peers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.runtime import SHIPPED_MODELS
from qoemon.scoring.grades import POOR_BELOW
from qoemon.training.narx.call_sets import CAGLIARI, MEET
from qoemon.training.narx.calm import false_alarms, of_calm_calls
from qoemon.training.narx.corpus import INRS, Key, read_corpus
from qoemon.training.narx.figures import AGAINST_CLIENT, Figures, HeldOut, figures, saving
from qoemon.training.narx.fit import NO_MEMORY, fit
from qoemon.training.narx.folds import FOLDS, held_out
from qoemon.training.narx.inrs import Inrs
from qoemon.training.narx.live import TEST_REPLAYS
from qoemon.training.narx.peers import PEERS, Conditions, peer_scores, refit
from qoemon.training.narx.priors import priors
from qoemon.training.narx.rated import Rated
from qoemon.training.narx.rated_clips import EVIDENCE, replay_clips
from qoemon.training.narx.speech_set import NISQA, OpusClips
from qoemon.training.narx.table import Table
from qoemon.training.narx.teacher import Paired
from qoemon.training.narx.train import as_file, scores_of, taught
from qoemon.training.narx.video_sets import (
    NON_COMMERCIAL_SETS,
    SERIES_SETS,
    SESSION_SETS,
    read_session_set,
)
from qoemon.wire.columns import Flags, Floats

Choice = Callable[[str, NDArray[Any]], Flags]
"""Of a set's ratings or pairs, by their groups."""

_RELEASES = {name: SHIPPED_MODELS / f"narx-{name}.onnx" for name in ("0.1.0", "0.2.0")}
_TESTED = ("client", "reports", "columns")
_WITH_PEERS = (INRS, MEET, CAGLIARI, "avt-uhd-1")
_TEACHER, _GATEWAYS, _RATERS = "teacher", "gateways", "raters"


class Survey:
    def __init__(
        self,
        rated: Path,
        inrs: Inrs,
        recordings: Sequence[tuple[str, Path]],
        rng: np.random.Generator,
    ) -> None:
        self._rng, self._priors = rng, priors()
        self.corpus = read_corpus(rated, inrs, recordings, rng)
        self._tests = {
            **{(INRS, kind): replay_clips(inrs, kind, rng, TEST_REPLAYS) for kind in EVIDENCE},
            **{
                k: each for k, each in self.corpus.rated.items() if k[0] != INRS and k[1] in _TESTED
            },
            **{(name, "columns"): read_session_set(rated / name) for name in NON_COMMERCIAL_SETS},
        }
        # Meet's `packets` are only its browser's own figures with the size hidden.
        self._paired = {k: each for k, each in self.corpus.paired.items() if k != (MEET, "packets")}
        self._released = {
            key: {name: test.means(test.streams.scores(path)) for name, path in _RELEASES.items()}
            for key, test in self._tests.items()
            if key[0] in _WITH_PEERS
        }
        self._raters = Table(rated / CAGLIARI / "calls.csv", "pair").words("pair")
        self._opus = OpusClips(rated / NISQA)

    def run(
        self, repeats: int, on_fold: Callable[[], None] = lambda: None, peers: bool = True
    ) -> list[Figures]:
        rows = defaultdict(list)
        for _ in range(repeats):
            scores: dict[tuple[Key, str], Floats] = {}
            for training, testing in self._folds():
                for key, model, values, held in self._predict(training, testing, peers):
                    scores[key, model] = np.where(held, values, scores.get((key, model), np.nan))
                on_fold()
            for name, values in scores.items():
                rows[name].append(values)
        stacked = {name: np.vstack(each) for name, each in rows.items()}
        found = {
            (key, model): self._held_out(key, each)
            for (key, model), each in stacked.items()
            if key in self._tests
        }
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
        return [*lines, *self._against_client(stacked), saving(remembering, forgetting)]

    def _against_client(self, scores: dict[tuple[Key, str], Floats]) -> Iterator[Figures]:
        calm: defaultdict[str, list[Floats]] = defaultdict(list)
        for (name, way), pairs in self._paired.items():
            key = name, way + AGAINST_CLIENT
            ours = scores[key, _TEACHER], scores[key, "narx"]
            g1070 = PEERS["g1070"]
            formula = g1070.formula(Conditions.of(pairs.student.columns), np.array(g1070.published))
            models = {
                "narx": ours,
                "0.2.0": tuple(np.array(pairs.scores(_RELEASES["0.2.0"]))[:, None]),
                "g1070": (ours[0][:1], formula[None, pairs.places[:, 1]]),
            }
            # A gateway is one group, so the intervals are over streams.
            streams = pairs.student.columns["row"][pairs.places[:, 1]]
            for model, (teacher, student) in models.items():
                yield figures(*key, model, HeldOut(student, teacher, streams, POOR_BELOW))
                if _family(name) == _GATEWAYS and model != "g1070":
                    calm[model] += [each[0, of_calm_calls(pairs)] for each in (teacher, student)]
        for model, each in calm.items():
            if len(windows := np.concatenate(each)):
                yield Figures("calm calls", "any", model, false_alarms(windows))

    def _folds(self) -> Iterator[tuple[Choice, Choice]]:
        """Which ratings train, and which test. A call of Cagliari's tests only if both its
        condition and its pair of raters are held out. A gateway's recordings are held out whole."""
        groups = defaultdict(set)
        sets: dict[Key, Rated | Paired] = {**self._paired, **self._tests}
        for (name, _), each in sets.items():
            groups[_family(name)].update(each.group.tolist())
        groups[_RATERS].update(self._raters.tolist())
        folds = {
            family: dict(zip(sorted(each), self._rng.permutation(len(each)) % FOLDS, strict=True))
            for family, each in groups.items()
        }

        def held(number: int, name: str, group: NDArray[Any]) -> Flags:
            rated_by_pairs = name == CAGLIARI and len(group) == len(self._raters)
            columns = [(_family(name), group)] + [(_RATERS, self._raters)] * rated_by_pairs
            return np.array([[folds[f][g] == number for g in each.tolist()] for f, each in columns])

        def trains(number: int, name: str, group: NDArray[Any]) -> Flags:
            return np.asarray(~held(number, name, group).any(axis=0))

        def tests(number: int, name: str, group: NDArray[Any]) -> Flags:
            return np.asarray(held(number, name, group).all(axis=0))

        for number in range(FOLDS):
            yield partial(trains, number), partial(tests, number)

    def _predict(
        self, training: Choice, testing: Choice, peers: bool
    ) -> Iterator[tuple[Key, str, Floats, Flags]]:
        """Each model's scores for each set, and which of them are held out."""
        rated = {
            k: each.select(training(k[0], each.group)) for k, each in self.corpus.rated.items()
        }
        pairs = [each.select(training(k[0], each.group)) for k, each in self.corpus.paired.items()]
        sets = [*rated.values(), self._priors]
        remembering = taught(sets, [each for each in pairs if len(each.places)])
        forgetting = fit(sets, NO_MEMORY, guess=remembering)
        for key, test in self._tests.items():
            seen, held = training(key[0], test.group), testing(key[0], test.group)
            scores = {"narx": scores_of(remembering, [test])[0]}
            if key[0] in SERIES_SETS:
                scores["narx-no-memory"] = scores_of(forgetting, [test])[0]
            scores |= self._released.get(key, {})
            refitted = dict(scores)
            if peers and key[0] in _WITH_PEERS:
                for name, peer in PEERS.items():
                    scores[name] = peer_scores(peer, peer.published, test)
                    refitted[name] = peer_scores(peer, refit(peer, rated[key]), test)
            for model, values in scores.items():
                yield key, model, values, held
                yield key, f"{model}-refitted", _on_own_scale(refitted[model], test, seen), held
        with as_file(remembering) as path:
            for (name, way), each in self._paired.items():
                for model, values in zip((_TEACHER, "narx"), each.scores(path), strict=True):
                    yield (name, way + AGAINST_CLIENT), model, values, testing(name, each.group)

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
    """Sets of one family share their folds. The AVT sets share films."""
    if name.startswith("avt"):
        return "avt"
    rated = INRS, MEET, CAGLIARI, *SERIES_SETS, *SESSION_SETS, *NON_COMMERCIAL_SETS
    return name if name in rated else _GATEWAYS


def _on_own_scale(scores: Floats, test: Rated, seen: Flags) -> Floats:
    """With an offset and a gain for each scale, fitted to the training ratings."""
    scaled = np.full(len(scores), np.nan)
    for scale in np.unique(test.scale):
        own = test.scale == scale
        known = own & seen & ~np.isnan(scores)
        design = np.column_stack([scores, np.ones(len(scores))])
        scaled[own] = design[own] @ np.linalg.lstsq(design[known], test.low[known])[0]
    return scaled
