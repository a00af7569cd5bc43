"""Makes the daemon's parts from its settings."""

from qoemon.address import Address
from qoemon.config import Settings
from qoemon.config.values import revealed
from qoemon.daemon.client_sources import client_sources
from qoemon.dialects.janus.follower import Follower as JanusFollower
from qoemon.engine import Options
from qoemon.formats import declared_formats
from qoemon.history.service import HistoryService
from qoemon.pictures.live import LivePictures
from qoemon.sources.base import Inlet, Source
from qoemon.sources.capture import Capture
from qoemon.sources.hep import HepPort
from qoemon.sources.janus.allowance import Allowance
from qoemon.sources.janus.api import Credentials
from qoemon.sources.janus.endpoint import EventEndpoint
from qoemon.sources.janus.forwards import Forwards
from qoemon.sources.udp import MirrorPort
from qoemon.wire.datagrams import host_number


def engine_options(settings: Settings, history: HistoryService) -> Options:
    return Options(
        max_streams=settings.max_streams,
        gateway_hosts=frozenset(host_number(str(host)) for host in settings.gateway_addresses),
        payload_types=declared_formats(settings.payload_types, settings.sdp_files),
        hep_key=settings.hep_key.get_secret_value().encode() if settings.hep_key else None,
        id_key=history.id_key,
        remembered=history.remembered,
    )


def make_sources(settings: Settings, inlet: Inlet, pictures: LivePictures | None) -> list[Source]:
    sources: list[Source] = [MirrorPort(address, inlet) for address in settings.rtp]
    sources += [Capture(interface, pictures is not None, inlet) for interface in settings.capture]
    if settings.hep is not None:
        sources.append(HepPort(settings.hep, inlet))
    sources += client_sources(settings, inlet)
    return sources + _janus(settings, inlet, pictures) + _whep(settings, inlet, pictures)


def _janus(settings: Settings, inlet: Inlet, pictures: LivePictures | None) -> list[Source]:
    if (events := settings.janus_events) is None:
        return []
    calls = JanusFollower(inlet.counters, settings.max_streams)
    endpoint = EventEndpoint(events, revealed(settings.janus_events_secret), calls, inlet)
    if settings.janus_api is None or pictures is None:
        return [endpoint]
    secrets = (settings.janus_api_secret, settings.janus_admin_key, settings.janus_room_secret)
    # A fixed port, so that a new qoemon can tell which forwards the last one left.
    address = settings.janus_forward or Address("127.0.0.1", events.port)
    allowance = Allowance(settings.picture_budget_cores, lambda: pictures.spare_cores)
    api, credentials = str(settings.janus_api), Credentials(*map(revealed, secrets))
    return [endpoint, Forwards(api, credentials, address, calls, allowance, inlet)]


def _whep(settings: Settings, inlet: Inlet, pictures: LivePictures | None) -> list[Source]:
    if not settings.whep:
        return []
    from qoemon.sources.whep.source import Whep  # aiortc costs start-up time and memory

    token = revealed(settings.whep_token)
    return [
        Whep(number, str(url), token, pictures is not None, inlet)
        for number, url in enumerate(settings.whep, start=1)
    ]
