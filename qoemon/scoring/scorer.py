"""Gives each window its score, what each cause costs it, and its reason."""

from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from qoemon.native import ByteBuffer, FloatView, IntView, TableRow, clip, fmax
from qoemon.scoring.causes import (
    CAUSE_COUNT,
    CAUSES,
    Cause,
    cause_of,
    reason_of,
    scale_costs,
    total_cost,
)
from qoemon.scoring.closed_loop import Narx
from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW
from qoemon.scoring.inputs import FurtherInputs, InputTable, concealed_of, late_share
from qoemon.scoring.layouts import Given
from qoemon.scoring.priors import BEST_MOS, outage_ceiling, share_lost_to_sync
from qoemon.scoring.speech import IN_A_VIDEO_CALL, Codec, likely_codec, speech_mos
from qoemon.windows import WINDOW_SECONDS, Windows, recalled, words

_COST_COLUMNS = [f"costs.{cause}" for cause in CAUSES]
_LEAST_OUTAGE_WORTH_NAMING_SECONDS = 2.0
_GAP_KEPT = 0.7
_LOWEST_BY_GAP = GOOD_FROM + 0.05
_SPEECH_PACKET_RATE, _SILENT_PACKET_RATE, _SILENT_BITRATE = 50, 15, 6000


class _Scored:
    """One stream: what its next score needs of its last."""

    ruinous: int
    """A bit for each cause that would make the present window poor by itself."""
    _end: float
    _had_video: bool
    _gap: float
    """How far its score lay above that of its sound."""
    _outage_seconds: float
    _speech_bitrate: float = nan

    def begin(self, given: TableRow) -> bool:
        """Returns whether the NARX starts anew."""
        if self._end != given.get(Given.END) - WINDOW_SECONDS:
            self._had_video, self._gap, self._outage_seconds = False, 0.0, 0.0
        anew: bool = not self._had_video
        self._end, self._had_video = given.get(Given.END), given.has(Given.VIDEO_USABLE)
        self.ruinous = 0
        return anew

    def codec(self, given: TableRow, name: str | None) -> Codec:
        # Silence takes few bits and few packets, so the codec's rate is the most that speech had.
        bitrate, seconds = given.get(Given.AUDIO_BITRATE), given.get(Given.AUDIO_SECONDS)
        packet_rate = given.get(Given.AUDIO_PACKETS_EXPECTED) / fmax(seconds, 1)
        if packet_rate > _SILENT_PACKET_RATE and bitrate > _SILENT_BITRATE:
            without_pauses = bitrate * max(_SPEECH_PACKET_RATE / packet_rate, 1.0)
            self._speech_bitrate = fmax(self._speech_bitrate, without_pauses)
        if given.has(Given.VIDEO_PRESENT):
            return IN_A_VIDEO_CALL
        return likely_codec(name, given.get(Given.AUDIO_CLOCK_RATE), self._speech_bitrate)

    def with_video(self, given: TableRow, mos: float, of_sound: float, costs: TableRow) -> float:
        of_sync = (mos - 1) * share_lost_to_sync(given.get(Given.SYNC_SECONDS))
        costs.put(Cause.LIP_SYNC, of_sync)
        self._gap = mos - of_sync - of_sound
        return mos - of_sync

    def without_video(self, of_sound: float) -> float:
        """When video stops or stands still, the score glides to that of the sound."""
        self._gap *= _GAP_KEPT
        # It is the sender's own will, so it never keeps a stream from being good.
        return clip(of_sound + self._gap, min(of_sound, _LOWEST_BY_GAP), BEST_MOS)

    def with_outage(self, given: TableRow, mos: float, costs: TableRow) -> float:
        seconds, before = fmax(given.get(Given.OUTAGE_SECONDS), 0), self._outage_seconds
        ceiling, self._outage_seconds = outage_ceiling(seconds, before), seconds
        if seconds > 0:
            costs.put(Cause.OUTAGE, max(mos - ceiling, 0.0))
            # While nothing arrives, all else that looks wrong follows from that.
            if seconds + before >= _LEAST_OUTAGE_WORTH_NAMING_SECONDS or ceiling < POOR_BELOW:
                whole, self.ruinous = total_cost(costs), 0
                scale_costs(costs, 0)
                costs.put(Cause.OUTAGE, whole)
        return min(mos, ceiling)

    def split_late_from_lost(self, given: TableRow, costs: TableRow) -> None:
        late, concealed = late_share(given), costs.get(Cause.AUDIO_LOSS)
        costs.put(Cause.LATE_AUDIO, concealed * late)
        costs.put(Cause.AUDIO_LOSS, concealed * (1 - late))
        if late > 0.5 and self.ruinous >> Cause.AUDIO_LOSS & 1:
            self.ruinous ^= 1 << Cause.AUDIO_LOSS | 1 << Cause.LATE_AUDIO


