"""How much later the picture arrives than the sound, by the sender's own reports."""

from math import inf, nan

from qoemon.inference.jitter_buffer import buffer_of
from qoemon.ledger.closing import REPORT_SECONDS
from qoemon.ledger.track import Track


def capture_delay(track: Track, end: float) -> float:
    """Seconds from a frame's capture, on its sender's clock, to its arrival on ours.

    The two clocks need not agree, so only the difference between one sender's tracks means anything
    (RFC 3550 §6.4.1).
    """
    rtp, sender = track.rtp, track.sender
    if rtp is None or sender is None or track.sender_transport is None or not rtp.clock_rate:
        return nan
    if sender.time < max(end - 2 * REPORT_SECONDS, rtp.flowing_since) or not sender.ntp_seconds():
        return nan
    arrived_at = buffer_of(rtp).sent_at(rtp.extended(sender.ticks()) / rtp.clock_rate)
    return arrived_at - sender.ntp_seconds() if arrived_at < inf else nan
