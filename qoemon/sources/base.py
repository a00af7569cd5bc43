"""What a source is, and what it is given."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from qoemon.clock import Clock
from qoemon.counters import Counters
from qoemon.inputs import Input
from qoemon.notices import Notices
from qoemon.pictures.feed import Watched
from qoemon.sources.pace import Pace
from qoemon.wire.columns import Floats
from qoemon.wire.datagrams import Flow


@dataclass(frozen=True, slots=True)
class Inlet:
    take: Callable[[Input], None]
    clock: Clock
    counters: Counters
    notices: Notices
    watched: Mapping[str, Watched] = field(default_factory=dict)
    """By a `Described.stream` or an `Origin.viewer`."""
    sheds: Callable[[str | None, str], bool] = lambda _tenant, _room: False
    """Whether the engine would skip that room's readings, for lack of CPU."""
    shed_flows: Callable[[], Collection[Flow]] = tuple
    """Those whose RTP the engine can do without, for the same reason."""
    pace: Pace = field(default_factory=Pace)

    def arrival_times(self, stamps: Floats, earliest: float) -> Floats:
        """The kernel's wall-clock stamps on the engine's clock, never stepping back."""
        # If the wall clock stepped since the stamp, all that is known is that it came meanwhile.
        times = np.clip(stamps + self.clock.ahead_of_wall(), earliest, self.clock.now())
        return np.maximum.accumulate(times)


class Unavailable(Exception):
    """A source cannot listen now, but may later. The message is for the operator, in full."""


class Source(Protocol):
    @property
    def name(self) -> str:
        """A fixed word: the `source` label."""

    async def run(self, listening: Callable[[], None]) -> None:
        """Feeds the engine until cancelled, and calls `listening` once it can hear.

        A `UserError` before the first `listening` stops the daemon. After any other failure
        `run` is called again.
        """
