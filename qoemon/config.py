"""The daemon's settings: from the command line, else `QOEMON_*`, else a TOML file."""

import difflib
import ipaddress
import logging
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    IPvAnyAddress,
    PlainValidator,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from qoemon.address import Address
from qoemon.errors import UserError
from qoemon.formats import parse_payload_type
from qoemon.state import checked_history, is_relative_file, usual_history
from qoemon.text import printable
from qoemon.text_files import read_text

LARGEST_FILE_MIB = 1
_PATH_KEYS = ("narx_model", "picture_model", "sdp_files")
_PREFIX = "QOEMON_"
_OTHER_SOURCES = ("capture", "hep", "whep", "janus_events", "client_stats")
# Kubernetes sets these for each Service whose name begins with qoemon.
_SERVICE_VARIABLE = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_(TCP|UDP|SCTP)|_PORT=\w+://")
log = logging.getLogger("qoemon")


def _as_list(value: Any) -> Any:
    """One text stands for a list too, since that is all the environment has."""
    if not isinstance(value, str):
        return value
    return [item for part in value.split(",") if (item := part.strip())]


def _checked_payload_type(text: str) -> str:
    parse_payload_type(text)
    return text


def _without_line_end(secret: Any) -> Any:
    """A secret that was read from a file, or made with `echo`, ends in one."""
    return secret.rstrip("\r\n") if isinstance(secret, str) else secret


def _checked_token(token: SecretStr) -> SecretStr:
    text = token.get_secret_value().strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("a token is one line of ASCII")
    return SecretStr(text)


def _checked_signing_key(key: SecretStr) -> SecretStr:
    if len(key.get_secret_value().encode()) < 32:  # RFC 7518 §3.2
        raise ValueError("a shorter one than 32 bytes can be guessed: try `openssl rand -hex 32`")
    return key


def _origin(text: str) -> str:
    """As a browser writes it."""
    if not re.fullmatch(r"(?i)https?://[^/?#@*\s]+/?", text):
        raise ValueError("an origin is a scheme and one host, such as https://meet.example.com")
    return str(HttpUrl(text)).removesuffix("/")


