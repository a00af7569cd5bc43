"""How many forwards the picture budget allows.

A forward keeps its place until its video ends. Taking turns would cost each publisher keyframes.
"""

import math
from collections import deque
from collections.abc import Callable

MOST_FORWARDS = 256
_LEAST_CORES = 0.01
"""What a forward counts for, even if nothing of it can be decoded."""
_GUESSED_CORES = 0.05
_RESERVED_SHARE = 0.25
_FULL_SHARE = 0.1
_SETTLING_SECONDS = 12.0
"""Until a new forward's cost shows in the spare cores."""
_PATIENCE_SECONDS = 30.0


class Allowance:
    def __init__(self, budget_cores: float, spare_cores: Callable[[], float]) -> None:
        self._budget_cores = budget_cores
        self._spare_cores = spare_cores
        self._most = min(math.ceil(budget_cores / _LEAST_CORES), MOST_FORWARDS)
        self._starts: deque[float] = deque(maxlen=MOST_FORWARDS)
        self._full_since = math.inf

    def note_start(self, now: float) -> None:
        self._starts.append(now)

    def has_room(self, forwards: int, now: float) -> bool:
        if not forwards:
            return True
        spare = self._spare_cores()
        unsettled = sum(now - start < _SETTLING_SECONDS for start in self._starts)
        each = (self._budget_cores - spare) / forwards
        needed = (1 + unsettled) * max(each, _GUESSED_CORES if unsettled else _LEAST_CORES)
        return forwards < self._most and spare - needed >= _RESERVED_SHARE * self._budget_cores

    def is_exceeded(self, forwards: int, now: float) -> bool:
        """True once for each long stretch in which the decoders had no time to spare."""
        if forwards < 2 or self._spare_cores() > _FULL_SHARE * self._budget_cores:
            self._full_since = math.inf
            return False
        self._full_since = min(self._full_since, now)
        if exceeded := now - self._full_since > _PATIENCE_SECONDS:
            self._full_since = now
        return exceeded
