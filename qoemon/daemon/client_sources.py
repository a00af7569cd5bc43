"""Makes the listener for browsers from its settings."""

from qoemon.config import Settings
from qoemon.config.values import revealed
from qoemon.dialects.browser.follower import Follower as BrowserFollower
from qoemon.sources.base import Inlet, Source
from qoemon.sources.client.endpoint import ClientEndpoint
from qoemon.sources.client.gate import Gate


def client_sources(settings: Settings, inlet: Inlet) -> list[Source]:
    if settings.client_stats is None:
        return []
    gate = Gate(revealed(settings.client_stats_secret), settings.client_stats_origins)
    browsers = BrowserFollower(inlet.counters, settings.max_streams, trusted=False)
    return [ClientEndpoint(settings.client_stats, gate, browsers, inlet)]
