"""The engine's clock never steps. What it gives out follows the wall clock, which may."""

import logging

from qoemon.clock import Clock
from qoemon.export.status import Status
from qoemon.history.service import HistoryService
from qoemon.windows import WINDOW_SECONDS, Update, Windows

_LARGEST_IGNORED_SECONDS = 3.0
"""A shift is in whole windows. This is over half of one, so that it does not flap."""
log = logging.getLogger("qoemon")


def follow_step(clock: Clock, status: Status, history: HistoryService) -> None:
    """Calls end on the old timeline and go on as new ones, so that none spans the step."""
    step = -clock.ahead_of_wall() - clock.shift
    if abs(step) <= _LARGEST_IGNORED_SECONDS:
        return
    log.warning("the wall clock stepped by %.0f s", step)
    every = Update(status.board.windows(names=()).streams)
    status.apply(every)
    history.end_timeline(every)
    clock.shift += WINDOW_SECONDS * round(step / WINDOW_SECONDS)
    history.call_ids.stepped_at, history.call_ids.shift = clock.now(), clock.shift


def shifted(update: Update, seconds: float) -> Update:
    if not seconds:
        return update
    ended, windows, connections = update
    if windows:
        windows = Windows(windows.streams, windows.columns | {"end": windows["end"] + seconds})
    return Update(ended, windows, tuple(c._replace(time=c.time + seconds) for c in connections))
