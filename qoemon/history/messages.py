"""What passes between the daemon and history's process."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from qoemon.export.ids import Interrupted
from qoemon.history.options import Options
from qoemon.people import Remembered

MOST_QUEUED_BYTES = 32 << 20
"""Of batches that wait for the store. As many again may be on their way to the process."""


class Start(NamedTuple):
    """The first message to each process."""

    options: Options
    id_key: bytes
    is_restart: bool
    """Otherwise the process may take a seat in the store, and with it the last run's key."""
    clock_offset: float
    log_level: int


class Tick(NamedTuple):
    """Sent every second. The batches that came before it are written together."""

    clock_offset: float
    """From the monotonic clock, which all processes share, to the daemon's time."""


class Write(NamedTuple):
    number: int
    batch: bytes


class Ask(NamedTuple):
    number: int
    function: str
    """As `module:name`, so that the daemon need not import it. It is given the `Worker` first."""
    arguments: tuple[Any, ...]


class Stop(NamedTuple):
    pass


class Started(NamedTuple):
    id_key: bytes
    interrupted: Mapping[str, Interrupted] = {}
    remembered: Mapping[str, Remembered] = {}


class Done(NamedTuple):
    """These batches were written or given up, so the daemon need keep them no longer."""

    numbers: list[int]


class Answer(NamedTuple):
    number: int
    result: Any
    fault: Exception | None = None


class Unreadable(Exception):
    """The store failed a read. The text is the cause."""


class Health(NamedTuple):
    """Sent every second, which also shows that the process is running."""

    totals: Counter[str]
    """Since this process started."""
    problem: str | None = None
    loss: tuple[float, str] | None = None
    """When and how the store was last found gone."""
    deliveries: Mapping[str, tuple[str | None, int]] = {}
    """Each receiver's problem, and how many events wait for it."""
    secret: bytes = b""
    """The store's key for hashing names."""
