"""Settings of what is kept, and who may see it."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
)

from qoemon.config.values import Token
from qoemon.state import checked_history, usual_history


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
