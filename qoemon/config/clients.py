"""Settings of the listener for browsers."""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    HttpUrl,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from qoemon.address import Address
from qoemon.config.values import Listener, Secret, Several, is_loopback


def _checked_signing_key(key: SecretStr) -> SecretStr:
    if len(key.get_secret_value().encode()) < 32:  # RFC 7518 §3.2
        raise ValueError("a shorter one than 32 bytes can be guessed: try `openssl rand -hex 32`")
    return key


def _origin(text: str) -> str:
    """As a browser writes it."""
    if not re.fullmatch(r"(?i)https?://[^/?#@*\s]+/?", text):
        raise ValueError("an origin is a scheme and one host, such as https://meet.example.com")
    return str(HttpUrl(text)).removesuffix("/")


class ClientSettings(BaseModel):
    client_stats_secret: Annotated[Secret, AfterValidator(_checked_signing_key)] | None = None
    """Signs browsers' tokens: 32 bytes or more. Needed off loopback."""
    client_stats_origins: Several[Annotated[str, AfterValidator(_origin)]] = []
    """Origins that may post, such as `https://meet.example.com`; else only those on loopback."""
    client_stats: Listener | None = None
    """Where browsers post statistics."""

    @field_validator("client_stats")
    @classmethod
    def _guard_stats(cls, address: Address | None, info: ValidationInfo) -> Address | None:
        if address and not is_loopback(address.host) and not info.data.get("client_stats_secret"):
            raise ValueError("anyone could post statistics there: set client_stats_secret too")
        return address
