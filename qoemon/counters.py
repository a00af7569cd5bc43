"""Counts of what came in and what was refused. Label values are fixed words, never input."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

_ALERTED_DROPS = ("socket_overflow", "ring_overflow", "too_many_streams", "overload")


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
    rule_checks: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Windows in which a browser could check a rule, by rule and result."""
    shed_calls: int = 0
    shed_streams: int = 0
    """Of the calls that are left unscored now, for lack of CPU or past `max_streams`."""
    stage_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """CPU time of the daemon's main thread, by stage."""

    def start_at_zero(self, sources: Iterable[str]) -> None:
        """A counter that first appears above zero hides its first rise from rate()."""
        for source in sources:
            self.inputs[source] = self.restarts[source] = 0
        self.restarts["decoder"] = 0
        self.drops.update(dict.fromkeys(_ALERTED_DROPS, 0))
