"""Makes the daemon's history from its settings."""

import socket
from collections.abc import Iterator

from qoemon.clock import Clock
from qoemon.config import Settings
from qoemon.config.history import parse_headers, parse_range, webhook_key
from qoemon.config.values import revealed
from qoemon.history.delivery import Delivery
from qoemon.history.dimensions import Dimensions, Locator
from qoemon.history.receivers import OtlpLogs, Receiver, Webhook
from qoemon.history.retention import Limits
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
    return HistoryService(
        settings.history,
        Limits(settings.history_days * 86_400, settings.history_max_megabytes * 1e6),
        settings.keeps_names,
        clock.shown,
        listen=str(settings.listen),
        dimensions=make_dimensions(settings, socket.gethostname()),
        shared_rooms=settings.shared_rooms,
        deliveries=[
            Delivery(it, settings.show_identities, settings.public_tags)
            for it in _receivers(settings)
        ],
    )
