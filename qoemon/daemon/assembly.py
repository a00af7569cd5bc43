"""Makes the daemon's parts from its settings."""

from qoemon.config import Settings
from qoemon.formats import declared_formats
from qoemon.sources.base import Inlet, Source
from qoemon.sources.capture import Capture
from qoemon.sources.hep import HepPort
from qoemon.sources.udp import MirrorPort
from qoemon.tracking.tracker import TrackerOptions
from qoemon.video.live import LivePictures
from qoemon.wire.datagrams import host_number


def tracker_options(settings: Settings) -> TrackerOptions:
    return TrackerOptions(
        max_streams=settings.max_streams,
        gateway_hosts=frozenset(host_number(str(host)) for host in settings.gateway_addresses),
        payload_types=declared_formats(settings.payload_types, settings.sdp_files),
        hep_key=settings.hep_key.get_secret_value().encode() if settings.hep_key else None,
    )


def make_sources(settings: Settings, inlet: Inlet, pictures: LivePictures | None) -> list[Source]:
    sources: list[Source] = [MirrorPort(address, inlet) for address in settings.rtp]
    sources += [Capture(interface, pictures is not None, inlet) for interface in settings.capture]
    if settings.hep is not None:
        sources.append(HepPort(settings.hep, inlet))
    return sources
