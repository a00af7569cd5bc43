"""The daemon's settings: from the command line, else `QOEMON_*`, else a TOML file."""

import difflib
import tomllib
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
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from qoemon.address import Address
from qoemon.errors import UserError
from qoemon.formats import parse_payload_type, read_text

LARGEST_FILE = 1 << 20
_PATH_KEYS = ("narx_model", "picture_model", "sdp_files")


def _as_list(value: Any) -> Any:
    """One text stands for a list too, since that is all the environment has."""
    if not isinstance(value, str):
        return value
    return [item for part in value.split(",") if (item := part.strip())]


def _checked_payload_type(text: str) -> str:
    parse_payload_type(text)
    return text


Item = TypeVar("Item")
Several = Annotated[list[Item], NoDecode, BeforeValidator(_as_list)]
Listener = Annotated[Address, PlainValidator(lambda value: Address.parse(str(value)))]
Secret = Annotated[SecretStr, Field(min_length=1)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="QOEMON_", extra="forbid", frozen=True, enable_decoding=False
    )

    listen: Listener = Address("127.0.0.1", 9977)
    rtp: Several[Listener] = [Address("127.0.0.1", 5004)]
    capture: Several[Annotated[str, Field(pattern=r"^[!-~]{1,15}$")]] = []
    gateway_addresses: Several[IPvAnyAddress] = []
    hep: Listener | None = None
    hep_key: Secret | None = None
    whep: Several[HttpUrl] = []
    whep_token: Secret | None = None
    janus_events: Listener | None = None
    janus_events_secret: Secret | None = None
    janus_api: HttpUrl | None = None

    payload_types: Several[Annotated[str, AfterValidator(_checked_payload_type)]] = []
    sdp_files: Several[Path] = []
    narx_model: Path | None = None
    picture_model: Path | None = None
    picture_budget_cores: float = Field(0.5, ge=0, le=64)

    max_streams: int = Field(20_000, ge=1, le=1_000_000)
    max_stream_series: int = Field(500, ge=0)
    show_identities: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"


def load_settings(file: Path | None, **overrides: Any) -> Settings:
    from_file = _read_file(file) if file else {}
    from_environment = EnvSettingsSource(Settings)()
    try:
        return Settings(**from_file | from_environment | overrides)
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


def _read_file(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(read_text(file, LARGEST_FILE))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{file} is not valid TOML: {error}") from error
    for key, value in values.items():
        if key not in Settings.model_fields:
            near = difflib.get_close_matches(key.lower(), Settings.model_fields, n=1)
            hint = f"; did you mean {near[0]}?" if near else ""
            raise UserError(f"{file}: {key}: no such setting{hint}")
        if key in _PATH_KEYS:
            values[key] = _beside(file, value)
    return values


def _beside(file: Path, value: Any) -> Any:
    """Paths in a file are relative to that file."""
    if isinstance(value, list):
        return [_beside(file, item) for item in value]
    return str(file.parent / value) if isinstance(value, str) else value
