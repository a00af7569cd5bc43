"""Gives each window its score, what each cause costs it, and its reason."""

from pathlib import Path

import numpy as np

from qoemon.scoring import priors
from qoemon.scoring.causes import (
    CAUSES,
    DELAY,
    FREEZES,
    LIP_SYNC,
    LOW_RESOLUTION,
    OUTAGE,
    Words,
    named,
)
from qoemon.scoring.closed_loop import Narx
from qoemon.scoring.grades import POOR_BELOW
from qoemon.scoring.inputs import VIDEO_LOSS_FEATURES
from qoemon.scoring.rows import Recalled
from qoemon.scoring.speech import delay_impairment, speech_mos
from qoemon.windows import WINDOW_SECONDS, Windows
from qoemon.wire.columns import Flags, Floats

_MODELS = np.array([None, "emodel", "narx"], object)
_USUAL_MOS = 4.4
_SHARE_OF_LOSS_SEEN_IF_REPAIRED = 0.1


class Scorer:
    def __init__(self, model_path: Path | None = None) -> None:
        self._narx = Narx(model_path)
        self._end, self._had_video, self._outage_seconds = Recalled(), Recalled(), Recalled()

    def score(self, windows: Windows) -> None:
        """Adds scoring's columns. Each stream's windows must come in order."""
        rows, video = windows["row"], windows["video.usable"]
        scored = video | windows["audio.usable"]
        goes_on = self._end.get(rows, ~windows["fresh"]) == windows["end"] - WINDOW_SECONDS
        mos, costs = self._of_sound(windows)
        ruinous = np.zeros(costs.shape, bool)
        outside = np.zeros((len(rows), len(self._narx.features)), bool)

        anew = self._had_video.get(rows, goes_on) == 0
        found = self._narx.step(rows[video], anew[video], self._features(windows)[video])
        mos[video], costs[:, video], ruinous[:, video], outside[video] = found
        for cause, share in self._shares_lost(windows).items():
            cost = np.where(video, share, 0) * (mos - 1)
            costs[CAUSES.index(cause)] += cost
            mos -= cost

        outage_seconds = np.nan_to_num(windows["outage_seconds"])
        ceiling = priors.outage_ceiling(outage_seconds, self._outage_seconds.get(rows, goes_on))
        _book_outage(ceiling, mos, costs, ruinous)
        self._end.put(rows, windows["end"])
        self._had_video.put(rows, video)
        self._outage_seconds.put(rows, outage_seconds)

        first, reason = named(mos, costs, ruinous)
        costs[:, ~scored] = np.nan
        windows.columns.update(
            {f"costs.{name}": cost for name, cost in zip(CAUSES, costs, strict=True)},
            mos=np.where(scored, mos, np.nan),
            model=_MODELS[scored.astype(np.int64) + video],
            cause=np.where(scored, first, windows["problem"]),
            reason=np.where(scored, reason, windows["problem"]),
            outside_training=_names_flagged(self._narx.features, outside),
        )

    def _of_sound(self, windows: Windows) -> tuple[Floats, Floats]:
        mos, by_name = speech_mos(
            windows["audio.codec"],
            np.full(len(windows), np.nan),
            np.nan_to_num(windows["audio.concealed_ratio"]),
            np.nan_to_num(windows["delay_seconds"]),
            windows["video.present"],
        )
        costs = np.zeros((len(CAUSES), len(mos)))
        for cause, cost in by_name.items():
            costs[CAUSES.index(cause)] = cost
        return mos, costs

    def _features(self, windows: Windows) -> np.ndarray:
        seen = np.where(windows["video.repairs"], _SHARE_OF_LOSS_SEEN_IF_REPAIRED, 1)
        columns = [
            windows[f"features.{name}"] * (seen if name in VIDEO_LOSS_FEATURES else 1)
            for name in self._narx.features
        ]
        return np.nan_to_num(np.array(columns, np.float32).T)

    def _shares_lost(self, windows: Windows) -> dict[str, Floats]:
        frozen_ratio = np.nan_to_num(windows["video.frozen_seconds"]) / WINDOW_SECONDS
        limited = windows["limitation"].astype(bool)
        shown = np.fmax(windows["video.shown_height"], np.where(limited, 360, np.nan))
        delay = np.nan_to_num(windows["delay_seconds"])
        return {
            FREEZES: priors.share_lost_to_freezes(frozen_ratio),
            LOW_RESOLUTION: priors.share_lost_to_enlargement(
                shown / np.maximum(windows["video.height"], 1)
            ),
            DELAY: 0.008 * delay_impairment(delay, windows["video.present"]),
            LIP_SYNC: priors.share_lost_to_sync(windows["sync_seconds"]),
        }


def _book_outage(ceiling: Floats, mos: Floats, costs: Floats, ruinous: Flags) -> None:
    """While nothing arrives, all else that looks wrong follows from that."""
    outage = CAUSES.index(OUTAGE)
    costs[outage] = np.maximum(mos - ceiling, 0)
    np.minimum(mos, ceiling, out=mos)
    dead = ceiling < POOR_BELOW
    costs[:, dead], ruinous[:, dead] = 0, False
    costs[outage, dead] = _USUAL_MOS - mos[dead]


def _names_flagged(names: tuple[str, ...], flags: Flags) -> Words:
    """A tuple for each row, shared between equal rows."""
    masks, which = np.unique(flags @ (1 << np.arange(len(names))), return_inverse=True)
    tuples = np.empty(len(masks), object)
    for place, mask in enumerate(masks.tolist()):
        tuples[place] = tuple(name for bit, name in enumerate(names) if mask >> bit & 1)
    return tuples[which]
