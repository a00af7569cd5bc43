"""What receiver reports, a gateway's statistics or a browser's say of a window."""

import numpy as np

from qoemon.experience.measures import Measures, ratio, zeroed
from qoemon.inference.across_streams import outage_of_statistics
from qoemon.ledger import Counted
from qoemon.readings import Reading, Vantage
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Flags, Floats


def reading(table: Floats, name: Reading) -> Floats:
    """NaN also for streams with no reading in the window."""
    return np.where(table[:, Counted.READ_SECONDS] > 0, table[:, Counted.READINGS + name], np.nan)


def from_reports(table: Floats) -> Measures:
    counted, present = table.T, table[:, 0] > 0
    expected, seconds = counted[Counted.EXPECTED], counted[Counted.SECONDS]
    outage = np.maximum(
        counted[Counted.OUTAGE_SECONDS], WINDOW_SECONDS * counted[Counted.NO_SOURCE]
    )
    nothing = np.zeros(len(table))
    return Measures.of(
        len(table),
        known=(expected > 0) | (outage > 0),
        ssrc=np.where(present, counted[Counted.SSRC], np.nan),
        clock_rate=np.where(counted[Counted.CLOCK_RATE] > 0, counted[Counted.CLOCK_RATE], np.nan),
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


def is_unheard(table: Floats) -> Flags:
    """Whether a gateway only repeats what its viewer last reported."""
    sends: Flags = table[:, Counted.VANTAGE] == Vantage.GATEWAY_OUT
    stale: Flags = table[:, Counted.HEARD_SECONDS] < table[:, Counted.READ_SECONDS] / 2
    return sends & stale & ~np.isnan(reading(table, Reading.LOST))


def from_statistics(table: Floats, video: bool, silence_counts: Flags, is_sent: Flags) -> Measures:
    """A gateway's or a browser's.

    `silence_counts` where no better witness has the stream. `is_sent` unless its uplink stopped.
    """
    measures, receives = from_reports(table), table[:, Counted.VANTAGE] == Vantage.RECEIVER
    by_link, silence = table[:, Counted.LINK_OUTAGE_SECONDS], table[:, Counted.SILENCE_SECONDS]
    outage = measures.outage_seconds = outage_of_statistics(
        measures.outage_seconds, by_link, silence, silence_counts, receives
    )
    frozen = table[:, Counted.FROZEN_SECONDS] + table[:, Counted.WITHHELD_SECONDS] * is_sent
    known = ((measures.expected > 0) & ~is_unheard(table)) | (outage + frozen > 0)
    measures.known = known & (reading(table, Reading.MUTED) != 1)
    size = ratio(reading(table, Reading.PAYLOAD_BYTES), reading(table, Reading.PACKETS))
    measures.bitrate = 8 * size * ratio(measures.expected, measures.seconds)
    read = table[:, Counted.READ_SECONDS]
    measures.jitter_seconds = ratio(reading(table, Reading.JITTER_SECONDS), read)
    measures.rtt_seconds = ratio(reading(table, Reading.RTT_SECONDS), read)
    measures.buffer_seconds = ratio(
        reading(table, Reading.BUFFER_SECONDS), reading(table, Reading.BUFFER_EMITTED)
    )
    if not video:
        concealed = table[:, Counted.CONCEALED_SAMPLES]
        measures.concealed_ratio = np.minimum(ratio(concealed, reading(table, Reading.SAMPLES)), 1)
        return measures
    frames = reading(table, Reading.FRAMES)
    decodes = receives & ~np.isnan(frames)
    frozen = np.where(decodes | (frozen > 0), frozen, np.nan)
    measures.frozen_seconds = np.minimum(frozen, WINDOW_SECONDS)
    measures.idle_frames = np.where(receives & (read > 0), table[:, Counted.RESTS], np.nan)
    measures.freezes = np.where(decodes, table[:, Counted.FREEZES], np.nan)
    span = np.minimum(measures.seconds + np.maximum(outage, zeroed(frozen)), read)
    measures.shown_frame_rate = np.where(receives, ratio(frames, span), np.nan)
    # A viewer cannot count the frames that it never got, but only those between its freezes.
    moving = np.where(zeroed(frozen) > 1, span - frozen, span)
    received = ratio(reading(table, Reading.FRAMES_RECEIVED), span)
    measures.frame_rate = np.where(moving >= 1, np.fmax(ratio(frames, moving), received), np.nan)
    return measures
