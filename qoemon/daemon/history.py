"""Makes the daemon's history from its settings."""

from qoemon.clock import Clock
from qoemon.config import Settings
from qoemon.history.retention import Limits
from qoemon.history.service import HistoryService


def make_history(settings: Settings, clock: Clock) -> HistoryService:
    limits = Limits(settings.history_days * 86_400, settings.history_max_megabytes * 1e6)
    keeps_names = settings.show_identities or settings.operator_token is not None
    return HistoryService(settings.history, limits, keeps_names, clock.shown)
