"""Settings of the listener for browsers and for LiveKit's webhooks."""

import re
from ipaddress import ip_network
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    HttpUrl,
    IPvAnyNetwork,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from qoemon.address import Address
from qoemon.config.values import Listener, Secret, Several, is_loopback

_SHORTEST_KEY = 32  # bytes, by RFC 7518 §3.2


def _checked_signing_key(key: SecretStr) -> SecretStr:
    if len(key.get_secret_value().encode()) < _SHORTEST_KEY:
        raise ValueError("a shorter one than 32 bytes can be guessed: try `openssl rand -hex 32`")
    return key


def _origin(text: str) -> str:
    """As a browser writes it."""
    if not re.fullmatch(r"(?i)https?://[^/?#@*\s]+/?", text):
        raise ValueError("an origin is a scheme and one host, such as https://meet.example.com")
    return str(HttpUrl(text)).removesuffix("/")


class ClientSettings(BaseModel):
    client_stats_secret: Annotated[Secret, AfterValidator(_checked_signing_key)] | None = None
    """Signs browsers' tokens: 32 bytes or more. Off loopback, it or `livekit_secret` is needed."""
    livekit_secret: Secret | None = None
    """LiveKit's API secret, to check its webhooks and its access tokens."""
    client_stats_proxies: Several[IPvAnyNetwork] = [ip_network("127.0.0.0/8"), ip_network("::1")]
    """Addresses or networks of the proxies whose `X-Forwarded-For` is believed."""
    client_stats_origins: Several[Annotated[str, AfterValidator(_origin)]] = []
    """Origins that may post, such as `https://meet.example.com`; else only those on loopback."""
    client_stats: Listener | None = None
    """Where browsers send statistics, and LiveKit its webhooks."""

    @field_validator("client_stats")
    @classmethod
    def _guard_stats(cls, address: Address | None, info: ValidationInfo) -> Address | None:
        if address is None or is_loopback(address.host):
            return address
        if livekit_secret := info.data.get("livekit_secret"):
            if len(livekit_secret.get_secret_value().encode()) < _SHORTEST_KEY:
                raise ValueError("a livekit_secret under 32 bytes can be guessed: use loopback")
        elif not info.data.get("client_stats_secret"):
            raise ValueError("anyone could post statistics there: set client_stats_secret too")
        return address
