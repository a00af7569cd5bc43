"""The E-model and its peers, on listeners' ratings of Opus under loss."""

from pathlib import Path

import numpy as np
from scipy import optimize

from qoemon.scoring.speech import mos_of_rating, opus_at, speech_mos
from qoemon.training.narx.table import Table
from qoemon.wire.columns import Flags, Floats

NISQA = "nisqa-loss"


class OpusClips:
    def __init__(self, folder: Path) -> None:
        names = "test", "condition", "codec", "audio_kbps", "loss_pct", "mos"
        clips = Table(folder / "clips.csv", *names)
        opus = clips.words("codec") == "opus"
        self._bitrate = 1000 * clips.numbers("audio_kbps")[opus]
        self._percent = clips.numbers("loss_pct")[opus]
        self.mos = clips.numbers("mos")[opus]
        self.conditions = np.char.add(clips.words("test"), clips.words("condition"))[opus]

    def predict(self, training: Flags, _: np.random.Generator) -> dict[str, Floats]:
        found = optimize.minimize_scalar(
            lambda robustness: np.sum((self._emodel(robustness) - self.mos)[training] ** 2),
            bounds=(1, 100),
        )
        scores = {"emodel": self._emodel(found.x)}
        percent, impairment = self._percent, np.clip(55 - 4.6 * np.log(self._bitrate), 0, 30)
        for name, rating in (
            ("0.1.0", 93.2 - 95 * percent / (percent + 25.1)),
            ("rtcscore", 99.4 - impairment - (100 - impairment) * percent / (percent + 10)),
            ("livekit", np.maximum(30, 100 - 8 * percent)),
        ):
            mos = scores[name] = np.array([*map(mos_of_rating, rating)])
            line = np.polyfit(mos[training], self.mos[training], 1)
            scores[f"{name}-refitted"] = np.polyval(line, mos).astype(np.float64)
        return scores

    def _emodel(self, robustness: float) -> Floats:
        clips = zip(self._bitrate, self._percent / 100, strict=True)
        return np.array([speech_mos(opus_at(rate, robustness), loss, 0) for rate, loss in clips])
