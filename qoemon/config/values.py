"""The kinds of value that settings have."""

import ipaddress
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SecretStr,
)
from pydantic_settings import NoDecode

from qoemon.address import Address


def _as_list(value: Any) -> Any:
    """One text stands for a list too, since that is all the environment has."""
    if not isinstance(value, str):
        return value
    return [item for part in value.split(",") if (item := part.strip())]


def _without_line_end(secret: Any) -> Any:
    """A secret that was read from a file, or made with `echo`, ends in one."""
    return secret.rstrip("\r\n") if isinstance(secret, str) else secret


def _checked_token(token: SecretStr) -> SecretStr:
    text = token.get_secret_value().strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("a token is one line of ASCII")
    return SecretStr(text)


def ip_address(host: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address((host or "").strip("[]"))
    except ValueError:
        return None


def is_loopback(host: str | None) -> bool:
    address = ip_address(host)
    return address.is_loopback if address else host == "localhost"


Item = TypeVar("Item")
Several = Annotated[list[Item], NoDecode, BeforeValidator(_as_list)]
Listener = Annotated[Address, PlainValidator(lambda value: Address.parse(str(value)))]
Secret = Annotated[SecretStr, Field(min_length=1), BeforeValidator(_without_line_end)]
Token = Annotated[SecretStr, AfterValidator(_checked_token)]


def revealed(secret: SecretStr | None) -> str | None:
    return None if secret is None else secret.get_secret_value()
