"""Makes inputs of Janus's events. It is compiled as one module, so all is imported from here."""

from qoemon.dialects.janus.follower.events import MOST_SERVERS, Follower, PublishedVideo
from qoemon.dialects.janus.follower.handles import SOURCE
from qoemon.native import ByteView  # noqa: F401

__all__ = ["MOST_SERVERS", "SOURCE", "Follower", "PublishedVideo"]
