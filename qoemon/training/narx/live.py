"""The live model and its peers, fitted to some INRS clips and scored on fresh replays of all."""

import numpy as np

from qoemon.training.narx.fit import FULL_MEMORY, NO_MEMORY, Memory, fit
from qoemon.training.narx.inrs import Inrs
from qoemon.training.narx.peers import PEERS, peer_scores, refit
from qoemon.training.narx.priors import priors
from qoemon.training.narx.rated_clips import EVIDENCE, replay_clips, training_replays
from qoemon.training.narx.train import scores_of
from qoemon.wire.columns import Flags, Floats

TEST_REPLAYS = 10
"""Under `reports`, the luck of when reports come moves one replay's error by a tenth."""
_MEMORIES = {
    FULL_MEMORY: "",
    Memory(feedback=False): "-no-feedback",
    Memory(input_lags=False): "-no-lags",
    NO_MEMORY: "-no-memory",
}


class Live:
    """Each model's scores have a row for each test replay, and a column for each clip."""

    def __init__(self, inrs: Inrs, rng: np.random.Generator) -> None:
        self.mos = inrs.mos
        self.settings = [clip.setting for clip in inrs.clips]
        self._training = training_replays(inrs, rng)
        self._priors = priors()
        self._varied, self._as_sent = (
            {kind: replay_clips(inrs, kind, rng, TEST_REPLAYS, as_sent) for kind in EVIDENCE}
            for as_sent in (False, True)
        )

    def predict(self, training: Flags, _: np.random.Generator) -> dict[str, Floats]:
        scores: dict[str, Floats] = {}
        for memory in _MEMORIES:
            scores |= self.narx(training, memory)
        return scores | self.peers(training)

    def narx(self, training: Flags, memory: Memory = FULL_MEMORY) -> dict[str, Floats]:
        rated = [each.select(training[each.group]) for each in self._training.values()]
        tests = {f"narx-{kind}{_MEMORIES[memory]}": each for kind, each in self._varied.items()}
        if memory == FULL_MEMORY:
            tests |= {f"narx-{kind}-as-sent": each for kind, each in self._as_sent.items()}
        scores = scores_of(fit([*rated, self._priors], memory), tests.values())
        return {name: s.reshape(-1, len(self.mos)) for name, s in zip(tests, scores, strict=True)}

    def peers(self, training: Flags) -> dict[str, Floats]:
        scores = {}
        for name, peer in PEERS.items():
            for evidence, test in self._varied.items():
                rated = self._training[evidence]
                refitted = refit(peer, rated.select(training[rated.group]))
                scores[f"{name}-{evidence}"] = peer_scores(peer, peer.published, test)
                scores[f"{name}-{evidence}-refitted"] = peer_scores(peer, refitted, test)
        return {name: values.reshape(-1, len(self.mos)) for name, values in scores.items()}
