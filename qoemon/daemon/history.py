"""Makes the daemon's history from its settings."""

import socket

from qoemon.clock import Clock
from qoemon.config import Settings
from qoemon.config.history import parse_range
from qoemon.history.dimensions import Dimensions, Locator
from qoemon.history.retention import Limits
from qoemon.history.service import HistoryService


def make_dimensions(settings: Settings, usual_gateway: str) -> Dimensions:
    locator = Locator(dict(map(parse_range, settings.networks)), settings.mmdb_files)
    name = settings.gateway_name
    return Dimensions(
        name or usual_gateway, settings.tags, settings.max_key_values, locator, not name
    )


def make_history(settings: Settings, clock: Clock) -> HistoryService:
    return HistoryService(
        settings.history,
        Limits(settings.history_days * 86_400, settings.history_max_megabytes * 1e6),
        settings.keeps_names,
        clock.shown,
        listen=str(settings.listen),
        dimensions=make_dimensions(settings, socket.gethostname()),
        shared_rooms=settings.shared_rooms,
    )
