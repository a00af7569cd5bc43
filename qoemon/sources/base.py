"""What a source is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from qoemon.clock import Clock
from qoemon.counters import Counters
from qoemon.notices import Notices
from qoemon.tracking.tracker import Tracker


@dataclass(frozen=True, slots=True)
class Inlet:
    tracker: Tracker
    clock: Clock
    counters: Counters
    notices: Notices


class Unavailable(Exception):
    """A source cannot listen now, but may later. The message is for the operator, in full."""


class Source(Protocol):
    @property
    def name(self) -> str:
        """A fixed word: the `source` label."""

    async def run(self, listening: Callable[[], None]) -> None:
        """Feeds the tracker until cancelled, and calls `listening` once it can hear.

        A `UserError` before the first `listening` stops the daemon. After any other failure
        `run` is called again.
        """
