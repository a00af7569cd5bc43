"""The latest of every live stream, with its recent past."""

import math
from array import array
from collections import OrderedDict
from dataclasses import dataclass, field

from qoemon.engine import Update
from qoemon.scoring.grades import UNSCORED, lowest
from qoemon.scoring.score import Score
from qoemon.tracking.windows import Identity

HISTORY_WINDOWS = 60
HISTORY_FIELDS = ("time", "mos", "frame_mos", "video_loss_ratio", "audio_loss_ratio")
MOST_REMEMBERED_IDENTITIES = 20_000
_RECOVERY_PER_WINDOW = 0.1
_MARGIN = 0.5


def history_point(score: Score) -> tuple[float | None, ...]:
    """The values of `HISTORY_FIELDS`."""
    video, audio = score.window.video, score.window.audio
    losses = (video.loss_ratio if video else None, audio.loss_ratio if audio else None)
    return (score.window.end, score.mos, score.frame_mos, *losses)


@dataclass(slots=True, eq=False)
class Entry:
    score: Score
    standing: float = UNSCORED
    """Follows the lowest score down at once, and back up slowly."""
    _history: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, score: Score) -> None:
        self.score = score
        recovered = self.standing + _RECOVERY_PER_WINDOW
        self.standing = min(lowest(score.mos, score.frame_mos), recovered)
        self._history.extend(
            [math.nan if value is None else value for value in history_point(score)]
        )
        del self._history[: -HISTORY_WINDOWS * len(HISTORY_FIELDS)]

    def history(self) -> dict[str, list[float | None]]:
        return {
            name: [
                None if math.isnan(value) else round(value, 4)
                for value in self._history[index :: len(HISTORY_FIELDS)]
            ]
            for index, name in enumerate(HISTORY_FIELDS)
        }


class Board:
    def __init__(self, most_series: int) -> None:
        self.entries: dict[str, Entry] = {}
        self._most_series = most_series
        self._exported: dict[str, Entry] = {}
        self._past: OrderedDict[str, Identity] = OrderedDict()

    def apply(self, update: Update) -> None:
        for stream in update.ended:
            self._exported.pop(stream, None)
            if (entry := self.entries.pop(stream, None)) is not None:
                self._past[stream] = entry.score.window.identity
                if len(self._past) > MOST_REMEMBERED_IDENTITIES:
                    self._past.popitem(last=False)
        for score in update.scores:
            if (entry := self.entries.get(score.window.stream)) is None:
                entry = self.entries[score.window.stream] = Entry(score)
            entry.add(score)

    def identity(self, stream: str) -> Identity | None:
        """Of a live stream, or of one that ended lately."""
        entry = self.entries.get(stream)
        return entry.score.window.identity if entry else self._past.get(stream)

    def exported(self) -> list[Score]:
        """The streams that have series of their own. One gives way only to one clearly worse."""
        if len(self._exported) < len(self.entries):
            ranked = sorted(
                self.entries.items(),
                key=lambda item: item[1].standing - _MARGIN * (item[0] in self._exported),
            )
            self._exported = dict(ranked[: self._most_series])
        return [entry.score for entry in self._exported.values()]
