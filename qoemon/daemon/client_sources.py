"""Makes the listener for browsers and for LiveKit's webhooks from its settings."""

import resource

from qoemon.config import Settings
from qoemon.config.values import revealed
from qoemon.dialects import livekit
from qoemon.dialects.browser.follower import Follower as BrowserFollower
from qoemon.errors import UserError
from qoemon.http import MOST_CONNECTIONS
from qoemon.sources.base import Inlet, Source
from qoemon.sources.client.endpoint import ClientEndpoint
from qoemon.sources.client.gate import Gate
from qoemon.sources.client.intake import Intake
from qoemon.sources.client.tokens import Tokens

_OTHER_FILES = 1024


def client_sources(settings: Settings, inlet: Inlet) -> list[Source]:
    if settings.client_stats is None:
        if settings.livekit_secret is not None:
            raise UserError("livekit_secret needs client_stats, where LiveKit's webhooks arrive")
        return []
    intake = Intake(
        Gate(settings.client_stats_origins, settings.client_stats_proxies),
        Tokens(revealed(settings.client_stats_secret), revealed(settings.livekit_secret)),
        BrowserFollower(inlet.counters, settings.max_streams, trusted=False),
        inlet,
    )
    webhooks = livekit.Follower(inlet.counters, settings.max_streams)
    most = _most_connections(settings.max_streams // 2)
    return [ClientEndpoint(settings.client_stats, intake, webhooks, most)]


def _most_connections(wanted: int) -> int:
    """Of HTTP, and as many WebSockets. The usual limit of 1,024 open files is raised for them."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = max(soft, min(_OTHER_FILES + 2 * wanted, hard))
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return max(MOST_CONNECTIONS, min(wanted, (files - _OTHER_FILES) // 2))
