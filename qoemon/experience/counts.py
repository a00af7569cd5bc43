"""What receiver reports, a gateway's statistics or a browser's say of a window."""

import numpy as np

from qoemon.experience.measures import Measures, ratio, zeroed
from qoemon.inputs import Reading, Vantage
from qoemon.ledger import Counted
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Flags, Floats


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
    return reading(table, Reading.HEARD) < table[:, Counted.READ_SECONDS] / 2


def from_statistics(table: Floats, video: bool, most_silence: Floats) -> Measures:
    """A gateway's or a browser's. Of their silence, `most_silence` seconds may be an outage."""
    measures = from_reports(table)
    silence = np.minimum(zeroed(reading(table, Reading.SILENCE_SECONDS)), most_silence)
    told = zeroed(reading(table, Reading.OUTAGE_SECONDS)) + silence
    # A viewer has counted all of an outage, where a gateway's catch-up adds its first second.
    receives = table[:, Counted.VANTAGE] == Vantage.RECEIVER
    caught_up = measures.outage_seconds
    outage = np.where(receives, np.fmax(caught_up, told), caught_up + told)
    measures.outage_seconds = np.minimum(outage, WINDOW_SECONDS)
    measures.known = ((measures.expected > 0) & ~is_unheard(table)) | (outage > 0)
    size = ratio(reading(table, Reading.PAYLOAD_BYTES), reading(table, Reading.PACKETS))
    measures.bitrate = 8 * size * ratio(measures.expected, measures.seconds)
    read = table[:, Counted.READ_SECONDS]
    measures.jitter_seconds = ratio(reading(table, Reading.JITTER_SECONDS), read)
    measures.rtt_seconds = ratio(reading(table, Reading.RTT_SECONDS), read)
    measures.buffer_seconds = ratio(
        reading(table, Reading.BUFFER_SECONDS), reading(table, Reading.BUFFER_EMITTED)
    )
    if not video:
        concealed = reading(table, Reading.CONCEALED_SAMPLES)
        measures.concealed_ratio = np.minimum(ratio(concealed, reading(table, Reading.SAMPLES)), 1)
        return measures
    frames, frozen = reading(table, Reading.FRAMES), reading(table, Reading.FROZEN_SECONDS)
    measures.frozen_seconds = np.minimum(frozen, WINDOW_SECONDS)
    measures.idle_frames = reading(table, Reading.RESTS)
    measures.freezes = reading(table, Reading.FREEZES)
    span = np.minimum(measures.seconds + np.maximum(outage, zeroed(frozen)), read)
    measures.shown_frame_rate = np.where(receives, ratio(frames, span), np.nan)
    # A viewer cannot count the frames that it never got, but only those between its freezes.
    moving = np.where(zeroed(frozen) > 1, span - frozen, span)
    measures.frame_rate = np.where(moving >= 1, ratio(frames, moving), np.nan)
    return measures
