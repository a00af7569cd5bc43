"""Counts of what came in and what was refused. Label values are fixed words, never input."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(slots=True)
class Counters:
    inputs: Counter[str] = field(default_factory=Counter)
    """Datagrams, frames and events received, by source."""
    rejects: Counter[str] = field(default_factory=Counter)
    """Input that was malformed, unreadable or not allowed, by reason."""
    drops: Counter[str] = field(default_factory=Counter)
    """Good input that qoemon itself could not take, by reason."""
    restarts: Counter[str] = field(default_factory=Counter)
    """Sources and decoders that failed and were started again, by part."""
