"""Gives each window its score, what each cause costs it, and its reason."""

from pathlib import Path

import numpy as np

from qoemon.scoring import priors
from qoemon.scoring.causes import (
    AUDIO_LOSS,
    CAUSES,
    LATE_AUDIO,
    LIP_SYNC,
    OUTAGE,
    RECOVERY,
    Words,
    named,
)
from qoemon.scoring.closed_loop import Narx
from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW
from qoemon.scoring.inputs import concealed_ratio, further_inputs, input_table, late_ratio
from qoemon.scoring.past import Past
from qoemon.scoring.rows import Recalled
from qoemon.scoring.speech import likely_codecs, speech_mos
from qoemon.windows import WINDOW_SECONDS, Windows
from qoemon.wire.columns import Flags, Floats

_MODELS = np.array([None, "emodel", "narx"], object)
_LOST, _LATE, _OUTAGE, _RECOVERY = map(CAUSES.index, (AUDIO_LOSS, LATE_AUDIO, OUTAGE, RECOVERY))
_LEAST_OUTAGE_WORTH_NAMING_SECONDS = 2.0
_GAP_KEPT = 0.7
_LOWEST_BY_GAP = GOOD_FROM + 0.05
_SPEECH_PACKET_RATE, _SILENT_PACKET_RATE, _SILENT_BITRATE = 50, 15, 6000


class Scorer:
    def __init__(self, model_path: Path | None = None) -> None:
        self._narx, self._past = Narx(model_path), Past()
        self._end, self._had_video, self._gap = Recalled(), Recalled(), Recalled()
        self._outage_seconds, self._speech_bitrate = Recalled(), Recalled()

    def score(self, windows: Windows) -> None:
        """Adds scoring's columns. Each stream's windows must come in order."""
        columns = windows.columns
        rows, video = columns["row"], columns["video.usable"]
        scored = video | columns["audio.usable"]
        goes_on = self._end.get(rows, ~columns["fresh"]) == columns["end"] - WINDOW_SECONDS
        anew = self._had_video.get(rows, goes_on) == 0
        self._end.put(rows, columns["end"])
        self._had_video.put(rows, video)
        for name, values in further_inputs(columns, self._past.step(columns)).items():
            columns[f"features.{name}"] = np.where(video, values, np.nan)

        mos, costs = self._of_sound(windows)
        of_sound, ruinous = mos.copy(), np.zeros(costs.shape, bool)
        flawless = np.where(columns["video.present"], self._narx.flawless, mos + costs.sum(axis=0))
        outside = np.zeros((len(rows), len(self._narx.features)), bool)
        features = input_table(columns, self._narx.features)[video]
        found = self._narx.step(rows[video], anew[video], features)
        mos[video], costs[:, video], ruinous[:, video], outside[video] = found
        of_sync = (mos - 1) * video * priors.share_lost_to_sync(columns["sync_seconds"])
        costs[CAUSES.index(LIP_SYNC)] = of_sync
        mos = self._without_jump(windows, goes_on, mos - of_sync, of_sound)
        mos = self._with_outages(windows, goes_on, mos, costs, ruinous)
        _make_add_up(costs, np.maximum(flawless - mos, 0))
        _tell_late_from_lost(windows, costs, ruinous)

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
        costs[_OUTAGE] = np.maximum(mos - ceiling, 0) * (seconds > 0)
        # While nothing arrives, all else that looks wrong follows from that.
        long_enough = seconds + before >= _LEAST_OUTAGE_WORTH_NAMING_SECONDS
        follows = np.flatnonzero((seconds > 0) & (long_enough | (ceiling < POOR_BELOW)))
        whole = costs[:, follows].sum(axis=0)
        costs[:, follows], ruinous[:, follows] = 0, False
        costs[_OUTAGE, follows] = whole
        self._outage_seconds.put(rows, seconds)
        return np.minimum(mos, ceiling)


def _make_add_up(costs: Floats, drop: Floats) -> None:
    """After an outage, or a bad video that has stopped, the score is not yet that of its causes."""
    total = costs.sum(axis=0)
    costs *= np.minimum(drop / np.maximum(total, 1e-12), 1)
    costs[_RECOVERY] += np.maximum(drop - total, 0)


def _tell_late_from_lost(windows: Windows, costs: Floats, ruinous: Flags) -> None:
    late = late_ratio(windows.columns) / np.fmax(concealed_ratio(windows.columns), 1e-12)
    costs[_LATE], costs[_LOST] = costs[_LOST] * late, costs[_LOST] * (1 - late)
    ruinous[_LATE], ruinous[_LOST] = ruinous[_LOST] & (late > 0.5), ruinous[_LOST] & (late <= 0.5)


def _names_flagged(names: tuple[str, ...], flags: Flags) -> Words:
    """A tuple for each row, shared between equal rows."""
    masks, which = np.unique(flags @ (1 << np.arange(len(names))), return_inverse=True)
    tuples = np.empty(len(masks), object)
    for place, mask in enumerate(masks.tolist()):
        tuples[place] = tuple(name for bit, name in enumerate(names) if mask >> bit & 1)
    return tuples[which]
