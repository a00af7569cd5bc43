"""What receiver reports, a gateway's statistics or a browser's say of a window."""

from math import isnan, nan

from qoemon.experience.measures import Measures, zeroed
from qoemon.ledger.window_counters import Counted
from qoemon.native import TableRow, clip, fmax, quotient
from qoemon.readings import Reading, Vantage
from qoemon.windows import WINDOW_SECONDS

PRESENT = 0
"""The column, of each of the ledger's tables, that says whether a stream has that evidence."""


def reading(counted: TableRow, name: int) -> float:
    """NaN also for a stream with no reading in the window."""
    if counted.has(PRESENT) and counted.has(Counted.READ_SECONDS):
        return counted.get(Counted.READINGS + name)
    return nan


def is_muted(counted: TableRow) -> bool:
    return reading(counted, Reading.MUTED) == 1


def lost_of_counts(counted: TableRow) -> float:
    return clip(counted.get(Counted.LOST), 0, counted.get(Counted.EXPECTED))


def from_reports(counted: TableRow) -> Measures:
    own = Measures()
    own.ssrc, own.repairs = counted.get(Counted.SSRC), counted.has(Counted.REPAIRS)
    own.clock_rate = counted.get(Counted.CLOCK_RATE) if counted.has(Counted.CLOCK_RATE) else nan
    own.expected, own.seconds = counted.get(Counted.EXPECTED), counted.get(Counted.SECONDS)
    own.gaps, own.estimated = counted.get(Counted.GAPS), counted.has(Counted.ASKED)
    own.placed_lost, own.unplaced_lost, own.carried_lost = 0.0, lost_of_counts(counted), 0.0
    own.bitrate = 8 * counted.get(Counted.PACKET_BYTES) * quotient(own.expected, own.seconds)
    own.jitter_seconds = counted.get(Counted.JITTER_SECONDS)
    own.rtt_seconds = counted.get(Counted.RTT_SECONDS)
    no_source = WINDOW_SECONDS * counted.get(Counted.NO_SOURCE)
    own.outage_seconds = clip(counted.get(Counted.OUTAGE_SECONDS), no_source, WINDOW_SECONDS)
    own.known = own.expected > 0 or own.outage_seconds > 0
    return own


def is_unheard(counted: TableRow) -> bool:
    """Whether a gateway only repeats what its viewer last reported."""
    return (
        counted.get(Counted.VANTAGE) == Vantage.GATEWAY_OUT
        and counted.get(Counted.HEARD_SECONDS) < counted.get(Counted.READ_SECONDS) / 2
        and not isnan(reading(counted, Reading.LOST))
    )


def from_statistics(
    counted: TableRow, video: bool, silence_counts: bool, is_sent: bool
) -> Measures:
    """A gateway's or a browser's.

    Tracks that stop together are an outage if `silence_counts`: where no better witness has the
    stream. `is_sent` unless its uplink stopped.
    """
    own, read = from_reports(counted), counted.get(Counted.READ_SECONDS)
    receives: bool = counted.get(Counted.VANTAGE) == Vantage.RECEIVER
    outage = counted.get(Counted.LINK_OUTAGE_SECONDS)
    outage += counted.get(Counted.SILENCE_SECONDS) if silence_counts else 0.0
    # A viewer has counted all of an outage, where a gateway's catch-up adds its first second.
    outage = max(own.outage_seconds, outage) if receives else own.outage_seconds + outage
    own.outage_seconds = outage = min(outage, WINDOW_SECONDS)
    frozen = counted.get(Counted.FROZEN_SECONDS)
    frozen += counted.get(Counted.WITHHELD_SECONDS) if is_sent else 0.0
    flows: bool = own.expected > 0 and not is_unheard(counted)
    own.known = (flows or outage + frozen > 0) and not is_muted(counted)
    size = quotient(reading(counted, Reading.PAYLOAD_BYTES), reading(counted, Reading.PACKETS))
    own.bitrate = 8 * size * quotient(own.expected, own.seconds)
    own.jitter_seconds = quotient(reading(counted, Reading.JITTER_SECONDS), read)
    own.rtt_seconds = quotient(reading(counted, Reading.RTT_SECONDS), read)
    own.buffer_seconds = quotient(
        reading(counted, Reading.BUFFER_SECONDS), reading(counted, Reading.BUFFER_EMITTED)
    )
    if not video:
        concealed = counted.get(Counted.CONCEALED_SAMPLES)
        own.concealed_ratio = min(quotient(concealed, reading(counted, Reading.SAMPLES)), 1.0)
        return own
    frames = reading(counted, Reading.FRAMES)
    decodes: bool = receives and not isnan(frames)
    frozen = frozen if decodes or frozen > 0 else nan
    own.frozen_seconds = min(frozen, WINDOW_SECONDS)
    own.idle_frames = counted.get(Counted.RESTS) if receives and read > 0 else nan
    own.freezes = counted.get(Counted.FREEZES) if decodes else nan
    span = min(own.seconds + max(outage, zeroed(frozen)), read)
    own.shown_frame_rate = quotient(frames, span) if receives else nan
    # A viewer cannot count the frames that it never got, but only those between its freezes.
    moving = span - frozen if frozen > 1 else span
    if moving >= 1:
        received = quotient(reading(counted, Reading.FRAMES_RECEIVED), span)
        own.frame_rate = fmax(frames / moving, received)
    return own
