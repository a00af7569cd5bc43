"""Settings of what is kept, and who may see it."""

import base64
import ipaddress
import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    HttpUrl,
    model_validator,
)

from qoemon.config.values import Secret, Several, Token, revealed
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


def webhook_key(secret: str) -> bytes:
    """A secret of Standard Webhooks is `whsec_` and the key in Base64. Any other is the key."""
    if not secret.startswith("whsec_"):
        return secret.encode()
    try:
        return base64.b64decode(secret.removeprefix("whsec_") + "==")
    except ValueError:
        raise ValueError("webhook_secret must be Base64 after whsec_") from None


def parse_headers(text: str) -> dict[str, str]:
    """As OTEL_EXPORTER_OTLP_HEADERS has them."""
    pairs = [unquote(each).partition("=") for each in text.split(",") if each.strip()]
    if not all(re.fullmatch(r" *[\w.-]+ *=[ -~]+", "".join(each), re.ASCII) for each in pairs):
        raise ValueError("otlp_headers must be NAME=VALUE, with commas between several")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _with_logs_path(url: HttpUrl) -> HttpUrl:
    return HttpUrl(f"{url}v1/logs") if url.path == "/" and not url.query else url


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
    webhook: HttpUrl | None = Field(None, repr=False)
    """Where to post an event when an incident starts or ends, and when a call ends."""
    webhook_secret: Secret | None = None
    """What those posts are signed with."""
    otlp_logs: Annotated[HttpUrl, AfterValidator(_with_logs_path)] | None = Field(None, repr=False)
    """An OTLP/HTTP collector for the same events, such as `http://localhost:4318`."""
    otlp_headers: Secret | None = None
    """Headers for it, such as `Authorization=Bearer abc,X-Scope-OrgID=1`."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.webhook and not self.webhook_secret:
            raise ValueError("webhook needs a webhook_secret to sign with")
        webhook_key(revealed(self.webhook_secret) or "")
        parse_headers(revealed(self.otlp_headers) or "")
        if unknown := set(self.public_tags) - set(self.tags):
            raise ValueError(f"public_tags has {min(unknown)}, which tags does not list")
        return self

    @property
    def keeps_names(self) -> bool:
        return self.show_identities or self.operator_token is not None
