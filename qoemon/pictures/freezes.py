"""How long the picture stood still: one frame's time for each frame that was sent and not shown.

A sender that sends nothing, as in a pause or a still screen share, has frozen nothing.
"""

from collections import deque
from itertools import pairwise
from statistics import median_low

from qoemon.pictures.assembly import Frame
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

_USUAL_INTERVAL_SECONDS, _LONGEST_INTERVAL_SECONDS = 1 / 30, 1.0


class Freezes:
    def __init__(self) -> None:
        self._timestamps: deque[int] = deque(maxlen=16)
        self._damaged = False
        self._seconds = 0.0
        self._shown = self._unshown = 0

    def note(self, frame: Frame, has_start: bool, failed: bool, shown: bool) -> None:
        """Takes each frame, with what the decoder made of it."""
        newest = max(self._timestamps, default=frame.timestamp)
        timestamp = frame.timestamp
        repeated = timestamp in self._timestamps
        if not repeated:
            self._timestamps.append(timestamp)
        lost = None in frame.payloads
        # A sound stream has frames that show nothing too: hidden references, bare parameter sets.
        self._damaged = lost or (has_start and failed) or (self._damaged and not frame.key)
        unshown = self._damaged and not shown and not repeated and (has_start or lost)
        self._shown += shown
        self._unshown += unshown
        if unshown or frame.missing_before:
            interval = self._interval_seconds()
            # Frames that were lost whole left a gap in both the numbers and the timestamps.
            room = max(round((timestamp - newest) / VIDEO_CLOCK_RATE / interval) - 1, 0)
            gap_seconds = min(frame.missing_before, room) * interval
            in_window = max(frame.time % WINDOW_SECONDS, interval)
            self._seconds += unshown * interval + min(gap_seconds, in_window)

    def end_window(self) -> tuple[float, bool]:
        """The window's frozen seconds, and whether frames came but none could be shown."""
        result = min(self._seconds, WINDOW_SECONDS), self._unshown > 0 and self._shown == 0
        self._seconds, self._shown, self._unshown = 0.0, 0, 0
        return result

    def _interval_seconds(self) -> float:
        steps = [later - earlier for earlier, later in pairwise(sorted(self._timestamps))]
        seconds = median_low(steps) / VIDEO_CLOCK_RATE if steps else _USUAL_INTERVAL_SECONDS
        return min(seconds, _LONGEST_INTERVAL_SECONDS)
