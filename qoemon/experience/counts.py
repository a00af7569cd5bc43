"""What receiver reports, a gateway's statistics or a browser's say of a window."""

import numpy as np

from qoemon.experience.measures import Measures, ratio, zeroed
from qoemon.inputs import Reading, Vantage
from qoemon.ledger import Counted
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Floats


def reading(table: Floats, name: Reading) -> Floats:
    """NaN also for streams with no reading in the window."""
    return np.where(table[:, Counted.READ_SECONDS] > 0, table[:, Counted.READINGS + name], np.nan)


def from_reports(table: Floats) -> Measures:
    counted, present = table.T, table[:, 0] > 0
    expected, seconds = counted[Counted.EXPECTED], counted[Counted.SECONDS]
    outage = np.maximum(counted[Counted.OUTAGE_SECONDS], WINDOW_SECONDS * counted[Counted.UNHEARD])
    nothing = np.zeros(len(table))
    return Measures.of(
        len(table),
        known=(expected > 0) | (outage > 0),
        ssrc=np.where(present, counted[Counted.SSRC], np.nan),
        seconds=seconds,
        expected=expected,
        gaps=counted[Counted.GAPS],
        placed_lost=nothing,
        unplaced_lost=np.clip(counted[Counted.LOST], 0, expected),
        carried_lost=nothing,
        estimated=counted[Counted.ASKED] > 0,
        repairs=counted[Counted.REPAIRS],
        bitrate=8 * counted[Counted.PACKET_BYTES] * ratio(expected, seconds),
        jitter_seconds=np.where(present, counted[Counted.JITTER_SECONDS], np.nan),
        rtt_seconds=np.where(present, counted[Counted.RTT_SECONDS], np.nan),
        outage_seconds=np.minimum(outage, WINDOW_SECONDS),
    )


def from_statistics(table: Floats, video: bool) -> Measures:
    """A gateway's or a browser's. The definitions are `getStats()`'s."""
    measures = from_reports(table)
    outage = np.fmax(measures.outage_seconds, reading(table, Reading.OUTAGE_SECONDS))
    measures.outage_seconds = np.minimum(outage, WINDOW_SECONDS)
    measures.known = (measures.expected > 0) | (outage > 0)
    size = ratio(reading(table, Reading.PAYLOAD_BYTES), reading(table, Reading.PACKETS))
    measures.bitrate = 8 * size * ratio(measures.expected, measures.seconds)
    measures.buffer_seconds = ratio(
        reading(table, Reading.BUFFER_SECONDS), reading(table, Reading.BUFFER_EMITTED)
    )
    if not video:
        concealed = reading(table, Reading.CONCEALED_SAMPLES)
        measures.concealed_ratio = np.minimum(ratio(concealed, reading(table, Reading.SAMPLES)), 1)
        return measures
    frames, frozen = reading(table, Reading.FRAMES), reading(table, Reading.FROZEN_SECONDS)
    measures.frozen_seconds = np.minimum(frozen, WINDOW_SECONDS)
    measures.freezes = reading(table, Reading.FREEZES)
    read = table[:, Counted.READ_SECONDS]
    span = np.minimum(measures.seconds + np.maximum(outage, zeroed(frozen)), read)
    receives = table[:, Counted.VANTAGE] == Vantage.RECEIVER
    measures.shown_frame_rate = np.where(receives, ratio(frames, span), np.nan)
    # A viewer cannot count the frames that it never got, but only those between its freezes.
    moving = np.where(zeroed(frozen) > 1, span - frozen, span)
    measures.frame_rate = np.where(moving >= 1, ratio(frames, moving), np.nan)
    return measures