def _ip_address(host: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address((host or "").strip("[]"))
    except ValueError:
        return None


def _is_loopback(host: str | None) -> bool:
    address = _ip_address(host)
    return address.is_loopback if address else host == "localhost"


Item = TypeVar("Item")
Several = Annotated[list[Item], NoDecode, BeforeValidator(_as_list)]
Listener = Annotated[Address, PlainValidator(lambda value: Address.parse(str(value)))]
Secret = Annotated[SecretStr, Field(min_length=1), BeforeValidator(_without_line_end)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX,
        extra="forbid",
        frozen=True,
        enable_decoding=False,
        env_ignore_empty=True,
    )

    listen: Listener = Address("127.0.0.1", 9977)
    rtp: Several[Listener] = [Address("127.0.0.1", 5004)]
    capture: Several[Annotated[str, Field(pattern=r"^[!-~]{1,15}$")]] = []
    gateway_addresses: Several[IPvAnyAddress] = []
    hep: Listener | None = None
    hep_key: Secret | None = None
    whep: Several[HttpUrl] = []
    whep_token: Annotated[SecretStr, AfterValidator(_checked_token)] | None = None
    # Each of Janus's settings is checked against those above it.
    janus_events_secret: Secret | None = None
    janus_events: Listener | None = None
    janus_forward: Listener | None = None
    janus_api: HttpUrl | None = None
    janus_api_secret: Secret | None = None
    janus_admin_key: Secret | None = None
    janus_room_secret: Secret | None = None
    client_stats_secret: Annotated[Secret, AfterValidator(_checked_signing_key)] | None = None
    client_stats_origins: Several[Annotated[str, AfterValidator(_origin)]] = []
    client_stats: Listener | None = None

    payload_types: Several[Annotated[str, AfterValidator(_checked_payload_type)]] = []
    sdp_files: Several[Path] = []
    narx_model: Path | None = None
    picture_model: Path | None = None
    picture_budget_cores: float = Field(0.5, ge=0, le=64)

    max_streams: int = Field(20_000, ge=1, le=1_000_000)
    max_stream_series: int = Field(500, ge=0)
    show_identities: bool = False
    operator_token: Annotated[SecretStr, AfterValidator(_checked_token)] | None = None
    history: Annotated[str, AfterValidator(checked_history)] = Field(
        default_factory=usual_history, repr=False
    )
    history_days: float = Field(7, gt=0, le=36_500)
    history_max_megabytes: float = Field(1000, ge=1, le=1e9)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @model_validator(mode="before")
    @classmethod
    def _mirror_only_by_itself(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The gateway that another source watches may want the mirror's usual port."""
        return {"rtp": []} | values if any(map(values.get, _OTHER_SOURCES)) else values

    @field_validator("janus_events")
    @classmethod
    def _guard_events(cls, address: Address | None, info: ValidationInfo) -> Address | None:
        if address and not _is_loopback(address.host) and not info.data.get("janus_events_secret"):
            raise ValueError("anyone could post events there: set janus_events_secret too")
        return address

    @field_validator("client_stats")
    @classmethod
    def _guard_stats(cls, address: Address | None, info: ValidationInfo) -> Address | None:
        if address and not _is_loopback(address.host) and not info.data.get("client_stats_secret"):
            raise ValueError("anyone could post statistics there: set client_stats_secret too")
        return address

    @field_validator("janus_forward")
    @classmethod
    def _check_forward(cls, address: Address | None) -> Address | None:
        if address is None:
            return None
        if (host := _ip_address(address.host)) is None or host.is_unspecified or host.is_multicast:
            raise ValueError("Janus sends to it, so it must be one IP address of this host")
        return Address(str(host), address.port)

    @field_validator("janus_api")
    @classmethod
    def _check_api(cls, url: HttpUrl | None, info: ValidationInfo) -> HttpUrl | None:
        if url and not info.data.get("janus_events"):
            raise ValueError("set janus_events too, since events tell who is publishing")
        if url and not _is_loopback(url.host) and not info.data.get("janus_forward"):
            raise ValueError("Janus is not on loopback: set janus_forward, where it sends video")
        return url


def load_settings(file: Path | None, **overrides: Any) -> Settings:
    from_file = _read_file(file) if file else {}
    from_environment = _read_environment()
    try:
        settings = Settings(**from_file | from_environment | overrides)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0]) if fault["loc"] else ""
        if key in overrides:
            place = "--" + key.replace("_", "-")
        elif key in from_environment:
            place = f"QOEMON_{key.upper()}"
        else:
            place = f"{file}: {key}" if key else "settings"
        cause = fault["msg"].removeprefix("Value error, ")
        raise UserError(f"{place}: {cause}") from error
    is_open = settings.hep and not settings.hep_key and not _is_loopback(settings.hep.host)
    if is_open and "QOEMON_HEP_KEY" in os.environ:  # as when a secret was not filled in
        raise UserError(
            "QOEMON_HEP_KEY is empty: give the key, or unset it to take HEP from anyone"
        )
    return settings


def _read_environment() -> dict[str, Any]:
    """An empty variable is an empty list, or turns a listener off, or else is as if not set."""
    values: dict[str, Any] = {}
    for name, text in os.environ.items():
        key = name.lower().removeprefix(_PREFIX.lower())
        if key in (name.lower(), "config"):
            continue
        if (field := Settings.model_fields.get(key)) is None:
            if not _SERVICE_VARIABLE.search(f"{name}={text[:8]}"):
                hint = _nearest(key, lambda near: _PREFIX + near.upper())
                log.warning("%s is ignored: no such setting%s", printable(name), hint)
        elif text.strip():
            values[key] = text if _is_secret(key) else text.strip()
        elif isinstance(field.default, list):
            values[key] = []
        elif field.default is None and not _is_secret(key):
            values[key] = None
    return values


def _is_secret(key: str) -> bool:
    return key.endswith(("_key", "_secret", "_token"))


def _nearest(key: str, spelt: Callable[[str], str] = str) -> str:
    near = difflib.get_close_matches(key.lower(), Settings.model_fields, n=1)
    return f"; did you mean {spelt(near[0])}?" if near else ""


def _read_file(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(read_text(file, LARGEST_FILE_MIB))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{file} is not valid TOML: {error}") from error
    for key, value in values.items():
        if key not in Settings.model_fields:
            raise UserError(f"{file}: {key}: no such setting{_nearest(key)}")
        if key in _PATH_KEYS or (
            key == "history" and isinstance(value, str) and is_relative_file(value)
        ):
            values[key] = _beside(file, value)
    return values


def _beside(file: Path, value: Any) -> Any:
    """Paths in a file are relative to that file."""
    if isinstance(value, list):
        return [_beside(file, item) for item in value]
    return str(file.parent / value) if isinstance(value, str) else value
