"""Gives each window its score, what each cause costs it, and its reason."""

from pathlib import Path

import numpy as np

from qoemon.scoring import priors
from qoemon.scoring.causes import (
    CAUSES,
    LIP_SYNC,
    LOW_BITRATE,
    LOW_FRAME_RATE,
    OUTAGE,
    Words,
    named,
)
from qoemon.scoring.closed_loop import Narx
from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW
from qoemon.scoring.inputs import concealed_ratio, further_inputs, input_table
from qoemon.scoring.rows import Recalled
from qoemon.scoring.speech import likely_codecs, speech_mos
from qoemon.scoring.wanted import Wanted
from qoemon.windows import SLOWEST_FRAME_RATE, WINDOW_SECONDS, Windows
from qoemon.wire.columns import Flags, Floats

_MODELS = np.array([None, "emodel", "narx"], object)
_OUTAGE = CAUSES.index(OUTAGE)
_USUAL_MOS = 4.4
_LEAST_OUTAGE_WORTH_NAMING_SECONDS = 2.0
_GAP_KEPT = 0.7
_LOWEST_BY_GAP = GOOD_FROM + 0.05
_SPEECH_PACKET_RATE, _SILENT_PACKET_RATE, _SILENT_BITRATE = 50, 15, 6000


class Scorer:
    def __init__(self, model_path: Path | None = None) -> None:
        self._narx, self._wanted = Narx(model_path), Wanted()
        self._end, self._had_video, self._gap = Recalled(), Recalled(), Recalled()
        self._outage_seconds, self._outage_cost = Recalled(), Recalled()
        self._speech_bitrate = Recalled()

    def score(self, windows: Windows) -> None:
        """Adds scoring's columns. Each stream's windows must come in order."""
        columns = windows.columns
        rows, video = columns["row"], columns["video.usable"]
        scored = video | columns["audio.usable"]
        goes_on = self._end.get(rows, ~columns["fresh"]) == columns["end"] - WINDOW_SECONDS
        anew = self._had_video.get(rows, goes_on) == 0
        self._end.put(rows, columns["end"])
        self._had_video.put(rows, video)
        shortfall = self._wanted.step(columns)
        for name, values in further_inputs(columns, shortfall).items():
            columns[f"features.{name}"] = np.where(video, values, np.nan)

        mos, costs = self._of_sound(windows)
        of_sound, ruinous = mos.copy(), np.zeros(costs.shape, bool)
        outside = np.zeros((len(rows), len(self._narx.features)), bool)
        features = input_table(columns, self._narx.features)[video]
        found = self._narx.step(rows[video], anew[video], features)
        mos[video], costs[:, video], ruinous[:, video], outside[video] = found
        of_sync = (mos - 1) * video * priors.share_lost_to_sync(columns["sync_seconds"])
        costs[CAUSES.index(LIP_SYNC)] = of_sync
        mos = self._without_jump(windows, goes_on, mos - of_sync, of_sound)
        doubt = np.maximum(columns["video.meagre"], shortfall.doubt)
        of_doubt = np.maximum(mos - np.interp(doubt, (0, 1), (5, priors.DOUBTFUL_CEILING)), 0)
        slow = columns["video.frame_rate"] < SLOWEST_FRAME_RATE
        costs[CAUSES.index(LOW_FRAME_RATE)] += of_doubt * slow
        costs[CAUSES.index(LOW_BITRATE)] += of_doubt * ~slow
        mos = self._with_outages(windows, goes_on, mos - of_doubt, costs, ruinous)

        first, reason = named(mos, costs, ruinous)
        costs[:, ~scored] = np.nan
        columns.update(
            {f"costs.{name}": cost for name, cost in zip(CAUSES, costs, strict=True)},
            mos=np.where(scored, mos, np.nan),
            model=_MODELS[scored.astype(np.int64) + video],
            cause=np.where(scored, first, columns["problem"]),
            reason=np.where(scored, reason, columns["problem"]),
            outside_training=_names_flagged(self._narx.features, outside),
        )

    def _of_sound(self, windows: Windows) -> tuple[Floats, Floats]:
        # Silence takes few bits and few packets, so the codec's rate is the most that speech had.
        rows, bitrate = windows["row"], windows["audio.bitrate"]
        packet_rate = windows["audio.packets_expected"] / np.fmax(windows["audio.seconds"], 1)
        speaks = (packet_rate > _SILENT_PACKET_RATE) & (bitrate > _SILENT_BITRATE)
        without_pauses = bitrate * np.fmax(_SPEECH_PACKET_RATE / np.fmax(packet_rate, 1), 1)
        before = self._speech_bitrate.get(rows, ~windows["fresh"], np.nan)
        speech_bitrate = np.fmax(before, np.where(speaks, without_pauses, np.nan))
        self._speech_bitrate.put(rows, speech_bitrate)

        mos, by_name = speech_mos(
            likely_codecs(windows["audio.codec"], windows["audio.clock_rate"], speech_bitrate),
            speech_bitrate,
            concealed_ratio(windows.columns),
            np.fmax(windows["delay_seconds"], 0),
            windows["video.present"],
        )
        costs = np.zeros((len(CAUSES), len(mos)))
        for cause, cost in by_name.items():
            costs[CAUSES.index(cause)] = cost
        return mos, costs

    def _without_jump(
        self, windows: Windows, goes_on: Flags, mos: Floats, of_sound: Floats
    ) -> Floats:
        """When video stops or stands still, the score glides to that of the sound."""
        rows, video = windows["row"], windows["video.usable"]
        gap = np.where(video, mos - of_sound, _GAP_KEPT * self._gap.get(rows, goes_on))
        self._gap.put(rows, gap)
        # It is the sender's own will, so it never keeps a stream from being good.
        glided = np.clip(of_sound + gap, np.minimum(of_sound, _LOWEST_BY_GAP), priors.BEST_MOS)
        return np.where(video, mos, glided)

    def _with_outages(
        self, windows: Windows, goes_on: Flags, mos: Floats, costs: Floats, ruinous: Flags
    ) -> Floats:
        rows, seconds = windows["row"], np.fmax(windows["outage_seconds"], 0)
        before = self._outage_seconds.get(rows, goes_on)
        ceiling = priors.outage_ceiling(seconds, before)
        costs[_OUTAGE] = np.maximum(mos - ceiling, 0)
        mos = np.minimum(mos, ceiling)

        # While nothing arrives, all else that looks wrong follows from that. So does the low score
        # that the model recalls afterwards, for as long as that keeps fading.
        drop = np.maximum(_USUAL_MOS - mos, 0)
        fading = drop < _GAP_KEPT * self._outage_cost.get(rows, goes_on)
        long_enough = (seconds > 0) & (seconds + before >= _LEAST_OUTAGE_WORTH_NAMING_SECONDS)
        follows = long_enough | (ceiling < POOR_BELOW) | (fading & (mos < GOOD_FROM))
        costs[:, follows], ruinous[:, follows] = 0, False
        costs[_OUTAGE, follows] = drop[follows]
        self._outage_seconds.put(rows, seconds)
        self._outage_cost.put(rows, drop * follows)
        return mos


def _names_flagged(names: tuple[str, ...], flags: Flags) -> Words:
    """A tuple for each row, shared between equal rows."""
    masks, which = np.unique(flags @ (1 << np.arange(len(names))), return_inverse=True)
    tuples = np.empty(len(masks), object)
    for place, mask in enumerate(masks.tolist()):
        tuples[place] = tuple(name for bit, name in enumerate(names) if mask >> bit & 1)
    return tuples[which]
