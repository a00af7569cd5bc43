"""Mends the times of a capture, a frame at a time in the file's order.

A time that jumps, and soon jumps back, is from another clock, or wild: it is moved onto the
capture's own. A jump that stays is a silence if it goes forward, and a new timeline if it goes
back. A small step back is disorder between interfaces, which sorting undoes; but if one lane goes
back it is the clock's, and time stands still until that has caught up.
"""

from math import inf
from typing import Annotated

from qoemon.native import FloatView, IntView

DISORDER_SECONDS = 2.0
"""How much earlier than a frame before it a frame may be, and still be put in its place."""
_DISORDER_BYTES, _FRAME_OVERHEAD_BYTES = 16 << 20, 64
_LONGEST_EXCURSION, _MOST_WILD_JUMPS = 4096, 3
_OTHER_CLOCK_SECONDS, _ROUNDING_SECONDS = 10.0, 1e-5
_LANES, _LANE_DISORDER_SECONDS = 4096, 0.05
_STAYS, _RETURNS, _TOO_SOON_TO_TELL = range(3)


class Clockwork:
    settled: float
    """No frame to come is earlier than this, on the present timeline."""
    stepped_back: bool
    """The frame at which `mend` stopped begins a new timeline."""
    _now: float
    _shift: float
    _other_shift: float
    _other_until: float
    _bytes: int
    _marked: float
    _lanes: Annotated[list[int], _LANES]
    _lane_times: Annotated[list[float], _LANES]

    def __init__(self) -> None:
        self._begin()

    def mend(self, times: FloatView, captured: IntView, lanes: IntView, is_last: bool) -> int:
        """Mends times in place, up to a step back or a jump that only later frames can explain.

        Returns how many it mended.
        """
        if self.stepped_back:
            self._begin()
        for row in range(len(times)):
            time = times[row] + self._shift
            if abs(time - self._now) > DISORDER_SECONDS and self._now > -inf:
                if not self._follow_jump(times, row, is_last):
                    return row
                time = times[row] + self._shift
                time = self._now if abs(time - self._now) < _ROUNDING_SECONDS else time
            slot = lanes[row] >> 32 & _LANES - 1
            stepped = time < self._lane_times[slot] - _LANE_DISORDER_SECONDS
            if stepped and self._lanes[slot] == lanes[row]:
                self.settled = self._now
            self._lanes[slot], self._lane_times[slot] = lanes[row], time
            self._now = max(self._now, time)
            times[row] = max(time, self.settled)
            self.settled = max(self.settled, self._now - DISORDER_SECONDS)
            # What waits for its turn is bounded by size too.
            self._bytes += captured[row] + _FRAME_OVERHEAD_BYTES
            if self._bytes > _DISORDER_BYTES:
                self.settled = max(self.settled, self._marked)
                self._marked, self._bytes = self._now, 0
        return len(times)

    def _begin(self) -> None:
        self.settled = self._now = self._marked = self._other_until = -inf
        self.stepped_back, self._shift, self._bytes = False, 0, 0
        for slot in range(_LANES):
            self._lane_times[slot] = 0

    def _follow_jump(self, times: FloatView, row: int, is_last: bool) -> bool:
        time, shift = times[row], self._other_shift
        if self._now > self._other_until or abs(time + shift - self._now) > DISORDER_SECONDS:
            outcome = self._outcome(times, row)
            if outcome == _TOO_SOON_TO_TELL and not is_last:
                return False
            if outcome != _RETURNS:
                self._shift, self._other_until = 0, -inf
                self.stepped_back = time < self._now - DISORDER_SECONDS
                return not self.stepped_back
            shift = self._now - time
        self._shift, self._other_shift = shift, self._shift
        self._other_until = self._now + _OTHER_CLOCK_SECONDS
        return True

    def _outcome(self, times: FloatView, first: int) -> int:
        began, jumps = times[first], 0
        for row in range(first + 1, min(first + _LONGEST_EXCURSION, len(times))):
            if abs(times[row] - times[row - 1]) > DISORDER_SECONDS:
                if abs(times[row] + self._shift - self._now) <= DISORDER_SECONDS:
                    return _RETURNS
                if (jumps := jumps + 1) == _MOST_WILD_JUMPS:
                    return _STAYS
                began = times[row]
            elif abs(times[row] - began) > DISORDER_SECONDS:
                return _STAYS
        return _STAYS if first + _LONGEST_EXCURSION <= len(times) else _TOO_SOON_TO_TELL
