"""Counts each track's packets, reports and readings. What the counts mean is for `inference/`."""

from qoemon.ledger.closing import BY_BROWSER, BY_GATEWAY, BY_PACKETS, BY_REPORTS, Closed
from qoemon.ledger.frames import KEYFRAME_ON_REQUEST_SECONDS, LONGEST_DAMAGE_SECONDS
from qoemon.ledger.intake import Intake
from qoemon.ledger.packet import AUDIO, SIDE, UNKNOWN, VIDEO
from qoemon.ledger.payload import CODEC_NUMBERS, shows_keyframe
from qoemon.ledger.registry import Registry
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.shape import Shape
from qoemon.ledger.track import IDLE_SECONDS, ROLES, Track
from qoemon.ledger.transport import Host, TransportDirection
from qoemon.ledger.window_counters import Counted, Seen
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
    "ROLES",
    "SIDE",
    "UNKNOWN",
    "VIDEO",
    "Closed",
    "Counted",
    "Host",
    "Intake",
    "Registry",
    "RtpStreamState",
    "Seen",
    "Shape",
    "Track",
    "TransportDirection",
    "shows_keyframe",
]
