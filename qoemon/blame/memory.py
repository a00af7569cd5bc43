"""What blame remembers of each stream from one window to the next."""

import numpy as np
from numpy.typing import NDArray

from qoemon.windows import Windows
from qoemon.wire.columns import Ints

_FIELDS = np.dtype(
    [
        ("usual_mos", np.float64),  # of its windows that nothing hurt
        ("inherited", np.float64),  # its upstream's damage
        ("found_at", np.float64),  # when the fault last had evidence
        ("fault", np.int64),
    ]
)
_BLANK = np.array((np.nan, 0, -np.inf, 0), _FIELDS)
_MOST_SERVERS = 1000


class Memory:
    def __init__(self) -> None:
        self._rows = np.full(0, _BLANK)
        self._servers: dict[str | None, int] = {None: 0}

    def recall(self, windows: Windows) -> NDArray[np.void]:
        """A copy, in the order of the windows."""
        rows = windows["row"]
        if (needed := int(max(rows.max(), windows["upstream"].max())) + 1) > len(self._rows):
            self._rows = np.concatenate([self._rows, np.full(needed, _BLANK)])
        known: NDArray[np.void] = self._rows[rows]
        known[windows["fresh"]] = _BLANK
        return known

    def servers(self, windows: Windows) -> Ints:
        """Read anew each time, since a call may learn its server after it began."""
        _, first, group = np.unique(windows["call"], return_index=True, return_inverse=True)
        calls = (windows.streams[place].call for place in first.tolist())
        numbers = np.array([self._number(call.server if call else None) for call in calls])
        found: Ints = numbers[group]
        return found

    def keep(self, windows: Windows, known: NDArray[np.void]) -> None:
        self._rows[windows["row"]] = known

    def upstream_places(self, windows: Windows) -> Ints:
        """Where in this batch each stream's upstream is, or -1."""
        places = np.full(len(self._rows) + 1, -1)
        places[windows["row"]] = np.arange(len(windows))
        found: Ints = places[windows["upstream"]]
        return found

    def _number(self, server: str | None) -> int:
        if len(self._servers) >= _MOST_SERVERS:
            return self._servers.get(server, 0)
        return self._servers.setdefault(server, len(self._servers))
