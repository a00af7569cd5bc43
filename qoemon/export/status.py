"""All that the daemon shows of itself."""

import hashlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from qoemon.counters import Counters
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.notices import Notices
from qoemon.tracking.windows import Identity


@dataclass(slots=True)
class Status:
    board: Board
    fleet: Fleet
    counters: Counters
    notices: Notices
    show_identities: bool = False
    picture_budget_cores: float = 0.0
    picture_cpu_seconds: Callable[[], float] = float
    sources_up: Callable[[], dict[str, bool]] = dict
    health_problem: Callable[[], str | None] = lambda: None
    _call_key: bytes = field(default_factory=lambda: secrets.token_bytes(16))

    def call(self, identity: Identity) -> str | None:
        """Equal for the streams of one room or Call-ID, and says nothing else of it."""
        name = identity.room or identity.call_id
        if name is None:
            return None
        text = name.encode(errors="replace")
        return hashlib.blake2b(text, key=self._call_key, digest_size=4).hexdigest()
