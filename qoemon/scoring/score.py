"""A stream's score for one window, and the words that explain it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from qoemon.scoring.grades import GOOD_FROM
from qoemon.tracking.windows import StreamWindow
from qoemon.wire.columns import Floats

VIDEO_LOSS = "video loss"
AUDIO_LOSS = "audio loss"
LOW_BITRATE = "low bit rate"
LOW_FRAME_RATE = "low frame rate"
AUDIO_CODEC = "audio codec"
DELAY = "delay"
CAUSES = (VIDEO_LOSS, AUDIO_LOSS, LOW_BITRATE, LOW_FRAME_RATE, AUDIO_CODEC, DELAY)
NO_IMPAIRMENT = "no impairment"

_LEAST_COST_WORTH_NAMING = 0.15


@dataclass(slots=True)
class Score:
    window: StreamWindow
    reason: str
    """What costs the stream most, or why it has no score."""
    mos: float | None = None
    model: Literal["narx", "emodel"] | None = None
    costs: Mapping[str, float] | None = None
    """How much higher the score would be without each cause."""
    features: Floats | None = None
    outside_training: Sequence[str] = ()
    """The features whose values the model never saw rated."""

    @property
    def frame_mos(self) -> float | None:
        return self.window.picture.frame_mos if self.window.picture else None


def main_cause(mos: float, costs: Mapping[str, float]) -> str:
    # Where several causes each ruin a call, removing any one of them gains next to nothing.
    worth_naming = costs and (mos < GOOD_FROM or max(costs.values()) >= _LEAST_COST_WORTH_NAMING)
    return max(costs, key=costs.__getitem__) if worth_naming else NO_IMPAIRMENT
