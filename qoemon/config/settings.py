"""The one list of settings. Their docstrings are the table of docs/configuration.md."""

import ipaddress
import re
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
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from qoemon.address import Address
from qoemon.formats import parse_payload_type
from qoemon.state import checked_history, usual_history

PREFIX = "QOEMON_"
_OTHER_SOURCES = ("capture", "hep", "whep", "janus_events", "client_stats")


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


def is_loopback(host: str | None) -> bool:
    address = _ip_address(host)
    return address.is_loopback if address else host == "localhost"


_ANY_CASE = BeforeValidator(lambda word: str(word).lower())
Item = TypeVar("Item")
Several = Annotated[list[Item], NoDecode, BeforeValidator(_as_list)]
Listener = Annotated[Address, PlainValidator(lambda value: Address.parse(str(value)))]
Secret = Annotated[SecretStr, Field(min_length=1), BeforeValidator(_without_line_end)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        extra="forbid",
        frozen=True,
        enable_decoding=False,
        env_ignore_empty=True,
    )

    listen: Listener = Address("127.0.0.1", 9977)
    """Where metrics, the page and the API are served."""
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
    whep_token: Annotated[SecretStr, AfterValidator(_checked_token)] | None = None
    """The bearer token for URLs with no user; for MediaMTX, `user:password`."""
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
    client_stats_secret: Annotated[Secret, AfterValidator(_checked_signing_key)] | None = None
    """Signs browsers' tokens: 32 bytes or more. Needed off loopback."""
    client_stats_origins: Several[Annotated[str, AfterValidator(_origin)]] = []
    """Origins that may post, such as `https://meet.example.com`; else only those on loopback."""
    client_stats: Listener | None = None
    """Where browsers post statistics."""

    payload_types: Several[Annotated[str, AfterValidator(_checked_payload_type)]] = []
    """Codecs of tracks with no SDP, such as `111=opus`."""
    sdp_files: Several[Path] = []
    """The same from SDP files, for every call."""
    narx_model: Path | None = None
    """A model from `qoemon train narx`."""
    picture_model: Path | None = None
    """A model from `qoemon train picture`."""
    picture_budget_cores: float = Field(0.5, ge=0, le=64)
    """CPU for decoding and scoring pictures; 0 turns that off."""

    max_streams: int = Field(20_000, ge=1, le=1_000_000)
    """Streams tracked at once."""
    max_stream_series: int = Field(500, ge=0)
    """Streams that have gauges of their own in `/metrics`."""
    show_identities: bool = False
    """Serve and store names and addresses."""
    operator_token: Annotated[SecretStr, AfterValidator(_checked_token)] | None = None
    """Store names, and serve them to its holder alone. It overrides `show_identities`."""
    history: Annotated[str, AfterValidator(checked_history)] = Field(
        default_factory=usual_history, repr=False
    )
    """A SQLite file, a `postgresql://` URL, or `off`; else a file in the state folder."""
    history_days: float = Field(7, gt=0, le=36_500)
    """How long calls are kept."""
    history_max_megabytes: float = Field(1000, ge=1, le=1e9)
    """How large history may grow."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"
    """`debug`, `info`, `warning` or `error`. `debug` adds tracebacks, which may quote input."""

    @model_validator(mode="before")
    @classmethod
    def _mirror_only_by_itself(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The gateway that another source watches may want the mirror's usual port."""
        return {"rtp": []} | values if any(map(values.get, _OTHER_SOURCES)) else values

    @field_validator("janus_events")
    @classmethod
    def _guard_events(cls, address: Address | None, info: ValidationInfo) -> Address | None:
        if address and not is_loopback(address.host) and not info.data.get("janus_events_secret"):
            raise ValueError("anyone could post events there: set janus_events_secret too")
        return address

    @field_validator("client_stats")
    @classmethod
    def _guard_stats(cls, address: Address | None, info: ValidationInfo) -> Address | None:
        if address and not is_loopback(address.host) and not info.data.get("client_stats_secret"):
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
        if url and not is_loopback(url.host) and not info.data.get("janus_forward"):
            raise ValueError("Janus is not on loopback: set janus_forward, where it sends video")
        return url
