"""The live model and its peers, fitted to some INRS clips and scored on fresh replays of all."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from qoemon.training.narx.fit import FULL_MEMORY, Memory, Sums, Target, fit
from qoemon.training.narx.inrs import Inrs
from qoemon.training.narx.peers import PEERS, PeerScores, refit
from qoemon.training.narx.priors import priors
from qoemon.training.narx.rated_clips import Replay, replay_clips
from qoemon.training.narx.runs import EVIDENCE
from qoemon.windows import Evidence
from qoemon.wire.columns import Flags, Floats

_TEST_REPLAYS = 10
"""Under `reports`, the luck of when reports come moves one replay's error by a tenth."""
_MEMORIES = {
    FULL_MEMORY: "",
    Memory(feedback=False): "-no-feedback",
    Memory(input_lags=False): "-no-lags",
    Memory(input_lags=False, feedback=False): "-no-memory",
}


class Live:
    """Each model's scores have a row for each test replay, and a column for each clip."""

    def __init__(self, inrs: Inrs, rng: np.random.Generator) -> None:
        self.mos = inrs.mos
        self.settings = [clip.setting for clip in inrs.clips]
        self._training = replay_clips(inrs, rng)
        self._priors = priors(rng)
        varied = replay_clips(inrs, rng, _TEST_REPLAYS)
        as_sent = replay_clips(inrs, rng, _TEST_REPLAYS, as_sent=True)
        tests = [(memory, suffix, varied) for memory, suffix in _MEMORIES.items()]
        self._narx_tests: dict[Memory, dict[str, Sums]] = {memory: {} for memory in _MEMORIES}
        for memory, suffix, replays in (*tests, (FULL_MEMORY, "-as-sent", as_sent)):
            for evidence in EVIDENCE:
                sums = Sums(_targets(replays, evidence), memory)
                self._narx_tests[memory][f"narx-{evidence}{suffix}"] = sums
        self._peer_tests = {kind: PeerScores(_targets(varied, kind)) for kind in EVIDENCE}

    def predict(self, training: Flags, rng: np.random.Generator) -> dict[str, Floats]:
        scores: dict[str, Floats] = {}
        for memory in _MEMORIES:
            scores |= self.narx(training, rng, memory)
        return scores | self.peers(training)

    def narx(
        self, training: Flags, rng: np.random.Generator, memory: Memory = FULL_MEMORY
    ) -> dict[str, Floats]:
        rated = [t for kind in EVIDENCE for t in _targets(self._training, kind, training)]
        parameters = fit([*rated, *self._priors], int(rng.integers(2**31)), memory)
        tests = self._narx_tests[memory].items()
        return {name: sums.values(parameters).reshape(-1, len(self.mos)) for name, sums in tests}

    def peers(self, training: Flags) -> dict[str, Floats]:
        scores = {}
        for name, peer in PEERS.items():
            for evidence, test in self._peer_tests.items():
                refitted = refit(peer, _targets(self._training, evidence, training))
                scores[f"{name}-{evidence}"] = test.values(peer, peer.published)
                scores[f"{name}-{evidence}-refitted"] = test.values(peer, refitted)
        return {name: values.reshape(-1, len(self.mos)) for name, values in scores.items()}


def _targets(
    replays: Sequence[Replay], evidence: Evidence, clips: Flags | None = None
) -> list[Target]:
    return [
        target
        for replay in replays
        if replay.evidence == evidence
        for target in (replay.targets if clips is None else compress(replay.targets, clips))
    ]
