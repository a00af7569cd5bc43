"""How many forwards the picture budget allows.

A forward keeps its place until its video ends. Taking turns would cost each publisher keyframes.
"""

import math
from collections import deque
from collections.abc import Callable

MOST_FORWARDS = 256
_GUESSED_CORES = 0.05
_SETTLING_SECONDS = 15.0
"""Until a change in the forwards shows in the spare cores."""


class Allowance:
    def __init__(self, budget_cores: float, spare_cores: Callable[[], float]) -> None:
        # A forward counts for a hundredth of a core, even if nothing of it can be decoded.
        self._most = min(math.ceil(100 * budget_cores), MOST_FORWARDS)
        self._spare_cores = spare_cores
        self._starts: deque[float] = deque(maxlen=MOST_FORWARDS)
        self._fitted_at = -math.inf

    def note_start(self, now: float) -> None:
        self._starts.append(now)

    def has_room(self, forwards: int, now: float) -> bool:
        unsettled = sum(now - start < _SETTLING_SECONDS for start in self._starts)
        fits = self._spare_cores() >= (2 + unsettled) * _GUESSED_CORES  # One to spare.
        return not forwards or (fits and forwards < self._most)

    def is_exceeded(self, forwards: int, now: float) -> bool:
        """True once for each stretch in which not all videos could be followed."""
        exceeded = now > self._fitted_at + _SETTLING_SECONDS
        if exceeded or forwards < 2 or self._spare_cores() >= 0:
            self._fitted_at = now
        return exceeded and forwards > 1 and self._spare_cores() < 0
