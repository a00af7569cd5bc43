"""What RTP headers and the feedback to them say of a window."""

import numpy as np

from qoemon.experience.measures import Measures, ratio, zeroed
from qoemon.ledger import Seen
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Floats

_FEWEST_AUDIO_SECONDS = 2.0
"""Concealment is a share of at least this, since a packet lost in silence is hardly heard."""


def from_packets(table: Floats, video: bool) -> Measures:
    seen = table.T
    received, missing, frames = seen[Seen.PACKETS], seen[Seen.MISSING], seen[Seen.FRAMES]
    expected = received + missing
    no_source = (seen[Seen.NO_SOURCE] > 0) * np.minimum(seen[Seen.SECONDS], WINDOW_SECONDS)
    outage = np.minimum(np.maximum(seen[Seen.OUTAGE_SECONDS], no_source), WINDOW_SECONDS)
    # Rates go by the sender's clock, which no queue distorts, unless that makes no sense.
    arrived, sent = seen[Seen.SECONDS], ratio(seen[Seen.TICKS], seen[Seen.CLOCK_RATE])
    seconds = np.where((sent > arrived / 4) & (sent < 4 * arrived + WINDOW_SECONDS), sent, arrived)
    timed = np.where(seconds > 0.2, seconds, np.nan)
    in_second = seen[Seen.LOST_BY_SECOND : Seen.LOST_BY_SECOND + WINDOW_SECONDS].max(axis=0)
    # A second that the track barely touched must not look like a bad one.
    usual = (frames if video else expected) / np.maximum(np.rint(seconds), 1)
    measures = Measures.of(
        len(table),
        known=(expected + outage + seen[Seen.FROZEN_SECONDS] > 0) & (seen[Seen.DROPPED] == 0),
        ssrc=np.where(seen[0] > 0, seen[Seen.SSRC], np.nan),
        clock_rate=np.where(seen[Seen.CLOCK_RATE] > 0, seen[Seen.CLOCK_RATE], np.nan),
        seconds=seconds,
        expected=expected,
        gaps=missing - seen[Seen.CARRIED],
        # Packets given up in one window may yet come in the next.
        placed_lost=np.maximum(seen[Seen.LOST], 0),
        unplaced_lost=np.zeros(len(table)),
        carried_lost=seen[Seen.CARRIED],
        estimated=np.zeros(len(table)),
        repairs=seen[Seen.REPAIRS],
        # As sent: with a mean packet's worth for each one missing.
        bitrate=8 * ratio(seen[Seen.BYTES], received) * expected / timed,
        jitter_seconds=ratio(seen[Seen.JITTER_SUM], seen[Seen.JITTER_COUNT]),
        rtt_seconds=seen[Seen.RTT_SECONDS],
        buffer_seconds=seen[Seen.BUFFER_SECONDS],
        outage_seconds=outage,
        worst_second_ratio=np.minimum(in_second / np.maximum(usual, 1), 1),
    )
    if not video:
        concealed = np.maximum(seen[Seen.CONCEALED_SECONDS], outage)
        heard = np.clip(np.maximum(seconds, arrived + outage * (missing == 0)), 0, WINDOW_SECONDS)
        measures.concealed_ratio = np.minimum(concealed / np.fmax(heard, _FEWEST_AUDIO_SECONDS), 1)
        return measures
    measures.frame_rate = frames / timed
    measures.frozen_seconds = np.clip(seen[Seen.FROZEN_SECONDS], outage, WINDOW_SECONDS)
    measures.freezes = seen[Seen.FREEZES]
    skipped = seen[Seen.SKIPPED_SECONDS] + no_source
    measures.frame_loss_ratio = np.minimum(seen[Seen.LOST_FRAMES] / np.maximum(frames, 1), 1)
    # A receiver that repairs freezes instead, which is counted already.
    whole = 1 - measures.frame_loss_ratio * (seen[Seen.REPAIRS] == 0)
    due = seen[Seen.DUE_FRAMES] / np.maximum(seen[Seen.LIVE_SECONDS], 0.2)
    measures.shown_frame_rate = due * whole * np.fmax(1 - skipped / WINDOW_SECONDS, 0)
    broken = zeroed(seen[Seen.BROKEN_SECONDS] / timed)
    measures.broken_ratio = np.clip(broken, measures.frame_loss_ratio, 1)
    plain = ratio(seen[Seen.PLAIN_FRAME_BYTES], seen[Seen.PLAIN_FRAMES])
    measures.frame_bytes = np.where(np.isnan(plain), ratio(seen[Seen.BYTES], frames), plain)
    measures.keyframes, measures.idle_frames = seen[Seen.KEYFRAMES], seen[Seen.IDLE_FRAMES]
    measures.same_frame_ratio = ratio(seen[Seen.SAME_FRAMES], frames)
    return measures
