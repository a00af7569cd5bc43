"""What a story takes from each window."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.export.fields import column, delivered
from qoemon.scoring.causes import AUDIO_LOSS, FREEZES, OUTAGE, VIDEO_LOSS
from qoemon.scoring.grades import POOR_BELOW
from qoemon.windows import KINDS, WINDOW_SECONDS, Windows

LEVELS_A_POINT, NO_LEVEL = 50, 255
DAMAGED_PICTURE = "damaged picture"
_REMEMBERED = {OUTAGE, FREEZES, VIDEO_LOSS, AUDIO_LOSS}
_SIGNS = {
    "outage_seconds": 0.1,
    "video.frozen_seconds": 0.2,
    "video.loss_ratio": 0.005,
    "audio.loss_ratio": 0.02,
    "audio.concealed_ratio": 0.02,
    "features.broken_picture_ratio": 0.1,
}
COLUMNS_READ = (
    *("mos", "frame_mos", "picture_loss", "reason", "cause", "blame", "blame_detail"),
    *(f"{kind}.packets_{what}" for kind in KINDS for what in ("expected", "lost")),
    *("video.height", *_SIGNS),
)


class Moment(NamedTuple):
    """What a story takes from a window."""

    stream: str
    slot: int
    """The window's number since 1970."""
    mos: float
    level: int
    cause: str
    blame: str | None
    detail: str | None
    height: float
    aftermath: bool
    """The score remembers damage that is over."""


def moments(windows: Windows) -> Iterator[Moment]:
    mos, lower = column(windows, "mos"), delivered(windows)
    levels = np.where(np.isnan(lower), NO_LEVEL, lower * LEVELS_A_POINT + 1e-6).astype(np.int64)
    by_picture = (lower < POOR_BELOW) & (lower != mos)
    causes = np.where(by_picture, DAMAGED_PICTURE, column(windows, "cause", "word"))
    columns = (
        (windows["end"] // WINDOW_SECONDS).astype(np.int64) - 1,
        mos,
        levels,
        causes,
        column(windows, "blame", "word"),
        column(windows, "blame_detail", "word"),
        column(windows, "video.height"),
        _aftermath(windows, causes),
    )
    ids = (stream.id for stream in windows.streams)
    return zip(ids, *(each.tolist() for each in columns), strict=True)  # type: ignore[return-value]


def _aftermath(windows: Windows, causes: NDArray[np.object_]) -> NDArray[np.bool_]:
    over = np.fromiter(map(_REMEMBERED.__contains__, causes), np.bool_)
    for name, least in _SIGNS.items():
        over &= ~(column(windows, name) >= least)
    return over
