"""Makes inputs of browsers' samples. It is compiled as one module, so all is imported from here."""

from qoemon.dialects.browser.follower.peer import SOURCE
from qoemon.dialects.browser.follower.people import MOST_CONNECTIONS, MOST_TRACKS
from qoemon.dialects.browser.follower.samples import Follower
from qoemon.native import ByteView  # noqa: F401

__all__ = ["MOST_CONNECTIONS", "MOST_TRACKS", "SOURCE", "Follower"]
