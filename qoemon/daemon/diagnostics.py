"""Turns what the counters did lately into notices."""

from collections import Counter, deque

import numpy as np

from qoemon.diagnosis import OF_A_YOUNG_CALL, diagnose
from qoemon.export.status import Status
from qoemon.windows import NO_MEDIA

_RECENT_TICKS = 30
_PATIENCE_TICKS, _YOUNG_TICKS = 15, 60
"""Before a warning: of input that cannot be read, and of a call that may still be ringing."""
_QUIET_TICKS = 10
"""After this long with no input, the wait for a first score starts again."""
_STEADY_INPUT = 3


class Diagnostics:
    def __init__(self, status: Status) -> None:
        self._status = status
        self._past: deque[tuple[Counter[str], int]] = deque([(Counter(), 0)], _RECENT_TICKS)
        self._unscored_ticks = 0
        self._posted: set[str] = set()

    def tick(self) -> None:
        counters, board = self._status.counters, self._status.board
        faults, inputs = counters.rejects + counters.drops, counters.inputs.total()
        earlier_faults = self._past[0][0]
        earlier_inputs = self._past[max(-_QUIET_TICKS, -len(self._past))][1]
        self._past.append((faults, inputs))
        scored = not np.isnan(board.numbers("mos", board.rows())).all()
        self._unscored_ticks = 0 if scored or inputs == earlier_inputs else self._unscored_ticks + 1
        # Input from before the last score was that of calls that have since ended.
        since_score = self._past[max(-self._unscored_ticks - 1, -len(self._past))]
        fresh = inputs - since_score[1] >= _STEADY_INPUT
        stuck = self._unscored_ticks >= _PATIENCE_TICKS and fresh
        counts = board.count_by(("reason",), board.rows()) if stuck else {}
        reasons = Counter({reason: count for (reason,), count in counts.items()})
        del reasons[NO_MEDIA]

        found = diagnose(faults - earlier_faults, stuck, scored, reasons)
        if self._unscored_ticks < _YOUNG_TICKS:
            found = {key: text for key, text in found.items() if key not in OF_A_YOUNG_CALL}
        for key in self._posted | found.keys():
            self._status.notices.set(key, found.get(key))
        self._posted = set(found)
