"""All that the daemon shows of itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from qoemon.counters import Counters
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.ids import CallIds
from qoemon.export.joins import Joins
from qoemon.notices import Notices
from qoemon.windows import Update


class HistoryHealth(NamedTuple):
    up: bool = True
    errors: int = 0
    queued_bytes: int = 0


@dataclass(slots=True)
class Status:
    board: Board
    fleet: Fleet
    counters: Counters
    notices: Notices
    show_identities: bool = False
    picture_budget_cores: float = 0.0
    picture_cpu_seconds: Callable[[], float] = float
    sources_up: Callable[[], dict[str, bool]] = dict
    health_problem: Callable[[], str | None] = lambda: None
    calls: CallIds = field(default_factory=CallIds)
    operator_token: str | None = field(default=None, repr=False)
    history: HistoryHealth = field(default_factory=HistoryHealth)
    public_keys: tuple[str, ...] = ()
    """The keys whose values anyone may see."""
    joins: Joins = field(default_factory=Joins)
    lag_seconds: Callable[[], float] = float
    events_waiting: dict[str, int] = field(default_factory=dict)
    listening: dict[str, list[str]] = field(default_factory=dict)

    def apply(self, update: Update) -> None:
        self.board.apply(update)
        self.joins.apply(update)
        if update.windows:
            self.fleet.observe(update.windows)
