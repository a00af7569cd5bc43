"""All settings. Their docstrings are the table of docs/configuration.md."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from qoemon.address import Address
from qoemon.config.clients import ClientSettings
from qoemon.config.gateways import GatewaySettings
from qoemon.config.history import HistorySettings
from qoemon.config.values import Listener, Several
from qoemon.formats import parse_payload_type

PREFIX = "QOEMON_"
_OTHER_SOURCES = ("capture", "hep", "whep", "janus_events", "mediasoup", "client_stats")
_ANY_CASE = BeforeValidator(lambda word: str(word).lower())


def _checked_payload_type(text: str) -> str:
    parse_payload_type(text)
    return text


class Settings(BaseSettings, HistorySettings, ClientSettings, GatewaySettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        extra="forbid",
        frozen=True,
        enable_decoding=False,
        env_ignore_empty=True,
    )

    listen: Listener = Address("127.0.0.1", 9977)
    """Where metrics, the page and the API are served."""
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
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"
    """`debug`, `info`, `warning` or `error`. `debug` adds tracebacks, which may quote input."""

    @model_validator(mode="before")
    @classmethod
    def _mirror_only_by_itself(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The gateway that another source watches may want the mirror's usual port."""
        return {"rtp": []} | values if any(map(values.get, _OTHER_SOURCES)) else values
