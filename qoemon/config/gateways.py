"""Settings of the ways in from a gateway."""

from typing import Annotated

from pydantic import (
    BaseModel,
    Field,
    HttpUrl,
    IPvAnyAddress,
    ValidationInfo,
    field_validator,
)

from qoemon.address import Address
from qoemon.config.values import Listener, Secret, Several, Token, ip_address, is_loopback


class GatewaySettings(BaseModel):
    rtp: Several[Listener] = [Address("127.0.0.1", 5004)]
    """Mirror ports for plain RTP and RTCP. The default holds only with no other source."""
    capture: Several[Annotated[str, Field(pattern=r"^[!-~]{1,15}$")]] = []
    """Interfaces to capture on, or `any`."""
    gateway_addresses: Several[IPvAnyAddress] = []
    """The gateway's IP addresses, if capture runs on another host."""
    hep: Listener | None = None
    """Where HEP3 comes, by UDP and TCP."""
    hep_key: Secret | None = None
    """HEP frames without this key are refused."""
    whep: Several[HttpUrl] = []
    """URLs of streams to watch."""
    whep_token: Token | None = None
    """The bearer token for URLs with no user; for MediaMTX, `user:password`."""
    mediasoup_secret: Secret | None = None
    """The `secret` that the mediasoup module is given. Needed off loopback."""
    mediasoup: Listener | None = None
    """Where the mediasoup module posts. Its video comes to the same port by UDP."""
    # Each of Janus's settings is checked against those above it.
    janus_events_secret: Secret | None = None
    """Janus's `backend_pwd`, with any `backend_user`. Needed off loopback."""
    janus_events: Listener | None = None
    """Where Janus posts its events."""
    janus_forward: Listener | None = None
    """qoemon's UDP `IP:PORT` for video from a remote Janus; else the events' port on loopback."""
    janus_api: HttpUrl | None = None
    """The URL of Janus's HTTP API. Needs `janus_events`."""
    janus_api_secret: Secret | None = None
    """Janus's `api_secret`."""
    janus_admin_key: Secret | None = None
    """The videoroom's `admin_key`, with `lock_rtp_forward`."""
    janus_room_secret: Secret | None = None
    """The rooms' `secret`."""
    janus_admin_api: HttpUrl | None = None
    """The URL of Janus's admin API, which names the calls that began before qoemon."""
    janus_admin_secret: Secret | None = None
    """Janus's `admin_secret`."""

    @field_validator("janus_events", "mediasoup")
    @classmethod
    def _guard_events(cls, address: Address | None, info: ValidationInfo) -> Address | None:
        secret = f"{info.field_name}_secret"
        if address and not is_loopback(address.host) and not info.data.get(secret):
            raise ValueError(f"anyone could post events there: set {secret} too")
        return address

    @field_validator("janus_forward")
    @classmethod
    def _check_forward(cls, address: Address | None) -> Address | None:
        if address is None:
            return None
        if (host := ip_address(address.host)) is None or host.is_unspecified or host.is_multicast:
            raise ValueError("Janus sends to it, so it must be one IP address of this host")
        return Address(str(host), address.port)

    @field_validator("janus_admin_api")
    @classmethod
    def _check_admin_api(cls, url: HttpUrl | None, info: ValidationInfo) -> HttpUrl | None:
        if url and not info.data.get("janus_events"):
            raise ValueError("set janus_events too, since only events have the statistics")
        return url

    @field_validator("janus_api")
    @classmethod
    def _check_api(cls, url: HttpUrl | None, info: ValidationInfo) -> HttpUrl | None:
        if url and not info.data.get("janus_events"):
            raise ValueError("set janus_events too, since events tell who is publishing")
        if url and not is_loopback(url.host) and not info.data.get("janus_forward"):
            raise ValueError("Janus is not on loopback: set janus_forward, where it sends video")
        return url
