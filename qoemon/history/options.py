"""The settings of history, in the form that its writer takes them."""

from typing import NamedTuple

from qoemon.history.receivers import Receiver


class Limits(NamedTuple):
    seconds: float = 7 * 86_400
    size_bytes: float = 1e9


class Options(NamedTuple):
    place: str
    """A SQLite file, a URL of PostgreSQL, or `off`."""
    keeps_names: bool = False
    limits: Limits = Limits()
    shared_rooms: bool = True
    listen: str = ""
    """The daemon's address, by which it is told from others on its host."""
    receivers: tuple[Receiver, ...] = ()
    names_in_events: bool = False
    public_tags: tuple[str, ...] = ()
