"""The rows of the paper's Table 3 on its own nine columns, and two that test its protocol."""

from pathlib import Path

import numpy as np
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor

from qoemon.training.narx.bayesian import BayesianNetwork, fit_bayesian
from qoemon.training.narx.inrs import read_columns
from qoemon.wire.columns import Flags, Floats

_COLUMNS = (
    "aFrameCount",
    "pFrameCountDiff",
    "DTS2pFrameCountDiff",
    "DTS3pFrameMeanDiff",
    "DTS10pFrameMeanDiff",
    "AudioNBFrames",
    "AudioBitRate",
    "VideoBitRate",
    "VideoPacketLossRate",
)
_STEADY_CALL_WINDOWS = 9

PUBLISHED = {
    "paper-mlp": (0.270, 0.851),
    "paper-random-forest": (0.143, 0.921),
    "paper-bagging": (0.160, 0.912),
    "paper-narx-0-3": (0.203, 0.911),
    "paper-narx-3-3": (0.144, 0.932),
    "paper-narx-4-4": (0.170, 0.931),
}
"""MSE and Pearson correlation. A NARX is named for its d_y and d_u."""


class Paper:
    def __init__(self, folder: Path) -> None:
        table = folder / "BitstreamDataset.csv"
        rows = read_columns(table, *_COLUMNS, "MOS", "VideoFrameRate", "QP")
        self._inputs = np.array([[row.number(name) for name in _COLUMNS] for row in rows])
        self.mos = np.array([row.number("MOS", 1, 5) for row in rows])
        self.settings = [f"{row.text('VideoFrameRate')} {row.text('QP')}" for row in rows]

    def predict(self, training: Flags, rng: np.random.Generator) -> dict[str, Floats]:
        """Every row's score by each model, fitted to the training rows."""
        in_file = np.arange(len(self.mos))
        lagged = {
            "paper-mlp": (in_file, 0, 0),
            "paper-narx-0-3": (in_file, 0, 3),
            "paper-narx-3-3": (in_file, 3, 3),
            "paper-narx-4-4": (in_file, 4, 4),
            "paper-narx-3-3-shuffled": (rng.permutation(in_file), 3, 3),
        }
        scores = self.forests(training, rng)
        networks = {}
        for name, (order, output_lags, input_lags) in lagged.items():
            # "The past" is the rows above, with their true ratings, whichever fold they are in.
            above = [order[np.argsort(order) - lag] for lag in range(input_lags + 1)]
            regressors = np.column_stack(
                [self._inputs[rows] for rows in above]
                + [self.mos[rows] for rows in above[1 : output_lags + 1]]
            )
            networks[name] = fit_bayesian(regressors[training], self.mos[training], rng)
            scores[name] = np.clip(networks[name].predict(regressors), 1, 5)
        start = self.mos[training].mean()
        scores["paper-narx-3-3-closed-loop"] = self._steady(networks["paper-narx-3-3"], 3, start)
        return scores

    def forests(self, training: Flags, rng: np.random.Generator) -> dict[str, Floats]:
        """With scikit-learn's defaults: 100 trees, and 10."""
        seed = int(rng.integers(2**31))
        forests = {
            "paper-random-forest": RandomForestRegressor(random_state=seed),
            "paper-bagging": BaggingRegressor(random_state=seed),
        }
        return {
            name: forest.fit(self._inputs[training], self.mos[training]).predict(self._inputs)
            for name, forest in forests.items()
        }

    def _steady(self, network: BayesianNetwork, lags: int, start: float) -> Floats:
        """Each row as a call whose inputs never change, with the network fed its own scores."""
        inputs, past = np.tile(self._inputs, lags + 1), np.full((len(self.mos), lags), start)
        for _ in range(_STEADY_CALL_WINDOWS):
            mos = np.clip(network.predict(np.hstack([inputs, past])), 1, 5)
            past = np.column_stack([mos, past[:, :-1]])
        return past[:, 0]
