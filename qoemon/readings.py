"""What a gateway or a browser counts of a track. A source passes its counters on as they are."""

from enum import IntEnum
from typing import NamedTuple

from qoemon.wire.columns import Floats


class Vantage(IntEnum):
    """Who counted."""

    SENDER = 0
    GATEWAY_IN = 1
    GATEWAY_OUT = 2
    RECEIVER = 3


class Reading(IntEnum):
    """Where `getStats()` has the field, its definition holds."""

    # Cumulative. The ledger takes the differences, and knows a reset when it sees one.
    PACKETS = 0
    """Sent or received at the vantage, retransmissions included."""
    PAYLOAD_BYTES = 1
    LOST = 2
    """Gaps that the leg's receiver saw. They count before repair, if the track has RTX."""
    NACKS = 3
    """Packets or requests asked for again."""
    REPAIRS = 4
    """Retransmissions that came or were sent."""
    KEYFRAME_REQUESTS = 5
    FRAMES = 6
    """Decoded by a receiver, or sent by a sender."""
    FRAMES_RECEIVED = 7
    QP_SUM = 8
    SAMPLES = 9
    BUFFER_SECONDS = 10
    BUFFER_EMITTED = 11
    CPU_LIMITED_SECONDS = 12
    BANDWIDTH_LIMITED_SECONDS = 13
    # Momentary.
    JITTER_SECONDS = 14
    RTT_SECONDS = 15
    WIDTH = 16
    HEIGHT = 17
    SHOWN_WIDTH = 18
    SHOWN_HEIGHT = 19
    SYNC_SECONDS = 20
    """Of a video: how much later it plays than its audio."""
    MUTED = 21
    """1 while the track is muted, held or paused on purpose."""

    # The rest are for detectors, and are not kept by window. Of a viewer's track:
    FREEZE_COUNT = 22
    FREEZE_SECONDS = 23
    PAUSE_SECONDS = 24
    INTER_FRAME_SECONDS = 25
    SQUARED_INTER_FRAME_SECONDS = 26
    CONCEALED_SAMPLES = 27
    SILENT_CONCEALED_SAMPLES = 28
    REMOTE_PACKETS_SENT = 29
    """As the last sender report has it."""
    LAST_PACKET_AGE_SECONDS = 30
    # Of a browser's selected candidate pair:
    PAIR_ID = 31
    """Any number that changes with the pair."""
    PAIR_BYTES_RECEIVED = 32
    STUN_REQUESTS_SENT = 33
    STUN_RESPONSES_RECEIVED = 34
    DISCONNECTED = 35
    """1 while ICE is disconnected or has failed."""
    # Of a gateway's downlink:
    RECEIVER_LOST = 36
    """As the viewer reports it, with what never reached the gateway."""
    LAST_REPORT = 37
    """Any number that changes with each receiver report."""
    LINK_QUALITY = 38
    """Janus's running share of what is sent that the viewer reports getting, in percent."""
    # Of a gateway's transport:
    HEARD = 39
    """Bytes received of all kinds, so it rises while the far end is there, media or none."""
    WITHHELD = 40
    """Of a downlink: 1 while the gateway sends none of it, for lack of bandwidth."""


KEPT_READINGS, READINGS = 22, 41
assert (Reading.MUTED + 1, len(Reading)) == (KEPT_READINGS, READINGS)


class Readings(NamedTuple):
    """A row for each reading of a `Described` track, each track's in order of time.

    A browser's rows of one stream and one sample come together.
    """

    source: str
    vantage: Vantage
    columns: tuple[Reading, ...]
    table: Floats
    """Each row has its track, its time, and then a value for each column: NaN where unknown."""

    @property
    def time(self) -> float:
        """The latest."""
        return float(max(self.table[:, 1].tolist()))
