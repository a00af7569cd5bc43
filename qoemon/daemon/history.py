"""Makes the daemon's history from its settings."""

import socket
from collections.abc import Iterator

from qoemon.clock import Clock
from qoemon.config import Settings
from qoemon.config.history import parse_headers, parse_range, webhook_key
from qoemon.config.values import revealed
from qoemon.history.dimensions import Dimensions, Locator
from qoemon.history.options import Limits, Options
from qoemon.history.receivers import OtlpLogs, Receiver, Webhook
from qoemon.history.service import HistoryService


def make_dimensions(settings: Settings, usual_gateway: str) -> Dimensions:
    locator = Locator(dict(map(parse_range, settings.networks)), settings.mmdb_files)
    name = settings.gateway_name
    return Dimensions(
        name or usual_gateway, settings.tags, settings.max_key_values, locator, not name
    )


def _receivers(settings: Settings) -> Iterator[Receiver]:
    if settings.webhook and (secret := revealed(settings.webhook_secret)):
        yield Webhook(str(settings.webhook), webhook_key(secret))
    if settings.otlp_logs:
        yield OtlpLogs(
            str(settings.otlp_logs), parse_headers(revealed(settings.otlp_headers) or "")
        )


def make_history(settings: Settings, clock: Clock) -> HistoryService:
    options = Options(
        settings.history,
        settings.keeps_names,
        Limits(settings.history_days * 86_400, settings.history_max_megabytes * 1e6),
        settings.shared_rooms,
        str(settings.listen),
        tuple(_receivers(settings)),
        settings.show_identities,
        tuple(settings.public_tags),
    )
    return HistoryService(options, clock.shown, make_dimensions(settings, socket.gethostname()))