class Scorer:
    _narx: Narx
    _further: FurtherInputs
    _input_table: InputTable
    _streams: list[_Scored | None]
    """By row."""

    def __init__(self, model_path: Path | None = None) -> None:
        self._narx, self._further, self._streams = Narx(model_path), FurtherInputs(), []
        self._input_table = InputTable(self._narx.features)

    def score(self, windows: Windows) -> None:
        """Adds scoring's columns. Each stream's windows must come in order."""
        columns = windows.columns
        streams: list[_Scored] = recalled(self._streams, columns, _Scored)
        given = self._further.add(columns)
        table = np.zeros((len(streams), CAUSE_COUNT))
        costs, mos = TableRow(table), np.full(len(streams), nan)
        self._add_narx(columns, streams, given, mos, table)
        self._finish(streams, given, columns["audio.codec"].tolist(), mos, costs)
        _add_words(columns, streams, given, mos, costs)
        columns.update(zip(_COST_COLUMNS, table.T.copy(), strict=True), mos=mos)

    def _add_narx(
        self, columns: dict[str, Any], streams: list[_Scored], given: TableRow, mos: Any, costs: Any
    ) -> None:
        anew = np.zeros(len(streams), np.bool_)
        flags: ByteBuffer = anew.view(np.uint8)
        stream: _Scored
        for place in range(len(streams)):
            given.at, stream = place, streams[place]
            flags[place] = stream.begin(given)
        [video] = columns["video.usable"].nonzero()
        features = self._input_table.read(columns)[video]
        found = self._narx.step(columns["row"][video], anew[video], features)
        mos[video], costs[video] = found.mos, found.costs
        outside: list[tuple[str, ...]] = [()] * len(streams)
        names: dict[int, tuple[str, ...]] = {}
        places: IntView = video
        ruinous: IntView = found.ruinous
        flagged: IntView = found.outside_training
        for each in range(len(places)):
            stream = streams[places[each]]
            stream.ruinous = ruinous[each]
            if bits := flagged[each]:
                if bits not in names:
                    names[bits] = _flagged(self._narx.features, bits)
                outside[places[each]] = names[bits]
        columns["outside_training"] = words(outside)

    def _finish(
        self,
        streams: list[_Scored],
        given: TableRow,
        codecs: list[str | None],
        scores: FloatView,
        costs: TableRow,
    ) -> None:
        """`scores` and `costs` come with the NARX's."""
        for place in range(len(streams)):
            given.at = costs.at = place
            stream: _Scored = streams[place]
            codec, delay = stream.codec(given, codecs[place]), given.get(Given.DELAY_SECONDS)
            flawless = self._narx.flawless
            if given.has(Given.VIDEO_USABLE):
                of_sound = speech_mos(codec, concealed_of(given), delay, None)
                mos = stream.with_video(given, scores[place], of_sound, costs)
            else:
                of_sound = speech_mos(codec, concealed_of(given), delay, costs)
                mos = stream.without_video(of_sound)
                if not given.has(Given.VIDEO_PRESENT):
                    flawless = of_sound + total_cost(costs)
            mos = stream.with_outage(given, mos, costs)
            _make_add_up(costs, max(flawless - mos, 0.0))
            stream.split_late_from_lost(given, costs)
            scores[place] = mos


def _make_add_up(costs: TableRow, drop: float) -> None:
    """After an outage, or a bad video that has stopped, the score is not yet that of its causes."""
    total = total_cost(costs)
    if total > drop:
        scale_costs(costs, drop / total)
    else:
        costs.put(Cause.RECOVERY, costs.get(Cause.RECOVERY) + drop - total)


def _add_words(
    columns: dict[str, Any],
    streams: list[_Scored],
    given: TableRow,
    mos: FloatView,
    costs: TableRow,
) -> None:
    """A window with no usable track keeps its problem as its reason, and loses its score."""
    causes: list[str | None] = columns["problem"].tolist()
    reasons = list(causes)
    models: list[str | None] = [None] * len(streams)
    for place in range(len(streams)):
        given.at = costs.at = place
        if given.has(Given.VIDEO_USABLE) or given.has(Given.AUDIO_USABLE):
            stream: _Scored = streams[place]
            causes[place] = cause = cause_of(mos[place], costs)
            reasons[place] = reason_of(cause, costs, stream.ruinous)
            models[place] = "narx" if given.has(Given.VIDEO_USABLE) else "emodel"
        else:
            mos[place] = nan
            scale_costs(costs, nan)
    columns.update(model=words(models), cause=words(causes), reason=words(reasons))


def _flagged(names: tuple[str, ...], bits: int) -> tuple[str, ...]:
    return tuple(name for bit, name in enumerate(names) if bits >> bit & 1)
