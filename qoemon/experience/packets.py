"""What RTP headers and the feedback to them say of a window."""

from math import nan

from qoemon.experience.measures import Measures, zeroed
from qoemon.ledger.window_counters import Seen
from qoemon.native import TableRow, clip, known_or, quotient, rint
from qoemon.windows import WINDOW_SECONDS

_FEWEST_AUDIO_SECONDS = 2.0
"""Concealment is a share of at least this, since a packet lost in silence is hardly heard."""
_FEWEST_TIMED_SECONDS = 0.2


def from_packets(seen: TableRow, video: bool) -> Measures:
    own, received, missing = Measures(), seen.get(Seen.PACKETS), seen.get(Seen.MISSING)
    own.ssrc, own.repairs = seen.get(Seen.SSRC), seen.has(Seen.REPAIRS)
    own.clock_rate = seen.get(Seen.CLOCK_RATE) if seen.has(Seen.CLOCK_RATE) else nan
    own.expected, own.carried_lost = received + missing, seen.get(Seen.CARRIED)
    own.gaps = missing - own.carried_lost
    # Packets given up in one window may yet come in the next.
    own.placed_lost, own.unplaced_lost = max(seen.get(Seen.LOST), 0.0), 0.0
    outage = min(max(seen.get(Seen.OUTAGE_SECONDS), _no_source_seconds(seen)), WINDOW_SECONDS)
    own.outage_seconds = outage
    own.known = own.expected + outage + seen.get(Seen.FROZEN_SECONDS) > 0
    own.known = own.known and not seen.has(Seen.DROPPED)
    # Rates go by the sender's clock, which no queue distorts, unless that makes no sense.
    arrived, sent = seen.get(Seen.SECONDS), quotient(seen.get(Seen.TICKS), own.clock_rate)
    own.seconds = sent if arrived / 4 < sent < 4 * arrived + WINDOW_SECONDS else arrived
    timed = own.seconds if own.seconds > _FEWEST_TIMED_SECONDS else nan
    # As sent: with a mean packet's worth for each one missing.
    own.bitrate = 8 * quotient(seen.get(Seen.BYTES), received) * own.expected / timed
    own.jitter_seconds = jitter_of_packets(seen)
    own.rtt_seconds, own.buffer_seconds = seen.get(Seen.RTT_SECONDS), seen.get(Seen.BUFFER_SECONDS)
    in_second = seen.get(Seen.LOST_BY_SECOND)
    for second in range(1, WINDOW_SECONDS):
        in_second = max(in_second, seen.get(Seen.LOST_BY_SECOND + second))
    # A second that the track barely touched must not look like a bad one.
    usual = (seen.get(Seen.FRAMES) if video else own.expected) / max(rint(own.seconds), 1.0)
    own.worst_second_ratio = min(in_second / max(usual, 1.0), 1.0)
    if video:
        _add_frames(own, seen, timed)
        return own
    concealed = max(seen.get(Seen.CONCEALED_SECONDS), outage)
    heard = max(own.seconds, arrived + outage if missing == 0 else arrived)
    own.concealed_ratio = min(concealed / clip(heard, _FEWEST_AUDIO_SECONDS, WINDOW_SECONDS), 1.0)
    return own


def jitter_of_packets(seen: TableRow) -> float:
    return quotient(seen.get(Seen.JITTER_SUM), seen.get(Seen.JITTER_COUNT))


def _no_source_seconds(seen: TableRow) -> float:
    return min(seen.get(Seen.SECONDS), WINDOW_SECONDS) if seen.has(Seen.NO_SOURCE) else 0.0


def _add_frames(own: Measures, seen: TableRow, timed: float) -> None:
    frames = seen.get(Seen.FRAMES)
    own.frame_rate = frames / timed
    own.frozen_seconds = clip(seen.get(Seen.FROZEN_SECONDS), own.outage_seconds, WINDOW_SECONDS)
    own.freezes = seen.get(Seen.FREEZES)
    skipped = seen.get(Seen.SKIPPED_SECONDS) + _no_source_seconds(seen)
    own.frame_loss_ratio = min(seen.get(Seen.LOST_FRAMES) / max(frames, 1.0), 1.0)
    # A receiver that repairs freezes instead, which is counted already.
    whole = 1.0 if own.repairs else 1 - own.frame_loss_ratio
    due = seen.get(Seen.DUE_FRAMES) / max(seen.get(Seen.LIVE_SECONDS), _FEWEST_TIMED_SECONDS)
    own.shown_frame_rate = due * whole * max(1 - skipped / WINDOW_SECONDS, 0.0)
    own.broken_ratio = clip(zeroed(seen.get(Seen.BROKEN_SECONDS) / timed), own.frame_loss_ratio, 1)
    plain = quotient(seen.get(Seen.PLAIN_FRAME_BYTES), seen.get(Seen.PLAIN_FRAMES))
    own.frame_bytes = known_or(plain, quotient(seen.get(Seen.BYTES), frames))
    own.keyframes, own.idle_frames = seen.get(Seen.KEYFRAMES), seen.get(Seen.IDLE_FRAMES)
    own.same_frame_ratio = quotient(seen.get(Seen.SAME_FRAMES), frames)


def share_resent(seen: TableRow, downlink: bool) -> float:
    """The share of packets lost further on, before repair; NaN with no sign of it.

    A retransmission that fills no gap here was meant for one further on. Audio is not sent again,
    so it is taken to lose the same share as the video beside it. A NACK that gets no answer shows
    no loss by itself, since it may be for a probe.
    """
    packets, gaps = seen.get(Seen.ALL_PACKETS), seen.get(Seen.ALL_MISSING)
    # With gaps we may be at the receiver, where they are the truth.
    if not (seen.has(Seen.ANSWERED) and (downlink or (gaps == 0 and packets > 0))):
        return nan
    resent = seen.get(Seen.ALL_RESENT)
    return min(resent / max(packets + gaps + resent, 1.0), 1.0)
