"""Settings of what is kept, and who may see it."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    model_validator,
)

from qoemon.config.values import Several, Token
from qoemon.state import checked_history, usual_history


def _checked_key(key: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", key := key.strip().lower()):
        raise ValueError("a key is a letter, then up to 31 letters, digits, _ or -")
    if key in ("day", "participant", "outcome"):
        raise ValueError(f"{key} is a key of qoemon's own")
    return key


def parse_range(text: str) -> tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, str]:
    name, _, addresses = text.rpartition("=")
    if not name.strip():
        raise ValueError("give a name and a range, such as office=192.0.2.0/24")
    return ipaddress.ip_network(addresses.strip(), strict=False), name.strip()


def _checked_range(text: str) -> str:
    parse_range(text)
    return text


_TagKey = Annotated[str, AfterValidator(_checked_key)]


class HistorySettings(BaseModel):
    show_identities: bool = False
    """Serve and store names and addresses."""
    operator_token: Token | None = None
    """Store names, and serve them to its holder alone. It overrides `show_identities`."""
    history: Annotated[str, AfterValidator(checked_history)] = Field(
        default_factory=usual_history, repr=False
    )
    """A SQLite file, a `postgresql://` URL, or `off`; else a file in the state folder."""
    history_days: float = Field(7, gt=0, le=36_500)
    """How long calls are kept."""
    history_max_megabytes: float = Field(1000, ge=1, le=1e9)
    """How large history may grow."""
    gateway_name: Annotated[str, Field(min_length=1, max_length=64)] | None = None
    """What history calls this gateway; else its own name for itself, or the host's name."""
    tags: Several[_TagKey] = Field([], max_length=8)
    """The keys of the tags that are kept, such as `tenant,release`."""
    public_tags: Several[_TagKey] = []
    """Those whose values are no secret. They label counters, and need no token in the API."""
    max_key_values: int = Field(1000, ge=1, le=100_000)
    """Values of one key that are kept apart. Further ones count as `other`."""
    networks: Several[Annotated[str, AfterValidator(_checked_range)]] = []
    """Named address ranges, such as `Berlin office=192.0.2.0/24`."""
    mmdb_files: Several[Path] = []
    """Files in MaxMind's format that give an address's provider or country."""
    shared_rooms: bool = True
    """Rooms of one name on several gateways are one meeting. Else somebody must be in both."""

    @model_validator(mode="after")
    def _public_tags_are_kept(self) -> Self:
        if unknown := set(self.public_tags) - set(self.tags):
            raise ValueError(f"public_tags has {min(unknown)}, which tags does not list")
        return self

    @property
    def keeps_names(self) -> bool:
        return self.show_identities or self.operator_token is not None
