"""The track table, and its two ways in: packets (`intake`) and readings (`reports` and `told`).

It is compiled as one module, so everything in it is imported from here.
"""

from qoemon.ledger.account import Account
from qoemon.ledger.book import Counted, Seen
from qoemon.ledger.closing import (
    BY_BROWSER,
    BY_GATEWAY,
    BY_PACKETS,
    BY_REPORTS,
    Closed,
    due_bundles,
    earliest_end,
    expired,
    stale_bundles,
)
from qoemon.ledger.frames import KEYFRAME_ON_REQUEST_SECONDS, LONGEST_DAMAGE_SECONDS
from qoemon.ledger.intake import Intake
from qoemon.ledger.lane import Host, Lane
from qoemon.ledger.packets import AUDIO, SIDE, UNKNOWN, VIDEO, Packets
from qoemon.ledger.payload import CODEC_NUMBERS, shows_keyframe
from qoemon.ledger.registry import Registry
from qoemon.ledger.shape import Shape
from qoemon.ledger.told import Told, read_all
from qoemon.ledger.track import IDLE_SECONDS, Bundle, Track, upstream_of
from qoemon.native import ByteView  # noqa: F401  The package is compiled.

__all__ = [
    "AUDIO",
    "BY_BROWSER",
    "BY_GATEWAY",
    "BY_PACKETS",
    "BY_REPORTS",
    "CODEC_NUMBERS",
    "IDLE_SECONDS",
    "KEYFRAME_ON_REQUEST_SECONDS",
    "LONGEST_DAMAGE_SECONDS",
    "SIDE",
    "UNKNOWN",
    "VIDEO",
    "Account",
    "Bundle",
    "Closed",
    "Counted",
    "Host",
    "Intake",
    "Lane",
    "Packets",
    "Registry",
    "Seen",
    "Shape",
    "Told",
    "Track",
    "due_bundles",
    "earliest_end",
    "expired",
    "read_all",
    "shows_keyframe",
    "stale_bundles",
    "upstream_of",
]
