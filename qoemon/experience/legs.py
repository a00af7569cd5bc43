"""Where on its way a stream was damaged, as far as its own evidence can tell."""

from collections import defaultdict
from typing import Any

import numpy as np

from qoemon.experience.measures import ratio
from qoemon.inference.spans import CONCEALMENT, FREEZE, OUTAGE, Span
from qoemon.ledger import AUDIO, BY_BROWSER, BY_PACKETS, VIDEO, Closed, Counted, Seen
from qoemon.windows import WINDOW_SECONDS, Windows

_LONGEST_SYNC_SECONDS = 10.0
"""Tracks that are further apart have clocks that nobody meant to agree."""


def add_legs(windows: Windows, closed: Closed, spans: dict[Any, list[Span]]) -> None:
    """`spans` are by role, way in and place."""
    count, columns = len(windows), windows.columns
    stalled, concealed, own_leg = np.zeros((3, count))
    for (_, way, place), found in spans.items():
        # An outage is a freeze too, so each kind is summed apart.
        counted, own = defaultdict[int, float](float), defaultdict[int, float](float)
        for span in found:
            if way == BY_PACKETS and span.rule.basis == "counted":
                counted[span.kind] += span.seconds
            elif span.rule.names_leg:
                own[span.kind] += span.seconds
        concealed[place] += counted[CONCEALMENT]
        stalled[place] = max(stalled[place], counted[FREEZE], counted[OUTAGE])
        own[CONCEALMENT] = 0
        own_leg[place] = max(own_leg[place], *own.values())
    missing, received = np.zeros((2, count))
    for role in (AUDIO, VIDEO):
        if (table := closed.tables.get((role, BY_PACKETS))) is not None:
            missing += table[:, Seen.MISSING] - table[:, Seen.CARRIED]
            received += table[:, Seen.PACKETS]
    columns["counted.stalled_seconds"], columns["leg.stalled_seconds"] = stalled, own_leg
    columns["counted.concealed_ratio"] = concealed / WINDOW_SECONDS
    columns["counted.loss_ratio"] = ratio(missing, missing + received)
    columns["leg.may_be_relayed"] = np.zeros(count, np.bool_)
    if (table := closed.tables.get((AUDIO, BY_BROWSER))) is not None:
        columns["leg.may_be_relayed"] = (table[:, Counted.MAY_BE_RELAYED] > 0) & windows[
            "audio.by_browser"
        ]


def add_lip_sync(windows: Windows, closed: Closed) -> None:
    """By readable sender reports, where no browser gives it."""
    video, audio = (closed.tables.get((role, BY_PACKETS)) for role in (VIDEO, AUDIO))
    if video is not None and audio is not None:
        sync = video[:, Seen.CAPTURE_DELAY_SECONDS] - audio[:, Seen.CAPTURE_DELAY_SECONDS]
        both = windows["video.usable"] & windows["audio.usable"] & (video[:, 0] * audio[:, 0] > 0)
        is_new = both & (np.abs(sync) < _LONGEST_SYNC_SECONDS) & np.isnan(windows["sync_seconds"])
        windows.columns["sync_seconds"] = np.where(is_new, sync, windows["sync_seconds"])
