"""Makes the daemon's parts from its settings."""

from dataclasses import replace

from qoemon.address import Address
from qoemon.config import Settings
from qoemon.config.values import revealed
from qoemon.daemon.client_sources import client_sources
from qoemon.dialects.janus.follower import Follower as JanusFollower
from qoemon.dialects.mediasoup.follower import Follower as MediasoupFollower
from qoemon.engine import Options
from qoemon.formats import declared_formats
from qoemon.history.service import HistoryService
from qoemon.pictures.live import LivePictures
from qoemon.sources.allowance import Allowance
from qoemon.sources.base import Inlet, Source
from qoemon.sources.capture import Capture
from qoemon.sources.hep import HepPort
from qoemon.sources.janus.admin import AdminApi
from qoemon.sources.janus.api import Credentials
from qoemon.sources.janus.endpoint import event_listener
from qoemon.sources.janus.forwards import Forwards
from qoemon.sources.mediasoup.endpoint import module_listener
from qoemon.sources.mediasoup.forwards import Forwards as MediasoupForwards
from qoemon.sources.own_traffic import OwnTraffic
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
    copies_to = [*settings.rtp, settings.mediasoup, _janus_forward(settings)]
    own = OwnTraffic([address.port for address in copies_to if address])
    captured = replace(inlet, take=own.without(inlet.take))
    budget = settings.picture_budget_cores
    allowance = Allowance(budget, lambda: pictures.spare_cores) if pictures else None
    sources: list[Source] = [MirrorPort(address, inlet) for address in settings.rtp]
    sources += [Capture(name, pictures is not None, captured) for name in settings.capture]
    if settings.hep is not None:
        sources.append(HepPort(settings.hep, inlet))
    sources += client_sources(settings, inlet)
    sources += _janus(settings, inlet, allowance) + _mediasoup(settings, inlet, allowance, own)
    return sources + _whep(settings, inlet, pictures)


def _janus_forward(settings: Settings) -> Address | None:
    if settings.janus_api is None or settings.janus_events is None:
        return None
    # A fixed port, so that a new qoemon can tell which forwards the last one left.
    return settings.janus_forward or Address("127.0.0.1", settings.janus_events.port)


def _janus(settings: Settings, inlet: Inlet, allowance: Allowance | None) -> list[Source]:
    if (events := settings.janus_events) is None:
        return []
    calls = JanusFollower(inlet.counters, settings.max_streams)
    sources: list[Source] = [
        event_listener(events, revealed(settings.janus_events_secret), calls, inlet)
    ]
    if settings.janus_admin_api:
        secret = revealed(settings.janus_admin_secret)
        sources.append(AdminApi(str(settings.janus_admin_api), secret, calls, inlet))
    if (address := _janus_forward(settings)) and allowance:
        secrets = (settings.janus_api_secret, settings.janus_admin_key, settings.janus_room_secret)
        api, credentials = str(settings.janus_api), Credentials(*map(revealed, secrets))
        sources.append(Forwards(api, credentials, address, calls, allowance, inlet))
    return sources


def _mediasoup(
    settings: Settings, inlet: Inlet, allowance: Allowance | None, own: OwnTraffic
) -> list[Source]:
    if (address := settings.mediasoup) is None:
        return []
    calls = MediasoupFollower(inlet.counters, settings.max_streams)
    forwards = MediasoupForwards(address, calls, allowance, inlet) if allowance else None
    secret = revealed(settings.mediasoup_secret)
    listener = module_listener(address, secret, calls, forwards, own, inlet)
    return [listener, forwards] if forwards else [listener]


def _whep(settings: Settings, inlet: Inlet, pictures: LivePictures | None) -> list[Source]:
    if not settings.whep:
        return []
    from qoemon.sources.whep.source import Whep  # aiortc costs start-up time and memory

    token = revealed(settings.whep_token)
    return [
        Whep(number, str(url), token, pictures is not None, inlet)
        for number, url in enumerate(settings.whep, start=1)
    ]
